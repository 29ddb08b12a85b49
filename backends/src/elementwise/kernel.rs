//! A compiled region.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use subgraft::HookError;
use subgraft::runtime::{Input, Kernel, Output};

use super::circuit::{Circuit, Term};
use super::flow::{FIRST_INPUT, LITERALS, SCRATCH};
use super::pool::Pool;
use super::sweep::Sweep;
use super::tile::Buffer;
use super::tiling::Tiling;

pub(super) struct FusedKernel {
    circuit: Circuit,
    /// For each input, whether it is read as `f32`.
    is_read: Vec<bool>,
    pool: Arc<Pool>,
    /// What earlier runs left: one for each that ran at the same time.
    idle: Mutex<Vec<Tiling>>,
}

impl FusedKernel {
    pub(super) fn new(circuit: Circuit, threads: Option<NonZeroUsize>) -> Self {
        let mut is_read = vec![false; circuit.input_count];
        for term in &circuit.terms {
            if let Term::Input { port } = *term {
                is_read[port] = true;
            }
        }
        Self { circuit, is_read, pool: Pool::shared(threads), idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Tiling>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kernel for FusedKernel {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let (input_count, output_count) = (self.is_read.len(), self.circuit.outputs.len());
        if (inputs.len(), outputs.len()) != (input_count, output_count) {
            return Err(format!("it needs {input_count} inputs and {output_count} outputs").into());
        }
        let earlier = self.idle().pop().filter(|tiling| tiling.fits(inputs));
        let mut tiling = earlier.map_or_else(|| Tiling::new(&self.circuit, inputs), Ok)?;

        let workers = outputs.first().and_then(Output::workers).unwrap_or(&*self.pool);
        let buffers = &mut tiling.buffers;
        buffers.clear();
        buffers.resize(FIRST_INPUT + input_count, Buffer(std::ptr::null_mut()));
        buffers[LITERALS] = Buffer(tiling.literals.as_mut_ptr());
        for (output, shape) in outputs.iter_mut().zip(&tiling.output_shapes) {
            let elements = output.write::<f32>(shape)?;
            if elements.len() != shape.iter().product::<i64>() as usize {
                return Err(format!("an output of shape {shape:?} got the wrong amount of memory").into());
            }
            buffers.push(Buffer(elements.as_mut_ptr()));
        }
        for (port, input) in inputs.iter().enumerate().filter(|&(port, _)| self.is_read[port]) {
            buffers[FIRST_INPUT + port] = match *input {
                Input::InPlace { output, dims }
                    if self.circuit.in_place.binary_search(&(port, output)).is_ok()
                        && tiling.output_shapes[output] == dims =>
                {
                    buffers[FIRST_INPUT + input_count + output]
                }
                _ => Buffer(input.array()?.elements::<f32>()?.as_ptr().cast_mut()),
            };
        }

        let threads = self.pool.threads;
        let registers_len = |sweep: &Sweep| sweep.registers_len.saturating_mul(sweep.threads(threads));
        let registers_len = tiling.sweeps.iter().map(registers_len).max().unwrap_or(0);
        self.pool.with_scratch(tiling.temporaries_len.saturating_add(registers_len), |scratch| {
            for &(port, offset) in &tiling.masks {
                let flags = inputs[port].array()?.bytes();
                for (mask, &flag) in scratch[offset..].iter_mut().zip(flags) {
                    *mask = f32::from_bits(if flag == 0 { 0 } else { u32::MAX });
                }
            }
            buffers[SCRATCH] = Buffer(scratch.as_mut_ptr());
            let registers = Buffer(buffers[SCRATCH].0.wrapping_add(tiling.temporaries_len));
            for sweep in &tiling.sweeps {
                // SAFETY: the tiling fits the shapes, inputs are only read, and overlaps are those of `in_place`.
                unsafe { sweep.run(buffers, &registers, workers, threads) }?;
            }
            Ok(())
        })?;
        self.idle().push(tiling);
        Ok(())
    }

    fn in_place(&self) -> Vec<(usize, usize)> {
        self.circuit.in_place.clone()
    }

    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        Ok(Some(serde_json::to_vec(&self.circuit)?))
    }
}
