//! Partitioning a model and compiling its partitions.

use std::sync::Arc;

use super::expansion::check_expansion;
use super::{Backend, Goal, Planner};
use crate::graph::Model;
use crate::partition::{Error, Partitioned, Settings};
use crate::runtime::{Kernels, Program, RunError};

/// Why a model could not be lowered.
#[derive(Debug, thiserror::Error)]
pub enum LowerError {
    /// Partitioning failed, or compiling did under [`Settings::strict`].
    #[error(transparent)]
    Partition(#[from] Error),
    /// The partitions could not be turned into a program.
    #[error(transparent)]
    Program(#[from] RunError),
}

/// Partitions `model`, has each backend compile its partitions, and plans a program that runs them.
///
/// A partition that fails to compile goes to the next backend, unless the settings are strict. Control
/// flow that no backend takes whole stays whole on the host.
pub fn lower(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<Program, LowerError> {
    check_expansion(&model)?;
    let (partitioned, kernels) = compile(model, backends, settings)?;
    Ok(Program::new(partitioned, &kernels)?)
}

/// The first half of [`lower`], for a runtime that has its own program.
pub fn compile(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<(Partitioned, Kernels), Error> {
    let settings = Settings { bodies: false, ..settings.clone() };
    let planner = Planner::new(model, backends, &settings)?;
    let plan = planner.best_plan()?;
    planner.commit(plan, Goal::Kernels)
}
