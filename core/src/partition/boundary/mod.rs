//! Cheap boundaries: placing the atoms that have a choice of level so that the fewest bytes cross.
//!
//! A value costs its size once for each other partition that reads it, and once more if it leaves its own.
//! Minimising that over many levels at once is hard, but the choice between two whole placements, atom by
//! atom, is a minimum cut. So placement starts with every atom as early as possible, and makes a few such
//! moves. None raises the cost, and none changes the number of partitions.

mod closure;
mod step;

use super::Problem;
use super::dag::Atom;
use super::group::levels::{Rank, at_or_before};
use crate::graph::{Lists, ValueView};

/// A cap on one value's size, so that sums cannot overflow. A value that may not cross has this size.
const MAX_BYTES: u64 = 1 << 36;

/// Rounds of moves stop once one saves less than this share of the bytes that placement can affect.
const WORTHWHILE: f64 = 0.002;
const MAX_ROUNDS: usize = 4;

/// The atoms that have a choice, and everything that their choice touches.
struct Slack {
    atoms: Vec<FreeAtom>,
    /// Dependencies between free atoms.
    edges: Vec<(Atom, Atom)>,
    nets: Vec<Net>,
    /// For each net, the claimed atoms that read it.
    readers: Lists<Atom>,
}

struct FreeAtom {
    atom: Atom,
    earliest: Rank,
    latest: Rank,
}

/// A value that a free, claimed atom reads or computes.
struct Net {
    bytes: i64,
    /// Its producer, if that is claimed.
    producer: Option<Atom>,
    /// Whether the host or the caller uses it.
    always_escapes: bool,
}

/// Moves atoms from their earliest `ranks` to cheaper ones.
pub(super) fn place(problem: &Problem<'_>, ranks: &mut [Rank]) {
    let _span = tracing::info_span!("boundary").entered();
    let Some(slack) = Slack::new(problem, ranks) else { return };
    let total: f64 = slack.nets.iter().map(|net| net.bytes as f64).sum();
    let mut mover = step::Mover::new(&slack, ranks);
    for _ in 0..MAX_ROUNDS {
        let saved = mover.later(|free, _| free.latest)
            + mover.later(|free, rank| free.latest.min(rank + 2))
            + mover.earlier(|free, rank| free.earliest.max(rank.saturating_sub(2)));
        if saved as f64 <= total * WORTHWHILE {
            break;
        }
    }
}

impl Slack {
    fn new(problem: &Problem<'_>, earliest: &[Rank]) -> Option<Self> {
        let Problem { graph, dag, .. } = *problem;
        let is_claimed = |atom: Atom| earliest[atom as usize] & 1 == 1;
        let latest = latest(&dag.predecessors, earliest)?;
        let is_free = |atom: &Atom| earliest[*atom as usize] < latest[*atom as usize];
        // A host atom matters only as a link from a free, claimed one to another.
        let mut matters: Vec<_> = dag.all().map(|atom| is_free(&atom) && is_claimed(atom)).collect();
        let mut slack =
            Self { atoms: Vec::new(), edges: Vec::new(), nets: Vec::new(), readers: Lists::default() };
        let mut has_net = graph.value_table(false);
        for atom in dag.all().filter(is_free) {
            let edges = slack.edges.len();
            let earlier =
                dag.predecessors[atom as usize].iter().filter(|&&earlier| matters[earlier as usize]);
            slack.edges.extend(earlier.map(|&earlier| (earlier, atom)));
            matters[atom as usize] |= slack.edges.len() > edges;
            if matters[atom as usize] {
                slack.atoms.push(FreeAtom {
                    atom,
                    earliest: earliest[atom as usize],
                    latest: latest[atom as usize],
                });
            }
            if is_claimed(atom) {
                for value in dag.views(graph, atom).flat_map(|node| node.reads().chain(node.results())) {
                    if !std::mem::replace(&mut has_net[value.id()], true) && value.constant().is_none() {
                        slack.add_net(problem, value, is_claimed);
                    }
                }
            }
        }
        (!slack.nets.is_empty()).then_some(slack)
    }

    fn add_net(&mut self, problem: &Problem<'_>, value: ValueView<'_>, is_claimed: impl Fn(Atom) -> bool) {
        let producer = value.producer().map(|node| problem.dag.atom(node)).filter(|&atom| is_claimed(atom));
        let readers =
            value.readers().map(|node| problem.dag.atom(node)).filter(|&atom| Some(atom) != producer);
        let always_escapes = value.is_output() || !readers.clone().all(&is_claimed);
        let bytes = if problem.limits.may_cross(value) {
            problem.settings.sizes.bytes(value.ty())
        } else {
            MAX_BYTES
        };
        self.nets.push(Net { bytes: bytes.min(MAX_BYTES) as i64, producer, always_escapes });
        self.readers.push(readers.filter(|&atom| is_claimed(atom)));
    }
}

/// The greatest rank of each atom that adds no level, if there are several levels.
fn latest(predecessors: &Lists<Atom>, earliest: &[Rank]) -> Option<Vec<Rank>> {
    let last = earliest.iter().copied().filter(|rank| rank & 1 == 1).max().filter(|&last| last > 1)?;
    let mut latest = vec![last + 1; earliest.len()];
    for (atom, earlier) in predecessors.iter().enumerate().rev() {
        let rank = at_or_before(latest[atom], earliest[atom] & 1 == 1);
        latest[atom] = rank;
        earlier.iter().for_each(|&earlier| latest[earlier as usize] = latest[earlier as usize].min(rank));
    }
    Some(latest)
}
