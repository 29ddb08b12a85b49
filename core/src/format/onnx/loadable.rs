//! What ONNX Runtime can load inside a function.
//!
//! It types a call with ONNX's strict inference, and there gives no attribute its default. Some nodes that
//! load in a graph fail that.

use crate::graph::{ElemType, Model, NodeView, Type};

/// The operators of `com.microsoft` that are known to load, in every precision and with every result. The
/// inference of several others gives a result a type that their own schema forbids, or none.
const KNOWN_TO_LOAD: [&str; 29] = [
    "Attention",
    "BiasGelu",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeMatMul",
    "FastGelu",
    "FusedConv",
    "FusedGemm",
    "FusedMatMul",
    "GatherBlockQuantized",
    "Gelu",
    "GridSample",
    "GroupQueryAttention",
    "Inverse",
    "MatMulBnb4",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "QGemm",
    "QLinearAdd",
    "QLinearAveragePool",
    "QLinearGlobalAveragePool",
    "QLinearLeakyRelu",
    "QLinearMul",
    "QLinearSigmoid",
    "QLinearSoftmax",
    "QuickGelu",
    "RotaryEmbedding",
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
    "Trilu",
];

/// If `node` is a call, the first node within it, at any depth, that may keep its function from loading.
pub(super) fn obstacle<'g>(model: &Model, node: NodeView<'g>) -> Option<NodeView<'g>> {
    node.call()?.members().find_map(|member| search(model, member))
}

fn search<'g>(model: &Model, node: NodeView<'g>) -> Option<NodeView<'g>> {
    if !loads(model, node) {
        return Some(node);
    }
    if node.has_bodies() && node.call().is_none() {
        return node.bodies().flat_map(|body| body.graph.nodes()).find_map(|inner| search(model, inner));
    }
    obstacle(model, node)
}

fn loads(model: &Model, node: NodeView<'_>) -> bool {
    let op = node.op();
    match op.domain() {
        // It is defined by a function, which refers to the attribute and adds a constant of `f32`.
        "" if op.name() == "MeanVarianceNormalization" => {
            node.attr("axes").is_some() && node.reads().all(|value| value.ty().elem() == ElemType::F32)
        }
        "" => true,
        "com.microsoft" => KNOWN_TO_LOAD.contains(&op.name()),
        domain if domain.starts_with("com.microsoft.") || domain.starts_with("com.ms.") => false,
        _ if op.is_partition() || model.functions.get(op).is_some() => {
            node.reads().chain(node.results()).all(|value| passes_through_nested_calls(value.ty()))
        }
        _ => true,
    }
}

/// Whether `node` computes otherwise once its model has any function. ONNX Runtime then replaces the operators
/// for which it has no kernel of `f16` by their definitions, which round each attribute to `f16`.
pub(super) fn suffers_beside_functions(node: NodeView<'_>) -> bool {
    const ROUNDING: [&str; 7] =
        ["Elu", "HardSigmoid", "LeakyRelu", "Selu", "Shrink", "Swish", "ThresholdedRelu"];
    let is_beyond_f16 = |number: f32| number.is_normal() && !half::f16::from_f32(number).is_normal();
    node.op().standard().is_some_and(|name| ROUNDING.contains(&name))
        && node.reads().any(|value| value.ty().elem() == ElemType::F16)
        && node.attributes().iter().filter_map(|attribute| attribute.value().float()).any(is_beyond_f16)
}

/// A function's signature comes from the schemas of its nodes. A nested call has none, and gets the tensors
/// and sequences of IR version 4.
fn passes_through_nested_calls(ty: &Type) -> bool {
    match ty {
        Type::Sequence(item) => item.elem() != ElemType::BF16 && passes_through_nested_calls(item),
        Type::Optional(_) | Type::Opaque => false,
        _ => ty.elem().code() <= ElemType::BF16.code(),
    }
}
