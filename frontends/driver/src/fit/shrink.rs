//! Shrinking a model that does not compile to a few nodes that do not either.
//!
//! A failure usually lies among a few neighbours, so overlapping windows of the running order are compiled first.
//! Together they cost about as much as the whole, and a fault in a repeated layer shows early.

use subgraft::{Graph, NodeView};

use super::search::Search;
use crate::culprits::culprits;
use crate::provider::working_nodes;

/// How many nodes two windows share. Each further window is twice as long, up to the longest.
const OVERLAP: usize = 16;
const LONGEST_WINDOW: usize = 256;

/// What to do if no window fails.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// Give up.
    Modest,
    /// Search the whole model, which costs many of its compilations.
    Full,
}

impl Search<'_> {
    /// Nodes of `graph`, in running order. There are none if no excerpt shows the failure.
    pub(super) fn shrink<'g>(&self, graph: &'g Graph, effort: Effort) -> Vec<NodeView<'g>> {
        let _span = tracing::info_span!("shrink the failure").entered();
        let fails = |nodes: &[NodeView<'_>]| {
            let model = self.beliefs.model_of(nodes);
            self.compile(&model).is_err() && self.beliefs.connection.load_on_host(&model).is_ok()
        };
        let all = working_nodes(graph);
        let window = windows(&all).find(|window| fails(window));
        let whole = || (effort == Effort::Full && fails(&all)).then_some(&all[..]);
        let Some(nodes) = window.or_else(whole) else { return Vec::new() };
        let culprits = culprits(nodes, OVERLAP, |nodes| Some(fails(nodes)));
        tracing::info!("it fails on {culprits:?}");
        culprits
    }
}

fn windows<T>(mut rest: &[T]) -> impl Iterator<Item = &[T]> {
    let mut length = OVERLAP;
    std::iter::from_fn(move || {
        length = LONGEST_WINDOW.min(2 * length);
        let window = rest.chunks(length).next()?;
        rest = if length < rest.len() { &rest[length - OVERLAP..] } else { &[] };
        Some(window)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_run_lies_in_a_window() {
        let all = Vec::from_iter(0..1000);
        for run in all.windows(OVERLAP + 1) {
            assert!(windows(&all).any(|window| window.contains(&run[0]) && window.contains(&run[OVERLAP])));
        }
    }
}
