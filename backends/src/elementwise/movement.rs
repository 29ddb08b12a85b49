//! The operators that only move elements. Most change a layout, and touch no memory.

use serde::{Deserialize, Serialize};
use subgraft::HookError;
use subgraft::graph::ElemType;
use subgraft::runtime::Input;

use super::flow::{Flow, Shape, Value, broadcast, element_count, shape};
use super::layout::{Axes, Axis};

/// Each but the last is ONNX's operator of that name. A list that the node leaves out is empty.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Movement {
    Reshape {
        dims: Integers,
        allows_zero: bool,
    },
    Flatten {
        axis: i64,
    },
    Squeeze {
        axes: Integers,
    },
    Unsqueeze {
        axes: Integers,
    },
    Transpose {
        order: Vec<i64>,
    },
    Expand {
        dims: Integers,
    },
    Slice {
        starts: Integers,
        ends: Integers,
        axes: Integers,
        steps: Integers,
    },
    /// One of the `parts` results.
    Split {
        axis: i64,
        lengths: Integers,
        part: usize,
        parts: usize,
        /// Whether parts of no given lengths must all be equal.
        #[serde(default)]
        is_even: bool,
    },
    /// With one index, of no axes.
    Gather {
        axis: i64,
        index: i64,
    },
    Concat {
        axis: i64,
    },
    /// With its second operand as the filling.
    Pad {
        pads: Integers,
    },
    /// Its first operand as it is, provided that it suits the second.
    Check(Fit),
}

/// The shapes that an operator allows an operand beside its data, where that is fewer than would broadcast.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Fit {
    /// It broadcasts to the data's own shape.
    Within,
    PerChannel,
    Scalar,
}

impl Fit {
    fn allows(self, operand: &[usize], data: &[usize]) -> bool {
        match self {
            Self::Within => broadcast(operand, data).is_ok_and(|both| both[..] == *data),
            Self::PerChannel => data.get(1..2) == Some(operand),
            Self::Scalar => matches!(operand, [] | [1]),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Integers {
    Fixed(Vec<i64>),
    /// The contents of an input.
    Port(usize),
}

impl Integers {
    pub(super) fn read(&self, inputs: &[Input<'_>]) -> Result<Vec<i64>, HookError> {
        let array = match *self {
            Self::Fixed(ref integers) => return Ok(integers.clone()),
            Self::Port(port) => inputs.get(port).ok_or("a list of integers is missing")?.array()?,
        };
        Ok(match array.elem() {
            ElemType::I32 => array.elements::<i32>()?.iter().map(|&it| it.into()).collect(),
            _ => array.elements::<i64>()?.to_vec(),
        })
    }
}

impl Flow {
    pub(super) fn rearrange(
        &mut self,
        movement: &Movement,
        operands: &[&Value],
        inputs: &[Input<'_>],
    ) -> Result<Value, HookError> {
        let x = operands[0];
        let rank = x.shape.len();
        let reshaped = |shape| Value { shape, view: x.view.clone() };
        Ok(match *movement {
            Movement::Reshape { ref dims, allows_zero } => {
                reshaped(reshape(&x.shape, &dims.read(inputs)?, allows_zero)?)
            }
            Movement::Flatten { axis } => {
                let (outer, inner) =
                    x.shape.split_at(if axis == rank as i64 { rank } else { position(axis, rank)? });
                reshaped(Shape::from_slice(&[outer.iter().product(), inner.iter().product()]))
            }
            Movement::Squeeze { ref axes } => reshaped(squeeze(&x.shape, &axes.read(inputs)?)?),
            Movement::Unsqueeze { ref axes } => reshaped(unsqueeze(&x.shape, &axes.read(inputs)?)?),
            Movement::Transpose { ref order } => self.transpose(x, order)?,
            Movement::Expand { ref dims } => {
                let shape = broadcast(&x.shape, &shape(&dims.read(inputs)?)?)?;
                Value { view: self.expand(x, &shape)?, shape }
            }
            Movement::Slice { ref starts, ref ends, ref axes, ref steps } => self.slice(
                x,
                &starts.read(inputs)?,
                &ends.read(inputs)?,
                &axes.read(inputs)?,
                &steps.read(inputs)?,
            )?,
            Movement::Split { axis, ref lengths, part, parts, is_even } => {
                let axis = position(axis, rank)?;
                let lengths = shape(&lengths.read(inputs)?)?;
                let (start, len) = split(x.shape[axis], &lengths, part, parts, is_even)?;
                self.narrow(x, axis, start, len, 1)?
            }
            Movement::Gather { axis, index } => {
                let axis = position(axis, rank)?;
                let mut result = self.narrow(x, axis, position(index, x.shape[axis])?, 1, 1)?;
                result.shape.remove(axis);
                result
            }
            Movement::Concat { axis } => self.concat(operands, position(axis, rank)?)?,
            Movement::Pad { ref pads } => self.pad(x, operands[operands.len() - 1], &pads.read(inputs)?)?,
            Movement::Check(fit) => {
                let data = &operands[operands.len() - 1].shape;
                let misfit = || format!("an operand of shape {:?} does not suit data of {data:?}", x.shape);
                fit.allows(&x.shape, data).then(|| x.clone()).ok_or_else(misfit)?
            }
        })
    }

    fn transpose(&mut self, x: &Value, order: &[i64]) -> Result<Value, String> {
        let rank = x.shape.len();
        let order = if order.is_empty() { (0..rank).rev().collect() } else { positions(order, rank)? };
        if order.len() != rank {
            return Err(format!("{order:?} is not an order of {rank} axes"));
        }
        let view = self.restride(x, None, |groups, _| {
            *groups = order.iter().map(|&axis| std::mem::take(&mut groups[axis])).collect();
        })?;
        Ok(Value { shape: order.iter().map(|&axis| x.shape[axis]).collect(), view })
    }

    fn slice(
        &mut self,
        x: &Value,
        starts: &[i64],
        ends: &[i64],
        axes: &[i64],
        steps: &[i64],
    ) -> Result<Value, String> {
        let count = starts.len();
        let axes = if axes.is_empty() { &Vec::from_iter(0..count as i64) } else { axes };
        let steps = if steps.is_empty() { &vec![1; count] } else { steps };
        if [ends.len(), axes.len(), steps.len()] != [count; 3] || steps.contains(&0) {
            return Err("a slice needs a start, an end and a step other than 0 for each of its axes".into());
        }
        let mut result = x.clone();
        for (index, axis) in positions(axes, x.shape.len())?.into_iter().enumerate() {
            let whole = x.shape[axis] as i64;
            if whole == 0 {
                continue;
            }
            let step = steps[index].clamp(-whole, whole);
            let [start, end] = [starts[index], ends[index]].map(|it| if it < 0 { it + whole } else { it });
            let (start, end) = match step > 0 {
                true => (start.clamp(0, whole), end.clamp(0, whole)),
                // To ONNX Runtime, the largest integers mean "to the end" in either direction.
                false if end == i64::MAX || end == i64::from(i32::MAX) => (start.clamp(0, whole - 1), -1),
                false => (start.clamp(0, whole - 1), end.clamp(-1, whole - 1)),
            };
            let distance = ((end - start) * step.signum()).max(0) as usize;
            let len = distance.div_ceil(step.unsigned_abs() as usize);
            result = self.narrow(&result, axis, start as usize, len, step as isize)?;
        }
        Ok(result)
    }

    /// The `len` elements along `axis` that are `step` apart from `start` on.
    fn narrow(
        &mut self,
        x: &Value,
        axis: usize,
        start: usize,
        len: usize,
        step: isize,
    ) -> Result<Value, String> {
        let mut result = x.clone();
        if (len, step) != (x.shape[axis], 1) {
            result.shape[axis] = len;
            result.view = self.restride(x, Some(axis), |groups, offset| {
                let stride = groups[axis].first().map_or(0, |axis| axis.stride);
                *offset += start as isize * stride;
                groups[axis] = Axes::from_elem(Axis { len, stride: stride * step }, 1);
            })?;
        }
        Ok(result)
    }

    fn concat(&mut self, operands: &[&Value], axis: usize) -> Result<Value, String> {
        if operands.iter().any(|part| part.shape.len() != operands[0].shape.len()) {
            return Err("the tensors to be joined differ in rank".into());
        }
        // As in ONNX Runtime, the other lengths of a part that adds nothing do not matter.
        let parts = Vec::from_iter(operands.iter().filter(|part| part.shape[axis] != 0));
        let mut shape = parts.first().map_or(&operands[0].shape, |part| &part.shape).clone();
        shape[axis] = parts.iter().fold(0, |sum, part| part.shape[axis].saturating_add(sum));
        let whole = self.allot(shape, None)?;
        let mut start = 0;
        for part in &parts {
            let len = part.shape[axis];
            let place = self.narrow(&whole, axis, start, len, 1)?;
            if place.shape != part.shape {
                return Err(format!("the shapes {:?} and {:?} cannot be joined", parts[0].shape, part.shape));
            }
            self.copy(part.view.clone(), place.view);
            start += len;
        }
        Ok(whole)
    }

    fn pad(&mut self, x: &Value, filling: &Value, pads: &[i64]) -> Result<Value, String> {
        let rank = x.shape.len();
        let misfit = || format!("the pads {pads:?} and their filling do not fit the shape {:?}", x.shape);
        if pads.len() != 2 * rank || filling.view.layout.len() != 1 {
            return Err(misfit());
        }
        // A negative pad crops. Past the data, it crops the other side's margin.
        let margin = |pad: i64| pad.max(0) as usize;
        let crop = |pad: i64| pad.min(0).unsigned_abs() as usize;
        let mut kept = x.clone();
        let mut shape = Shape::new();
        for (axis, (&before, &after)) in pads.iter().zip(&pads[rank..]).enumerate() {
            let whole = x.shape[axis];
            let start = crop(before).min(whole);
            kept = self.narrow(&kept, axis, start, (whole - start).saturating_sub(crop(after)), 1)?;
            let padded = whole as i128 + i128::from(before) + i128::from(after);
            shape.push(padded.try_into().map_err(|_| misfit())?);
        }
        if shape == kept.shape {
            return Ok(kept);
        }
        let whole = self.allot(shape, None)?;
        let mut inside = whole.clone();
        for (axis, &len) in kept.shape.iter().enumerate() {
            let before = margin(pads[axis]).min(whole.shape[axis]);
            let end = before + len;
            for (start, len) in [(0, before), (end, whole.shape[axis] - end)] {
                let border = self.narrow(&inside, axis, start, len, 1)?.view;
                let mut fill = filling.view.clone();
                fill.layout = fill.layout.repeated(border.layout.len());
                self.copy(fill, border);
            }
            inside = self.narrow(&inside, axis, before, len, 1)?;
        }
        self.copy(kept.view, inside.view);
        Ok(whole)
    }
}

fn reshape(from: &[usize], dims: &[i64], allows_zero: bool) -> Result<Shape, String> {
    let misfit = || format!("the shape {from:?} cannot become {dims:?}");
    let free_axis = dims.iter().position(|&len| len == -1);
    let length = |(axis, &len): (usize, &i64)| match len {
        _ if Some(axis) == free_axis => Some(1),
        0 if !allows_zero => from.get(axis).copied(),
        _ => usize::try_from(len).ok(),
    };
    let mut shape: Shape = dims.iter().enumerate().map(length).collect::<Option<_>>().ok_or_else(misfit)?;
    let count = element_count(from)?;
    if let Some(axis) = free_axis {
        shape[axis] = count.checked_div(element_count(&shape)?).ok_or_else(misfit)?;
    }
    if element_count(&shape)? == count { Ok(shape) } else { Err(misfit()) }
}

fn squeeze(from: &[usize], axes: &[i64]) -> Result<Shape, String> {
    let axes: Shape = axes.iter().map(|&axis| position(axis, from.len())).collect::<Result<_, _>>()?;
    if axes.iter().any(|&axis| from[axis] != 1) {
        return Err(format!("the axes {axes:?} of the shape {from:?} are not all of length 1"));
    }
    let stays = |axis: &usize| if axes.is_empty() { from[*axis] != 1 } else { !axes.contains(axis) };
    Ok((0..from.len()).filter(stays).map(|axis| from[axis]).collect())
}

fn unsqueeze(from: &[usize], axes: &[i64]) -> Result<Shape, String> {
    let mut axes = positions(axes, from.len() + axes.len())?;
    axes.sort_unstable();
    let mut shape = Shape::from(from);
    for axis in axes {
        shape.insert(axis, 1);
    }
    Ok(shape)
}

/// The start and the length of one part. Without `lengths` the parts are equal, but perhaps for a shorter last one.
fn split(
    whole: usize,
    lengths: &[usize],
    part: usize,
    parts: usize,
    is_even: bool,
) -> Result<(usize, usize), String> {
    let total = lengths.iter().fold(0, |sum, &len| len.saturating_add(sum));
    if part >= parts || !(lengths.is_empty() || (lengths.len(), total) == (parts, whole)) {
        return Err(format!("a length of {whole} cannot be split into {parts} parts of {lengths:?}"));
    }
    if !lengths.is_empty() {
        return Ok((lengths[..part].iter().sum(), lengths[part]));
    }
    let each = whole.div_ceil(parts);
    let last = whole.checked_sub(each.saturating_mul(parts - 1));
    if last.is_none_or(|last| is_even && last != each) {
        return Err(format!("a length of {whole} cannot be split into {parts} equal parts"));
    }
    let start = part * each;
    Ok((start, each.min(whole - start)))
}

/// An axis or an index among `count`, which counts from the end if it is negative.
pub(super) fn position(given: i64, count: usize) -> Result<usize, String> {
    let position = usize::try_from(if given < 0 { given + count as i64 } else { given });
    position
        .ok()
        .filter(|&it| it < count)
        .ok_or_else(|| format!("there is no axis or index {given} among {count}"))
}

fn positions(axes: &[i64], rank: usize) -> Result<Shape, String> {
    let positions: Shape = axes.iter().map(|&axis| position(axis, rank)).collect::<Result<_, _>>()?;
    if (0..positions.len()).any(|index| positions[..index].contains(&positions[index])) {
        return Err(format!("the axes {axes:?} are not distinct"));
    }
    Ok(positions)
}
