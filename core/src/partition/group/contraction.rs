//! Merging atoms into clusters while the contracted graph stays acyclic.
//!
//! This is incremental cycle detection by balanced two-way search, after Haeupler, Kavitha, Mathew, Sen and
//! Tarjan. Two clusters can merge unless a path joins them through a third. Such a path lies between them in a
//! topological order, which is kept up to date. The search runs from both ends in step and stops when
//! either side runs out, so it costs what the cheaper side costs; that side is then moved out of the way.

use std::collections::VecDeque;

use super::order::Order;
use crate::graph::{Id, Lists, Table};
use crate::levels::{Atom, Edges};

/// The two sides of a search, as positions in pairs: from the earlier cluster on, and from the later one back.
const FORWARD: usize = 0;
const BACKWARD: usize = 1;

/// The steps that a [bounded](Contraction::bounded) contraction starts with, and earns with each search.
const FIRST_CREDIT: usize = 1 << 22;
const CREDIT_PER_SEARCH: usize = 256;

pub(in crate::partition) struct Contraction<'d> {
    successors: Edges,
    predecessors: &'d Edges,
    /// The atom that stands for each atom's cluster.
    leaders: Table<Atom, Atom>,
    /// For each leader of more than itself.
    clusters: Table<Atom, Option<Box<Cluster>>>,
    order: Order,
    marks: Table<Atom, Mark>,
    /// Counts searches from 1, so that the marks need no clearing.
    search: u32,
    sides: [Side; 2],
    /// The steps that searches may still take.
    credit: usize,
}

/// The search, and the side of it, that last reached a leader.
#[derive(Clone, Copy, Default)]
struct Mark {
    search: u32,
    side: u8,
}

struct Cluster {
    atoms: Vec<Atom>,
    /// The far ends of its edges, each way. Edges that have become internal are dropped when met.
    edges: [Vec<Atom>; 2],
}

#[derive(Default)]
struct Side {
    reached: Vec<Atom>,
    /// Each open cluster with its next edge. Taking turns lets neither a hub nor a long chain stall a search.
    cursors: VecDeque<(Atom, u32)>,
    /// The far atom of the last edge that led straight to the other end.
    direct: Option<Atom>,
}

enum Progress {
    Going,
    Exhausted,
    Met,
}

impl<'d> Contraction<'d> {
    /// Starts with every atom alone. Atoms must be numbered in a topological order.
    pub(in crate::partition) fn new(predecessors: &'d Edges) -> Self {
        let len = predecessors.len();
        let reversed =
            |(atom, earlier): (Atom, &'d [Atom])| earlier.iter().map(move |from| (from.index(), atom));
        Self {
            successors: Lists::grouped(len, predecessors.keyed().flat_map(reversed)),
            predecessors,
            leaders: (0..len).map(Atom::from_index).collect(),
            clusters: (0..len).map(|_| None).collect(),
            order: Order::new(len),
            marks: Table::filled(len, Mark::default()),
            search: 0,
            sides: Default::default(),
            credit: usize::MAX,
        }
    }

    /// Keeps the total work linear, by refusing a merge whose search outruns what earlier ones have saved.
    /// That takes a large graph that is densely tangled, where such searches nearly all end in a cycle.
    pub(super) fn bounded(self) -> Self {
        Self { credit: FIRST_CREDIT, ..self }
    }

    pub(in crate::partition) fn leader(&self, atom: Atom) -> Atom {
        self.leaders[atom]
    }

    /// Whether the cluster of `a` comes before that of `b` in the current topological order.
    pub(super) fn precedes(&self, a: Atom, b: Atom) -> bool {
        self.order.label(self.leader(a)) < self.order.label(self.leader(b))
    }

    /// The atoms in the cluster of `atom`, in order.
    pub(super) fn atoms(&self, atom: Atom) -> Vec<Atom> {
        let mut atoms =
            self.clusters[self.leader(atom)].as_ref().map_or_else(|| vec![atom], |c| c.atoms.clone());
        atoms.sort_unstable();
        atoms
    }

    /// Merges the clusters of two atoms, unless that would close a cycle.
    pub(in crate::partition) fn merge(&mut self, a: Atom, b: Atom) -> bool {
        self.merge_if(a, b, || true)
    }

    /// Merges `atoms`, which are alone so far and in order, or leaves them all alone.
    pub(in crate::partition) fn merge_all(&mut self, atoms: &[Atom]) -> bool {
        debug_assert!(atoms.iter().all(|&atom| self.clusters[self.leader(atom)].is_none()));
        let credit = std::mem::replace(&mut self.credit, usize::MAX);
        let is_merged = atoms.iter().all(|&atom| self.merge(atoms[0], atom));
        self.credit = credit;
        if !is_merged {
            self.dissolve(atoms[0]);
        }
        is_merged
    }

    /// Like [`merge`](Self::merge), but asks `wanted` once the merge is known to be legal.
    pub(super) fn merge_if(&mut self, a: Atom, b: Atom, wanted: impl FnOnce() -> bool) -> bool {
        let mut ends = [self.leader(a), self.leader(b)];
        if ends[0] == ends[1] {
            return true;
        }
        ends.sort_by_key(|&end| self.order.label(end));
        let Some(side) = self.search(ends).filter(|_| wanted()) else { return false };

        // All that the exhausted side reached moves past the other end, where the merged cluster now stands.
        let leader = self.unite(ends);
        let moved = &mut self.sides[side].reached;
        moved.sort_unstable_by_key(|&cluster| self.order.label(cluster));
        for &cluster in moved.iter().chain([&ends[side]]) {
            self.order.remove(cluster);
        }
        moved.insert(if side == FORWARD { 0 } else { moved.len() }, leader);
        self.order.replace(ends[1 - side], moved.drain(..));
        true
    }

    /// Breaks the cluster of `atom` up, and returns its atoms in order.
    pub(in crate::partition) fn dissolve(&mut self, atom: Atom) -> Vec<Atom> {
        let leader = self.leader(atom);
        let atoms = self.atoms(atom);
        self.clusters[leader] = None;
        for &atom in &atoms {
            self.leaders[atom] = atom;
        }
        self.order.replace(leader, atoms.iter().copied());
        atoms
    }

    /// Every cluster, in a topological order, with its atoms in order.
    pub(in crate::partition) fn groups(&self) -> Lists<Atom> {
        let mut groups = Lists::default();
        for leader in self.order.iter() {
            match self.clusters[leader] {
                Some(_) => groups.push(self.atoms(leader)),
                None => groups.push([leader]),
            }
        }
        groups
    }

    /// Looks for an indirect path between `ends`. If there is none, returns the side that ran out.
    fn search(&mut self, ends: [Atom; 2]) -> Option<usize> {
        self.search += 1;
        for side in [FORWARD, BACKWARD] {
            self.mark(ends[side], side);
            self.sides[side].reached.clear();
            self.sides[side].cursors.clear();
            self.sides[side].direct = None;
            self.sides[side].cursors.push_back((ends[side], 0));
        }
        let mut side = BACKWARD;
        self.credit = self.credit.saturating_add(CREDIT_PER_SEARCH);
        loop {
            self.credit = self.credit.checked_sub(1)?;
            match self.step(side, ends) {
                Progress::Going => side = 1 - side,
                Progress::Exhausted => return Some(side),
                Progress::Met => return None,
            }
        }
    }

    /// Follows one edge.
    fn step(&mut self, side: usize, ends: [Atom; 2]) -> Progress {
        let Some((from, edge)) = self.sides[side].cursors.pop_front() else { return Progress::Exhausted };
        let Some(to) = self.neighbour(from, side, edge as usize) else { return Progress::Going };
        let is_direct = from == ends[side] && to == ends[1 - side];
        let is_dropped = is_direct && self.drop_repeat(from, side, edge as usize);
        self.sides[side].cursors.push_back((from, edge + u32::from(!is_dropped)));
        let mark = self.marks[to];
        if mark.search == self.search {
            return if usize::from(mark.side) == side || is_direct { Progress::Going } else { Progress::Met };
        }
        let between = self.order.label(ends[FORWARD])..self.order.label(ends[BACKWARD]);
        if between.contains(&self.order.label(to)) {
            self.mark(to, side);
            self.sides[side].reached.push(to);
            self.sides[side].cursors.push_back((to, 0));
        }
        Progress::Going
    }

    fn mark(&mut self, leader: Atom, side: usize) {
        self.marks[leader] = Mark { search: self.search, side: side as u8 };
    }

    /// Drops a direct edge that repeats the last. A node that reads every member of a growing cluster is
    /// tried once for each, and must not cost all of those edges each time.
    fn drop_repeat(&mut self, leader: Atom, side: usize, edge: usize) -> bool {
        let Some(cluster) = &mut self.clusters[leader] else { return false };
        let far = cluster.edges[side][edge];
        let is_repeat = self.sides[side].direct.replace(far) == Some(far);
        if is_repeat {
            cluster.edges[side].swap_remove(edge);
        }
        is_repeat
    }

    /// The cluster at the far end of an edge of `leader`, or none past its last edge.
    fn neighbour(&mut self, leader: Atom, side: usize, edge: usize) -> Option<Atom> {
        let Some(cluster) = &mut self.clusters[leader] else {
            return Some(self.leader(*self.own_edges(leader, side).get(edge)?));
        };
        loop {
            match self.leaders[*cluster.edges[side].get(edge)?] {
                end if end == leader => cluster.edges[side].swap_remove(edge),
                end => return Some(end),
            };
        }
    }

    fn own_edges(&self, atom: Atom, side: usize) -> &[Atom] {
        &[&self.successors, self.predecessors][side][atom]
    }

    /// Moves the smaller cluster into the larger, and returns the leader.
    fn unite(&mut self, mut ends: [Atom; 2]) -> Atom {
        ends.sort_by_key(|&end| self.clusters[end].as_ref().map_or(1, |cluster| cluster.atoms.len()));
        let [small, large] = ends;
        let mut cluster = self.clusters[large].take().unwrap_or_else(|| {
            let edges = [FORWARD, BACKWARD].map(|side| self.own_edges(large, side).to_vec());
            Box::new(Cluster { atoms: vec![large], edges })
        });
        let absorbed = self.clusters[small].take();
        for &atom in absorbed.as_ref().map_or(&[small][..], |absorbed| &absorbed.atoms) {
            self.leaders[atom] = large;
            cluster.atoms.push(atom);
        }
        for (side, edges) in cluster.edges.iter_mut().enumerate() {
            let more =
                absorbed.as_ref().map_or(self.own_edges(small, side), |absorbed| &absorbed.edges[side]);
            edges.extend(more.iter().filter(|&&end| self.leader(end) != large));
        }
        self.clusters[large] = Some(cluster);
        large
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_search_needs_saved_credit() {
        // A long chain hangs from the first atom and another leads to the last, which also reads the first.
        let atom = Atom::from_index;
        let half = CREDIT_PER_SEARCH;
        let [first, last] = [0, 2 * half].map(atom);
        let mut predecessors = Edges::default();
        for position in 0..2 * half {
            predecessors.push((position % half > 0).then(|| atom(position - 1)));
        }
        predecessors.push([first, atom(2 * half - 1)]);
        assert!(Contraction::new(&predecessors).bounded().merge(first, last));

        let mut spent = Contraction { credit: 0, ..Contraction::new(&predecessors) };
        assert!(!spent.merge(first, last));
        assert!(spent.merge(atom(1), atom(2)));
        assert!(spent.merge_all(&[first, last]));
    }
}
