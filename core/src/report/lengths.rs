//! The lengths that estimates rest on.

use hashbrown::HashSet;

use super::Length;
use crate::graph::{Dim, Expr, Graph, NodeView, Symbolic};
use crate::infer::Sizes;

/// The symbols in the shapes of `graph` that `sizes` leave open, in running order.
#[doc(hidden)]
pub fn open_lengths(graph: &Graph, sizes: &Sizes) -> Vec<Length> {
    let nodes = graph.with_bodies().flat_map(Graph::nodes).flat_map(NodeView::leaves);
    let results = nodes.flat_map(|node| node.results().map(move |value| (value, Some(node))));
    let mut lengths = Vec::new();
    let mut seen: HashSet<Expr> = HashSet::new();
    let mut has_unranked = false;
    for (value, node) in graph.inputs().map(|input| (input, None)).chain(results) {
        let mut note = |symbol: String, length, assumed| {
            let node = node.map(|node| node.label().into());
            lengths.push(Length { symbol, length, assumed, value: value.name().into(), node });
        };
        let is_read = || value.is_output() || value.readers().len() > 0;
        if !has_unranked && value.ty().innermost().rank().is_none() && is_read() {
            has_unranked = true;
            note(Length::UNRANKED.into(), sizes.elements(value.ty()), true);
        }
        let mut visit = |symbol: &Symbolic| {
            if !sizes.gives(symbol) && !seen.contains(symbol.expr()) {
                seen.insert(symbol.expr().clone());
                let length = sizes.dim(&Dim::Symbolic(symbol.clone()));
                note(symbol.to_string(), length, symbol.scaling().is_none());
            }
            false
        };
        for dim in value.ty().lengths() {
            dim.any_symbol(&mut visit);
        }
    }
    lengths
}
