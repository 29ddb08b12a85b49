//! ONNX Runtime turns a `MatMul` of floats with a dequantized weight into a `MatMulNBits`, which rounds those floats
//! to 8 bits. It leaves one alone whose data is dequantized too, but bridging may lower that `DequantizeLinear`,
//! or make the `MatMul` of another operator.

use crate::graph::{Graph, NodeView, ValueId, ValueView};

/// The dequantized weights of `graph` that only a lowering exposes. `nodes` are its nodes, in running order.
pub(super) fn endangered(graph: &Graph, nodes: &[NodeView<'_>]) -> Vec<ValueId> {
    // A node that was rewritten stays in the graph, and still lists its results.
    let mut was_dequantized = graph.value_table(false);
    for node in graph.all_nodes().filter(|&node| *node.op() == "DequantizeLinear") {
        was_dequantized.set_each(node.results(), true);
    }
    let mut is_dequantized = graph.value_table(false);
    let mut is_weight = graph.value_table(false);
    let mut endangered = Vec::new();
    for &node in nodes {
        if *node.op() == "DequantizeLinear" {
            let reads_constant = node.input(0).and_then(ValueView::constant).is_some();
            is_dequantized.set_each(node.results(), true);
            is_weight.set_each(node.results(), reads_constant);
        } else if let (Some("MatMul" | "Gemm"), Some(data), Some(weight)) =
            (node.op().standard(), node.input(0), node.input(1))
            && (was_dequantized[data.id()] || node.carried().is_empty())
            && !is_dequantized[data.id()]
            && is_weight[weight.id()]
        {
            endangered.push(weight.id());
        }
    }
    endangered
}
