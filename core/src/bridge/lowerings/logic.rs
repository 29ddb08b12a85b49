//! Truth values, comparisons and selection.

use super::{Detached, Emitter};
use crate::graph::{ElemType, ValueId};

pub(super) fn not(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let bit = emit.cast(node.input(0)?, ElemType::F32)?;
    let flipped = emit.op_from("Sub", 1.0, bit)?;
    emit.cast(flipped, ElemType::Bool)
}

pub(super) fn connective(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let bits = [emit.cast(node.input(0)?, ElemType::F32)?, emit.cast(node.input(1)?, ElemType::F32)?];
    let number = match node.op.name() {
        "And" => emit.op("Mul", &bits),
        "Or" => emit.op("Add", &bits),
        _ => emit.op("Sub", &bits),
    }?;
    emit.cast(number, ElemType::Bool)
}

/// A difference that wraps around is still not zero.
pub(super) fn equal(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let a = node.input(0).filter(|&a| emit.is_integer(a))?;
    let difference = emit.op("Sub", &[a, node.input(1)?])?;
    let differs = emit.cast(difference, ElemType::Bool)?;
    emit.op("Not", &[differs])
}

pub(super) fn is_nan_by_equal(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = node.input(0)?;
    let is_number = emit.op("Equal", &[x, x])?;
    emit.op("Not", &[is_number])
}

/// `t - t` is NaN for infinities too, so `Tanh` first makes those finite.
pub(super) fn is_nan_by_difference(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let bounded = emit.op("Tanh", &[node.input(0)?])?;
    let zero_or_nan = emit.op("Sub", &[bounded, bounded])?;
    emit.cast(zero_or_nan, ElemType::Bool)
}

pub(super) fn swapped(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let name = match node.op.name() {
        "Less" => "Greater",
        "Greater" => "Less",
        "LessOrEqual" => "GreaterOrEqual",
        _ => "LessOrEqual",
    };
    emit.op(name, &[node.input(1)?, node.input(0)?])
}

/// Negating the opposite comparison would be wrong for NaN, so only integers do that.
pub(super) fn or_equal(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let (a, b, strict) = (node.input(0)?, node.input(1)?, node.op.name().strip_suffix("OrEqual")?);
    if emit.is_integer(a) {
        let opposite = emit.op(strict, &[b, a])?;
        return emit.op("Not", &[opposite]);
    }
    let cases = [emit.op(strict, &[a, b])?, emit.op("Equal", &[a, b])?];
    emit.op("Or", &cases)
}

/// `c*a + (1 - c)*b`. Infinities, NaN and -0 would not survive it, so floats must be known to hold none.
pub(super) fn select(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let (a, b) = (node.input(1)?, node.input(2)?);
    let survives = |number: &f64| number.is_finite() && number.to_bits() != (-0f64).to_bits();
    let is_safe = |x| emit.is_integer(x) || emit.floats(x).is_some_and(|all| all.iter().all(survives));
    (is_safe(a) && is_safe(b)).then_some(())?;
    let chosen = emit.cast(node.input(0)?, emit.elem(a))?;
    let other = emit.op_from("Sub", 1.0, chosen)?;
    let terms = [emit.op("Mul", &[chosen, a])?, emit.op("Mul", &[other, b])?];
    emit.op("Add", &terms)
}
