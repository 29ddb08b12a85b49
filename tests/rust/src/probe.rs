//! A backend that overrides every hook, and writes what each one saw into its answers.
//!
//! The option `style` chooses its grouping, and `panic` and `fail` name a hook that does so. With
//! `relay`, its kernels are [`Relay`]s.

use std::fmt::Write;

use subgraft::adapter::{apply, every_hook};
use subgraft::graph::{Attribute, ElemType, Id, Tensor};
use subgraft::runtime::{Input, Kernel, Output};
use subgraft::{
    Backend, FusedNode, Graph, Grouping, HookError, InputWiring, Limits, NodeView, Options, OutputWiring,
    Pattern, Reason, Subgraph, SubgraphProperty, SubgraphSelector, Unit, Verdict,
};

use crate::relay::Relay;

pub(crate) struct Probe {
    pub(crate) is_plugin: bool,
}

#[derive(Clone)]
struct Pass {
    options: Options,
    seen: String,
    /// A copy of the first graph, which is read only after the host has moved on.
    first: Option<Graph>,
}

impl Pass {
    fn enter(&self, hook: &str) -> Result<(), HookError> {
        let names_it = |key: &str| self.options.get(key).is_some_and(|value| value == hook);
        assert!(!names_it("panic"), "as asked");
        if names_it("fail") { Err("as asked".into()) } else { Ok(()) }
    }
}

/// All that the views tell.
fn describe(graph: &Graph) -> String {
    let mut text = format!("{graph:#}");
    for value in graph.all_values() {
        let readers: Vec<_> = value.readers().map(NodeView::id).collect();
        _ = write!(text, "{:?}", (value.id(), value.ty(), value.source(), value.elements(), readers));
    }
    for node in graph.all_nodes() {
        _ = write!(text, "{:?}", (node.id(), node.original().id(), node.owner().map(NodeView::id)));
    }
    text
}

impl Backend for Probe {
    fn name(&self) -> &str {
        "probe"
    }

    fn caveat(&self) -> Option<&str> {
        Some("only for tests")
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        let pass = Pass { options: options.clone(), seen: String::new(), first: None };
        pass.enter("properties")?;
        Ok(vec![Box::new(pass.clone()), Box::new(pass)])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        let pass = Pass { options: options.clone(), seen: String::new(), first: None };
        pass.enter("compile")?;
        if let Some(mode) = options.get("relay") {
            return Ok(Some(Box::new(Relay::new(mode == "panic"))));
        }
        let weight = subgraph.inputs().find_map(|value| value.constant().cloned());
        Ok(weight.map(|weight| Box::new(Weight(weight, pass)) as _))
    }

    fn load(&self, saved: &[u8], _: &Options) -> Result<Box<dyn Kernel>, HookError> {
        if !self.is_plugin {
            return Err("only the plugin loads a kernel".into());
        }
        // SAFETY: a plugin's host keeps `saved` for as long as the kernel.
        Ok(Box::new(Borrower(unsafe { &*std::ptr::from_ref(saved) })))
    }
}

/// Reads its saved bytes where they lie, as a vendor's library may.
struct Borrower(&'static [u8]);

impl Kernel for Borrower {
    fn run(&self, _: &[Input<'_>], _: &mut [Output<'_>]) -> Result<(), HookError> {
        Err("it only saves itself".into())
    }

    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        Ok(Some(self.0.to_vec()))
    }
}

#[apply(every_hook)]
impl SubgraphProperty for Pass {
    fn pre_partition(&mut self, graph: &Graph) -> Result<(), HookError> {
        self.first.get_or_insert_with(|| graph.clone());
        self.seen += &describe(graph);
        self.enter("pre_partition")
    }

    fn grouping(&self) -> Grouping {
        _ = self.enter("grouping");
        let pass = self.clone();
        match self.options.get("style").map(String::as_str) {
            Some("connected") => Grouping::connected(),
            Some("patterns") => {
                Grouping::patterns([Pattern::new("pair").any("a").maybe("b", ["Relu", "Add"])])
            }
            Some("selector") => Grouping::selector(move || Three(0, pass.clone())),
            Some("units") => Grouping::merged().unit(Unit {
                leading: vec!["Transpose".into()],
                core: Pattern::new("core").any("op"),
                trailing: Vec::new(),
            }),
            _ => Grouping::merged(),
        }
    }

    fn limits(&self) -> Limits {
        _ = self.enter("limits");
        let boundary_types = Some(vec![ElemType::F32, ElemType::Bool, ElemType::Unknown]);
        Limits { max_nodes: Some(5), boundary_types, no_ops: vec!["Reshape".into()], ..Limits::default() }
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        _ = self.enter("supports");
        match node.op().name() {
            "Softmax" | "Foreign" | "Picky" => Err(Reason::UNSUPPORTED_OPERATOR),
            "Tanh" | "Div" => {
                let producers: Vec<_> = node.reads().map(|value| (value, value.producer())).collect();
                Err(Reason::new(format!("{producers:?} {:?}", node.attributes().len())))
            }
            _ => Ok(()),
        }
    }

    fn lowering(&self, node: NodeView<'_>) -> Option<Graph> {
        if *node.op() == "Picky" {
            let op = if node.input(1)?.constant().is_some() { "Reshape" } else { "Expand" };
            return format!("g (x, size) => (y) {{ y = {op}(x, size) }}").parse().ok();
        }
        let ones = ["1.5"; 20].join(", ");
        let text = format!(
            "g (x) => (y) <f32[20] w = {{{ones}}}, i4[3] q = {{0x21, 0xf}}, c64[1] c = {{0.5, -2}}> {{
                y = Sum(x, w, q, c) }}"
        );
        (*node.op() == "Foreign").then(|| text.parse().expect("the text is a graph"))
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        _ = self.enter("review");
        let find = |op: &str| subgraph.nodes().find(|node| *node.op() == op).map(NodeView::id);
        match (find("Sin"), find("Cos"), find("Elu")) {
            (Some(node), ..) => Verdict::Trim(vec![node], Reason::new("trimmed")),
            (_, Some(_), _) => Verdict::Refuse(Reason::new("refused")),
            (.., Some(node)) => Verdict::Adjust(vec![(node, Attribute::new("alpha", 0.5f32))]),
            _ => Verdict::Accept,
        }
    }

    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        _ = self.enter("create_subgraph_node");
        if subgraph.nodes().any(|node| *node.op() == "Exp") {
            return Err(Reason::new("given up"));
        }
        let captures: Vec<_> = subgraph.captures().collect();
        let found = format!("{:?}", (subgraph.index(), subgraph.pattern(), captures, subgraph.token()));
        let seen = std::mem::take(&mut self.seen) + &describe(subgraph.graph());
        let digest =
            seen.bytes().fold(0i64, |digest, byte| digest.wrapping_mul(31).wrapping_add(byte.into()));
        Ok(FusedNode::operator("probe:Fused", 2, subgraph.outputs().len() + 1)
            .with("found", found.as_str())
            .with("seen", vec![digest])
            .with("table", Tensor::new(&[2], &[1u8, 2])))
    }

    fn connect_subgraph_outputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        for (port, value) in subgraph.outputs().rev().enumerate() {
            let copied =
                value.producer().filter(|node| *node.op() == "Identity").and_then(|node| node.input(0));
            match copied.filter(|outer| outer.producer().is_none()) {
                Some(outer) => wiring.forward(value, outer),
                None => wiring.connect(value, port),
            }
        }
        self.enter("connect_subgraph_outputs")
    }

    fn connect_subgraph_inputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        subgraph.inputs().rev().for_each(|value| wiring.push(value));
        wiring.skip();
        wiring.push_constant("count", Tensor::new(&[], &[subgraph.nodes().len() as i64]));
        for weight in subgraph.inputs().filter_map(|value| value.constant()) {
            wiring.push_constant("again", weight.clone());
        }
        self.enter("connect_subgraph_inputs")
    }

    fn post_partition(&mut self, graph: subgraft::LazyGraph<'_>) -> Result<(), HookError> {
        self.seen += &describe(&graph);
        self.seen.extend(self.first.as_ref().map(describe));
        self.enter("post_partition")
    }

    fn deferred_failure(&self) -> Result<(), HookError> {
        Ok(())
    }
}

/// Takes three neighbours of its seed, and then drops every seventh node of the graph.
struct Three(u64, Pass);

impl SubgraphSelector for Three {
    fn select(&mut self, seed: NodeView<'_>) -> bool {
        self.1.enter("select").is_ok() && *seed.op() != "Relu"
    }

    fn select_input(&mut self, member: NodeView<'_>, producer: NodeView<'_>) -> bool {
        *producer.op() == "Relu" && self.select_output(producer, member)
    }

    fn select_output(&mut self, _: NodeView<'_>, _: NodeView<'_>) -> bool {
        self.0 += 1;
        self.0 <= 3
    }

    fn filter(&mut self, members: &mut Vec<NodeView<'_>>) {
        members.retain(|node| node.id().index() % 7 != 6);
    }

    fn reset(&mut self) {
        self.0 = 0;
    }

    fn token(&self) -> u64 {
        self.0
    }
}

/// Gives a weight as its first result, and reads it only then.
struct Weight(Tensor, Pass);

impl Kernel for Weight {
    fn run(&self, _: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        self.1.enter("run")?;
        let bytes = self.0.bytes().ok_or("the weight has no data")?;
        outputs[0].write_bytes(self.0.elem(), self.0.dims())?.copy_from_slice(bytes);
        Ok(())
    }
}
