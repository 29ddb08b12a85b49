//! A graph as one backend met it, for asking how many partitions its paths force.

use crate::graph::{Graph, NodeId, NodeView, Table};
use crate::levels::{self, Atom, Claims, Edges, Tier};

pub(super) struct Paths<'g> {
    /// Earlier backends' partitions and all other nodes, in running order.
    pub(super) nodes: Table<Atom, NodeView<'g>>,
    predecessors: Edges,
    pub(super) is_taken: Claims,
    pub(super) backend: usize,
}

impl<'g> Paths<'g> {
    pub(super) fn new(graph: &'g Graph, backend: usize) -> Self {
        let live = graph.live_nodes();
        let mut nodes = Table::default();
        let mut is_taken = Claims::default();
        for node in graph.nodes().filter(|node| live[node.id()]) {
            let owner = node.fusion().map(|fusion| fusion.backend());
            let mut add = |met| {
                nodes.push(met);
                is_taken.push(owner == Some(backend));
            };
            if owner.is_some_and(|owner| owner < backend) { add(node) } else { node.leaves().for_each(add) }
        }

        let mut producers = graph.value_table(None);
        let mut atoms = graph.node_table(None);
        let mut predecessors = Edges::with_capacity(nodes.len());
        for (atom, node) in nodes.iter() {
            let ordered =
                node.after().filter_map(|earlier| atoms[earlier.id()].or(atoms[earlier.outermost().id()]));
            predecessors.push(node.reads().filter_map(|value| producers[value.id()]).chain(ordered));
            for value in node.results() {
                producers[value.id()] = Some(atom);
            }
            atoms[node.id()] = Some(atom);
        }
        Self { nodes, predecessors, is_taken, backend }
    }

    /// The fewest partitions if the backend also took the nodes that `is_extra`.
    pub(super) fn fewest(&self, is_extra: impl Fn(Atom) -> bool) -> usize {
        levels::group_count(&levels::earliest(&self.predecessors, |atom| {
            self.is_taken[atom] || is_extra(atom)
        }))
    }

    /// Each node at which a path that enters the backend the most times is between two partitions, with the
    /// number of that break.
    pub(super) fn breaks(&self) -> Table<Atom, Option<usize>> {
        let earliest = levels::earliest(&self.predecessors, |atom| self.is_taken[atom]);
        let latest = levels::latest(&self.predecessors, &earliest);
        let between = 1..levels::group_count(&earliest);
        let break_at = |(atom, &tier): (Atom, &Tier)| {
            let is_forced = !tier.is_claimed() && tier == latest[atom];
            Some(tier.level()).filter(|level| is_forced && between.contains(level))
        };
        earliest.iter().map(break_at).collect()
    }

    /// One node of each tier on a path that enters the backend the most times.
    pub(super) fn forcing(&self) -> Vec<NodeId> {
        let tiers = levels::earliest(&self.predecessors, |atom| self.is_taken[atom]);
        let tier = |atom: &Atom| tiers[*atom];
        let last = tiers.ids().rev().filter(|&atom| self.is_taken[atom]).max_by_key(tier);
        let before = |&atom: &Atom| self.predecessors[atom].iter().copied().max_by_key(tier);
        let backward = std::iter::successors(last, before).take_while(|atom| tier(atom) > Tier::FIRST);
        let mut path: Vec<_> = backward.collect();
        path.reverse();
        path.dedup_by_key(|atom| tier(atom));
        path.into_iter().map(|atom| self.nodes[atom].id()).collect()
    }
}
