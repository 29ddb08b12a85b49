//! The life of a backend's properties: options, the first and last hooks, and one pass after another.

use std::sync::{Arc, Mutex};

use insta::assert_snapshot;
use subgraft::format::onnx;
use subgraft::graph::Attribute;
use subgraft::{
    Backend, FusedNode, Graph, Grouping, HookError, Model, NodeView, Options, Pattern, Reason, Settings,
    Subgraph, SubgraphProperty, Verdict,
};

use crate::scripted::{Passes, Scripted, run_with, takes};

/// Takes the operator that the option `op` names.
#[derive(Clone, Default)]
struct Logging {
    op: String,
    log: Arc<Mutex<Vec<String>>>,
}

impl Logging {
    fn note(&self, line: String) {
        self.log.lock().unwrap().push(line);
    }
}

impl Backend for Logging {
    fn name(&self) -> &str {
        "npu"
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        let op = options.get("op").ok_or("the option `op` is missing")?.clone();
        Ok(vec![Box::new(Self { op, ..self.clone() })])
    }
}

impl SubgraphProperty for Logging {
    fn pre_partition(&mut self, graph: &Graph) -> Result<(), HookError> {
        self.note(format!("pre {}, of {}", graph.name(), graph.nodes().len()));
        Ok(())
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        self.note(format!("supports {}", node.label()));
        (node.op().name() == self.op).then_some(()).ok_or(Reason::UNSUPPORTED_OPERATOR)
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        self.note(format!("review {}", subgraph.index()));
        Verdict::Accept
    }

    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        self.note(format!("create {}", subgraph.index()));
        Ok(FusedNode::call())
    }

    fn post_partition(&mut self, graph: subgraft::LazyGraph<'_>) -> Result<(), HookError> {
        self.note(format!("post {}, of {}", graph.name(), graph.nodes().len()));
        Ok(())
    }
}

#[test]
fn hooks_run_in_order_with_the_users_options() {
    let text = "g (x) => (y) {
        a = A(x) b = A(a) dead = A(a) i = Loop(b) <body = inner () => (t) { t = A(x) }> y = A(i)
    }";
    let backend = Logging::default();
    let run = |settings| run_with(text.parse().unwrap(), &[Arc::new(backend.clone())], settings);
    let mut settings = Settings::default();
    assert!(format!("{:?}", run(settings.clone()).unwrap_err()).contains("the option `op` is missing"));
    settings.options.insert("op".into(), "A".into());
    settings.options.insert("po".into(), "A".into());
    backend.properties(&settings.options).unwrap();
    assert!(settings.options.unread().eq(["po"]));
    run(settings).unwrap();
    assert_snapshot!(backend.log.lock().unwrap().join("\n"), @"
    pre g, of 5
    supports a
    supports b
    supports i
    supports y
    review 0
    review 1
    create 0
    create 1
    post g, of 4
    pre inner, of 1
    supports t
    review 0
    create 0
    post inner, of 1
    ");
}

/// Partitions `text` as it is read from ONNX, and gives the result as it is read back.
fn through_onnx(passes: Vec<Scripted>, text: &str) -> Model {
    let reread = |model: &Model| onnx::from_bytes(onnx::to_bytes(model).unwrap(), None).unwrap();
    let model = reread(&text.parse().unwrap());
    reread(subgraft::partition(model, &[Arc::new(Passes(passes))], &Settings::default()).unwrap().model())
}

#[test]
fn adjusted_attributes_are_written_and_the_nodes_stay_on_offer() {
    let adjusts = takes("Elu Selu").reviewed(|subgraph| {
        Verdict::Adjust(subgraph.nodes().map(|node| (node.id(), Attribute::new("alpha", 2.0f32))).collect())
    });
    let text = "g (x) => (y) { a = Selu <alpha = 1.0, gamma = 3.0> (x) y = Elu(a) }";
    assert_snapshot!(through_onnx(vec![adjusts, takes("Elu")], text), @r#"
    <opset_import: ["": 20, "subgraft.npu": 1]>
    g (x) => (y) {
      a = Selu(x) <alpha = 2.0, gamma = 3.0>
      [partition_0] y = subgraft.npu:partition_0(a)
    }

    <opset_import: ["": 20]>
    subgraft.npu:partition_0 (a) => (y) {
      y = Elu(a) <alpha = 2.0>
    }
    "#);
}

#[test]
fn a_later_property_matches_the_nodes_that_an_earlier_one_made() {
    let chain = |first: &'static str, second: &'static str| {
        move || Grouping::patterns([Pattern::new("pair").then("first", [first]).then("second", [second])])
    };
    let passes = vec![
        takes("MatMul Relu").grouped(chain("MatMul", "Relu")).emits("acme:Dense", 1),
        takes("acme:Dense Add").grouped(chain("acme:Dense", "Add")),
    ];
    let text = "g (x) => (y) { a = MatMul(x, x) b = Relu(a) c = Add(b, x) d = MatMul(c, c) y = Relu(d) }";
    assert_snapshot!(through_onnx(passes, text), @r#"
    <opset_import: ["": 20, "acme": 1, "subgraft.npu": 1]>
    g (x) => (y) {
      [partition_0] c = subgraft.npu:partition_0(x)
      y = acme:Dense(c)
    }

    <opset_import: ["": 20, "acme": 1]>
    subgraft.npu:partition_0 (x) => (c) {
      b = acme:Dense(x)
      c = Add(b, x)
    }
    "#);
}

#[test]
fn the_fused_nodes_of_an_earlier_run_are_refused_until_they_are_written() {
    let backends = [subgraft::backend("npu", Logging { op: "Neg".into(), ..Logging::default() })];
    let partition = |model| subgraft::partition(model, &backends, &Settings::default());
    for nodes in ["y = Neg(x)", "y = If(x) <then_branch = t () => (z) { z = Neg(x) }>"] {
        let fused = partition(format!("g (x) => (y) {{ {nodes} }}").parse().unwrap()).unwrap().into_model();
        let reread = onnx::from_bytes(onnx::to_bytes(&fused).unwrap(), None).unwrap();
        assert!(matches!(partition(fused), Err(subgraft::Error::AlreadyPartitioned)));
        assert_eq!(partition(reread).unwrap().partitions().count(), 0);
    }
}
