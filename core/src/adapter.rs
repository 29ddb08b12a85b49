//! What an adapter needs to carry hooks across a library's boundary. Backends need none of it.

pub use crate::graph::mirror::{
    Loan, Mirror, MirrorPools, NodeRow, Pools, Span, ValueRow, applied_dim, excerpt, fresh_dim, lazy_tensor,
    lent_tensor, loan_of, revision,
};
use crate::graph::{Attribute, ElemType, Graph, NodeId, Op, ValueId};
use crate::property::{FusedNode, InputWire, InputWiring, Match, OutputWire, OutputWiring, Reason, Subgraph};
pub use crate::runtime::array::byte_len;
pub use crate::runtime::opaque::{Container, Contents};
use crate::runtime::{Output, Sink};

/// How a subgraph was found.
pub struct Found(Match);

impl Found {
    /// A match of `pattern`, or a selector's `token`.
    pub fn new<'a>(
        pattern: Option<&str>,
        captures: impl Iterator<Item = (&'a str, NodeId)>,
        token: u64,
    ) -> Self {
        let captures = captures.map(|(name, node)| (name.into(), node)).collect();
        Self(Match { pattern: pattern.map(Into::into), captures, token })
    }

    /// The subgraph that was found so.
    pub fn subgraph<'g>(
        &'g self,
        graph: &'g Graph,
        index: usize,
        nodes: &'g [NodeId],
        [inputs, outputs]: [&'g [ValueId]; 2],
    ) -> Subgraph<'g> {
        let mut subgraph = Subgraph::new(graph, index, nodes, inputs, outputs);
        subgraph.found = Some(&self.0);
        subgraph
    }
}

/// The operator, its opset and its number of ports, unless the node is a call.
pub fn fused_operator(node: &FusedNode) -> Option<(&Op, i64, usize)> {
    node.operator.as_ref().map(|operator| (&operator.op, operator.opset, operator.ports))
}

/// The node's attributes.
pub fn fused_attributes(node: &FusedNode) -> &[Attribute] {
    &node.attributes
}

/// Takes out what has been wired.
pub fn drain_outputs(wiring: &mut OutputWiring) -> impl Iterator<Item = (ValueId, OutputWire)> {
    wiring.wires.drain(..)
}

/// Takes out what has been wired.
pub fn drain_inputs(wiring: &mut InputWiring) -> impl Iterator<Item = InputWire> {
    wiring.wires.drain(..)
}

/// The words of a reason that has its own.
pub fn reason_text(reason: &Reason) -> Option<&str> {
    reason.detail.as_deref()
}

/// Like [`Output::foreign`], with what [`Output::planned_type`] says.
pub fn foreign_output<'a>(sink: &'a mut dyn Sink, planned: Option<(ElemType, &'a [i64])>) -> Output<'a> {
    let mut output = Output::foreign(sink);
    output.announced = planned;
    output
}

/// Like [`FusedNode::with`], for an attribute that is made already.
pub fn set_attribute(node: &mut FusedNode, attribute: Attribute) {
    node.set(attribute);
}

/// The error's message, followed by those of its causes.
pub fn explain(error: &crate::HookError) -> String {
    let causes = std::iter::successors(error.source.source(), |cause| cause.source());
    causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}"))
}
