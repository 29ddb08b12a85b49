//! Partitioning a model and compiling its partitions.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::Backend;
use super::expansion::check_expansion;
use super::run::Run;
use crate::graph::Model;
use crate::partition::{Error, Pass, Settings};
use crate::property::{FusedNode, Reason, ReasonKind, Subgraph};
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
    let settings = &Settings { bodies: false, ..settings.clone() };
    let (partitioned, kernels) =
        Run::new(model, backends, settings)?.best(|passes| compile_in(passes, backends, settings))?;
    Ok(Program::new(partitioned, &kernels.take())?)
}

/// Makes `passes` compile each partition before they keep it, and returns where the kernels will be.
fn compile_in(
    passes: &mut [Pass],
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Rc<RefCell<Kernels>> {
    let kernels = Rc::new(RefCell::new(Kernels::new()));
    for pass in passes {
        let (backend, kernels) = (backends[pass.backend].clone(), kernels.clone());
        let (options, strict) = (settings.options.clone(), settings.strict);
        pass.gate = Some(Box::new(move |subgraph: &Subgraph<'_>, node: &FusedNode| {
            match backend.compile(subgraph, node, &options) {
                Ok(kernel) => {
                    kernels.borrow_mut().extend(kernel.map(|kernel| (subgraph.nodes[0], kernel.into())))
                }
                Err(error) if strict => return Err(Error::hook(backend.name(), "compile", error)),
                Err(error) => {
                    return Ok(Some(Reason::detailed(
                        ReasonKind::Compile,
                        format!("its partition did not compile: {error}"),
                    )));
                }
            }
            Ok(None)
        }));
    }
    kernels
}
