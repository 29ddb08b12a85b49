//! Following the rounding of rewrites to the integers, truth values and shapes that it could change.

use std::collections::{HashMap, HashSet};

use subgraft::adapter::is_trained_layer;
use subgraft::graph::{ElemType, NodeId, ValueId, ValueView};
use subgraft::{Graph, Model};

use super::has;
use crate::verify::random::Randomness;

/// For each value that rounding reaches, the position of a rewrite that it comes from.
pub(super) type Blame = HashMap<ValueId, usize>;

/// A value that rounding must not change.
pub(super) struct Jump {
    pub(super) value: ValueId,
    /// The position of a rewrite whose rounding reaches it.
    pub(super) rewrite: usize,
    /// Zero, or infinite if only the shape counts.
    pub(super) tolerance: f64,
}

/// The jumps that the `rounded` values reach, and the nodes of `bridged` that lead to them.
pub(super) fn find(original: &Graph, bridged: &Model, rounded: &Blame) -> (Vec<Jump>, Vec<NodeId>) {
    let graph = bridged.graph();
    let random = Randomness::new(bridged).spread(graph.nodes());
    let (mut reached, mut jumps) = (rounded.clone(), Vec::new());
    for node in graph.nodes() {
        let blame = |skipped| node.reads().skip(skipped).find_map(|value| reached.get(&value.id()).copied());
        // Nothing that a layer of trained weights makes of its first operand is exact in the original.
        let Some(rewrite) = blame(0).and_then(|_| blame(usize::from(is_trained_layer(node)))) else {
            continue;
        };
        for value in node.results().map(ValueView::id).filter(|value| !random.contains_key(value)) {
            let tolerance = has(original, value).then(|| tolerance(original.value(value))).flatten();
            jumps.extend(tolerance.map(|tolerance| Jump { value, rewrite, tolerance }));
            // A value that is checked to be equal passes no rounding on.
            if tolerance != Some(0.0) {
                reached.entry(value).or_insert(rewrite);
            }
        }
    }

    // The reference run gives every other operand.
    let mut wanted: HashSet<_> = jumps.iter().map(|jump| jump.value).collect();
    let mut nodes = Vec::new();
    for node in graph.nodes().rev() {
        if node.results().any(|value| wanted.contains(&value.id())) {
            nodes.push(node.id());
            let operands = node.reads().map(ValueView::id);
            wanted.extend(operands.filter(|&value| reached.contains_key(&value) || !has(original, value)));
        }
    }
    nodes.reverse();
    (jumps, nodes)
}

/// Gives nothing for a value that may be rounded.
fn tolerance(value: ValueView<'_>) -> Option<f64> {
    use ElemType::{BF16, F16, F32, F64, Unknown};
    match value.producer()?.op().standard() {
        _ if !matches!(value.ty().elem(), BF16 | F16 | F32 | F64 | Unknown) => Some(0.0),
        Some("Ceil" | "Floor" | "Hardmax" | "Round" | "Sign") => Some(0.0),
        Some("Range" | "Resize" | "Upsample") if value.ty().static_dims().is_none() => Some(f64::INFINITY),
        _ => None,
    }
}
