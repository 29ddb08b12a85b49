//! Removing what fusing made needless.

use hashbrown::HashSet;

use super::Fused;
use crate::graph::{Graph, NodeId, ValueId};

/// Makes the readers of each forwarded value read its source. An output of the graph keeps its name, and
/// so its `Identity`. Members of the same subgraph are not repointed, since the source may be no port of it.
pub(super) fn bypass_forwards(graph: &mut Graph, fused: &Fused) {
    if fused.forwards.is_empty() {
        return;
    }
    for &node in &fused.nodes {
        graph.detach_outputs(node);
    }
    let forwards: HashSet<_> = fused.forwards.iter().collect();
    let mut sources = graph.value_table(None::<ValueId>);
    let mut needless = HashSet::new();
    for node in graph.nodes().filter(|node| forwards.contains(&node.id())) {
        for (source, value) in node.reads().zip(node.results()) {
            sources[value.id()] = sources[source.id()].or(Some(source.id()));
            needless.extend((!value.is_output()).then_some(node.id()));
        }
    }
    graph.substitute(|value| sources[value].unwrap_or(value));
    graph.unschedule(|node| needless.contains(&node));
}

/// Drops the constants that only replaced nodes read, such as weights that a backend folded into others.
pub(super) fn drop_replaced_constants(graph: &mut Graph, fused: &Fused) {
    let replacements = graph.node_views(&fused.nodes).filter_map(|node| {
        node.fusion().filter(|fusion| !fusion.is_call() || node.results().next().is_none())
    });
    let inputs = replacements.flat_map(|fusion| fusion.inputs()).filter(|value| value.constant().is_some());
    drop_unused(graph, &Vec::from_iter(inputs.map(ValueId::from)));
}

/// Drops the constants that only replaced nodes read, in the bodies of `nodes`.
pub(crate) fn release_captures(graph: &mut Graph, nodes: &[NodeId]) {
    let released: Vec<_> = nodes.iter().flat_map(|&node| graph.release_captures(node)).collect();
    drop_unused(graph, &released);
}

/// Drops those of `constants` that nothing reads.
pub(crate) fn drop_unused(graph: &mut Graph, constants: &[ValueId]) {
    let unread = graph.value_views(constants).filter(|value| value.is_unused_constant());
    let (values, nodes): (HashSet<_>, HashSet<_>) =
        unread.map(|v| (v.id(), v.producer().map(NodeId::from))).unzip();
    if !values.is_empty() {
        graph.retain_initializers(|value| !values.contains(&value));
        graph.unschedule(|node| nodes.contains(&Some(node)));
    }
}
