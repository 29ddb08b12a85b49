//! On x86, ONNX Runtime turns a `QuantizeLinear` to `i8` and its only reader, a `DequantizeLinear`, into `u8`.
//! It overlooks the attribute `output_dtype` of opset 21, and the model does not load.
//!
//! It also makes such pairs itself, with that attribute, on both sides of a node that only moves quantized
//! data. A whole quantized model has those pairs already, but a cut can take one away.

use crate::graph::{ElemType, Graph, NodeView, ValueId};

const FIRST_OPSET: i64 = 21;

/// The operators across which the optimiser carries a quantization.
const MOVERS: [&str; 6] = ["MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"];

/// How many operands of each sort read a value.
#[derive(Clone, Copy, Default)]
struct Reads {
    all: u32,
    quantizing: u32,
    /// Those of the quantizing ones that state the type `i8`.
    stating: u32,
    dequantizing: u32,
}

/// The values of `graph` at which such a pair may stand. `nodes` are its nodes, in running order.
pub(super) fn endangered(graph: &Graph, nodes: &[NodeView<'_>]) -> Vec<ValueId> {
    if graph.opsets().version("").is_none_or(|opset| opset < FIRST_OPSET) {
        return Vec::new();
    }
    let mut reads = graph.value_table(Reads::default());
    for &node in nodes {
        for value in node.reads() {
            let reads = &mut reads[value.id()];
            reads.all += 1;
            reads.quantizing += u32::from(node.op() == &"QuantizeLinear");
            reads.stating += u32::from(states_i8(node));
            reads.dequantizing += u32::from(node.op() == &"DequantizeLinear");
        }
    }

    let mut is_dequantized = graph.value_table(false);
    let mut endangered = Vec::new();
    for &node in nodes {
        let Some((operand, result)) = node.input(0).zip(node.output(0)) else { continue };
        let op = node.op().standard().unwrap_or_default();
        let moves = MOVERS.contains(&op);
        let carries = (moves || op == "Identity") && is_dequantized[operand.id()];
        is_dequantized[result.id()] = carries || dequantizes_i8(node);

        let Reads { all, quantizing, stating, dequantizing } = reads[result.id()];
        let is_only_read = |count| all == 1 && count == 1 && !result.is_output();
        let has_pair = if moves && carries {
            // The new pair serves the readers that do not quantize, or else the graph's output.
            if result.is_output() { all == 0 } else { all - quantizing == 1 }
        } else if moves {
            is_only_read(stating)
        } else {
            states_i8(node) && is_only_read(dequantizing)
        };
        endangered.extend(has_pair.then_some(result.id()));
    }
    endangered
}

fn states_i8(node: NodeView<'_>) -> bool {
    let stated = || node.attr("output_dtype")?.int();
    node.op() == &"QuantizeLinear" && stated() == Some(ElemType::I8.code().into())
}

/// Only a quantization with one constant zero point is carried on, and not that of a weight.
fn dequantizes_i8(node: NodeView<'_>) -> bool {
    let zero_point = node.input(2).and_then(|value| value.constant());
    node.op() == &"DequantizeLinear"
        && node.input(0).is_some_and(|data| data.constant().is_none())
        && zero_point.is_some_and(|zero| zero.elem() == ElemType::I8 && zero.element_count() == Some(1))
}
