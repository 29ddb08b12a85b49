//! A graph as a sequence of steps: each partition with the host's work between, a balanced pipeline, or the
//! parts between chosen values.

mod named;
mod pipeline;
mod quantized;

pub(crate) use named::is_constant;
pub use named::{CutError, stage_between, stages_at};
pub use pipeline::{Balance, Pipeline, PipelineError};

use crate::graph::{Graph, NodeId, NodeView, ValueId};
use crate::levels::{self, Dag};
use crate::partition::PortFinder;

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

/// A stage for each of `groups`, which run in order and may repeat a node. They also yield `extra`.
fn chained(graph: &Graph, groups: Vec<Vec<NodeId>>, extra: &[ValueId]) -> Vec<Stage> {
    let mut is_wanted = graph.value_table(false);
    is_wanted.set_each(graph.outputs().map(ValueId::from).chain(extra.iter().copied()), true);
    let mut finder = PortFinder::new(graph);
    let mut stages: Vec<_> = groups.iter().map(|nodes| Stage::new(None, nodes, &mut finder)).collect();
    // Counting uses cannot tell what escapes from a stage, where a later one repeats a reader.
    for stage in stages.iter_mut().rev() {
        let results = graph.node_views(&stage.nodes).flat_map(NodeView::results).map(ValueId::from);
        stage.outputs = results.filter(|&result| std::mem::take(&mut is_wanted[result])).collect();
        is_wanted.set_each(stage.inputs.iter().copied(), true);
    }
    stages
}

/// A node's place among those of its tier, in running order. Only the core runs as one stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// A partition, or a light node that nothing in the core feeds.
    Before,
    Core,
    /// A light node that feeds nothing in the core.
    After,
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
    let tier = |node: NodeId| tiers[dag.atom(node)];
    let feeders = |node: NodeId| {
        graph.node(node).predecessors().map(NodeId::from).filter(move |&earlier| tier(earlier) == tier(node))
    };

    let mut nodes: Vec<_> = graph.nodes().filter(runs).map(NodeId::from).collect();
    let mut places = graph.node_table(Place::Before);
    for &node in nodes.iter().filter(|&&node| tier(node).is_claimed()) {
        if !is_light(graph.node(node)) {
            places[node] = Place::Core;
        } else if feeders(node).any(|earlier| places[earlier] != Place::Before) {
            places[node] = Place::After;
        }
    }
    // A light node that would come after the core, but feeds it, is part of it.
    for &node in nodes.iter().rev() {
        if places[node] == Place::Core {
            for earlier in feeders(node) {
                places[earlier] = places[earlier].min(Place::Core);
            }
        }
    }

    let position = |&node: &NodeId| (tier(node), places[node]);
    nodes.sort_by_key(position);
    let steps = nodes.chunk_by(|a, b| position(a) == position(b) && places[*a] == Place::Core);
    let backend = |node| graph.node(node).fusion().map(|fusion| fusion.backend());
    let mut finder = PortFinder::new(graph);
    steps.map(|nodes| Stage::new(backend(nodes[0]), nodes, &mut finder)).collect()
}
