//! Taking the light nodes off both ends of a stretch of host nodes.

use crate::graph::{Graph, NodeId, NodeView, Table};

/// A stretch, in running order.
#[derive(Default)]
pub(super) struct Peeled {
    /// Light nodes that nothing in the core feeds.
    before: Vec<NodeId>,
    core: Vec<NodeId>,
    /// Light nodes that feed nothing in the core.
    after: Vec<NodeId>,
}

pub(super) struct Peeler<'g, F> {
    graph: &'g Graph,
    is_light: F,
    /// Counts stretches from 1, so that the tables need no clearing.
    stretch: u32,
    /// The last stretch in which each node was heavy, or read from a heavy one.
    follows_heavy: Table<NodeId, u32>,
    /// The last stretch whose core read from each node.
    feeds_core: Table<NodeId, u32>,
}

impl<'g, F: Fn(NodeView<'_>) -> bool> Peeler<'g, F> {
    pub(super) fn new(graph: &'g Graph, is_light: F) -> Self {
        Self {
            graph,
            is_light,
            stretch: 0,
            follows_heavy: graph.node_table(0),
            feeds_core: graph.node_table(0),
        }
    }

    /// `nodes` are those of one stretch, in running order.
    pub(super) fn peel(&mut self, nodes: impl Iterator<Item = NodeView<'g>>) -> Peeled {
        self.stretch += 1;
        let mut peeled = Peeled::default();
        let mut rest = Vec::new();
        for node in nodes {
            let follows_heavy = |earlier: NodeView<'_>| self.follows_heavy[earlier.id()] == self.stretch;
            if (self.is_light)(node) && !node.predecessors().any(follows_heavy) {
                peeled.before.push(node.id());
            } else {
                self.follows_heavy[node.id()] = self.stretch;
                rest.push(node.id());
            }
        }
        for node in self.graph.node_views(&rest).rev() {
            if (self.is_light)(node) && self.feeds_core[node.id()] != self.stretch {
                peeled.after.push(node.id());
                continue;
            }
            peeled.core.push(node.id());
            for earlier in node.predecessors() {
                self.feeds_core[earlier.id()] = self.stretch;
            }
        }
        peeled.core.reverse();
        peeled.after.reverse();
        peeled
    }
}

impl Peeled {
    /// Each light node alone, and the core as one.
    pub(super) fn steps(&self) -> impl Iterator<Item = &[NodeId]> {
        let core = (!self.core.is_empty()).then_some(&self.core[..]);
        self.before.chunks(1).chain(core).chain(self.after.chunks(1))
    }
}
