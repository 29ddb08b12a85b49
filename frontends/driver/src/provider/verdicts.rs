//! The provider's answer about a whole model, in terms of that model's own nodes.

use std::collections::{HashMap, HashSet};

use subgraft::graph::NodeId;
use subgraft::infer::draws_random_numbers;
use subgraft::{Graph, NodeView, ValueView};
use subgraft_backends::onnxruntime::Assignment;

/// Whether the provider takes each node where it stands. Alone, a node often gets another answer.
#[derive(Clone, Default)]
pub(crate) struct Verdicts {
    /// A node's id and its first result's name tell it from the nodes of other graphs, and from new ones.
    takes: HashMap<(NodeId, String), bool>,
    /// The nodes on the host that ONNX Runtime's optimiser made, each as its name and its operator.
    pub(crate) strangers: Vec<(String, String)>,
}

impl Verdicts {
    /// `graph` is the one that was asked about. The optimiser has renamed, merged and folded its nodes.
    pub(crate) fn of(graph: &Graph, assignment: &Assignment) -> Self {
        let nodes: HashMap<_, _> =
            graph.with_bodies().flat_map(Graph::nodes).map(|node| (node.name(), node)).collect();
        let mut verdicts = Self::default();
        for node in assignment.partitions.iter().flatten().filter_map(|name| origin(name, &nodes)) {
            verdicts.takes.insert(key(node), true);
        }
        for (name, op) in &assignment.host {
            // A new node with an old one's name in its own may be a mere helper, such as a Transpose.
            let is_for = |node: &NodeView<'_>| node.op().name() == op || verdicts.get(*node) != Some(true);
            match origin(name, &nodes).filter(is_for) {
                Some(node) => _ = verdicts.takes.insert(key(node), false),
                None => verdicts.strangers.push((name.clone(), op.clone())),
            }
        }
        // A node that is gone may be part of a stranger. Without one, it does not burden the host.
        if verdicts.strangers.is_empty() && !assignment.partitions.is_empty() {
            // One with a dynamic result is more likely a duplicate of a node there, if any has its operator.
            let on_host: HashSet<_> = assignment.host.iter().map(|(_, op)| op.as_str()).collect();
            verdicts.take_the_rest(graph, |node| {
                !on_host.contains(node.op().name()) || node.results().all(|value| value.ty().is_static())
            });
        }
        verdicts
    }

    /// Counts each node of `graph` that has no verdict, and passes the `test`, as taken.
    pub(crate) fn take_the_rest(&mut self, graph: &Graph, test: impl Fn(&NodeView<'_>) -> bool) {
        for node in graph.with_bodies().flat_map(Graph::nodes).filter(test) {
            self.takes.entry(key(node)).or_insert(true);
        }
    }

    /// Leaves `node` to be judged alone.
    pub(crate) fn forget(&mut self, node: NodeView<'_>) {
        self.takes.remove(&key(node));
    }

    pub(crate) fn get(&self, node: NodeView<'_>) -> Option<bool> {
        self.takes.get(&key(node)).copied()
    }
}

fn key(node: NodeView<'_>) -> (NodeId, String) {
    (node.id(), node.results().next().map_or("", ValueView::name).into())
}

/// The node called `name`. The optimiser names a new node by adding words to the name of an old one.
fn origin<'g>(name: &str, nodes: &HashMap<&str, NodeView<'g>>) -> Option<NodeView<'g>> {
    let prefixes = name.rmatch_indices(['/', '_']).map(|(end, _)| &name[..end]);
    [name].into_iter().chain(prefixes).find_map(|prefix| nodes.get(prefix).copied())
}

/// The nodes that a runtime does not fold, in running order: those that depend on the inputs, other than
/// through a static shape.
pub(crate) fn working_nodes(graph: &Graph) -> Vec<NodeView<'_>> {
    let mut data: HashSet<_> = graph.inputs().map(ValueView::id).collect();
    let mut nodes = Vec::new();
    for node in graph.nodes() {
        let reads_only_shapes = matches!(node.op().standard(), Some("Shape" | "Size"));
        let varies = |value: ValueView<'_>| {
            data.contains(&value.id()) && !(reads_only_shapes && value.ty().is_static())
        };
        if node.reads().any(varies) || draws_random_numbers(node) {
            data.extend(node.results().map(ValueView::id));
            nodes.push(node);
        }
    }
    nodes
}

#[cfg(test)]
mod tests {
    use subgraft::Model;

    use super::*;

    #[test]
    fn a_merged_node_is_not_on_a_host_that_has_none_like_it() {
        let mut model: Model =
            "g (f32[n] x) => (y) { a = Relu(x) b = Relu(x) y = Add(a, b) }".parse().unwrap();
        model.name_nodes();
        let verdict_on_b = |taken: &[&str], host: &[(&str, &str)]| {
            let partitions = vec![taken.iter().map(|&name| name.into()).collect()];
            let host = host.iter().map(|&(name, op)| (name.into(), op.into())).collect();
            Verdicts::of(model.graph(), &Assignment { partitions, host }).get(model.graph().nodes().nth(1)?)
        };
        assert_eq!(verdict_on_b(&["a", "y"], &[]), Some(true));
        assert_eq!(verdict_on_b(&["y"], &[("a", "Relu")]), None);
    }
}
