//! A circuit at given input shapes: operations that read and write tensors through layouts.

use hashbrown::HashMap;
use smallvec::SmallVec;
use subgraft::HookError;
use subgraft::runtime::Input;

use super::circuit::{Circuit, Term};
use super::function::{Function, Reduction};
use super::layout::{Axes, Axis, Layout};
use super::movement::position;

/// The buffers of a run are numbered: these two, then the inputs, then the outputs.
pub(super) const LITERALS: usize = 0;
pub(super) const SCRATCH: usize = 1;
pub(super) const FIRST_INPUT: usize = 2;

pub(super) type Shape = SmallVec<[usize; 6]>;
/// A position in [`Flow::tensors`].
pub(super) type TensorId = usize;

#[derive(Default)]
pub(super) struct Flow {
    pub(super) tensors: Vec<Tensor>,
    /// Each comes after those that write what it reads. None is empty.
    pub(super) operations: Vec<Operation>,
    pub(super) literals: Vec<f32>,
    /// Boolean inputs, each with the tensor that a run must first turn it into.
    pub(super) masks: Vec<(usize, TensorId)>,
    pub(super) output_shapes: Vec<Vec<i64>>,
    /// The dense copies that were made of views.
    copies: HashMap<View, View>,
}

#[derive(Default)]
pub(super) struct Tensor {
    pub(super) len: usize,
    /// Its buffer and its offset there. One that is never given a home lives in a register.
    pub(super) home: Option<(usize, usize)>,
    /// How it is written, if one operation writes all of it in order.
    pub(super) written: Option<Layout>,
    /// The width of the rows, if it has an element for each row of a reduction.
    pub(super) row_width: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct View {
    pub(super) tensor: TensorId,
    pub(super) layout: Layout,
}

#[derive(Clone)]
pub(super) struct Value {
    pub(super) shape: Shape,
    pub(super) view: View,
}

/// Its views have one length. So a tensor with an element for each row is seen repeated along the rows.
pub(super) struct Operation {
    pub(super) action: Action,
    pub(super) operands: [View; 2],
    pub(super) result: View,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Map(Function),
    /// A map of tensors that have an element for each row.
    MapRows(Function),
    Reduce(Reduction),
}

impl Flow {
    pub(super) fn new(circuit: &Circuit, inputs: &[Input<'_>]) -> Result<Self, HookError> {
        let mut flow = Self::default();
        let mut values = Vec::<Value>::with_capacity(circuit.terms.len());
        for term in &circuit.terms {
            values.push(match *term {
                Term::Input { port } => {
                    flow.allot(shape(dims_of(&inputs[port]))?, Some((FIRST_INPUT + port, 0)))?
                }
                Term::Mask { port } => {
                    let mask = flow.allot(shape(dims_of(&inputs[port]))?, None)?;
                    flow.masks.push((port, mask.view.tensor));
                    mask
                }
                Term::Literal { bits, rank } => flow.literal(f32::from_bits(bits), rank)?,
                Term::Apply(function, [x, y]) => flow.apply(function, &values[x], &values[y])?,
                Term::Reduce { reduction, x, from, keeps_axes } => {
                    flow.reduce(reduction, &values[x], from, keeps_axes)?
                }
                Term::Move(ref movement, ref operands) => {
                    flow.rearrange(movement, &Vec::from_iter(operands.iter().map(|&it| &values[it])), inputs)?
                }
            });
        }
        for (port, &term) in circuit.outputs.iter().enumerate() {
            flow.deliver(&values[term], FIRST_INPUT + inputs.len() + port)?;
        }
        Ok(flow)
    }

    /// A new tensor.
    pub(super) fn allot(&mut self, shape: Shape, home: Option<(usize, usize)>) -> Result<Value, String> {
        let len = element_count(&shape)?;
        self.tensors.push(Tensor { len, home, ..Tensor::default() });
        Ok(Value { shape, view: View { tensor: self.tensors.len() - 1, layout: Layout::dense(len) } })
    }

    fn literal(&mut self, value: f32, rank: usize) -> Result<Value, String> {
        self.literals.push(value);
        self.allot(Shape::from_elem(1, rank), Some((LITERALS, self.literals.len() - 1)))
    }

    fn apply(&mut self, function: Function, x: &Value, y: &Value) -> Result<Value, String> {
        let result = self.allot(broadcast(&x.shape, &y.shape)?, None)?;
        let x = self.expand(x, &result.shape)?;
        let y = if function.is_unary() { x.clone() } else { self.expand(y, &result.shape)? };
        let row_width = |view: &View| self.tensors[view.tensor].row_width.filter(|_| self.is_whole(view));
        let row_width =
            row_width(&x).or(row_width(&y)).filter(|_| x.layout.is_plain() && y.layout.is_plain());
        match row_width {
            None => self.compute(Action::Map(function), [x, y], &result, None),
            Some(width) => {
                let operands = [x, y].map(|view| View { layout: view.layout.repeated(width), ..view });
                self.compute(Action::MapRows(function), operands, &result, row_width);
            }
        }
        Ok(result)
    }

    fn reduce(
        &mut self,
        reduction: Reduction,
        x: &Value,
        from: i64,
        keeps_axes: bool,
    ) -> Result<Value, String> {
        let (kept, reduced) = x.shape.split_at(position(from, x.shape.len().max(1))?);
        let width = reduced.iter().product();
        let mut shape = Shape::from(kept);
        if keeps_axes {
            shape.resize(x.shape.len(), 1);
        }
        if width == 0 {
            let neutral = self.literal(reduction.neutral(), 0)?;
            return Ok(Value { view: self.expand(&neutral, &shape)?, shape });
        }
        let result = self.allot(shape, None)?;
        self.compute(Action::Reduce(reduction), [x.view.clone(), x.view.clone()], &result, Some(width));
        Ok(result)
    }

    fn compute(&mut self, action: Action, operands: [View; 2], result: &Value, row_width: Option<usize>) {
        let View { tensor, ref layout } = result.view;
        let layout = layout.repeated(row_width.unwrap_or(1));
        self.tensors[tensor].written = Some(layout.clone());
        self.tensors[tensor].row_width = row_width;
        self.push(Operation { action, operands, result: View { tensor, layout } });
    }

    /// Makes `value` the contents of an output's buffer.
    fn deliver(&mut self, value: &Value, buffer: usize) -> Result<(), String> {
        self.output_shapes.push(value.shape.iter().map(|&len| len as i64).collect());
        let tensor = value.view.tensor;
        if self.is_whole(&value.view) && self.tensors[tensor].home.is_none() {
            self.tensors[tensor].home = Some((buffer, 0));
        } else {
            let output = self.allot(value.shape.clone(), Some((buffer, 0)))?;
            self.copy(value.view.clone(), output.view);
        }
        Ok(())
    }

    pub(super) fn copy(&mut self, mut from: View, mut to: View) {
        // A computed tensor is better reordered as it is written: then it needs no memory of its own.
        if self.tensors[from.tensor].written.as_ref() == Some(&to.layout)
            && self.is_whole(&to)
            && let Some(inverse) = from.layout.inverse()
        {
            from.layout = std::mem::replace(&mut to.layout, inverse);
        }
        self.push(Operation {
            action: Action::Map(Function::Copy),
            operands: [from.clone(), from],
            result: to,
        });
    }

    fn push(&mut self, operation: Operation) {
        let len = operation.result.layout.len();
        if len == 0 {
            return;
        }
        // Sweeps follow these views through raw pointers.
        for View { tensor, layout } in operation.operands.iter().chain([&operation.result]) {
            assert!(layout.len() == len && layout.lies_within(self.tensors[*tensor].len));
        }
        self.operations.push(operation);
    }

    fn is_whole(&self, view: &View) -> bool {
        view.layout == Layout::dense(self.tensors[view.tensor].len)
    }

    /// `value` as it is seen when broadcast to `shape`.
    pub(super) fn expand(&mut self, value: &Value, shape: &[usize]) -> Result<View, String> {
        if element_count(shape)? == value.view.layout.len() {
            return Ok(value.view.clone());
        }
        self.restride(value, None, |groups, _| {
            groups.splice(..0, vec![Axes::new(); shape.len() - value.shape.len()]);
            for (group, &len) in groups.iter_mut().zip(shape).filter(|(group, _)| group.is_empty()) {
                group.push(Axis { len, stride: 0 });
            }
        })
    }

    /// The view that `edit` makes of the axes and the offset of `value`. It finds at most one stride along the
    /// axis `even`. A value whose layout allows none of this is copied first.
    pub(super) fn restride(
        &mut self,
        value: &Value,
        even: Option<usize>,
        edit: impl FnOnce(&mut Vec<Axes>, &mut isize),
    ) -> Result<View, String> {
        let View { tensor, ref layout } = value.view;
        let is_even = |groups: &Vec<Axes>| even.is_none_or(|axis| groups[axis].len() <= 1);
        if let Some(mut groups) = layout.split(&value.shape).filter(is_even) {
            let mut offset = layout.offset;
            edit(&mut groups, &mut offset);
            return Ok(View { tensor, layout: Layout::join(offset, &groups) });
        }
        if !self.copies.contains_key(&value.view) {
            let copy = self.allot(value.shape.clone(), None)?.view;
            self.copy(value.view.clone(), copy.clone());
            self.copies.insert(value.view.clone(), copy);
        }
        let dense = Value { shape: value.shape.clone(), view: self.copies[&value.view].clone() };
        self.restride(&dense, even, edit)
    }
}

pub(super) fn dims_of<'a>(input: &Input<'a>) -> &'a [i64] {
    match input {
        Input::Array(array) => array.dims(),
        Input::InPlace { dims, .. } => dims,
        Input::Omitted => &[],
    }
}

pub(super) fn shape(dims: &[i64]) -> Result<Shape, String> {
    let length = |&len| usize::try_from(len).map_err(|_| format!("the shape {dims:?} has a negative length"));
    dims.iter().map(length).collect()
}

pub(super) fn broadcast(x: &[usize], y: &[usize]) -> Result<Shape, String> {
    let (mut shape, shorter) = if x.len() < y.len() { (Shape::from(y), x) } else { (Shape::from(x), y) };
    for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(format!("the shapes {x:?} and {y:?} do not broadcast"));
        }
    }
    Ok(shape)
}

/// It refuses shapes so large that arithmetic on their offsets could overflow, even if they are empty.
pub(super) fn element_count(shape: &[usize]) -> Result<usize, String> {
    let bound = shape.iter().fold(1usize, |count, &len| count.saturating_mul(len.max(1)));
    if bound > usize::MAX >> 4 {
        return Err(format!("the shape {shape:?} is too large"));
    }
    Ok(shape.iter().product())
}
