//! Partitioning a model and compiling its partitions.

use std::sync::Arc;

use super::expansion::check_expansion;
use super::{Backend, Goal, Planner, hold_saved_cut};
use crate::format::Sources;
use crate::graph::{Model, NodeView};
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
/// flow that no backend takes whole stays whole on the host. A model that was saved with partitions keeps them.
pub fn lower(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<Program, LowerError> {
    let (partitioned, kernels) = compile_held(model, backends, settings)?;
    Ok(Program::new(partitioned, &kernels)?)
}

/// Like [`compile`], but keeps to the cut that the model was saved with, if it has one.
pub(super) fn compile_held(
    mut model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<(Partitioned, Kernels), LowerError> {
    check_expansion(&model)?;
    let mut backends = backends.to_vec();
    hold_saved_cut(&mut model, &mut backends)?;
    for node in model.graph().nodes().filter(|node| node.saved_kernel().is_some()) {
        let backend = node.saved_partition().map(|home| &home.backend);
        if let Some(name) = backend.filter(|&name| model.absent_backends.contains(name)) {
            let cause =
                format!("{node} was compiled for the backend `{}`, which is not given", name.escape_debug());
            return Err(Error::Saved(cause).into());
        }
    }
    let (partitioned, kernels) = compile(model, &backends, settings)?;
    // The host has no way to run a compiled partition.
    let is_stranded = |node: NodeView<'_>| node.fusion().is_none() && node.saved_kernel().is_some();
    let must_hold = settings.strict || partitioned.model().graph().nodes().any(is_stranded);
    match partitioned.departures().pop().filter(|_| must_hold) {
        Some(departure) => Err(Error::Saved(departure).into()),
        None => Ok((partitioned, kernels)),
    }
}

/// The first half of [`lower`], for a runtime that has its own program.
pub fn compile(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<(Partitioned, Kernels), Error> {
    let settings = Settings { bodies: false, ..settings.clone() };
    let sources = Sources::of(&model);
    let planner = Planner::new(model, backends, &settings)?;
    let plan = planner.best_plan()?;
    let compiled = planner.commit(plan, Goal::Kernels)?;
    sources.release_pages();
    Ok(compiled)
}
