//! Growing regions with a backend's selectors.
//!
//! An accepted atom joins as soon as that closes no cycle. One that cannot join yet waits, and may grow a
//! little toward the region, since the selector may also want what lies between. If some still wait at the
//! end, they are banned and growth starts over.

use std::collections::VecDeque;

use hashbrown::HashSet;
use petgraph::Direction::{self, Incoming, Outgoing};

use super::Regions;
use super::contraction::Contraction;
use crate::graph::{Graph, NodeView, Table};
use crate::levels::{self, Atom, Claims, Dag};
use crate::property::{Match, SubgraphSelector};

/// Attempts in which the selector is offered atoms that may not be able to join. The attempt after them
/// offers only those that can, so a seed is grown a bounded number of times.
const HOPEFUL_ATTEMPTS: usize = 2;

/// How many atoms a waiting one may gather on its way toward the region.
const DETOUR: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Unclaimed, or in an earlier region.
    Closed,
    Free,
    /// Accepted, but kept out by a cycle so far.
    Waiting,
    Member,
    Banned,
}

struct Growth<'a> {
    graph: &'a Graph,
    dag: &'a Dag,
    contraction: Contraction<'a>,
    states: Table<Atom, State>,
    queue: VecDeque<Atom>,
    /// Atoms that have waited, each with the way back to the region.
    waiting: Vec<(Atom, Direction)>,
}

/// Returns the regions, or what was wrong with the answer of a `filter`.
pub(super) fn regions(
    graph: &Graph,
    dag: &Dag,
    claims: &Claims,
    make: &dyn Fn() -> Box<dyn SubgraphSelector>,
) -> Result<Regions, (usize, String)> {
    let states =
        claims.values().map(|&is_claimed| if is_claimed { State::Free } else { State::Closed }).collect();
    let contraction = Contraction::new(&dag.predecessors).bounded();
    let mut growth = Growth { graph, dag, contraction, states, queue: VecDeque::new(), waiting: Vec::new() };
    let mut regions = Regions::default();
    for seed in graph.nodes() {
        if growth.states[dag.atom(seed)] != State::Free {
            continue;
        }
        let mut selector = make();
        if selector.select(seed) {
            growth.grow(dag.atom(seed), &mut *selector);
            let pieces = growth
                .filter(dag.atom(seed), &mut *selector)
                .map_err(|mistake| (regions.atoms.len(), mistake))?;
            for piece in pieces {
                growth.states.set_each(piece.iter().copied(), State::Closed);
                regions.atoms.push(piece);
                regions.matches.push(Match { token: selector.token(), ..Match::default() });
            }
        }
    }
    Ok(regions)
}

impl<'a> Growth<'a> {
    fn grow(&mut self, seed: Atom, selector: &mut dyn SubgraphSelector) {
        let mut banned = Vec::new();
        for attempt in 0.. {
            self.attempt(seed, selector, attempt < HOPEFUL_ATTEMPTS);
            let already_banned = banned.len();
            let waited = self.waiting.drain(..).map(|(atom, _)| atom);
            banned.extend(waited.filter(|&atom| self.states[atom] == State::Waiting));
            if banned.len() == already_banned {
                break;
            }
            self.states.set_each(banned[already_banned..].iter().copied(), State::Banned);
            self.states.set_each(self.contraction.dissolve(seed), State::Free);
            selector.reset();
        }
        self.states.set_each(banned, State::Free);
    }

    fn attempt(&mut self, seed: Atom, selector: &mut dyn SubgraphSelector, is_hopeful: bool) {
        self.join(seed);
        let mut detours_tried = 0;
        loop {
            if let Some(atom) = self.queue.pop_front() {
                self.offer_neighbours(atom, selector, is_hopeful);
            } else if let Some(&(atom, back)) = self.waiting.get(detours_tried) {
                if self.states[atom] == State::Waiting {
                    self.detour(seed, atom, back, selector);
                }
                detours_tried += 1;
            } else {
                return;
            }
        }
    }

    fn offer_neighbours(&mut self, atom: Atom, selector: &mut dyn SubgraphSelector, is_hopeful: bool) {
        for direction in [Incoming, Outgoing] {
            for (member, other) in neighbours(self.graph, self.dag, atom, direction) {
                let candidate = self.dag.atom(other);
                let mut is_wanted = || ask(selector, member, other, direction);
                let has_joined = match self.states[candidate] {
                    State::Free if !is_hopeful => self.contraction.merge_if(atom, candidate, is_wanted),
                    State::Free if is_wanted() => {
                        self.states[candidate] = State::Waiting;
                        self.waiting.push((candidate, direction.opposite()));
                        self.contraction.merge(atom, candidate)
                    }
                    State::Waiting => self.contraction.merge(atom, candidate),
                    _ => false,
                };
                if has_joined {
                    self.join(candidate);
                }
            }
        }
    }

    /// Gathers what the selector wants between `start` and the region, and lets all of it try to join.
    fn detour(&mut self, seed: Atom, start: Atom, back: Direction, selector: &mut dyn SubgraphSelector) {
        let mut gathered = vec![start];
        let mut next = 0;
        while let Some(&atom) = gathered.get(next) {
            for (member, other) in neighbours(self.graph, self.dag, atom, back).take(DETOUR) {
                let candidate = self.dag.atom(other);
                let is_on_the_way = self.states[candidate] == State::Free
                    && self.contraction.precedes(seed, candidate) == (back == Incoming);
                if gathered.len() <= DETOUR && is_on_the_way && ask(selector, member, other, back) {
                    self.states[candidate] = State::Waiting;
                    gathered.push(candidate);
                }
            }
            next += 1;
        }
        let extra = gathered[1..].to_vec();
        gathered.sort_unstable_by(|a, b| if back == Incoming { a.cmp(b) } else { b.cmp(a) });
        let joined: Vec<_> =
            gathered.into_iter().filter(|&atom| self.contraction.merge(seed, atom)).collect();
        for &atom in &joined {
            self.join(atom);
        }
        // Either `start` joins or the attempt is repeated, so what it gathered in vain needs no ban.
        let stranded = extra.into_iter().filter(|atom| !joined.contains(atom));
        if joined.contains(&start) {
            self.waiting.extend(stranded.map(|atom| (atom, back)));
        } else {
            self.states.set_each(stranded, State::Free);
        }
    }

    /// Lets the selector drop nodes from the region of `seed`, and returns the regions that are left.
    fn filter(&mut self, seed: Atom, selector: &mut dyn SubgraphSelector) -> Result<Vec<Vec<Atom>>, String> {
        let graph = self.graph;
        let dag = self.dag;
        let region = self.contraction.atoms(seed);
        let mut kept: Vec<_> = dag.nodes(&region).map(|node| graph.node(node)).collect();
        selector.filter(&mut kept);
        if kept.iter().map(|node| node.id()).eq(dag.nodes(&region)) {
            return Ok(vec![region]);
        }
        let offered: HashSet<_> = dag.nodes(&region).collect();
        if let Some(node) = kept.iter().find(|node| !offered.contains(&node.id())) {
            return Err(format!("added {node}, but may only remove nodes"));
        }
        let kept: HashSet<_> = kept.iter().map(|node| node.id()).collect();
        self.states.set_each(self.contraction.dissolve(seed), State::Free);
        let is_kept = |atom| dag.members(atom).iter().all(|node| kept.contains(node));
        let mut pieces = levels::split(dag, &region, is_kept, true);
        pieces.retain(|piece| self.contraction.merge_all(piece));
        Ok(pieces)
    }

    fn join(&mut self, atom: Atom) {
        self.states[atom] = State::Member;
        self.queue.push_back(atom);
    }
}

/// Each node of `atom` with each node that feeds it, slot by slot, or that it feeds.
fn neighbours<'a>(
    graph: &'a Graph,
    dag: &'a Dag,
    atom: Atom,
    direction: Direction,
) -> impl Iterator<Item = (NodeView<'a>, NodeView<'a>)> {
    dag.views(graph, atom).flat_map(move |member| {
        let producers = (direction == Incoming).then(|| member.reads().filter_map(|value| value.producer()));
        let readers = (direction == Outgoing).then(|| member.results().flat_map(|value| value.readers()));
        let others = producers.into_iter().flatten().chain(readers.into_iter().flatten());
        others.filter(move |other| other.home() == member.home()).map(move |other| (member, other))
    })
}

fn ask(
    selector: &mut dyn SubgraphSelector,
    member: NodeView<'_>,
    other: NodeView<'_>,
    direction: Direction,
) -> bool {
    match direction {
        Incoming => selector.select_input(member, other),
        Outgoing => selector.select_output(member, other),
    }
}
