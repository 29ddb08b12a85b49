//! A compiled region.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use subgraft::HookError;
use subgraft::runtime::{Input, Kernel, Output};

use super::circuit::{Circuit, Term};
use super::flow::{FIRST_INPUT, LITERALS, SCRATCH};
use super::pool::Pool;
use super::stock::{Workspace, lock};
use super::sweep::Sweep;
use super::tile::Buffer;
use super::tiling::Tiling;

pub(super) struct FusedKernel {
    circuit: Circuit,
    saved: Arc<[u8]>,
    /// For each input, whether it is read as `f32`.
    is_read: Vec<bool>,
    pool: Arc<Pool>,
    /// That of the latest run.
    tiling: Mutex<Option<Arc<Tiling>>>,
}

impl FusedKernel {
    pub(super) fn new(circuit: Circuit, threads: Option<NonZeroUsize>) -> Result<Self, HookError> {
        let mut is_read = vec![false; circuit.input_count];
        for term in &circuit.terms {
            if let Term::Input { port } = *term {
                is_read[port] = true;
            }
        }
        let saved = serde_json::to_vec(&circuit)?.into();
        Ok(Self { circuit, saved, is_read, pool: Pool::shared(threads), tiling: Mutex::default() })
    }

    fn tiling(&self, inputs: &[Input<'_>]) -> Result<Arc<Tiling>, HookError> {
        if let Some(latest) = lock(&self.tiling).as_ref().filter(|tiling| tiling.fits(inputs)) {
            return Ok(latest.clone());
        }
        let tiling = self.pool.stock.tiling(&self.circuit, &self.saved, inputs)?;
        *lock(&self.tiling) = Some(tiling.clone());
        Ok(tiling)
    }
}

impl Kernel for FusedKernel {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let (input_count, output_count) = (self.is_read.len(), self.circuit.outputs.len());
        if (inputs.len(), outputs.len()) != (input_count, output_count) {
            return Err(format!("it needs {input_count} inputs and {output_count} outputs").into());
        }
        let tiling = self.tiling(inputs)?;
        let mut workspace = lock(&self.pool.stock.workspaces).pop().unwrap_or_default();
        let Workspace { buffers, scratch } = &mut workspace;

        let workers = outputs.first().and_then(Output::workers).unwrap_or(&*self.pool);
        buffers.clear();
        buffers.resize(FIRST_INPUT + input_count, Buffer(std::ptr::null_mut()));
        buffers[LITERALS] = Buffer(tiling.literals.as_ptr().cast_mut());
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
        let scratch = scratch.at_least(tiling.temporaries_len.saturating_add(registers_len))?;
        for &(port, offset) in &tiling.masks {
            for (mask, &flag) in scratch[offset..].iter_mut().zip(inputs[port].array()?.bytes()) {
                *mask = f32::from_bits(if flag == 0 { 0 } else { u32::MAX });
            }
        }
        buffers[SCRATCH] = Buffer(scratch.as_mut_ptr());
        let registers = Buffer(buffers[SCRATCH].0.wrapping_add(tiling.temporaries_len));
        for sweep in &tiling.sweeps {
            // SAFETY: the tiling fits the shapes, inputs are only read, and overlaps are those of `in_place`.
            unsafe { sweep.run(buffers, &registers, workers, threads) }?;
        }
        lock(&self.pool.stock.workspaces).push(workspace);
        Ok(())
    }

    fn in_place(&self) -> Vec<(usize, usize)> {
        self.circuit.in_place.clone()
    }

    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        Ok(Some(self.saved.to_vec()))
    }
}
