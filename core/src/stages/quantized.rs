//! Quantized groups, which a runtime turns into one integer kernel only if it sees them whole.

use crate::graph::{Graph, NodeId, NodeView, Table, ValueView};
use crate::property::Unit;

/// The nodes that lead quantized groups. Each stage that reads one has its own, so that integers cross.
pub(super) fn leaders(graph: &Graph) -> Table<NodeId, bool> {
    let leading = Unit::quantized().leading;
    let may_lead = |node: NodeView<'_>| leading.contains(node.op());
    let is_inner = |value: ValueView<'_>| !value.is_output() && !value.readers().any(may_lead);
    let mut leaders = graph.node_table(false);
    leaders.set_each(graph.nodes().filter(|&node| may_lead(node) && node.results().all(is_inner)), true);
    leaders
}
