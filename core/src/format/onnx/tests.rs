//! What the command cannot reach. `tests/formats` checks the rest against ONNX's own tools.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::record::{Record, view};
use super::schema::{FunctionView, ModelView, field};
use super::*;
use crate::graph::{ElemType, GraphBuilder, NewFusion, NewNode, Op, Opsets, Tensor, Type};

const BRANCHING: &str = r#"
    g (float[n, 2] x, bool c) => (float[n, 2] y) <float[2] w = {1, 2}> {
        a = custom:Scale<by = 2.5, axes = [0, -1], mode = "fast">(x, , w)
        y = If(c) <then_branch = t () => (float[n, 2] p) { p = Add(a, w) },
                   else_branch = e () => (float[n, 2] q) { q = Neg(x) }>
    }"#;

fn parse(text: &str) -> Model {
    text.parse().unwrap()
}

fn reread(model: &Model) -> Model {
    from_bytes(to_bytes(model).unwrap(), None).unwrap()
}

/// A model whose outputs are `tensors`.
fn holding(tensors: impl IntoIterator<Item = Tensor>) -> Model {
    let mut builder = GraphBuilder::new("g", Opsets::standard(20));
    for (index, tensor) in tensors.into_iter().enumerate() {
        let value = builder.initializer(&format!("w{index}"), tensor);
        builder.output(value);
    }
    builder.finish().unwrap().into()
}

fn tensors(model: &Model) -> Vec<Tensor> {
    model.graph().initializers().map(|value| value.constant().unwrap().clone()).collect()
}

fn weights(model: &Model) -> Vec<Vec<f32>> {
    tensors(model).iter().map(|tensor| tensor.to_vec().unwrap()).collect()
}

fn write_within(model: &Model, path: &Path, limit: usize) -> Result<()> {
    output::write(model, path, &WriteOptions::default(), limit)
}

fn filled(value: f32) -> Tensor {
    Tensor::new(&[1000], &[value; 1000])
}

#[test]
fn a_built_graph_survives_and_is_then_stable() {
    let model = parse(BRANCHING);
    let read = reread(&model);
    assert_eq!(read.graph().opsets().version("custom"), Some(1));
    assert!(read.to_string().ends_with(&model.to_string()), "{read}");
    let again = reread(&read);
    assert_eq!(to_bytes(&again).unwrap(), to_bytes(&read).unwrap());
}

#[test]
fn generated_names_become_unique() {
    let mut builder = GraphBuilder::new("g", Opsets::standard(20));
    let mut last = builder.input("x", Type::Unknown);
    for _ in 0..2 {
        let next = builder.fresh("x");
        builder.node(NewNode::new(&"Neg".into(), &[Some(last)], &[Some(next)]));
        last = next;
    }
    let y = builder.apply("Neg", &[last], "x_1");
    builder.output(y);
    let model = reread(&builder.finish().unwrap().into());
    assert_eq!(model.graph().nodes().map(|node| node.label()).collect::<Vec<_>>(), ["x_2", "x_3", "x_1"]);
}

#[test]
fn a_repointed_capture_takes_the_outer_name() {
    let mut model = reread(&parse(BRANCHING));
    let id = |name| model.graph.all_values().find(|value| value.name() == name).unwrap().id();
    let (a, x, branch) = (id("a"), id("x"), model.graph.nodes().last().unwrap().id());
    model.graph.repoint(branch, |value| if value == a { x } else { value });
    let text = reread(&model).to_string();
    assert!(text.contains("Add(x, w)"), "{text}");
}

#[test]
fn a_call_has_distinct_formals_and_no_gaps() {
    let mut model = parse("g (float[2] x) => (float[2] y) { y = Add(x, x) }");
    let graph = &mut model.graph;
    let add = graph.nodes().next().unwrap();
    let (add, x, y) = (add.id(), add.input(0).unwrap().id(), add.output(0).unwrap().id());
    let (op, inputs, outputs) = (Op::new("subgraft.npu", "Partition"), [Some(x); 2], [None, Some(y)]);
    let node = NewNode::new(&op, &inputs, &outputs).with(vec![crate::graph::Attribute::new("tile", 4)]);
    let fusion = NewFusion { backend: 0, members: &[add], inputs: &[x], outputs: &[y], is_call: true };
    let call = graph.add_fused(node, fusion);
    graph.reschedule(&[call]).unwrap();

    let bytes = to_bytes(&model).unwrap();
    let function: FunctionView<'_> = view(view::<ModelView<'_>>(&bytes).unwrap().functions[0]).unwrap();
    assert_eq!(function.input[..], ["x", "x_1"]);
    assert_eq!(function.output[..], ["y"]);
    assert_eq!(function.attribute[..], ["tile"]);

    let read = from_bytes(bytes.clone(), None).unwrap();
    let borrowed = to_bytes(&Model::new(read.graph().clone(), read.functions().to_vec())).unwrap();
    let again: FunctionView<'_> = view(view::<ModelView<'_>>(&borrowed).unwrap().functions[0]).unwrap();
    assert_eq!((&again.attribute[..], &again.node[..]), (&function.attribute[..], &function.node[..]));
}

#[test]
fn weights_move_out_of_a_model_that_is_too_large() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.onnx");
    let built = holding([filled(1.0), Tensor::new(&[1], &[2f32]), filled(3.0)]);
    for model in [&built, &reread(&built)] {
        write_within(model, &path, 1000).unwrap();
        assert!(path.metadata().unwrap().len() <= 1000);
        assert_eq!(weights(&read(&path).unwrap()), weights(&built));
    }
    assert!(matches!(write_within(&built, &path, 10), Err(Error::TooLarge)));
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn tensors_borrowed_from_two_models_keep_their_own_data() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let borrowed = folders.iter().zip([1.0, 2.0]).flat_map(|(folder, value)| {
        let path = folder.path().join("m.onnx");
        write_within(&holding([filled(value)]), &path, 1000).unwrap();
        tensors(&read(&path).unwrap())
    });
    let model = holding(borrowed);
    let path = folders[0].path().join("both.onnx");
    write(&model, &path).unwrap();
    assert_eq!(weights(&read(&path).unwrap()), [[1.0; 1000], [2.0; 1000]]);
    assert_eq!(weights(&reread(&model)), [[1.0; 1000], [2.0; 1000]]);
}

#[test]
fn typed_lists_decode_to_raw_layout() {
    use field::elements::{INT32_DATA, INT64_DATA, UINT64_DATA};
    let cases: [(ElemType, u32, &[i64], &[u8]); 7] = [
        (ElemType::I8, INT32_DATA, &[-1, 2], &[0xff, 2]),
        (ElemType::F16, INT32_DATA, &[0x3c00], &[0, 0x3c]),
        (ElemType::I32, INT32_DATA, &[-2], &[0xfe, 0xff, 0xff, 0xff]),
        (ElemType::U4, INT32_DATA, &[0x21, 3], &[0x21, 3]),
        (ElemType::F6E2M3, INT32_DATA, &[1, 2, 3, 4, 5], &[0x81, 0x30, 0x10, 5]),
        (ElemType::I64, INT64_DATA, &[258], &[2, 1, 0, 0, 0, 0, 0, 0]),
        (ElemType::U32, UINT64_DATA, &[258], &[2, 1, 0, 0]),
    ];
    for (elem, number, list, raw) in cases {
        let mut record = Record::new();
        record.int(field::tensor::DATA_TYPE, elem.code().into());
        list.iter().for_each(|&entry| record.int(number, entry));
        assert_eq!(tensor::inline_data(&record.into_bytes()).unwrap(), raw, "{elem}");
    }
}

#[test]
fn kernels_that_pass_the_limit_move_to_the_data_file() {
    let context = |blob: &str| {
        let blob = blob.repeat(3000);
        format!(
            r#"com.microsoft:EPContext<source = "SubgraftExecutionProvider", ep_cache_context = "{blob}">"#
        )
    };
    let model = parse(&format!("g (x) => (z) {{ y = {}(x) z = {}(y) }}", context("a"), context("b")));
    let kernels =
        |model: &Model| Vec::from_iter(model.graph().nodes().map(|node| node.saved_kernel().cloned()));
    let folder = tempfile::tempdir().unwrap();
    let [path, backup] = ["m.onnx", "m.bak"].map(|name| folder.path().join(name));
    write_within(&reread(&model), &path, 2000).unwrap();
    assert_eq!(kernels(&read(&path).unwrap()), kernels(&model));
    assert_eq!(kernels(&reread(&read(&path).unwrap())), kernels(&model));

    // The data file stays for as long as a model needs it.
    std::fs::copy(&path, &backup).unwrap();
    write(&model, &path).unwrap();
    assert_eq!(kernels(&read(&backup).unwrap()), kernels(&model));
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| {
        let mut graph = Record::new();
        for _ in 0..depth {
            let (mut attribute, mut node) = (Record::new(), Record::new());
            attribute.nest(field::attribute::G, std::mem::replace(&mut graph, Record::new()));
            node.nest(field::node::ATTRIBUTE, attribute);
            graph.nest(field::graph::NODE, node);
        }
        let mut model = Record::new();
        model.int(field::model::IR_VERSION, 2);
        model.nest(field::model::GRAPH, graph);
        from_bytes(model.into_bytes(), None)
    };
    reread(&nested(MAX_NESTING).unwrap());
    assert!(matches!(nested(MAX_NESTING + 1), Err(Error::TooDeep)));
}

#[test]
fn every_truncation_is_refused() {
    let bytes = to_bytes(&parse(BRANCHING)).unwrap();
    assert!((0..bytes.len()).all(|end| from_bytes(bytes.slice(..end), None).is_err()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_model_is_refused_or_survives(at: prop::sample::Index, byte: u8) {
        let mut bytes = to_bytes(&parse(BRANCHING)).unwrap().to_vec();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(model) = from_bytes(bytes.into(), None) {
            prop_assert_eq!(reread(&model).graph().nodes().len(), model.graph().nodes().len());
        }
    }
}

#[test]
fn only_nodes_that_are_written_rule_out_functions() {
    let is_flat = |replacement: &str, replaced: &str| {
        let text = format!(
            "g (f16[3] x) => (y) {{
                a: f16[3] = subgraft.npu:call(x) fuses <backend: 0> (x) => (a) {{ a = Neg(x) }}
                y = {replacement}(a) replaces <backend: 1> (a) => (y) {{ y = {replaced}(a) }}
            }}"
        );
        why_flat(&parse(&text)).is_some()
    };
    assert!(is_flat("LeakyRelu <alpha = 1e-9>", "Relu"));
    assert!(!is_flat("Relu", "LeakyRelu <alpha = 1e-9>"));
}
