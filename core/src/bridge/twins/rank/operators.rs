//! What each operator does along its axes, and how it names them.

use super::carry::is_per_tensor;
use super::frame::{Frame, Groups, ONE, Role};
use crate::bridge::detached::Detached;
use crate::bridge::emit::Emitter;
use crate::bridge::lowerings::layout::are_same;
use crate::bridge::precision::Precision;
use crate::graph::{Attribute, ElemType, Tensor, ValueId};
use crate::infer::{position, product};

type Results = Option<Vec<ValueId>>;

pub(super) fn elementwise(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    // The bounds of `Clip` and the parameters of a quantizer do not broadcast.
    let has_parameters = matches!(node.op.name(), "Clip" | "DequantizeLinear" | "QuantizeLinear");
    let operands = if has_parameters { 1 } else { node.inputs.len() };
    let frame = Frame::new(node, emit, 0..operands)?;
    emit.attempt(|emit| in_shape_of_stand_in(node, emit, operands))
        .or_else(|| frame.twin(node, emit, unchanged))
}

/// Where only single numbers are broadcast, any shape will do. That of a stand-in saves a `Reshape`.
fn in_shape_of_stand_in(node: &Detached, emit: &mut Emitter<'_>, operands: usize) -> Results {
    let whole = node.results.first()?.dims()?;
    let has_stand_in = |&x: &ValueId| emit.source(x) != x && emit.value(x).ty().dims() == Some(whole);
    let dims = emit.dims(emit.source(node.inputs.iter().flatten().copied().find(has_stand_in)?))?;
    let mut twin = node.clone();
    for x in twin.inputs.iter_mut().take(operands).flatten() {
        match &emit.dims(*x)?[..] {
            [] | [ONE] => {}
            own if are_same(own, whole) => *x = emit.reshaped(*x, &dims)?,
            _ => return None,
        }
    }
    emit.reshaped_twin(twin)
}

pub(super) fn quantizer(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    node.int("block_size").is_none_or(|size| size == 0).then_some(())?;
    if is_per_tensor(node, emit) { elementwise(node, emit) } else { along_axis(node, emit) }
}

pub(super) fn along_axis(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let operands = if node.op == "Concat" { node.inputs.len() } else { 1 };
    let mut frame = Frame::new(node, emit, 0..operands)?;
    (0..operands)
        .all(|slot| node.input(slot).and_then(|x| emit.rank(x)) == Some(frame.rank()))
        .then_some(())?;
    let axis = position(node.int("axis")?, frame.rank())?;
    frame.set([axis], Role::Apart);
    frame.twin(node, emit, |twin, groups, _| with_axis(twin, groups, &[axis]))
}

pub(super) fn softmax(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    if emit.opset < 13 { from_axis(node, emit) } else { along_axis(node, emit) }
}

/// An operator that takes all axes from its `axis` on together.
pub(super) fn from_axis(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame =
        Frame::new(node, emit, (0..node.inputs.len()).filter(|&slot| node.input(slot).is_some()))?;
    (emit.rank(node.input(0)?)? == frame.rank()).then_some(())?;
    let axes = Vec::from_iter(position(node.int("axis")?, frame.rank())?..frame.rank());
    frame.reduce(&axes)?;
    frame.twin(node, emit, |twin, groups, _| with_axis(twin, groups, &axes))
}

pub(super) fn reduce(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame = Frame::new(node, emit, [0])?;
    let axes = emit.reduced_axes(node, frame.rank())?;
    // Axes of length 1 decide in which order ONNX Runtime adds up.
    let rounds = emit.is_float(node.input(0)?) && !matches!(node.op.name(), "ReduceMax" | "ReduceMin");
    frame.keeps_ones = rounds && emit.allows(Precision::Rounded).is_none();
    frame.reduce(&axes)?;
    let is_input = emit.opset >= if node.op == "ReduceSum" { 13 } else { 18 };
    frame.twin(node, emit, |twin, groups, emit| {
        Some(with_list(twin, emit, "axes", is_input.then_some(1), groups.places(&axes)))
    })
}

/// An operator on a batch of channels, to which the other axes are all the same.
pub(super) fn per_channel(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame = Frame::new(node, emit, [0])?;
    node.inputs.iter().skip(1).flatten().all(|&parameter| emit.rank(parameter) == Some(1)).then_some(())?;
    frame.reduce(&Vec::from_iter(2..frame.rank()))?;
    frame.set(0..2, Role::Apart);
    frame.twin(node, emit, unchanged)
}

/// A convolution or pool in 1-D is one in 2-D, with a window of one position on the new axis.
pub(super) fn window(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let slots = [0, if node.op == "QLinearConv" { 3 } else { 1 }].into_iter().take(node.inputs.len());
    slots.clone().all(|slot| node.input(slot).and_then(|x| emit.rank(x)) == Some(3)).then_some(())?;
    let mut frame = Frame::new(node, emit, slots)?;
    frame.set(0..3, Role::Apart);
    frame.twin(node, emit, |mut twin, groups, _| {
        let is_appended = groups.0.last()?.is_empty();
        for attribute in &mut twin.attributes {
            let (neutral, count) = match attribute.name() {
                "dilations" | "kernel_shape" | "output_shape" | "strides" => (1, 1),
                "output_padding" => (0, 1),
                "pads" => (0, 2),
                _ => continue,
            };
            let list = attribute.value().ints().filter(|list| list.len() == count)?;
            let pairs = list.iter().map(|&own| if is_appended { [own, neutral] } else { [neutral, own] });
            *attribute = Attribute::new(attribute.name(), Vec::from_iter(pairs.flatten()));
        }
        Some(twin)
    })
}

pub(super) fn matmul(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let is_vector = |slot| node.input(slot).and_then(|x| emit.rank(x)).is_some_and(|rank| rank < 2);
    let mut frame = Frame::new(node, emit, (0..2).filter(|&slot| !is_vector(slot)))?;
    frame.set(frame.rank() - 2..frame.rank(), Role::Apart);
    frame.spare_place = 0;
    frame.twin(node, emit, unchanged)
}

pub(super) fn transpose(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame = Frame::new(node, emit, [0])?;
    let x = node.input(0)?;
    let dims = emit.dims(x)?;
    let order = node.permutation(dims.len())?;
    let moving = Vec::from_iter(order.iter().copied().filter(|&axis| dims[axis] != ONE));
    if moving.is_sorted()
        && let Some(result) = emit.attempt(|emit| emit.reshape(x, node.results.first()?.dims()?))
    {
        return Some(vec![result]);
    }
    for (place, &axis) in moving.iter().enumerate() {
        frame.roles[axis] = Role::MovesTo(place);
    }
    frame.twin(node, emit, |twin, groups, _| {
        let mut places = groups.places(&order);
        // A new axis stays in its place.
        for (place, _) in groups.0.iter().enumerate().filter(|(_, group)| group.is_empty()) {
            places.insert(place, place as i64);
        }
        Some(twin.with_attribute("perm", places))
    })
}

pub(super) fn gather(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame = Frame::new(node, emit, [0])?;
    let axis = position(node.int("axis")?, frame.rank())?;
    let indices = node.input(1)?;
    let dims = emit.dims(indices)?;
    frame.set([axis], Role::Apart);
    frame.reshapes_more = dims.len() > 1;
    frame.twin(node, emit, |mut twin, groups, emit| {
        if frame.reshapes_more {
            twin.inputs[1] = Some(emit.reshaped(indices, &[product(&dims)])?);
        }
        with_axis(twin, groups, &[axis])
    })
}

pub(super) fn slice(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame = Frame::new(node, emit, [0])?;
    let axes = emit.sliced_axes(node)?;
    frame.set(axes.iter().copied(), Role::Apart);
    frame.twin(node, emit, |twin, groups, emit| {
        Some(with_list(twin, emit, "axes", (emit.opset >= 10).then_some(3), groups.places(&axes)))
    })
}

pub(super) fn pad(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame = Frame::new(node, emit, [0])?;
    let margins = margins(node, emit)?;
    frame.set((0..margins.len()).filter(|&axis| margins[axis] != [0, 0]), Role::Apart);
    frame.twin(node, emit, |twin, groups, emit| {
        let margin = |group: &Vec<usize>| group.first().map_or([0, 0], |&axis| margins[axis]);
        Some(with_margins(twin, emit, &Vec::from_iter(groups.0.iter().map(margin))))
    })
}

/// What a `Pad` adds before and after each axis.
pub(super) fn margins(node: &Detached, emit: &Emitter<'_>) -> Option<Vec<[i64; 2]>> {
    let rank = emit.rank(node.input(0)?)?;
    let axes = if node.input(3).is_some() { emit.axes(node, 3, rank)? } else { (0..rank).collect() };
    let pads = emit.list(node, "pads", 1).filter(|pads| pads.len() == 2 * axes.len())?;
    let mut margins = vec![[0, 0]; rank];
    for (at, &axis) in axes.iter().enumerate() {
        margins[axis] = [pads[at], pads[axes.len() + at]];
    }
    Some(margins)
}

pub(super) fn with_margins(mut pad: Detached, emit: &mut Emitter<'_>, margins: &[[i64; 2]]) -> Detached {
    let pads = (0..2).flat_map(|end| margins.iter().map(move |margin| margin[end]));
    pad.inputs.truncate(3);
    with_list(pad, emit, "pads", (emit.opset >= 11).then_some(1), pads.collect())
}

/// The target of an `Expand` broadcasts like an operand. So do the counts of a `Tile`, where a length is 1.
pub(super) fn repeat(node: &Detached, emit: &mut Emitter<'_>) -> Results {
    let mut frame = Frame::new(node, emit, [0])?;
    let dims = emit.dims(node.input(0)?)?;
    let counts = emit.value(node.input(1).filter(|&list| emit.rank(list) == Some(1))?).elements()?;
    frame.add_list(1, counts.to_vec())?;
    if node.op == "Tile" {
        (counts.len() == dims.len()).then_some(())?;
        frame.set((0..dims.len()).filter(|&axis| dims[axis] != ONE && counts[axis] != ONE), Role::Apart);
    }
    frame.twin(node, emit, unchanged)
}

/// For an operator that names no axes.
fn unchanged(twin: Detached, _: &Groups, _: &mut Emitter<'_>) -> Option<Detached> {
    Some(twin)
}

/// Sets `axis` to the first new axis that holds one of `axes`. It counts from the same end as before.
fn with_axis(twin: Detached, groups: &Groups, axes: &[usize]) -> Option<Detached> {
    let place = *groups.places(axes).first()?;
    let axis = if twin.int("axis")? < 0 { place - groups.0.len() as i64 } else { place };
    Some(twin.with_attribute("axis", axis))
}

/// Sets a list that is the input in `slot`, or with none an attribute.
fn with_list(
    twin: Detached,
    emit: &mut Emitter<'_>,
    name: &str,
    slot: Option<usize>,
    list: Vec<i64>,
) -> Detached {
    let Some(slot) = slot else { return twin.with_attribute(name, list) };
    // The lists of a `Slice` are all of one type.
    if twin.op == "Slice" && twin.input(1).is_some_and(|starts| emit.elem(starts) == ElemType::I32) {
        let narrow = Vec::from_iter(list.iter().map(|&axis| axis as i32));
        return twin.with_operand(slot, emit.constant(Tensor::new(&[list.len() as i64], &narrow)));
    }
    twin.with_operand(slot, emit.ints(&list))
}
