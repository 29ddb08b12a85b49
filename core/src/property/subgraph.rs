//! A group of nodes with its ports.

use std::cell::OnceCell;

use hashbrown::HashMap;

use super::Match;
use crate::graph::{Graph, NodeId, NodeView, ValueId, ValueView, Views};

/// A group of nodes that can become one, with exactly one port for each value that crosses its boundary.
#[derive(Clone)]
pub struct Subgraph<'g> {
    graph: &'g Graph,
    index: usize,
    pub(crate) nodes: &'g [NodeId],
    pub(crate) inputs: &'g [ValueId],
    pub(crate) outputs: &'g [ValueId],
    #[doc(hidden)]
    pub found: Option<&'g Match>,
    input_ports: OnceCell<HashMap<ValueId, usize>>,
}

/// What an input slot of a node in a [`Subgraph`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand<'g> {
    /// The subgraph's input at this position. Several slots may share it.
    Port(usize),
    /// A value that another node of the subgraph computes.
    Inner(ValueView<'g>),
    /// Nothing: the slot is omitted, or past the last.
    Omitted,
}

impl<'g> Subgraph<'g> {
    #[doc(hidden)]
    pub fn new(
        graph: &'g Graph,
        index: usize,
        nodes: &'g [NodeId],
        inputs: &'g [ValueId],
        outputs: &'g [ValueId],
    ) -> Self {
        Self { graph, index, nodes, inputs, outputs, found: None, input_ports: OnceCell::new() }
    }

    /// The graph that it is part of.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// Its position among the subgraphs of this pass.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The nodes, in running order.
    pub fn nodes(&self) -> impl Views<NodeView<'g>> + use<'g> {
        self.graph.node_views(self.nodes)
    }

    /// Each outside value that the nodes read, constants too, in order of first use.
    pub fn inputs(&self) -> impl Views<ValueView<'g>> + use<'g> {
        self.graph.value_views(self.inputs)
    }

    /// Each value that an outside node or a graph output uses, in order of definition.
    pub fn outputs(&self) -> impl Views<ValueView<'g>> + use<'g> {
        self.graph.value_views(self.outputs)
    }

    /// The name of the [`Pattern`](super::Pattern) that matched, if one did.
    pub fn pattern(&self) -> Option<&'g str> {
        self.found?.pattern.as_deref()
    }

    /// The node that the pattern's step `name` matched, unless the step was skipped or the node trimmed.
    pub fn capture(&self, name: &str) -> Option<NodeView<'g>> {
        self.captures().find(|&(capture, _)| capture == name).map(|(_, node)| node)
    }

    /// Every capture with its node, in the pattern's order.
    pub fn captures(&self) -> impl Iterator<Item = (&'g str, NodeView<'g>)> + use<'g> {
        let graph = self.graph;
        self.found
            .into_iter()
            .flat_map(|found| &found.captures)
            .map(move |(name, node)| (name.as_str(), graph.node(*node)))
    }

    /// The [token](super::SubgraphSelector::token) of the selector that grew it; otherwise 0.
    pub fn token(&self) -> u64 {
        self.found.map_or(0, |found| found.token)
    }

    /// What an input slot of one of the nodes reads.
    pub fn operand(&self, node: NodeView<'g>, slot: usize) -> Operand<'g> {
        let Some(value) = node.input(slot) else { return Operand::Omitted };
        self.input_port(value.id()).map_or(Operand::Inner(value), Operand::Port)
    }

    pub(crate) fn is_input(&self, value: ValueId) -> bool {
        self.input_port(value).is_some()
    }

    fn input_port(&self, value: ValueId) -> Option<usize> {
        self.input_ports.get_or_init(|| self.inputs.iter().copied().zip(0..).collect()).get(&value).copied()
    }
}
