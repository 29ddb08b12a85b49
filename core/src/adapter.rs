//! What Subgraft's other crates need to carry hooks across a library's boundary. None of it is a promise.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;

pub use crate::backend::{check_backend_name, compile};
pub use crate::bridge::is_trained_layer;
pub use crate::graph::mirror::{Mirror, MirrorPools, NodeRow, Pools, Span, ValueRow, excerpt, revision};
pub use crate::graph::tensor::Loan;
use crate::graph::{Arithmetic, Attribute, Dim, ElemType, Graph, NodeId, Op, Tensor, ValueId};
use crate::property::{FusedNode, InputWiring, Match, OutputWiring, Reason, Subgraph};
pub use crate::property::{InputWire, OutputWire};
use crate::runtime::Output;
pub use crate::runtime::array::byte_len;
pub use crate::runtime::kernel::{Kernels, Sink};
pub use crate::runtime::opaque::{Container, Contents};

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

/// An output that writes to `sink`. `planned` is what [`Output::planned_type`] says.
pub fn foreign_output<'a>(sink: &'a mut dyn Sink, planned: Option<(ElemType, &'a [i64])>) -> Output<'a> {
    Output::foreign(sink, planned)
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

/// What a caught panic said.
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref().copied())
        .unwrap_or("no message")
}

/// Gives `spread` a version of `job` that never unwinds, to run on other threads. When it returns, the job's
/// first panic goes on, on this thread.
pub fn carry_panic<R>(job: &(dyn Fn() + Sync), spread: impl FnOnce(&(dyn Fn() + Sync)) -> R) -> R {
    let first = Mutex::new(None);
    let result = spread(&|| {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(job)) {
            first.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
        }
    });
    match first.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some(panic) => resume_unwind(panic),
        None => result,
    }
}

/// A tensor whose data is fetched when it is first read.
pub fn lazy_tensor(
    elem: ElemType,
    dims: &[i64],
    fetch: impl FnOnce() -> Option<Bytes> + Send + 'static,
) -> Tensor {
    Tensor::stored(elem, dims, Bytes::new(), fetch)
}

/// Like [`lazy_tensor`], for one that may be handed back to where it came from.
pub fn lent_tensor(elem: ElemType, dims: &[i64], loan: impl Loan) -> Tensor {
    Tensor::lent(elem, dims, loan)
}

/// What [`lent_tensor`] was given, if that is a `T`.
pub fn loan_of<T: Loan>(tensor: &Tensor) -> Option<&T> {
    tensor.loan()?.downcast_ref()
}

/// The length of the axis called `name` that comes after `earlier` others of that name.
pub fn named_dim(name: &str, earlier: u32) -> Dim {
    Dim::namesake(name, earlier)
}

/// The `earlier` that [`named_dim`] takes for `dim`.
pub fn namesakes_before(dim: &Dim) -> u32 {
    if let Dim::Symbolic(symbol) = dim { symbol.namesakes() } else { 0 }
}

/// The symbol `$number`.
pub fn fresh_dim(number: u32) -> Dim {
    Dim::fresh(number)
}

/// An expression that is simplified already.
pub fn applied_dim(operation: Arithmetic, operands: Vec<Dim>) -> Dim {
    Dim::apply(operation, operands)
}
