//! Quantized groups, which a runtime turns into one integer kernel only if it sees them whole.

use std::collections::BTreeSet;

use crate::graph::{Graph, NodeId, NodeView, Table, ValueView};
use crate::property::{Pattern, Unit};

const DYNAMIC_QUANTIZER: &str = "DynamicQuantizeLinear";

/// The groups of static quantization, and those of dynamic quantization.
pub(super) fn units() -> [Unit; 2] {
    let product = Pattern::new("dynamic").then("product", ["MatMulInteger", "ConvInteger"]);
    let core = product.then("cast", ["Cast"]).then("scale", ["Mul"]).maybe("bias", ["Add"]);
    [Unit::quantized(), Unit { leading: vec![DYNAMIC_QUANTIZER.into()], core, trailing: Vec::new() }]
}

/// The nodes that prepare the operands of groups. Several groups may share one, so each stage has its own.
pub(super) fn leaders(graph: &Graph) -> Table<NodeId, bool> {
    let Unit { leading, trailing, .. } = Unit::quantized();
    let is_dynamic = |node: NodeView<'_>| node.op().standard() == Some(DYNAMIC_QUANTIZER);
    let mut leaders = graph.node_table(false);
    for node in graph.nodes() {
        let mut computed = node.reads().filter(|value| value.constant().is_none());
        let leads = if trailing.contains(node.op()) {
            // It quantizes a weight.
            computed.next().is_none()
        } else if node.op().standard() == Some("Mul") {
            // It multiplies an activation's scale by a weight's.
            computed.next().and_then(ValueView::producer).is_some_and(is_dynamic) && computed.next().is_none()
        } else {
            leading.contains(node.op()) || is_dynamic(node)
        };
        leaders[node.id()] = leads && !node.results().any(ValueView::is_output);
    }
    leaders
}

/// `nodes` and the leaders that they read, through other leaders too, in no order.
pub(super) fn with_leaders(graph: &Graph, nodes: &[NodeId], leaders: &Table<NodeId, bool>) -> Vec<NodeId> {
    let mut found = BTreeSet::new();
    let mut waiting = nodes.to_vec();
    while let Some(node) = waiting.pop() {
        let earlier = graph.node(node).predecessors().map(NodeId::from);
        waiting.extend(earlier.filter(|&earlier| leaders[earlier] && found.insert(earlier)));
    }
    nodes.iter().copied().chain(found).collect()
}
