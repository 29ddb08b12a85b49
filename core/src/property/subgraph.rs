//! A group of nodes with its ports.

use std::cell::OnceCell;

use bytes::Bytes;
use hashbrown::HashMap;

use super::{HookError, Match};
use crate::graph::{Graph, NodeId, NodeView, ValueId, ValueView, Views};
use crate::infer::Sizes;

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
    #[doc(hidden)]
    pub private: &'g [ValueId],
    #[doc(hidden)]
    pub surroundings: Option<&'g dyn Surroundings>,
    input_ports: OnceCell<HashMap<ValueId, usize>>,
}

/// What only the owner of the whole model can say of a [`Subgraph`], whose methods these are.
#[allow(missing_docs)]
pub trait Surroundings {
    fn to_onnx(&self, subgraph: &Subgraph<'_>) -> Result<Bytes, HookError>;
    fn fingerprint(&self, subgraph: &Subgraph<'_>) -> Result<u128, HookError>;
    fn sizes(&self) -> &Sizes;

    /// A cheap copy that outlives the hook. There is none across a library's boundary.
    fn keep(&self) -> Option<Box<dyn Surroundings + Send + Sync>> {
        None
    }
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
        let input_ports = OnceCell::new();
        Self {
            graph,
            index,
            nodes,
            inputs,
            outputs,
            found: None,
            private: &[],
            surroundings: None,
            input_ports,
        }
    }

    /// The subgraph as hooks get it.
    pub(crate) fn within(self, surroundings: &'g dyn Surroundings) -> Self {
        Self { surroundings: Some(surroundings), ..self }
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

    /// In [`compile`](crate::Backend::compile), the outputs that only partitions of the same backend read.
    ///
    /// It is a forecast, since one of those may yet fail to compile. A kernel learns the truth from
    /// [`Output::may_be_private`](crate::runtime::Output::may_be_private).
    pub fn private_outputs(&self) -> impl Views<ValueView<'g>> + use<'g> {
        self.graph.value_views(self.private)
    }

    /// The subgraph as an ONNX model of at most 2 GB, with its weights and the functions that it calls.
    ///
    /// The model's inputs are those of the subgraph that are not constants, and its outputs are the subgraph's,
    /// both in order and with their names.
    pub fn to_onnx(&self) -> Result<Bytes, HookError> {
        self.surroundings().to_onnx(self)
    }

    /// A key for caches: a hash of the operators, attributes, wiring, types and weights, but of no name.
    ///
    /// It is the same in every process, and reads every weight. It is not cryptographic.
    pub fn fingerprint(&self) -> Result<u128, HookError> {
        self.surroundings().fingerprint(self)
    }

    /// The sizes that planning assumes for symbolic dimensions. A run may have others.
    pub fn sizes(&self) -> &'g Sizes {
        self.surroundings().sizes()
    }

    fn surroundings(&self) -> &'g dyn Surroundings {
        self.surroundings.expect("a hook's subgraph has surroundings")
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
