//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::numbers::{in_f32, nearest};
use super::{Detached, Emitter};
use crate::bridge::precision::Precision;
use crate::graph::{Attribute, ElemType, ValueId};
use crate::infer::position;

pub(super) fn relu_by_max(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    emit.allows(Precision::Equal)?;
    emit.op_by("Max", node.input(0)?, 0.0)
}

/// The attribute has 32 bits, and the slope has the type of `x`.
pub(super) fn leaky_relu(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let (x, alpha) = (node.input(0)?, node.float("alpha")?);
    (nearest(emit.elem(x), alpha) == alpha).then_some(())?;
    emit.op_by("PRelu", x, alpha)
}

pub(super) fn leaky_relu_in_f32(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    node.input(0).filter(|&x| emit.elem(x) == ElemType::F16)?;
    in_f32(node, emit, leaky_relu)
}

/// A slope above one could overflow once it is rounded.
pub(super) fn leaky_relu_by_nearest_slope(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    emit.allows(Precision::Rounded)?;
    let x = node.input(0).filter(|&x| emit.elem(x) == ElemType::F16)?;
    emit.op_by("PRelu", x, node.float("alpha").filter(|alpha| alpha.abs() <= 1.0)?)
}

pub(super) fn prelu_by_leaky_relu(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let slope = emit.lone_number(node.input(1)?, x)?;
    emit.op_with("LeakyRelu", &[x], vec![Attribute::new("alpha", slope as f32)])
}

/// The slope is multiplied by zero wherever `x` is positive, so it must be finite.
pub(super) fn prelu_by_relu(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    emit.allows(Precision::Equal)?;
    let (x, slope) = (node.input(0)?, node.input(1)?);
    emit.floats(slope)?.iter().all(|slope| slope.is_finite()).then_some(())?;
    let (above, below) = (emit.op("Relu", &[x])?, emit.pipe(x, &["Neg", "Relu"])?);
    let leak = emit.op("Mul", &[below, slope])?;
    emit.op("Sub", &[above, leak])
}

pub(super) fn elu(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let (x, alpha) = (node.input(0)?, node.float("alpha").filter(|alpha| alpha.is_finite())?);
    let decay = emit.pipe(x, &["Neg", "Relu", "Neg", "Exp"])?;
    let sides = [emit.op("Relu", &[x])?, emit.affine(decay, alpha, -alpha)?];
    emit.op("Add", &sides)
}

pub(super) fn selu(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let alpha = Attribute::new("alpha", node.float("alpha")? as f32);
    let elu = emit.op_with("Elu", &[node.input(0)?], vec![alpha])?;
    emit.affine(elu, node.float("gamma")?, 0.0)
}

/// Where the exponential is infinite, the quotient is rightly zero.
pub(super) fn sigmoid_by_exp(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let decay = emit.pipe(node.input(0)?, &["Neg", "Exp"])?;
    let divisor = emit.op_by("Add", decay, 1.0)?;
    emit.op_from("Div", 1.0, divisor)
}

pub(super) fn sigmoid_by_tanh(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let half = emit.op_by("Mul", node.input(0)?, 0.5)?;
    let tanh = emit.op("Tanh", &[half])?;
    emit.affine(tanh, 0.5, 0.5)
}

pub(super) fn tanh(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let double = emit.op_by("Mul", node.input(0)?, 2.0)?;
    let sigmoid = emit.op("Sigmoid", &[double])?;
    emit.affine(sigmoid, 2.0, -1.0)
}

pub(super) fn hard_sigmoid(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let line = emit.affine(node.input(0)?, node.float("alpha")?, node.float("beta")?)?;
    emit.clip(line, 0.0, 1.0)
}

pub(super) fn hard_swish(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let line = vec![Attribute::new("alpha", 1f32 / 6.0), Attribute::new("beta", 0.5f32)];
    let gate = emit.op_with("HardSigmoid", &[x], line)?;
    emit.op("Mul", &[x, gate])
}

pub(super) fn swish(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let alpha = node.float("alpha")?;
    let scaled = emit.affine(x, alpha, 0.0)?;
    let gate = emit.op("Sigmoid", &[scaled])?;
    emit.op("Mul", &[x, gate])
}

/// `relu(x) + log(1 + exp(-|x|))`, whose exponential cannot overflow.
pub(super) fn softplus(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let decay = emit.pipe(x, &["Abs", "Neg", "Exp"])?;
    let shifted = emit.op_by("Add", decay, 1.0)?;
    let terms = [emit.op("Relu", &[x])?, emit.op("Log", &[shifted])?];
    emit.op("Add", &terms)
}

pub(super) fn softsign(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let size = emit.op("Abs", &[x])?;
    let divisor = emit.op_by("Add", size, 1.0)?;
    emit.op("Div", &[x, divisor])
}

pub(super) fn mish(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let gate = emit.pipe(x, &["Softplus", "Tanh"])?;
    emit.op("Mul", &[x, gate])
}

pub(super) fn gelu(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    gelu_formula(emit, node.input(0)?, node.text("approximate")?)
}

pub(super) fn biased_gelu(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let mut x = node.input(0)?;
    if node.input(1).is_some() {
        x = emit.require_vectors(node, emit.rank(x)?.checked_sub(1)?)?;
    }
    let x = emit.biased(x, node.input(1))?;
    let form = if node.op.name() == "FastGelu" { "tanh" } else { "none" };
    emit.attempt(|emit| emit.op_with("Gelu", &[x], vec![Attribute::new("approximate", form)]))
        .or_else(|| gelu_formula(emit, x, form))
}

/// Each form keeps its own formula: neither stands in for the other.
fn gelu_formula(emit: &mut Emitter<'_>, x: ValueId, form: &str) -> Option<ValueId> {
    let curve = match form {
        "none" => emit.op_by("Mul", x, FRAC_1_SQRT_2).and_then(|scaled| emit.op("Erf", &[scaled])),
        "tanh" => {
            let square = emit.op("Mul", &[x, x])?;
            let factor = emit.affine(square, 0.044715 * FRAC_2_PI.sqrt(), FRAC_2_PI.sqrt())?;
            emit.op("Mul", &[x, factor]).and_then(|cubic| emit.op("Tanh", &[cubic]))
        }
        _ => None,
    }?;
    let gate = emit.affine(curve, 0.5, 0.5)?;
    emit.op("Mul", &[x, gate])
}

/// Before opset 13 these work on all axes from `axis` on.
pub(super) fn softmax(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let rank = emit.rank(x)?;
    let axis = position(node.int("axis")?, rank)?;
    let axes = Vec::from_iter(axis..if emit.opset < 13 { rank } else { axis + 1 });
    let peak = emit.reduce("ReduceMax", x, &axes, true)?;
    let shifted = emit.op("Sub", &[x, peak])?;
    let weights = emit.op("Exp", &[shifted])?;
    let total = emit.reduce("ReduceSum", weights, &axes, true)?;
    if node.op.name() == "Softmax" {
        return emit.op("Div", &[weights, total]);
    }
    let log = emit.op("Log", &[total])?;
    emit.op("Sub", &[shifted, log])
}
