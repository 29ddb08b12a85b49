//! What the front ends need of the engine.

use std::sync::Arc;

use hashbrown::HashMap;
pub use macro_rules_attribute::apply;

pub use crate::backend::{ContextNode, has_saved_cut, hold_saved_cut, open_calls};
pub use crate::backend::{
    KernelCodec, Rewritten, SavedKernel, check_backend_name, compile, inline_functions, piece_for_provider,
    rewrite,
};
use crate::backend::{Plan, Planner};
pub use crate::bridge::{Aim, is_trained_layer};
pub use crate::every_hook;
use crate::graph::Type;
use crate::infer::Sizes;
pub use crate::partition::units::is_in_unit;
pub use crate::property::EveryHook;
use crate::runtime::RunError;
use crate::{Backend, Error, Model, Partitioned, Settings};

/// What a plan for `model` would give. It asks only the hooks that may be repeated.
pub fn rehearse(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<Partitioned, Error> {
    Planner::new(model, backends, settings)?.rehearse(&mut Plan::default(), settings)
}

/// Refuses a sample in `sizes` that no input of `model` could take.
pub fn check_samples(sizes: &Sizes, model: &Model) -> Result<(), RunError> {
    let inputs: HashMap<_, _> = model.graph().inputs().map(|input| (input.name(), input)).collect();
    for (name, sample) in sizes.samples() {
        let input = inputs.get(name.as_str()).ok_or_else(|| RunError::unknown_input(name, model.graph()))?;
        if matches!(input.ty(), Type::Tensor(..)) && input.ty().contradicts(sample) {
            return Err(RunError::WrongInput { input: input.to_string(), given: sample.to_string() });
        }
    }
    Ok(())
}
