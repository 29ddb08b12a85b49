//! Units, and the copies of a node that leads several.

use insta::assert_snapshot;
use subgraft::{Grouping, Limits, NodeView, Partitioned, Pattern, Unit};

use crate::scripted::{Scripted, outline, takes};

fn quantized() -> Scripted {
    takes("DequantizeLinear QuantizeLinear A").grouped(|| Grouping::connected().unit(Unit::quantized()))
}

fn on(property: Scripted, text: &str) -> Partitioned {
    property.on(&text.replace("DQ(", "DequantizeLinear(").replace("Q(", "QuantizeLinear(")).unwrap()
}

/// The nodes in running order, with each partition in brackets. A copy has its original's name.
fn layout(property: Scripted, text: &str) -> String {
    let describe = |node: NodeView<'_>| {
        let labels = Vec::from_iter(node.leaves().map(|leaf| leaf.original().label())).join(" ");
        if node.fusion().is_some() { format!("[{labels}]") } else { labels }
    };
    Vec::from_iter(on(property, text).model().graph().nodes().map(describe)).join(" ")
}

const SHARED: &str = "g (x) => (p, q) { d = DQ(x) a = A(d) p = Q(a) b = A(d) q = Q(b) }";

#[test]
fn a_unit_never_overrides_a_refusal() {
    let text = "g (x) => (y) { d = DQ(x) a = Erf(d) y = Q(a) }";
    assert_snapshot!(outline(&on(quantized(), text)), @"
    npu leaves a: the operator is not supported
    npu leaves d: it is in one unit with `a` (Erf), which is not taken
    npu leaves y: it is in one unit with `a` (Erf), which is not taken
    ");
    let without_q = takes("DequantizeLinear A").grouped(|| Grouping::merged().unit(Unit::quantized()));
    assert_eq!(layout(without_q, SHARED), "d a p b q");
}

#[test]
fn neither_a_trim_nor_a_limit_cuts_a_unit() {
    assert_eq!(layout(quantized().trims("A"), SHARED), "d a p b q");
    assert_eq!(
        layout(quantized().within(Limits { max_nodes: Some(2), ..Limits::default() }), SHARED),
        "d a p b q"
    );
}

#[test]
fn a_shared_leader_is_copied_once_for_each_partition() {
    assert_eq!(layout(quantized(), SHARED), "[d a p] [d b q]");
    assert_eq!(on(quantized(), SHARED).summary().nodes, 5);
    assert_eq!(
        layout(quantized().grouped(|| Grouping::merged().unit(Unit::quantized())), SHARED),
        "[d a p b q]"
    );
}

#[test]
fn units_on_the_host_share_one_leader() {
    let text = "g (x) => (p, q, r) { d = DQ(x) a = Erf(d) p = Q(a) b = A(d) q = Q(b) c = Erf(d) r = Q(c) }";
    assert_eq!(layout(quantized(), text), "d a p [d b q] c r");
}

#[test]
fn a_leader_that_others_use_keeps_its_value() {
    assert_eq!(layout(quantized(), "g (x) => (d, y) { d = DQ(x) a = A(d) y = Q(a) }"), "[d] [d a y]");
    assert_eq!(
        layout(quantized(), "g (x) => (h, y) { d = DQ(x) h = Erf(d) a = A(d) y = Q(a) }"),
        "[d] h [d a y]"
    );
}

#[test]
fn no_partition_serves_only_dead_nodes() {
    let text = "g (x) => (y) { d = DQ(x) dead = A(d) a = A(d) y = Q(a) }";
    assert_eq!(layout(quantized(), text), "[d a y] dead");
}

#[test]
fn a_dead_node_does_not_keep_a_live_unit_on_the_host() {
    let text = "g (x) => (y) { d = DQ(x) a = A(d) dead = Q(a) y = Q(a) }";
    assert_eq!(layout(quantized(), text), "[d a y] dead");
}

#[test]
fn a_unit_that_a_path_leaves_and_enters_again_is_none() {
    let text = "g (x) => (y) { d = DQ(x) a = A(d) scale = Max(a) y = Q(a, scale) }";
    assert_eq!(layout(quantized(), text), "[d a] scale [y]");
}

#[test]
fn what_must_follow_a_leader_follows_its_copies() {
    let text = "g (x) => (w, p, q) { d = DQ(x) w = Write(x) after(d) a = A(d) p = Q(a) b = A(d) q = Q(b) }";
    assert_eq!(layout(quantized(), text), "[d b q] [d a p] w");
}

/// Takes the units in which `op` leads an `A`.
fn led_by(op: &'static str) -> Scripted {
    let unit = move || Unit {
        leading: vec![op.into()],
        core: Pattern::new("unit").then("a", ["A"]),
        trailing: vec![],
    };
    takes(String::leak(format!("{op} A B"))).grouped(move || Grouping::connected().unit(unit()))
}

#[test]
fn only_a_leader_that_is_known_to_be_pure_is_copied() {
    let cases = [
        ("", "Neg(x)", true),
        ("", "Dropout(x)", true),
        ("", "Dropout(x, , no)", true),
        ("", "Dropout(x, , yes)", false),
        ("", "Dropout(x, , x)", false),
        (r#"<opset_import: ["" : 6]>"#, "Dropout(x)", false),
        ("", "Bernoulli(x)", false),
        ("", "Multinomial(x)", false),
        ("", "RandomNormal()", false),
        ("", "RandomNormalLike(x)", false),
        ("", "RandomUniform()", false),
        ("", "RandomUniformLike(x)", false),
        ("", "Custom(x)", false),
        ("", "com.microsoft:BiasDropout(x, x)", false),
        ("", "local:Noise(x)", false),
    ];
    for (header, call, is_pure) in cases {
        let op = call.split_once('(').unwrap().0;
        let text = format!(
            "{header} g (x) => (p, q, r) <bool no = {{0}}, bool yes = {{1}}>
             {{ d = {call} p = A(d) q = A(d) r = B(x) }}"
        );
        let copies = layout(led_by(op), &text).matches('d').count();
        assert_eq!(copies, if is_pure { 2 } else { 1 }, "{header} {call}");
    }
}

#[test]
fn a_unit_whose_shared_leader_cannot_be_copied_is_refused_whole() {
    let text = "g (x) => (q, r) { d = Bernoulli(x) p = A(d) q = B(p, d) e = Bernoulli(x) r = A(e) }";
    assert_eq!(layout(led_by("Bernoulli"), text), "d p [q] [e r]");
    let outline = outline(&on(led_by("Bernoulli"), text));
    assert!(
        outline.contains("npu leaves p: its unit shares `d` (Bernoulli), which cannot be copied"),
        "{outline}"
    );
}
