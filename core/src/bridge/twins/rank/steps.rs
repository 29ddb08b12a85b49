//! A node that works on too many axes at once, as several that each work on a few.

use super::USUAL_RANK;
use super::frame::{ONE, rank_to_change};
use super::operators::{margins, with_margins};
use crate::bridge::detached::Detached;
use crate::bridge::emit::Emitter;
use crate::bridge::lowerings::copy;
use crate::bridge::precision::Precision;
use crate::graph::{Dim, ElemType, ValueId};
use crate::infer::product;

/// The rank that work along one axis needs: what is before it, the axis, and what is after it.
const RANK_OF_A_STEP: usize = 3;

/// Each step brings the next run of axes to its place, until the backend takes all that is left at once.
pub(super) fn transpose(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    let (mut x, rank) = wide_operand(node, emit)?;
    let mut order = node.permutation(rank)?;
    loop {
        let place = (0..rank).find(|&place| order[place] != place)?;
        let start = order[place];
        let end =
            start + order[place..].iter().zip(start..).take_while(|&(&axis, next)| axis == next).count();
        // Moving the run alone takes four axes. With all that follows it, it takes three.
        let (step, moved) = [end, rank].into_iter().find_map(|end| {
            let step = Vec::from_iter([0..place, start..end, place..start, end..rank].into_iter().flatten());
            emit.attempt(|emit| emit.transpose(x, &step)).map(|moved| (step, moved))
        })?;
        x = moved;
        order = order.iter().map(|axis| step.iter().position(|old| old == axis)).collect::<Option<_>>()?;
        if let Some(result) = emit.attempt(|emit| emit.transpose(x, &order)) {
            return Some(vec![result]);
        }
    }
}

/// Operands that are broadcast along alternate axes keep those from merging. They are expanded first, one by one.
pub(super) fn broadcast(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    let whole = node.results.first()?.dims().filter(|whole| whole.len() > USUAL_RANK)?;
    let mut twin = node.clone();
    for (slot, &x) in node.inputs.iter().enumerate() {
        let dims = emit.dims(x?)?;
        let lengths = std::iter::repeat_n(&ONE, whole.len().checked_sub(dims.len())?).chain(&dims);
        let counts = lengths.zip(whole).map(|(own, full)| if *own == ONE { full.clone() } else { ONE });
        let counts = Vec::from_iter(counts);
        if product(&dims) != ONE && product(&counts) != ONE {
            let target = emit.lengths(&counts)?;
            twin.inputs[slot] = Some(emit.op("Expand", &[x?, target])?);
            if let Some(results) = emit.attempt(|emit| emit.twin(twin.clone())) {
                return Some(results);
            }
        }
    }
    None
}

pub(super) fn slice(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    let (x, _) = wide_operand(node, emit)?;
    let axes = emit.sliced_axes(node)?;
    let list = |name, slot| emit.list(node, name, slot).filter(|list| list.len() == axes.len());
    let starts = list("starts", 1)?;
    let ends = list("ends", 2)?;
    let strides = if node.input(4).is_some() { list("steps", 4)? } else { vec![1; axes.len()] };
    in_turn(x, (0..axes.len()).collect(), |x, at| {
        copy::slice(emit, x, axes[at], [starts[at], ends[at]].map(Dim::Fixed), strides[at])
    })
}

pub(super) fn pad(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    let (x, rank) = wide_operand(node, emit)?;
    let margins = margins(node, emit).filter(|margins| margins.as_flattened().iter().all(|&pad| pad >= 0))?;
    in_turn(x, (0..rank).filter(|&axis| margins[axis] != [0, 0]).collect(), |x, axis| {
        let mut own = vec![[0, 0]; rank];
        own[axis] = margins[axis];
        let step = with_margins(node.clone().with_operand(0, x), emit, &own);
        emit.twin(step)?.pop()
    })
}

pub(super) fn repeat(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    let (x, _) = wide_operand(node, emit)?;
    let counts = emit.value(node.input(1).filter(|&list| emit.rank(list) == Some(1))?).elements()?.to_vec();
    in_turn(x, (0..counts.len()).filter(|&axis| counts[axis] != ONE).collect(), |x, axis| {
        let mut own = vec![ONE; counts.len()];
        own[axis] = counts[axis].clone();
        let own = emit.lengths(&own)?;
        emit.op(node.op.name(), &[x, own])
    })
}

pub(super) fn reduce(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    let (x, rank) = wide_operand(node, emit)?;
    if matches!(node.op.name(), "ReduceMean" | "ReduceSum") {
        // A partial sum is rounded, and could overflow 16 bits.
        emit.allows(Precision::Rounded).filter(|()| matches!(emit.elem(x), ElemType::F32 | ElemType::F64))?;
    }
    let dims = emit.dims(x)?;
    let mut axes = emit.axes(node, 1, rank).filter(|axes| axes.iter().all(|&axis| dims[axis].least() > 0))?;
    // Innermost first, so that the others keep their numbers.
    axes.sort_unstable_by(|a, b| b.cmp(a));
    let keepdims = Vec::from_iter(node.attributes.iter().filter(|it| it.name() == "keepdims").cloned());
    in_turn(x, axes, |x, axis| emit.op_on_axes(node.op.name(), x, &[axis], keepdims.clone()))
}

/// The first operand and its rank, if steps could have a lower rank than the node.
fn wide_operand(node: &Detached, emit: &Emitter<'_>) -> Option<(ValueId, usize)> {
    rank_to_change(node, emit).filter(|&rank| rank > RANK_OF_A_STEP)?;
    let x = node.input(0)?;
    Some((x, emit.rank(x)?))
}

fn in_turn(
    x: ValueId,
    axes: Vec<usize>,
    step: impl FnMut(ValueId, usize) -> Option<ValueId>,
) -> Option<Vec<ValueId>> {
    (axes.len() > 1).then_some(())?;
    Some(vec![axes.into_iter().try_fold(x, step)?])
}
