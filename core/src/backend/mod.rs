//! The entry points that run backends over a model.

mod calls;
mod compiled;
mod expansion;
mod foreign;
mod lower;
mod plan;
mod rewrite;
mod run;
mod saved_cut;
mod saved_kernel;
mod whole;

use std::sync::Arc;

pub use calls::open_calls;
pub use compiled::{Compiled, ContextNode, compile_ahead};
pub use expansion::inline_functions;
pub use foreign::piece_for_provider;
pub use lower::{LowerError, compile, lower};
pub(crate) use plan::{Forecast, Plan, Planner};
pub use rewrite::{Rewritten, rewrite};
pub(crate) use run::Goal;
pub use saved_cut::{has_saved_cut, hold_saved_cut};
pub use saved_kernel::{KernelCodec, SavedKernel};

use crate::contract::Backend;
use crate::graph::Model;
use crate::partition::{Error, Partitioned, Settings};

/// Cuts `model` into the parts that `backends` take, in priority order, and fuses each into one node.
pub fn partition(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<Partitioned, Error> {
    let planner = Planner::new(model, backends, settings)?;
    let plan = planner.best_plan()?;
    let (partitioned, _) = planner.commit(plan, Goal::Model)?;
    Ok(partitioned)
}

/// Checks that `name` can be a [backend's](Backend::name).
pub fn check_backend_name(name: &str) -> Result<(), Error> {
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_valid { Ok(()) } else { Err(Error::BadName(name.into())) }
}
