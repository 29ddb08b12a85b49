//! A plugin's kernel.

use std::sync::Arc;

use bytes::Bytes;
use subgraft::HookError;
use subgraft::runtime::{Input, Kernel, Output};

use super::Plugin;
use super::call::{self, Answer};
use super::table::Held;
use super::value::{NONE, tensor, watch};
use crate::abi::*;
use crate::codec::{Encoder, Few};

/// A kernel's table, with copies of what it borrowed.
pub(super) struct Compiled {
    pub(super) table: SubgraftKernel,
    pub(super) _state: Held,
    /// What it was loaded from. Fields drop in order, so these bytes outlast the state.
    pub(super) _saved: Bytes,
    pub(super) in_place: Vec<(usize, usize)>,
    pub(super) plugin: Arc<Plugin>,
}

// SAFETY: the header lets any thread use a kernel, and several at once.
unsafe impl Send for Compiled {}
// SAFETY: as above.
unsafe impl Sync for Compiled {}

impl Kernel for Compiled {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let Some(hook) = self.table.run else { return Ok(()) };
        let plan = |output: &Output<'_>| SubgraftArray {
            has_workers: output.workers().is_some(),
            ..output.planned_type().map_or(NONE, tensor)
        };
        let planned: Few<_> = outputs.iter().map(plan).collect();
        let (mut operands, lender) = (Few::new(), Encoder::default());
        for input in inputs {
            operands.push(match *input {
                Input::Array(array) => lender.lend(array, Some(&self.plugin)),
                Input::InPlace { output, dims } => SubgraftArray {
                    kind: SUBGRAFT_ARRAY_IN_PLACE,
                    dims: dims.into(),
                    output,
                    ..planned[output]
                },
                Input::Omitted => NONE,
            });
        }
        // SAFETY: the module's contract.
        let run =
            |call| unsafe { hook(self.table.state.data, call, operands[..].into(), planned[..].into()) };
        let outcome = call::make(Answer::Run(outputs, &self.plugin), |call| watch(|| run(call)));
        outcome.and_then(|watched| Ok(watched?)).map_err(|fault| self.plugin.blame("run", &fault))
    }

    fn in_place(&self) -> Vec<(usize, usize)> {
        self.in_place.clone()
    }

    fn owns_weights(&self) -> bool {
        self.table.owns_weights
    }

    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        let Some(hook) = self.table.save else { return Ok(None) };
        let mut saved = None;
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(self.table.state.data, call) };
        call::make(Answer::Saved(&mut saved), ask).map_err(|fault| self.plugin.blame("save", &fault))?;
        Ok(saved)
    }
}
