//! Twins of another rank: fewer axes for a node that is too wide, and a second spatial axis for one in 1-D.
//!
//! An [operator](operators) says what it does along each axis, and a [frame](frame) regroups the axes to match.
//! What is still too wide then is done in [steps]. Only [`Reshape`s](reshape) lie between such twins.

mod carry;
mod frame;
mod operators;
mod reshape;
mod steps;

use crate::bridge::lowerings::Lowering;
use crate::graph::Op;

/// The rank that nearly every accelerator is built for.
const USUAL_RANK: usize = 4;

/// `Squeeze`, `Unsqueeze` and `Flatten` need none: they are lowered to a `Reshape`.
///
/// A twin that is refused has only the later ones. So one that is listed twice first prepares a node for its
/// steps, and then narrows each of them.
pub(super) fn twins(op: &Op) -> &'static [Lowering] {
    use operators as of;
    if op.standard().is_none() && op.domain() != "com.microsoft" {
        return &[];
    }
    match op.name() {
        "DequantizeLinear" | "QuantizeLinear" => &[of::quantizer],
        name if is_elementwise(name) => &[of::elementwise, steps::broadcast, of::elementwise],
        _ if op.standard().is_none() => &[],
        "Reshape" => &[reshape::from_stand_in],
        "Transpose" => &[of::transpose, steps::transpose, of::transpose],
        "Slice" => &[of::slice, steps::slice, of::slice],
        "Pad" => &[of::pad, steps::pad, of::pad],
        "Expand" | "Tile" => &[of::repeat, steps::repeat, of::repeat],
        "ReduceMax" | "ReduceMean" | "ReduceMin" | "ReduceSum" => &[of::reduce, steps::reduce, of::reduce],
        name if name.starts_with("Reduce") => &[of::reduce],
        "ArgMax" | "ArgMin" | "Concat" | "LpNormalization" | "Split" | "TopK" => &[of::along_axis],
        "Hardmax" | "LogSoftmax" | "Softmax" => &[of::softmax],
        "LayerNormalization" | "RMSNormalization" | "SimplifiedLayerNormalization" => &[of::from_axis],
        "BatchNormalization"
        | "GlobalAveragePool"
        | "GlobalLpPool"
        | "GlobalMaxPool"
        | "InstanceNormalization" => &[of::per_channel],
        "AveragePool" | "Conv" | "ConvInteger" | "ConvTranspose" | "LpPool" | "MaxPool" | "QLinearConv" => {
            &[of::window]
        }
        "Gather" => &[of::gather],
        "MatMul" => &[of::matmul],
        _ => &[],
    }
}

/// Whether each element of the result comes from the elements in its place, after broadcasting.
#[rustfmt::skip]
pub(in crate::bridge) fn is_elementwise(name: &str) -> bool {
    matches!(
        name,
        "Abs" | "Acos" | "Acosh" | "Add" | "And" | "Asin" | "Asinh" | "Atan" | "Atanh" | "BitShift" | "BitwiseAnd"
        | "BitwiseNot" | "BitwiseOr" | "BitwiseXor" | "Cast" | "Ceil" | "Celu" | "Clip" | "Cos" | "Cosh" | "Div"
        | "Elu" | "Equal" | "Erf" | "Exp" | "Floor" | "Gelu" | "Greater" | "GreaterOrEqual" | "HardSigmoid"
        | "HardSwish" | "Identity" | "IsInf" | "IsNaN" | "LeakyRelu" | "Less" | "LessOrEqual" | "Log" | "Max"
        | "Mean" | "Min" | "Mish" | "Mod" | "Mul" | "Neg" | "Not" | "Or" | "PRelu" | "Pow" | "QuickGelu"
        | "Reciprocal" | "Relu" | "Round" | "Selu" | "Shrink" | "Sigmoid" | "Sign" | "Sin" | "Sinh" | "Softplus"
        | "Softsign" | "Sqrt" | "Sub" | "Sum" | "Swish" | "Tan" | "Tanh" | "ThresholdedRelu" | "Where" | "Xor"
    )
}
