//! How a circuit is computed for one set of input shapes.

use std::collections::BTreeMap;

use subgraft::HookError;
use subgraft::runtime::Input;

use super::circuit::{Circuit, Term, TermId};
use super::sweep::{Buffer, Operand, Place, Step, Sweep};
use super::walk::Walk;

pub(super) struct Tiling {
    input_shapes: Vec<Vec<i64>>,
    pub(super) output_shapes: Vec<Vec<i64>>,
    /// Results that only a later sweep needs. Buffers are numbered: inputs, then outputs, then these.
    pub(super) temporaries: Vec<Vec<f32>>,
    /// Where each buffer is during a run. It is kept so that the next run allocates nothing.
    pub(super) buffers: Vec<Buffer>,
    /// In running order.
    pub(super) sweeps: Vec<Sweep>,
}

impl Tiling {
    pub(super) fn new(circuit: &Circuit, inputs: &[Input<'_>]) -> Result<Self, HookError> {
        let input_shapes: Vec<_> = inputs.iter().map(|input| shape_of(input).to_vec()).collect();
        let shapes = shapes(circuit, &input_shapes)?;
        let mut tiler = Tiler {
            circuit,
            shapes: &shapes,
            places: vec![None; shapes.len()],
            last_readers: vec![0; shapes.len()],
        };
        for (port, &term) in circuit.outputs.iter().enumerate() {
            tiler.places[term] = Some(Place::Buffer(inputs.len() + port));
        }

        // Broadcasting only turns axes of length 1 into others, so counting those orders the sweeps.
        let mut terms_by_shape = BTreeMap::<_, Vec<TermId>>::new();
        let mut temporaries = Vec::new();
        for (id, term) in circuit.terms.iter().enumerate() {
            if let Term::Input { port } = *term {
                tiler.places[id] = Some(Place::Buffer(port));
            }
            let Term::Apply(_, operands) = *term else { continue };
            let shape = significant(&shapes[id]);
            let long_axes = shape.iter().filter(|&&len| len != 1).count();
            terms_by_shape.entry((long_axes, shape)).or_default().push(id);
            for operand in operands {
                tiler.last_readers[operand] = id;
                let is_of_earlier_sweep = matches!(circuit.terms[operand], Term::Apply(..))
                    && significant(&shapes[operand]) != shape;
                if is_of_earlier_sweep && tiler.places[operand].is_none() {
                    let buffer = inputs.len() + circuit.outputs.len() + temporaries.len();
                    tiler.places[operand] = Some(Place::Buffer(buffer));
                    temporaries.push(zeros(element_count(&shapes[operand])?)?);
                }
            }
        }
        let filled = terms_by_shape.into_iter().filter(|((_, shape), _)| !shape.contains(&0));
        let sweeps = filled.map(|((_, shape), terms)| tiler.sweep(shape, &terms));
        Ok(Self {
            sweeps: sweeps.collect::<Result<_, _>>()?,
            output_shapes: circuit.outputs.iter().map(|&term| shapes[term].clone()).collect(),
            input_shapes,
            temporaries,
            buffers: Vec::new(),
        })
    }

    pub(super) fn fits(&self, inputs: &[Input<'_>]) -> bool {
        self.input_shapes.iter().zip(inputs).all(|(shape, input)| shape.iter().eq(shape_of(input)))
    }
}

struct Tiler<'a> {
    circuit: &'a Circuit,
    shapes: &'a [Vec<i64>],
    places: Vec<Option<Place>>,
    last_readers: Vec<TermId>,
}

impl Tiler<'_> {
    /// Computes `terms`, giving a register to each that has no buffer. This is linear-scan allocation, with
    /// as many registers as it takes.
    fn sweep(&mut self, shape: &[i64], terms: &[TermId]) -> Result<Sweep, HookError> {
        let len = element_count(shape)?;
        let mut steps = Vec::new();
        let mut free = Vec::new();
        let mut registers = 0;
        for &id in terms {
            let Term::Apply(function, [x, y]) = self.circuit.terms[id] else { continue };
            let operands = [self.operand(x, shape), self.operand(y, shape)];
            for operand in [x, y] {
                if self.last_readers[operand] == id
                    && let Some(Place::Register(register)) = self.places[operand]
                {
                    self.places[operand] = None;
                    free.push(register);
                }
            }
            let result = *self.places[id].get_or_insert_with(|| {
                let register = free.pop().unwrap_or(registers);
                registers = registers.max(register + 1);
                Place::Register(register)
            });
            steps.push(Step { function, operands, result });
        }
        Ok(Sweep::new(len, steps, registers))
    }

    fn operand(&self, id: TermId, shape: &[i64]) -> Operand {
        match (self.circuit.terms[id], self.places[id], significant(&self.shapes[id])) {
            (Term::Literal { bits, .. }, ..) => Operand::Literal(f32::from_bits(bits)),
            (_, Some(place), own) if own == shape => Operand::Dense(place),
            (_, Some(Place::Buffer(buffer)), []) => Operand::Single(buffer),
            (_, Some(Place::Buffer(buffer)), own) => Operand::Broadcast(buffer, Walk::new(own, shape)),
            _ => unreachable!("a term has a place before it is read, and a buffer if another sweep reads it"),
        }
    }
}

fn shape_of<'a>(input: &Input<'a>) -> &'a [i64] {
    match input {
        Input::Array(array) => array.dims(),
        Input::InPlace { dims, .. } => dims,
        Input::Omitted => &[],
    }
}

fn shapes(circuit: &Circuit, input_shapes: &[Vec<i64>]) -> Result<Vec<Vec<i64>>, String> {
    let mut shapes: Vec<Vec<i64>> = Vec::with_capacity(circuit.terms.len());
    for term in &circuit.terms {
        shapes.push(match *term {
            Term::Input { port } => input_shapes[port].clone(),
            Term::Literal { rank, .. } => vec![1; rank],
            Term::Apply(_, [x, y]) => broadcast(&shapes[x], &shapes[y])?,
        });
    }
    Ok(shapes)
}

fn broadcast(x: &[i64], y: &[i64]) -> Result<Vec<i64>, String> {
    let (mut shape, shorter) = if x.len() < y.len() { (y.to_vec(), x) } else { (x.to_vec(), y) };
    for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(format!("the shapes {x:?} and {y:?} do not broadcast"));
        }
    }
    Ok(shape)
}

/// `shape` without its leading ones, which make no difference in memory.
fn significant(shape: &[i64]) -> &[i64] {
    &shape[shape.iter().take_while(|&&len| len == 1).count()..]
}

fn element_count(shape: &[i64]) -> Result<usize, String> {
    let count = shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len.try_into().ok()?));
    count.ok_or_else(|| format!("the shape {shape:?} is too large"))
}

fn zeros(len: usize) -> Result<Vec<f32>, String> {
    bytemuck::try_zeroed_vec(len).map_err(|()| format!("there is no memory for {len} numbers"))
}
