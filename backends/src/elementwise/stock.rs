//! What runs leave behind for later runs, of any kernel.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use subgraft::HookError;
use subgraft::runtime::Input;

use super::circuit::Circuit;
use super::sweep::LINE;
use super::tile::Buffer;
use super::tiling::Tiling;

const MOST_TILINGS: usize = 128;

#[derive(Default)]
pub(super) struct Stock {
    /// One for each run that there has been at the same time. Being shared, they stay in the cache.
    pub(super) workspaces: Mutex<Vec<Workspace>>,
    /// The latest first. A model's layers are alike, so when its shapes change, only the first has to plan.
    tilings: Mutex<VecDeque<Planned>>,
}

/// A circuit as it is saved, and one of its tilings.
type Planned = (Arc<[u8]>, Arc<Tiling>);

/// The memory that one run needs.
#[derive(Default)]
pub(super) struct Workspace {
    /// Where each buffer is.
    pub(super) buffers: Vec<Buffer>,
    pub(super) scratch: Scratch,
}

#[derive(Default)]
pub(super) struct Scratch(Vec<f32>);

impl Stock {
    /// A tiling that fits `inputs`, of the `circuit` whose saved form is `saved`.
    pub(super) fn tiling(
        &self,
        circuit: &Circuit,
        saved: &Arc<[u8]>,
        inputs: &[Input<'_>],
    ) -> Result<Arc<Tiling>, HookError> {
        if let Some((_, tiling)) =
            lock(&self.tilings).iter().find(|(its, tiling)| its == saved && tiling.fits(inputs))
        {
            return Ok(tiling.clone());
        }
        let tiling = Arc::new(Tiling::new(circuit, inputs)?);
        let mut tilings = lock(&self.tilings);
        tilings.truncate(MOST_TILINGS - 1);
        tilings.push_front((saved.clone(), tiling.clone()));
        Ok(tiling)
    }
}

impl Scratch {
    /// At least `len` elements, from the start of a cache line.
    pub(super) fn at_least(&mut self, len: usize) -> Result<&mut [f32], String> {
        let padded = len.saturating_add(LINE);
        if self.0.len() < padded {
            self.0 = bytemuck::try_zeroed_vec(padded)
                .map_err(|()| format!("there is no memory for {len} numbers"))?;
        }
        let start = self.0.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        Ok(&mut self.0[start..])
    }
}

/// Nothing here is left half changed by a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
