//! Keeping the errors of nodes that are read only for their shape or type.
//!
//! Inference tells what a node gives if it succeeds. Were the `Shape` of a `Reshape` folded, and nothing else
//! read the `Reshape`, it would no longer run, and an input that it refuses would get an answer.

use super::hoist;
use crate::graph::{Dim, Graph, NodeView, Table, ValueId};

/// The values that rewrites must go on reading, because only through them does a node run that may fail.
pub(super) fn checked_values(graph: &Graph) -> Table<ValueId, bool> {
    let mut is_computed = graph.value_table(false);
    for output in graph.outputs() {
        is_computed[output.id()] = true;
    }
    let runs = |node: NodeView<'_>, is_computed: &Table<ValueId, bool>| {
        node.results().any(|value| is_computed[value.id()]) && hoist::kind(node).is_none()
    };
    for node in graph.nodes().rev() {
        if runs(node, &is_computed) {
            let read_for_data = if *node.op() == "CastLike" { 1 } else { usize::MAX };
            for value in node.reads().take(read_for_data) {
                is_computed[value.id()] = true;
            }
        }
    }

    let mut is_checked = graph.value_table(false);
    for node in graph.nodes().filter(|&node| !runs(node, &is_computed)) {
        if may_fail(node) || node.reads().any(|value| is_checked[value.id()]) {
            for value in node.results() {
                is_checked[value.id()] = true;
            }
        }
    }
    is_checked
}

/// Whether a valid node can refuse some input. Inference knows the results of one only if it cannot.
fn may_fail(node: NodeView<'_>) -> bool {
    let always_runs = match node.op().standard().unwrap_or_default() {
        "Abs" | "Cast" | "Constant" | "Exp" | "Flatten" | "Identity" | "Neg" | "NonZero" | "Not" | "Relu"
        | "Shape" | "Sigmoid" | "Size" | "Tanh" | "Transpose" => true,
        "Slice" | "Unsqueeze" => node.reads().skip(1).all(|value| value.constant().is_some()),
        "Add" | "And" | "Equal" | "Greater" | "Less" | "Max" | "Min" | "Mul" | "Or" | "Sub" | "Where" => {
            always_broadcasts(node)
        }
        _ => false,
    };
    !always_runs && hoist::kind(node).is_none()
}

/// Whether all operands, those of one element aside, are known to have the same shape.
fn always_broadcasts(node: NodeView<'_>) -> bool {
    let is_single = |dims: &[Dim]| dims.iter().all(|dim| *dim == Dim::Fixed(1));
    let mut shapes = node.reads().map(|value| value.ty().dims()).filter(|dims| !dims.is_some_and(is_single));
    let first = shapes.next().flatten();
    shapes.all(|dims| dims == first && dims.is_some_and(|dims| !dims.contains(&Dim::Unknown)))
}
