//! Putting the chosen offers in the place of their nodes.

use super::offers::{Offer, OfferId, Offers};
use super::producers;
use crate::graph::trial::Checkpoint;
use crate::graph::{Graph, NodeId, NodeView, Table, ValueId};
use crate::partition::Rewrite;

/// A graph as bridging finds it.
pub(super) struct Before {
    pub(super) start: Checkpoint,
    pub(super) live: Table<NodeId, bool>,
    pub(super) uses: Table<ValueId, u32>,
}

/// Schedules what the taken offers need, and removes what they leave without a use.
pub(super) fn replace(
    graph: &mut Graph,
    before: &Before,
    offers: &Offers,
    is_taken: &Table<OfferId, bool>,
) -> Vec<Rewrite> {
    let taken = || offers.all.iter().filter(|&(id, _)| is_taken[id]).map(|(_, offer)| offer);
    let mut old_of = graph.value_table(None);
    let mut stands_in_for = graph.value_table(None);
    for offer in taken() {
        for (old, &new) in graph.node(offer.node).outputs().zip(&offer.results) {
            old_of[new] = old.map(ValueId::from);
        }
        for &value in &offer.stand_ins {
            stands_in_for[value].get_or_insert(offer.node);
        }
    }
    graph.adopt(before.start, &old_of);
    let staying = offers.steps.iter().filter(|step| step.offer.is_none_or(|id| !is_taken[id]));
    // A node that had no use before stays as the user wrote it.
    let was_idle = |node: NodeView<'_>, _: &_| before.live.get(node.id()) == Some(&false);
    let is_read = schedule_the_needed(graph, staying.map(|step| step.node), &before.uses, was_idle);

    let describe = |offer: &Offer| {
        let results = offer.results.iter().map(|&new| old_of[new].unwrap_or(new));
        let is_own = |value| stands_in_for[value].is_none_or(|node| node == offer.node);
        let own_stand_ins = offer.stand_ins.iter().copied().filter(|&value| is_own(value));
        let ends: super::Few<_> = results.chain(own_stand_ins).filter(|&value| is_read[value]).collect();
        let replacements = producers(graph, &ends, |value| before.start.precedes(value) && is_own(value));
        Rewrite { node: offer.node, kind: offer.kind, replacements }
    };
    taken().map(describe).collect()
}

/// Schedules those of `nodes` that have a use or that `must_stay`, which is told what the later ones read.
/// Drops the initializers that have lost their last use, and returns which values are read.
pub(super) fn schedule_the_needed(
    graph: &mut Graph,
    nodes: impl DoubleEndedIterator<Item = NodeId>,
    old_uses: &Table<ValueId, u32>,
    must_stay: impl Fn(NodeView<'_>, &Table<ValueId, bool>) -> bool,
) -> Table<ValueId, bool> {
    let mut is_read = graph.value_table(false);
    is_read.set_each(graph.outputs().chain(graph.inputs()), true);
    let mut schedule = Vec::with_capacity(graph.schedule().len());
    for node in nodes.rev().map(|id| graph.node(id)) {
        if node.results().any(|value| is_read[value.id()]) || must_stay(node, &is_read) {
            is_read.set_each(node.reads(), true);
            schedule.push(node.id());
        }
    }
    schedule.reverse();
    graph.set_schedule(schedule);
    graph.retain_initializers(|value| is_read[value] || old_uses.get(value) == Some(&0));
    is_read
}
