//! Structure that is the same in every run: an `If` whose condition is known, and a sequence that is used at
//! constant positions.
//!
//! These give way to plain nodes before any offer is made, so that every other rewrite applies to those nodes
//! too. Inference has seen through both already, so one pass resolves all.

mod branch;
mod sequence;

use hashbrown::{HashMap, HashSet};

use super::replace::schedule_the_needed;
use super::{failure, hoist};
use crate::graph::{Attribute, Graph, NewNode, NodeId, NodeView, Op, Source, ValueId};
use crate::partition::{Oracle, Rewrite, RewriteKind};

/// What became of the nodes of a graph.
#[derive(Default)]
pub(super) struct Resolved {
    /// Each node that was scheduled, with the new nodes that took its place, if any did.
    fates: Vec<(NodeId, Option<Vec<NodeId>>)>,
}

struct Resolver<'a> {
    graph: &'a mut Graph,
    oracle: Oracle<'a>,
    opset: i64,
    /// The names of the graph's nodes, gathered on first use.
    names: Option<HashSet<String>>,
    /// For each `SplitToSequence`, the tensors that stand for its pieces.
    pieces: HashMap<NodeId, Vec<ValueId>>,
    /// The nodes that build a resolved sequence. Removing one loses no error.
    builders: HashSet<NodeId>,
    /// The nodes whose results had no use in the first place. They stay as the user wrote them.
    idle: HashSet<NodeId>,
}

pub(super) fn resolve(graph: &mut Graph, oracle: Oracle<'_>, opset: i64) -> Resolved {
    if opset > super::NEWEST_OPSET || !graph.distinct_ops().any(is_structure) {
        return Resolved::default();
    }
    let uses = graph.use_counts();
    let live = graph.live_nodes();
    let old = graph.schedule().to_vec();
    let idle = old.iter().copied().filter(|&node| !live[node]).collect();
    let mut resolver = Resolver {
        graph,
        oracle,
        opset,
        names: None,
        pieces: HashMap::new(),
        builders: HashSet::new(),
        idle,
    };

    let fates: Vec<_> = old.into_iter().map(|node| (node, resolver.resolve(node))).collect();
    if fates.iter().all(|(_, fate)| fate.is_none()) {
        return Resolved::default();
    }
    let nodes = fates.iter().flat_map(|(node, fate)| fate.as_deref().unwrap_or(std::slice::from_ref(node)));
    let Resolver { graph, builders, idle, .. } = resolver;
    // What only a dead branch or a resolved sequence needed is dropped.
    schedule_the_needed(graph, nodes.copied(), &uses, |node, is_read| {
        let may_fail =
            || !builders.contains(&node.id()) && hoist::kind(node).is_none() && failure::can_fail(node);
        let is_last_to_read = || ported_captures(node).any(|capture| !is_read[capture]);
        idle.contains(&node.id()) || may_fail() || is_last_to_read()
    });
    Resolved { fates }
}

fn is_structure(op: &Op) -> bool {
    matches!(op.standard(), Some("If" | "SequenceAt" | "SequenceLength" | "ConcatFromSequence"))
}

impl Resolver<'_> {
    /// Adds the nodes that take the place of `id`, and lists them in running order.
    fn resolve(&mut self, id: NodeId) -> Option<Vec<NodeId>> {
        let node = self.graph.node(id);
        let is_candidate = is_structure(node.op()) && node.fusion().is_none() && !self.idle.contains(&id);
        if !is_candidate || self.oracle.is_ruled(node) || self.oracle.takes(node) {
            return None;
        }
        let start = self.graph.checkpoint();
        if *node.op() == "If" { self.inline_live_branch(id) } else { self.read_plain_tensors(id) }?;
        let added = self.graph.added_since(start);
        Some(added.flat_map(|new| self.resolve(new).unwrap_or_else(|| vec![new])).collect())
    }

    /// Adds a node that computes `results`, which keep what inference knows of them.
    fn add(
        &mut self,
        op: &str,
        inputs: &[ValueId],
        attributes: Vec<Attribute>,
        results: &[ValueId],
    ) -> NodeId {
        let [inputs, results] =
            [inputs, results].map(|values| Vec::from_iter(values.iter().copied().map(Some)));
        self.graph.add_node(NewNode::new(&Op::new("", op), &inputs, &results).with(attributes), &[])
    }
}

/// The captures that `node` reads, constants aside. A partition of the graph around may have a port for each,
/// so something must go on reading them.
fn ported_captures(node: NodeView<'_>) -> impl Iterator<Item = ValueId> {
    let captures =
        node.reads().filter(|value| value.source() == Source::Capture && value.constant().is_none());
    captures.map(ValueId::from)
}

impl Resolved {
    /// These rewrites and the `later` ones as one list. That of a new node is part of the one that added it.
    pub(super) fn followed_by(self, graph: &Graph, later: Vec<Rewrite>) -> Vec<Rewrite> {
        if self.fates.is_empty() {
            return later;
        }
        let mut later: HashMap<_, _> = later.into_iter().map(|rewrite| (rewrite.node, rewrite)).collect();
        let mut runs = graph.node_table(false);
        runs.set_each(graph.nodes(), true);
        let compose = |(node, fate): (NodeId, Option<Vec<NodeId>>)| {
            let Some(added) = fate else { return later.remove(&node) };
            let in_the_end = |new| later.remove(&new).map_or(vec![new], |rewrite| rewrite.replacements);
            let mut seen = HashSet::new();
            let replacements: Vec<_> =
                added.into_iter().flat_map(in_the_end).filter(|&new| runs[new] && seen.insert(new)).collect();
            (!replacements.is_empty()).then_some(Rewrite { node, kind: RewriteKind::Lowered, replacements })
        };
        self.fates.into_iter().filter_map(compose).collect()
    }
}
