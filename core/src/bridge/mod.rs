//! Rewrites that remove breaks between partitions.
//!
//! A node that the backend refuses may be *lowered* to nodes that it takes. One whose result inference
//! knows may be *folded* to a constant, or *hoisted*: computed on the host from lengths that are known
//! early. Rewrites often help only together, so the fewest partitions are found as if all were made, and
//! then only those that this count needs are.

mod choose;
mod detached;
mod emit;
mod failure;
mod hoist;
mod inline;
mod lowerings;
mod precision;
mod sensitivity;

use hashbrown::HashSet;

use crate::graph::{Graph, NodeId, Table, ValueId};
use crate::partition::{Oracle, Rewrite, RewriteKind};
use emit::Emitter;
pub(crate) use precision::{Analysis, Exactness};
pub use sensitivity::is_trained_layer;

/// A list that is on the stack while it is short. A rewrite makes dozens, on trial and then for good.
type Few<T> = smallvec::SmallVec<[T; 6]>;

/// The newest version of the standard domain whose operators the lowerings and inference know.
const NEWEST_OPSET: i64 = 29;

/// What bridging did to a graph.
#[derive(Default)]
pub(crate) struct Bridged {
    pub(crate) rewrites: Vec<Rewrite>,
    /// The new nodes that no backend may take, since they are to run ahead of the partitions.
    pub(crate) hoisted: Vec<NodeId>,
}

/// Rewrites `graph` for the backend behind `oracle`.
pub(crate) fn bridge(
    graph: &mut Graph,
    oracle: &Oracle<'_>,
    analysis: &Analysis,
    exactness: &mut Exactness,
) -> Bridged {
    let _span = tracing::info_span!("bridge").entered();
    // No lowering says what becomes of a mutation's ordering, and all are about ONNX's operators.
    let Some(opset) = graph.opsets().version("").filter(|_| !graph.has_ordering_edges()) else {
        return Bridged::default();
    };
    let needs = analysis.needs(graph, exactness);
    let was_live = graph.live_nodes();
    let old_uses = graph.use_counts();
    let mut emitter = Emitter::new(graph, oracle, analysis, (&needs, exactness.outputs), opset, &old_uses);
    let chosen = choose::choose(&mut emitter, &was_live);
    if chosen.is_empty() {
        return Bridged::default();
    }
    let bridged = emitter.replace_all(chosen);
    drop_unread(graph, &was_live, |value| old_uses.get(value) != Some(&0));
    bridged
}

/// The new nodes that compute the results of `node` from old values, those that it shares with others too.
/// The search follows values, since a new node may also read what an earlier rewrite has come to compute.
fn replacements(graph: &Graph, node: NodeId, is_new: impl Fn(ValueId) -> bool) -> Vec<NodeId> {
    let mut found = HashSet::new();
    let mut waiting: Vec<_> = graph.node(node).results().filter_map(|value| value.producer()).collect();
    while let Some(next) = waiting.pop() {
        if next.id() != node && found.insert(next.id()) {
            waiting
                .extend(next.reads().filter(|value| is_new(value.id())).filter_map(|value| value.producer()));
        }
    }
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    found
}

/// Removes what the rewrites left without a use. What had none before stays as the user wrote it.
fn drop_unread(graph: &mut Graph, was_live: &Table<NodeId, bool>, was_used: impl Fn(ValueId) -> bool) {
    let mut is_read = graph.value_table(false);
    let mut is_kept = graph.node_table(false);
    is_read.set_each(graph.outputs(), true);
    for node in graph.nodes().rev() {
        if was_live.get(node.id()) == Some(&false) || node.results().any(|value| is_read[value.id()]) {
            is_kept[node.id()] = true;
            is_read.set_each(node.reads(), true);
        }
    }
    is_read.set_each(graph.inputs(), true);
    graph.unschedule(|node| !is_kept[node]);
    graph.retain_initializers(|value| is_read[value] || !was_used(value));
}

impl Emitter<'_> {
    /// Makes the `chosen` rewrites, which are in running order, and schedules each where its node was.
    fn replace_all(&mut self, chosen: Vec<(NodeId, RewriteKind)>) -> Bridged {
        let start = self.graph.checkpoint();
        let mut chosen = chosen.into_iter().peekable();
        let mut rewrites = Vec::new();
        let mut schedule = Vec::new();
        for node in self.graph.schedule().to_vec() {
            let checkpoint = self.graph.checkpoint();
            if let Some((_, kind)) = chosen.next_if(|&(chosen, _)| chosen == node)
                && self.replace(node, kind)
            {
                schedule.extend(self.graph.added_since(checkpoint));
                let replacements = replacements(self.graph, node, |value| start.precedes(value));
                rewrites.push(Rewrite { node, kind, replacements });
            } else {
                schedule.push(node);
            }
        }
        self.graph.set_schedule(schedule);
        let hoisted = self.graph.added_since(start).filter(|&node| self.is_on_host(node)).collect();
        Bridged { rewrites, hoisted }
    }

    /// Adds the nodes that take the place of `node`, and has them define its results.
    fn replace(&mut self, node: NodeId, kind: RewriteKind) -> bool {
        let checkpoint = self.graph.checkpoint();
        let Some(results) = self.attempt(|emitter| emitter.rewrite(node, kind)) else { return false };
        for (slot, new) in results.into_iter().enumerate() {
            if let Some(old) = self.graph.node(node).output(slot) {
                self.graph.adopt(checkpoint, new, old.id());
            }
        }
        true
    }
}
