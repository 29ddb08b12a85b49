//! Choosing the rewrites that the fewest partitions need.
//!
//! This is the critical-path method, on [tiers](Tier). A forward pass gives each value the earliest tier that it
//! can have if every useful rewrite is made. A backward pass then hands each node the latest tier that its
//! readers allow, and keeps its rewrite only if it cannot meet that deadline as it is.

use super::emit::Emitter;
use super::{Few, failure, hoist};
use crate::graph::{Graph, NodeId, NodeView, Table, ValueId};
use crate::levels::Tier;
use crate::partition::RewriteKind;

/// The nodes to rewrite, in running order.
type Chosen = Vec<(NodeId, RewriteKind)>;

/// What a rewrite of one node depends on. Its host nodes all come before its claimed ones.
struct Candidate {
    node: NodeId,
    kind: RewriteKind,
    host_reads: Few<ValueId>,
    /// None if it adds no claimed node.
    claimed_reads: Option<Few<ValueId>>,
}

/// What the forward pass finds.
struct Earliest {
    tiers: Table<ValueId, Tier>,
    is_claimed: Table<NodeId, bool>,
    /// The best rewrite of each node that one makes earlier, in running order.
    candidates: Vec<Candidate>,
}

/// What the backward pass finds: the latest tier of each value, or none for one that nothing needs any more.
struct Deadlines(Table<ValueId, Option<Tier>>);

/// The graph around a body is partitioned first, and may have given a capture a port. So if the best
/// rewrites would leave one unread, they are chosen again from those that do not.
pub(super) fn choose(emitter: &mut Emitter<'_>, live: &Table<NodeId, bool>) -> Chosen {
    let schedule: Vec<_> = emitter.graph.schedule().iter().copied().filter(|&node| live[node]).collect();
    let mut protected = Vec::new();
    for _attempt in 0..2 {
        let earliest = Earliest::find(emitter, &schedule, &protected);
        let (chosen, deadlines) = earliest.keep_the_needed(emitter.graph, &schedule);
        protected = deadlines.abandoned_captures(emitter.graph, live);
        if protected.is_empty() {
            return chosen;
        }
    }
    Chosen::new()
}

impl Earliest {
    /// The forward pass. Rewrites must go on reading the `protected` captures, and all that comes of them.
    fn find(emitter: &mut Emitter<'_>, schedule: &[NodeId], protected: &[ValueId]) -> Self {
        emitter.origins = hoist::given_origins(emitter.graph);
        let must_stay_read = must_stay_read(emitter.graph, schedule, protected);
        let mut is_of_shapes = emitter.graph.value_table(false);
        let mut earliest = Self {
            tiers: emitter.graph.value_table(Tier::FIRST),
            is_claimed: emitter.graph.node_table(false),
            candidates: Vec::new(),
        };
        for &id in schedule {
            let node = emitter.graph.node(id);
            let is_claimed = emitter.oracle.takes(node);
            earliest.is_claimed[id] = is_claimed;

            let required: Few<_> =
                node.reads().map(ValueId::from).filter(|&value| must_stay_read[value]).collect();
            // A constant reads nothing, so a node with a required read is at most moved to the host.
            let known =
                hoist::kind(node).map(|kind| if required.is_empty() { kind } else { RewriteKind::Hoisted });
            let reads_only_shapes =
                node.reads().all(|value| is_of_shapes[value.id()] || value.constant().is_some());
            for value in node.results() {
                is_of_shapes[value.id()] = reads_only_shapes || known.is_some();
            }

            let is_index_work = is_claimed && reads_only_shapes && node.results().all(hoist::is_index);
            let to_host = known.or(is_index_work.then_some(RewriteKind::Hoisted));
            let to_backend = (!is_claimed).then_some(RewriteKind::Lowered);
            let kinds = if emitter.oracle.may_rewrite(node) { [to_host, to_backend] } else { [None, None] };

            let tier = earliest.try_rewrites(emitter, id, kinds, &required);
            for value in emitter.graph.node(id).results() {
                earliest.tiers[value.id()] = tier;
            }
            emitter.note_lengths(id);
        }
        earliest
    }

    /// Notes the rewrite of `node`, of one of these `kinds`, that makes it earliest. Returns its tier then.
    fn try_rewrites(
        &mut self,
        emitter: &mut Emitter<'_>,
        node: NodeId,
        kinds: [Option<RewriteKind>; 2],
        required: &[ValueId],
    ) -> Tier {
        let mut tier = self.as_it_is(emitter.graph.node(node));
        let mut best = None;
        for kind in kinds.into_iter().flatten() {
            let best_possible = Tier::FIRST.at_or_after(kind == RewriteKind::Lowered);
            if tier > best_possible
                && let Some(candidate) = Candidate::by_trial(emitter, node, kind)
                && self.as_rewritten(&candidate) < tier
                && required.iter().all(|value| candidate.reads(value))
            {
                tier = self.as_rewritten(&candidate);
                best = Some(candidate);
            }
        }
        self.candidates.extend(best);
        tier
    }

    fn as_it_is(&self, node: NodeView<'_>) -> Tier {
        self.last_of(node.reads().map(ValueId::from)).at_or_after(self.is_claimed[node.id()])
    }

    fn as_rewritten(&self, candidate: &Candidate) -> Tier {
        let host_part = self.last_of(candidate.host_reads.iter().copied()).at_or_after(false);
        match &candidate.claimed_reads {
            Some(reads) => self.last_of(reads.iter().copied()).max(host_part).at_or_after(true),
            None => host_part,
        }
    }

    fn last_of(&self, values: impl Iterator<Item = ValueId>) -> Tier {
        values.map(|value| self.tiers[value]).max().unwrap_or(Tier::FIRST)
    }

    /// The backward pass.
    fn keep_the_needed(mut self, graph: &Graph, schedule: &[NodeId]) -> (Chosen, Deadlines) {
        let outputs = || graph.outputs().map(ValueId::from);
        // A backend that is left with nothing has not had its partitions bridged.
        let partitions = self.last_of(outputs()).claimed_so_far().max(1);
        let mut deadlines = Deadlines(graph.value_table(None));
        deadlines.require(outputs(), Tier::unclaimed(partitions));

        let mut chosen = Chosen::new();
        for node in graph.node_views(schedule).rev() {
            let candidate = self.candidates.pop_if(|candidate| candidate.node == node.id());
            let Some(deadline) = deadlines.of(node) else { continue };
            match candidate.filter(|_| self.as_it_is(node) > deadline) {
                Some(Candidate { node, kind, host_reads, claimed_reads }) => {
                    let last_part = deadline.at_or_before(claimed_reads.is_some());
                    deadlines.require(claimed_reads.into_iter().flatten(), last_part);
                    deadlines.require(host_reads, last_part.at_or_before(false));
                    chosen.push((node, kind));
                }
                None => {
                    let tier = deadline.at_or_before(self.is_claimed[node.id()]);
                    deadlines.require(node.reads().map(ValueId::from), tier);
                }
            }
        }
        chosen.reverse();
        (chosen, deadlines)
    }
}

impl Deadlines {
    fn require(&mut self, values: impl IntoIterator<Item = ValueId>, tier: Tier) {
        for value in values {
            self.0[value] = Some(self.0[value].map_or(tier, |earlier| earlier.min(tier)));
        }
    }

    fn of(&self, node: NodeView<'_>) -> Option<Tier> {
        node.results().filter_map(|value| self.0[value.id()]).min()
    }

    /// The captures, constants aside, that were read and would not be.
    fn abandoned_captures(&self, graph: &Graph, live: &Table<NodeId, bool>) -> Vec<ValueId> {
        let unneeded =
            graph.captures().filter(|value| value.constant().is_none() && self.0[value.id()].is_none());
        unneeded.filter(|value| value.readers().any(|reader| live[reader.id()])).map(ValueId::from).collect()
    }
}

/// The values that a rewrite of a reader must still read: those whose node may fail, and all that comes of the
/// `protected` captures.
fn must_stay_read(graph: &Graph, schedule: &[NodeId], protected: &[ValueId]) -> Table<ValueId, bool> {
    let is_checked = failure::checked_values(graph);
    if protected.is_empty() {
        return is_checked;
    }
    let mut is_protected = graph.value_table(false);
    for &capture in protected {
        is_protected[capture] = true;
    }
    for node in graph.node_views(schedule) {
        let reads_protected = node.reads().any(|value| is_protected[value.id()]);
        for value in node.results() {
            is_protected[value.id()] = reads_protected;
        }
    }
    is_checked.ids().map(|value| is_checked[value] || is_protected[value]).collect()
}

impl Candidate {
    /// Makes the rewrite, notes what it reads, and undoes it.
    fn by_trial(emitter: &mut Emitter<'_>, node: NodeId, kind: RewriteKind) -> Option<Self> {
        let start = emitter.mark();
        let candidate = emitter.rewrite(node, kind).map(|_| {
            let mut candidate = Self { node, kind, host_reads: Few::new(), claimed_reads: None };
            for added in emitter.graph.added_since(start.graph) {
                let reads = if emitter.is_on_host(added) {
                    &mut candidate.host_reads
                } else {
                    candidate.claimed_reads.get_or_insert_default()
                };
                let operands = emitter.graph.node(added).reads().map(ValueId::from);
                reads.extend(operands.filter(|&value| !start.graph.precedes(value)));
            }
            candidate
        });
        emitter.undo(start);
        candidate
    }

    fn reads(&self, value: &ValueId) -> bool {
        self.host_reads.contains(value) || self.claimed_reads.as_ref().is_some_and(|it| it.contains(value))
    }
}
