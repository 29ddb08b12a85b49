//! A partitioned graph as a sequence of steps: each partition, and the fewest stretches of host nodes.

use super::dag::{Atom, Dag};
use super::group::levels;
use super::ports::PortFinder;
use super::select::live_nodes;
use crate::graph::{Graph, Lists, NodeId, NodeView, ValueId};

/// One partition, or host nodes that run together.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub(super) fn new(backend: Option<usize>, nodes: &[NodeId], finder: &mut PortFinder<'_>) -> Self {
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
    let (dag, live) = (Dag::new(graph), live_nodes(graph));
    let node = |atom: Atom| graph.node(graph.schedule()[atom as usize]);
    let runs = |atom: &Atom| live[node(*atom).id()] && !node(*atom).is_constant();
    let ranks = levels::earliest(&dag.predecessors, |atom| {
        runs(&(atom as Atom)) && node(atom as Atom).fusion().is_none()
    });
    let count = ranks.iter().max().map_or(0, |&last| last as usize + 1);
    let by_rank = Lists::grouped(
        count,
        dag.all().filter(runs).map(|atom| (ranks[atom as usize] as usize, node(atom).id())),
    );

    let mut finder = PortFinder::new(graph);
    let mut stages = Vec::new();
    let mut add = |nodes: &[NodeId]| {
        let Some(&first) = nodes.first() else { return };
        let backend = graph.node(first).fusion().map(|fusion| fusion.backend());
        stages.push(Stage::new(backend, nodes, &mut finder));
    };
    let mut in_stretch = graph.node_table(false);
    for (rank, nodes) in by_rank.iter().enumerate() {
        if rank % 2 == 0 {
            nodes.chunks(1).for_each(&mut add);
            continue;
        }
        // Light nodes go first if nothing in the stretch feeds them, and else last if they feed nothing in it.
        let (mut first, mut stretch, mut last) = (Vec::new(), Vec::new(), Vec::new());
        for node in graph.node_views(nodes) {
            in_stretch[node.id()] =
                !is_light(node) || node.predecessors().any(|earlier| in_stretch[earlier.id()]);
            if in_stretch[node.id()] { &mut stretch } else { &mut first }.push(node.id());
        }
        nodes.iter().for_each(|&node| in_stretch[node] = false);
        for node in graph.node_views(&stretch).rev() {
            if is_light(node) && !in_stretch[node.id()] {
                last.push(node.id());
            } else {
                in_stretch[node.id()] = true;
                node.predecessors().for_each(|earlier| in_stretch[earlier.id()] = true);
            }
        }
        stretch.retain(|&node| in_stretch[node]);
        for node in graph.node_views(&stretch) {
            node.predecessors().chain([node]).for_each(|marked| in_stretch[marked.id()] = false);
        }
        first.chunks(1).chain([&stretch[..]]).chain(last.rchunks(1)).for_each(&mut add);
    }
    stages
}
