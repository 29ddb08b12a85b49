//! Element types, symbolic shapes, and the elements of small integer tensors.
//!
//! Every fact holds in each run that succeeds. Only the declared inputs, the constants and the types that
//! the file states for unknown operators are trusted. What cannot be proved stays unknown: inference never fails.

mod constants;
mod control;
mod formula;
mod listing;
mod memo;
mod ops;
mod site;
mod sizes;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use constants::{
    Constants, MAX_SCANNED, Number, indices, inverses, rounds_to_16_bits, small_constant,
};
pub(crate) use formula::is_float;
pub(crate) use listing::{Item, Listing};
pub(crate) use ops::{is_disputed, product};
pub(crate) use site::position;
pub use sizes::{Sizes, UnknownDim, fix_dims};

use crate::graph::{Attr, Graph, Model, NodeId, NodeView, Op, Tensor, ValueView};
use walk::Walk;

/// The most elements of a tensor that are tracked, and the highest rank.
const SMALL: usize = 64;

/// Sets the type of every value, in bodies and partitions too, and the
/// [elements](crate::ValueView::elements) of small ones.
///
/// Each named axis of an input is a symbol of its own, even if another has the same name. Each length that
/// is not a function of earlier ones becomes a [fresh symbol](crate::graph::Expr::Fresh).
/// A model that [is not ONNX](Model::is_onnx) is left as it is.
pub fn infer(model: &mut Model) {
    if !model.is_onnx() {
        return;
    }
    let _span = tracing::info_span!("infer").entered();
    let nodes = model.graph.all_nodes().len();
    Walk::new(&model.functions, nodes).main(&mut model.graph);
}

/// Whether `op` is one of the ONNX operators that are known here, control flow apart.
pub(crate) fn has_formula(op: &Op) -> bool {
    ops::formula(op).is_some()
}

/// Whether `node` is known to give the same results whenever its operands are the same.
pub(crate) fn is_repeatable(node: NodeView<'_>) -> bool {
    has_formula(node.op()) && !draws_random_numbers(node)
}

/// Whether `node` itself, its bodies and callees aside, gives other results in each run.
#[doc(hidden)]
pub fn draws_random_numbers(node: NodeView<'_>) -> bool {
    match node.op().standard() {
        Some("Bernoulli" | "Multinomial") => true,
        Some("RandomNormal" | "RandomNormalLike" | "RandomUniform" | "RandomUniformLike") => true,
        // Before opset 7 it trains by default. From 12 on, its third input says whether it does.
        Some("Dropout") if node.opset() < Some(7) => {
            node.attr("is_test").and_then(Attr::int).is_none_or(|is_test| is_test == 0)
        }
        Some("Dropout") => !node.input(2).is_none_or(is_false),
        _ => false,
    }
}

/// Whether `value` is the constant truth value `false`.
pub(crate) fn is_false(value: ValueView<'_>) -> bool {
    value.constant().and_then(Tensor::bytes).is_some_and(|bytes| bytes[..] == [0])
}

/// Infers the results of a newly added node from what is known of its inputs, which may be new
/// constants. It makes no symbols, and enters no bodies or functions.
pub(crate) fn infer_node(graph: &mut Graph, node: NodeId) {
    let slots = graph.node(node).inputs().len();
    for slot in 0..slots {
        if let Some(input) = graph.node(node).input(slot).filter(|input| input.elements().is_none()) {
            walk::read_constant(graph, input.id());
        }
    }
    let (op, opset) = (graph.node(node).op(), graph.node(node).opset());
    if let Some((formula, opset)) = ops::formula(op).zip(opset) {
        walk::apply(graph, node, &formula, opset, |ty, _| ty);
    }
}
