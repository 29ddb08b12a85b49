//! Operators on 8-bit integers.

use super::{Detached, Emitter};
use crate::bridge::precision::Precision;
use crate::graph::{Dim, ElemType, ValueId};
use crate::infer::position;

/// `x - zero_point`, in a type that holds it exactly.
fn centered(emit: &mut Emitter<'_>, x: ValueId, zero: Option<ValueId>, elem: ElemType) -> Option<ValueId> {
    matches!(emit.elem(x), ElemType::I8 | ElemType::U8).then_some(())?;
    let wide = emit.cast(x, elem)?;
    let Some(zero) = zero else { return Some(wide) };
    let zero = emit.cast(zero, elem)?;
    emit.op("Sub", &[wide, zero])
}

pub(super) fn dequantize(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let (mut x, scale) = (node.input(0)?, node.input(1).filter(|&scale| emit.elem(scale) == ElemType::F32)?);
    (node.int("block_size")? == 0 && node.int("output_dtype")? <= 1).then_some(())?;
    let dims = match &emit.dims(scale)?[..] {
        [] | [Dim::Fixed(1)] => Vec::new(),
        [len @ Dim::Fixed(_)] => {
            let rank = emit.rank(x)?;
            let axis = position(node.int("axis")?, rank)?;
            x = emit.require_vector(x, axis, scale)?;
            let later = rank - 1 - axis;
            [vec![len.clone()], vec![Dim::Fixed(1); later]].concat()
        }
        _ => return None,
    };
    let zero = node.input(2).map_or(Some(None), |zero| emit.reshape(zero, &dims).map(Some))?;
    let factors = [centered(emit, x, zero, ElemType::F32)?, emit.reshape(scale, &dims)?];
    emit.op("Mul", &factors)
}

/// The steps decide integers, so none of them may get a lowering that rounds.
pub(super) fn quantize_dynamically(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    let x = node.input(0)?;
    emit.with_precision(Precision::Equal, |emit| quantize_in_steps(emit, x))
}

fn quantize_in_steps(emit: &mut Emitter<'_>, x: ValueId) -> Option<Vec<ValueId>> {
    let axes = Vec::from_iter(0..emit.rank(x)?);
    let negated = emit.op("Neg", &[x])?;
    let mut reach = |x| emit.reduce("ReduceMax", x, &axes, false).and_then(|peak| emit.op("Relu", &[peak]));
    let (above, below) = (reach(x)?, reach(negated)?);
    let range = emit.op("Add", &[above, below])?;
    // A tensor of zeros has a scale of one.
    let has_range = emit.cast(range, ElemType::Bool)?;
    let has_range = emit.cast(has_range, ElemType::F32)?;
    let terms = [emit.op_by("Div", range, 255.0)?, emit.op_from("Sub", 1.0, has_range)?];
    let scale = emit.op("Add", &terms)?;

    let mut steps = |x| emit.op("Div", &[x, scale]).and_then(|steps| emit.op("Round", &[steps]));
    let (zero, steps) = (steps(below)?, steps(x)?);
    let shifted = emit.op("Add", &[steps, zero])?;
    let mut byte = |x| emit.clip(x, 0.0, 255.0).and_then(|x| emit.cast(x, ElemType::U8));
    Some(vec![byte(shifted)?, scale, byte(zero)?])
}

/// The first operand's zero point must be one number; the second's may be one for each column.
pub(super) fn matmul(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let is_lone = |zero| matches!(emit.dims(zero).as_deref(), Some([] | [Dim::Fixed(1)]));
    (node.input(2).is_none_or(is_lone) && emit.rank(node.input(1)?)? >= 2).then_some(())?;
    let a = centered(emit, node.input(0)?, node.input(2), ElemType::I32)?;
    let mut b = node.input(1)?;
    if let Some(zero) = node.input(3) {
        b = emit.require_cover(b, zero)?;
    }
    let b = centered(emit, b, node.input(3), ElemType::I32)?;
    emit.op("MatMul", &[a, b])
}
