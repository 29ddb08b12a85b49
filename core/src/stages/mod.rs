//! A graph as a sequence of steps: each partition with the host's work between, or a balanced pipeline.

mod pipeline;
mod stretch;

pub use pipeline::{Pipeline, PipelineError};

use crate::graph::{Graph, NodeId, NodeView, ValueId};
use crate::levels::{self, Dag};
use crate::partition::PortFinder;
use stretch::Peeler;

/// One partition, or host nodes that run together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stage {
    /// The position of the partition's backend; none for the host.
    pub backend: Option<usize>,
    /// The fused node, or the host nodes in running order.
    pub nodes: Vec<NodeId>,
    /// Each outside value that the nodes read, constants too, in order of first use.
    pub inputs: Vec<ValueId>,
    /// The values that later stages or the caller use.
    pub outputs: Vec<ValueId>,
}

impl Stage {
    fn new(backend: Option<usize>, nodes: &[NodeId], finder: &mut PortFinder<'_>) -> Self {
        let ports = finder.subgraph(0, nodes);
        Self {
            backend,
            nodes: nodes.to_vec(),
            inputs: ports.inputs.to_vec(),
            outputs: ports.outputs.to_vec(),
        }
    }
}

/// The stages of `graph`, in running order. Constants and nodes that reach no output are in none.
pub fn stages(graph: &Graph) -> Vec<Stage> {
    stages_apart(graph, |_| false)
}

/// Like [`stages`], but a host node that `is_light` is a stage alone, where that splits no stretch.
pub(crate) fn stages_apart(graph: &Graph, is_light: impl Fn(NodeView<'_>) -> bool) -> Vec<Stage> {
    let dag = Dag::new(graph);
    let live = graph.live_nodes();
    let runs = |node: &NodeView<'_>| live[node.id()] && !node.is_constant();

    // The partitions are fixed. Now the host claims its nodes, so that levels give it the fewest stretches.
    let host_claims = |atom| dag.views(graph, atom).all(|node| runs(&node) && node.fusion().is_none());
    let tiers = levels::earliest(&dag.predecessors, host_claims);

    let mut finder = PortFinder::new(graph);
    let mut peeler = Peeler::new(graph, is_light);
    let mut stages = Vec::new();
    for atoms in levels::by_tier(&tiers).iter() {
        let nodes = dag.nodes(atoms).map(|node| graph.node(node)).filter(runs);
        let is_stretch = atoms.first().is_some_and(|&atom| tiers[atom].is_claimed());
        if is_stretch {
            let peeled = peeler.peel(nodes);
            stages.extend(peeled.steps().map(|nodes| Stage::new(None, nodes, &mut finder)));
        } else {
            for partition in nodes {
                let backend = partition.fusion().map(|fusion| fusion.backend());
                stages.push(Stage::new(backend, &[partition.id()], &mut finder));
            }
        }
    }
    stages
}
