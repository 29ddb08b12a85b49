//! The user's pins and exclusions.

use insta::assert_snapshot;
use subgraft::{Rule, Settings};

use crate::scripted::{run_with, takes};

const CHAIN: &str = "g (x) => (y, z) { [first] a = A(x) b1 = B(a) b2 = A(b1) y = C(b2) z = A(x) }";

const BRANCHES: &str = "g (x) => (y) {
    a = A(x)
    i = If(x) <then_branch = t () => (t2) { t1 = B(a) t2 = A(t1) }, else_branch = e () => (e) { e = A(x) }>
    y = A(i)
}";

/// What `npu` and then `gpu` take, under rules written `SET` or `SET=BACKEND`.
fn under(rules: &[&str], text: &str) -> String {
    let mut settings = Settings::default();
    for rule in rules {
        let (nodes, backend) = rule.split_once('=').map_or((*rule, None), |(set, to)| (set, Some(to.into())));
        settings.rules.push(Rule { nodes: nodes.into(), backend });
    }
    let backends = [takes("A B C If").named("npu"), takes("A B If").named("gpu")];
    let result = match run_with(text.parse().unwrap(), &backends, settings) {
        Ok(result) => result,
        Err(error) => return error.to_string(),
    };
    let partitions = result.partitions().map(|node| {
        let labels = Vec::from_iter(node.leaves().map(|leaf| leaf.label())).join(" ");
        format!("{}[{labels}]", result.backends()[node.fusion().unwrap().backend()])
    });
    Vec::from_iter(partitions).join(" ")
}

#[test]
fn nodes_are_excluded_by_name_glob_operator_or_place() {
    assert_eq!(under(&["first"], CHAIN), "npu[b1 b2 y z]");
    assert_eq!(under(&["a"], CHAIN), "npu[b1 b2 y z]");
    assert_eq!(under(&["b?", "y*"], CHAIN), "npu[first z]");
    assert_eq!(under(&["op:A", "op:C"], CHAIN), "npu[b1]");
    assert_eq!(under(&["after:b1"], CHAIN), "npu[first b1 z]");
}

#[test]
fn after_takes_any_selector() {
    assert_eq!(under(&["after:op:B"], CHAIN), under(&["after:b1"], CHAIN));
    assert_eq!(under(&["after:name:b1"], CHAIN), under(&["after:b1"], CHAIN));
    assert_eq!(under(&["after:after:b1"], CHAIN), "npu[first b1 b2 z]");
    assert!(under(&["after:op:Absent"], CHAIN).contains("after:op:Absent"));
}

#[test]
fn a_pin_keeps_other_backends_off_but_forces_none() {
    assert_eq!(under(&["after:b1=gpu"], CHAIN), "npu[first b1 z] gpu[b2]");
}

#[test]
fn the_last_rule_holds() {
    assert_eq!(under(&["*", "z=gpu"], CHAIN), "gpu[z]");
    assert_eq!(under(&["z=gpu", "*"], CHAIN), "");
}

#[test]
fn rules_reach_into_bodies() {
    assert_eq!(under(&["t1"], BRANCHES), "npu[a] npu[y] npu[t2] npu[e]");
    assert_eq!(under(&["i"], BRANCHES), "npu[a] npu[y]");
    assert_eq!(under(&["i", "t1=npu"], BRANCHES), "npu[a] npu[y] npu[t1]");
    assert_eq!(under(&["t1=gpu"], BRANCHES), "npu[a] gpu[i] npu[y]");
}

#[test]
fn what_comes_after_a_node_in_a_body_includes_what_follows_the_body() {
    assert_eq!(under(&["after:t1"], BRANCHES), "npu[a] npu[t1] npu[e]");
    assert_eq!(under(&["after:t2"], BRANCHES), "npu[a i]");
}

#[test]
fn a_rule_that_names_nothing_is_an_error() {
    assert_snapshot!(under(&["typo*"], CHAIN), @r#"no node matches "typo*""#);
    assert_snapshot!(under(&["a=tpu"], CHAIN), @r#"cannot pin nodes to "tpu": the backends are npu, gpu"#);
}
