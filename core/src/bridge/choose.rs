//! Choosing the rewrites that the fewest partitions need.
//!
//! A forward pass gives each node the least rank that it can have if every useful rewrite is made. A
//! backward pass then hands each node the greatest rank that its readers allow, and keeps its rewrite only
//! if it cannot have that rank as it is.

use super::emit::Emitter;
use super::{Few, failure, hoist};
use crate::graph::{NodeId, NodeView, Table, ValueId};
use crate::partition::{Rank, RewriteKind, at_or_after, at_or_before};

/// What a rewrite of one node depends on. Its host nodes all come before its claimed ones.
struct Candidate {
    kind: RewriteKind,
    host_reads: Few<ValueId>,
    /// None if it adds no claimed node.
    claimed_reads: Option<Few<ValueId>>,
}

type Chosen = Vec<(NodeId, RewriteKind)>;

/// The nodes to rewrite, in running order.
///
/// The graph around a body is partitioned first, and may have given a capture a port. So if the best
/// rewrites would leave one unread, they are chosen again from those that do not.
pub(super) fn choose(emitter: &mut Emitter<'_>, live: &Table<NodeId, bool>) -> Chosen {
    choose_reading(emitter, live, &[])
        .or_else(|unread| choose_reading(emitter, live, &unread))
        .unwrap_or_default()
}

/// Chooses among the rewrites that go on reading `captures`, and all that is computed from them. Fails with
/// the captures that the choice leaves unread.
fn choose_reading(
    emitter: &mut Emitter<'_>,
    live: &Table<NodeId, bool>,
    captures: &[ValueId],
) -> Result<Chosen, Vec<ValueId>> {
    emitter.origins = hoist::given_origins(emitter.graph);
    let mut stays_read = emitter.graph.value_table(false);
    captures.iter().for_each(|&value| stays_read[value] = true);
    let schedule: Vec<_> = emitter.graph.schedule().iter().copied().filter(|&node| live[node]).collect();
    let mut ranks = emitter.graph.value_table(0);
    let is_checked = failure::checked_values(emitter.graph);
    let mut is_claimed = emitter.graph.node_table(false);
    let mut is_of_shapes = emitter.graph.value_table(false);
    let mut candidates = Vec::new();
    for &id in &schedule {
        let node = emitter.graph.node(id);
        is_claimed[id] = emitter.oracle.takes(node);
        let mut rank = own_rank(node, is_claimed[id], &ranks);
        let mut best = None;
        let reads_only_shapes =
            node.reads().all(|value| is_of_shapes[value.id()] || value.constant().is_some());
        let follows_capture = node.reads().any(|value| stays_read[value.id()]);
        node.results().for_each(|value| stays_read[value.id()] = follows_capture);
        let needed: Vec<_> =
            node.reads().map(ValueId::from).filter(|&value| stays_read[value] || is_checked[value]).collect();
        let known = hoist::kind(node).map(|kind| if needed.is_empty() { kind } else { RewriteKind::Hoisted });
        node.results().for_each(|value| is_of_shapes[value.id()] = reads_only_shapes || known.is_some());
        if emitter.oracle.may_rewrite(node) {
            let lowering = (!is_claimed[id]).then_some(RewriteKind::Lowered);
            let is_index_work = is_claimed[id] && reads_only_shapes && node.results().all(hoist::is_index);
            for kind in known.or(is_index_work.then_some(RewriteKind::Hoisted)).into_iter().chain(lowering) {
                let is_worth_a_try = rank > Rank::from(kind == RewriteKind::Lowered);
                if let Some(candidate) = is_worth_a_try.then(|| trial(emitter, id, kind)).flatten()
                    && candidate.rank(&ranks) < rank
                    && needed.iter().all(|value| candidate.reads(value))
                {
                    (rank, best) = (candidate.rank(&ranks), Some(candidate));
                }
            }
        }
        candidates.extend(best.map(|candidate| (id, candidate)));
        emitter.graph.node(id).results().for_each(|value| ranks[value.id()] = rank);
        emitter.note_lengths(id);
    }

    // A backend that is left with nothing has not had its partitions bridged.
    let graph = &*emitter.graph;
    let partitions = graph.outputs().map(|value| ranks[value.id()].div_ceil(2)).max().unwrap_or(0).max(1);
    let mut bounds = graph.value_table(Rank::MAX);
    graph.outputs().for_each(|value| bounds[value.id()] = 2 * partitions);
    let mut chosen = Vec::new();
    for node in graph.node_views(&schedule).rev() {
        let candidate = candidates.pop_if(|(id, _)| *id == node.id());
        let Some(bound) =
            node.results().map(|value| bounds[value.id()]).min().filter(|&bound| bound < Rank::MAX)
        else {
            continue;
        };
        let mut require = |value: ValueId, rank: Rank| bounds[value] = bounds[value].min(rank);
        match candidate.filter(|_| own_rank(node, is_claimed[node.id()], &ranks) > bound) {
            None => {
                node.reads().for_each(|value| require(value.id(), at_or_before(bound, is_claimed[node.id()])))
            }
            Some((id, Candidate { kind, host_reads, claimed_reads })) => {
                let last = at_or_before(bound, claimed_reads.is_some());
                claimed_reads.into_iter().flatten().for_each(|value| require(value, last));
                host_reads.into_iter().for_each(|value| require(value, at_or_before(last, false)));
                chosen.push((id, kind));
            }
        }
    }
    chosen.reverse();
    let unread = graph.captures().filter(|value| {
        let was_read = value.readers().any(|reader| live[reader.id()]);
        was_read && value.constant().is_none() && bounds[value.id()] == Rank::MAX
    });
    let unread: Vec<_> = unread.map(ValueId::from).collect();
    if unread.is_empty() { Ok(chosen) } else { Err(unread) }
}

fn own_rank(node: NodeView<'_>, is_claimed: bool, ranks: &Table<ValueId, Rank>) -> Rank {
    at_or_after(node.reads().map(|value| ranks[value.id()]).max().unwrap_or(0), is_claimed)
}

impl Candidate {
    fn reads(&self, value: &ValueId) -> bool {
        self.host_reads.contains(value) || self.claimed_reads.as_ref().is_some_and(|it| it.contains(value))
    }

    fn rank(&self, ranks: &Table<ValueId, Rank>) -> Rank {
        let last = |reads: &[ValueId]| reads.iter().map(|&value| ranks[value]).max().unwrap_or(0);
        let on_host = at_or_after(last(&self.host_reads), false);
        self.claimed_reads.as_ref().map_or(on_host, |reads| at_or_after(last(reads).max(on_host), true))
    }
}

/// Makes a rewrite, notes what it reads, and undoes it.
fn trial(emitter: &mut Emitter<'_>, node: NodeId, kind: RewriteKind) -> Option<Candidate> {
    let checkpoint = emitter.graph.checkpoint();
    let mut found = None;
    emitter.attempt(|emitter| {
        emitter.rewrite(node, kind)?;
        let candidate = found.insert(Candidate { kind, host_reads: Few::new(), claimed_reads: None });
        for added in emitter.graph.added_since(checkpoint).map(|id| emitter.graph.node(id)) {
            let reads = if added.stays_on_host() {
                &mut candidate.host_reads
            } else {
                candidate.claimed_reads.get_or_insert_default()
            };
            reads.extend(added.reads().map(ValueId::from).filter(|&value| !checkpoint.precedes(value)));
        }
        None::<()>
    });
    found
}
