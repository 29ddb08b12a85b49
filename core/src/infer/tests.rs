use super::{Sizes, fix_dims, infer, infer_node};
use crate::format::onnx;
use crate::graph::{Dim, ElemType, Graph, Model, NewNode, Tensor, Type, ValueView};

fn inferred(text: &str) -> Model {
    let mut model = text.parse().unwrap();
    infer(&mut model);
    model
}

fn describe(value: ValueView<'_>) -> String {
    let elements = value.elements().map(|all| all.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "));
    format!("{}{}", value.ty(), elements.map(|all| format!(" {{{all}}}")).unwrap_or_default())
}

fn outputs(graph: &Graph) -> Vec<String> {
    graph.outputs().map(describe).collect()
}

#[track_caller]
fn check(text: &str, expected: &[&str]) {
    let mut model = inferred(text);
    assert_eq!(outputs(model.graph()), expected);
    infer(&mut model);
    assert_eq!(outputs(model.graph()), expected, "when inferred again");
}

#[test]
fn only_inputs_and_constants_are_trusted() {
    check(
        "g (f32[6] x, i64[2] s) => (f32[9, 9] y, f16[9] z, w) <i64[2] s = {2, 3}, i64[2] c = {2, 3}> {
            y = Reshape(x, s)  z = other:Op(x)  w = Reshape(z, c) }",
        &["f32[$0, $1]", "f16[*]", "f16[2, 3]"],
    );
}

#[test]
fn a_length_and_an_equal_number_keep_their_own_bounds() {
    let number = "number = Sub(size, three)  a = Max(number, zero)";
    let length = "t = Conv(x, w)  length = Shape<start = 2>(t)  b = Max(length, zero)";
    for nodes in [[number, length], [length, number]] {
        let text = format!(
            "g (f32[1, 1, n] x, f32[1, 1, 4] w) => (a, b) <i64[1] three = {{3}}, i64[1] zero = {{0}}> {{
                size = Shape<start = 2>(x)  {} }}",
            nodes.join("  ")
        );
        check(&text, &["i64[1] {max(0, n - 3)}", "i64[1] {n - 3}"]);
    }
}

#[test]
fn placeholder_names_are_not_equal() {
    check("g (f32[None, None, ?, n] x) => (x) {}", &["f32[$0, $1, $2, n]"]);
}

#[test]
fn axes_of_one_name_are_distinct_lengths_that_show_it() {
    check(
        "g (f32[n, n] x, f32[n] z) => (same, other, gap, sum) <i64 first = {0}, i64 second = {1}> {
            s = Shape(x)  a = Gather(s, first)  b = Gather(s, second)
            same = Equal(a, a)  other = Equal(a, b)  gap = Sub(a, b)  sum = Add(x, z) }",
        &["bool[] {1}", "bool[] {?}", "i64[] {n - 1*n}", "f32[n, n]"],
    );
    let model = inferred("g (f32[n] x, f32[n] z) => (x, z, sum) { sum = Add(x, z) }");
    let types: Vec<_> = model.graph().outputs().map(ValueView::ty).collect();
    assert!(types[0] != types[1] && types[2] != types[0] && types[2] != types[1]);
    assert!(types.iter().all(|ty| sizes("n", 5).elements(ty) == 5));
}

#[test]
fn a_scaled_length_is_one_symbol_with_an_estimate() {
    let model = inferred(
        "g (f32[n] x) => (a, b, c) <f32[1] s = {2.5}> { a = Resize(x, , s)  b = Resize(x, , s)  c = Resize(a, , s) }",
    );
    assert_eq!(outputs(model.graph()), ["f32[$0]", "f32[$0]", "f32[$1]"]);
    let estimates = model.graph().outputs().map(|output| sizes("n", 5).elements(output.ty()));
    assert_eq!(Vec::from_iter(estimates), [12, 12, 30]);
}

#[test]
fn shape_arithmetic_is_followed() {
    check(
        "g (f32[b, s, 8] x) => (t, y, m) <i64[2] i = {0, 1}, i64[2] h = {2, -1}, i64[1] open = {-1}, i64 one = {1}> {
            all = Shape(x)  outer = Gather(all, i)  t = Concat<axis = 0>(outer, h)  y = Reshape(x, t)
            is_open = Equal(t, open)  m = Where(is_open, one, t) }",
        &["i64[4] {b, s, 2, -1}", "f32[b, s, 2, 4]", "i64[4] {b, s, 2, 1}"],
    );
}

#[test]
fn a_cast_keeps_only_what_it_holds_exactly() {
    check(
        "g (f32[3] x, f32[n] z) => (a, b, c) <i64 big = {4294967296}> {
            s = Shape(x)  f = Cast<to = 1>(s)  a = Cast<to = 7>(f)  t = Shape(z)  b = Cast<to = 1>(t)  c = Cast<to = 6>(big) }",
        &["i64[1] {3}", "f32[1]", "i32[] {?}"],
    );
}

#[test]
fn a_length_that_depends_on_data_is_one_symbol() {
    let model = inferred("g (f32[n] x) => (y) { i = NonZero(x)  y = Concat<axis = 1>(i, i) }");
    assert_eq!(outputs(model.graph()), ["i64[1, 2*$0]"]);
}

#[test]
fn bodies_see_their_captures_and_keep_their_symbols() {
    let text = "g (f32[n, 2] x, bool c) => (y, z) { a = Relu(x)
        y, z = If(c) <then_branch = t () => (p, q) { p = Neg(a)  q = NonZero(a) },
                      else_branch = e () => (p, q) { p = Abs(a)  q = NonZero(a) }> }";
    check(text, &["f32[n, 2]", "i64[2, $2]"]);
    let model = inferred(text);
    let then = model.graph().nodes().flat_map(|node| node.bodies()).next().unwrap();
    assert_eq!(outputs(then.graph), ["f32[n, 2]", "i64[2, $0]"]);
}

#[test]
fn a_loop_keeps_only_what_no_iteration_changes() {
    check(
        "g (f32[1, n] x, i64 m) => (y, all) { y, all = Loop(m, , x) <body = b (i64 i, bool c, v) => (c, w, i) {
            w = Concat<axis = 0>(v, x) }> }",
        &["f32[$1, n]", "i64[$2]"],
    );
}

#[test]
fn each_call_has_its_own_types_and_attributes() {
    check(
        "g (f32[2, 3] x, i32[n, 5] z) => (a, b, c) { a = f:Twice(x)  b = f:Twice<along = 1>(z)  c = f:Again(x) }
         f:Twice <along = 0> (x) => (y) { y = Concat<axis = @along>(x, x) }
         f:Again (x) => (y) { y = f:Again(x) }",
        &["f32[4, 3]", "i32[n, 10]", "?"],
    );
}

#[test]
fn calls_that_multiply_end() {
    let level = |i: usize| format!("f:F{i} (x) => (y) {{ a = f:F{0}(x)  y = f:F{0}(a) }}", i + 1);
    let functions: String = (0..30).map(level).collect();
    check(
        &format!("g (f32[2] x) => (y) {{ y = f:F0(x) }} {functions} f:F30 (x) => (y) {{ y = Neg(x) }}"),
        &["?"],
    );
}

#[test]
fn partitions_are_entered() {
    check(
        "g (f32[n] x) => (y) { y = subgraft.npu:f0(x) fuses <backend: 0> (x) => (y) { a = Relu(x)  y = Shape(a) } }",
        &["i64[1] {n}"],
    );
}

#[test]
fn a_new_node_reads_new_constants() {
    let mut graph = inferred("g (f32[n, 4] x) => (x) {}").graph;
    let x = graph.inputs().next().unwrap().id();
    let (target, y) = (
        graph.add_initializer("target", Tensor::new(&[2], &[-1i64, 2])),
        graph.add_value("y", Type::Unknown),
    );
    let node = graph.add_node(NewNode::new(&"Reshape".into(), &[Some(x), Some(target)], &[Some(y)]), &[]);
    infer_node(&mut graph, node);
    assert_eq!(describe(graph.value(y)), "f32[2*n, 2]");
}

fn sizes(name: &str, size: u64) -> Sizes {
    let mut sizes = Sizes::default();
    sizes.insert(name, size);
    sizes
}

#[test]
fn estimates_use_sizes_then_defaults_and_saturate() {
    let ty = Type::tensor(ElemType::F16, [Dim::named("Batch_size"), &Dim::named("seq") + 1, Dim::Unknown]);
    assert_eq!(Sizes::default().elements(&ty), 129 * 128);
    assert_eq!(sizes("seq", 2).bytes(&ty), 3 * 128 * 2);
    assert_eq!(sizes("seq", u64::MAX).bytes(&ty), u64::MAX);
    assert_eq!(Sizes::default().bytes(&Type::Unknown), 65_536);
}

#[test]
fn a_wrong_name_lists_the_real_ones() {
    let model = inferred("g (f32[seq, batch, ?] x) => (x) {}");
    assert_eq!(sizes("seq", 1).check(&model), Ok(()));
    let message = sizes("sequence", 1).check(&model).unwrap_err().to_string();
    assert_eq!(message, "no input of the model has a dimension `sequence`; they have `batch`, `seq`");
}

#[test]
fn fixed_dimensions_reach_the_file_and_correct_reused_names() {
    let reread = |model: &Model| onnx::from_bytes(onnx::to_bytes(model).unwrap(), None).unwrap();
    let text = r#"<opset_import: ["": 20, "other": 1]> g (f32[n, m] x) => (f32[n, m] a, f32[n, m] b, i64[2, n] c) {
        a = Concat<axis = 0>(x, x)  b = other:Op(x)  c = NonZero(x) }"#;
    let mut model = reread(&text.parse().unwrap());
    fix_dims(&mut model, &sizes("n", 3));
    let model = reread(&model);
    assert_eq!(Vec::from_iter(model.graph().inputs().map(describe)), ["f32[3, m]"]);
    assert_eq!(outputs(model.graph()), ["f32[6, m]", "f32[?, m]", "i64[2, ?]"]);
}

#[test]
fn nodes_that_look_alike_keep_their_own_facts() {
    let cases: [(&str, [&str; 2]); 6] = [
        ("a = NonZero(x)  b = NonZero(x)", ["i64[2, $0]", "i64[2, $1]"]),
        ("a = Cast<to = 7>(one)  b = Cast<to = 7>(two)", ["i64[] {1}", "i64[] {2}"]),
        ("a = Range(zero, one, one)  b = Range(zero, two, one)", ["f32[1]", "f32[2]"]),
        ("a = Flatten<axis = 0>(x)  b = Flatten<axis = 2>(x)", ["f32[1, 6]", "f32[6, 1]"]),
        ("a = Constant<value_int = 4>()  b = Constant<value_int = 4>()", ["i64[] {4}", "i64[] {4}"]),
        ("a = Constant<value_int = 4>()  b = Constant<value_int = 5>()", ["i64[] {4}", "i64[] {5}"]),
    ];
    for (nodes, expected) in cases {
        let constants = "f32[] zero = {0}, f32[] one = {1}, f32[] two = {2}";
        let model: Model = format!("g (f32[2, 3] x) => (a, b) <{constants}> {{ {nodes} }}").parse().unwrap();
        // Only the nodes of a file share their attributes.
        let mut model = onnx::from_bytes(onnx::to_bytes(&model).unwrap(), None).unwrap();
        infer(&mut model);
        assert_eq!(outputs(model.graph()), expected, "{nodes}");
    }
}
