//! ONNX Runtime as the [`Host`]: it runs whatever has no kernel.

mod assignment;
mod library;
mod package;
mod provider;
mod session;
mod stored;
mod value;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use subgraft::runtime::{Host, Kernel};
use subgraft::{Backend, HookError, Model};

#[doc(hidden)]
pub use {
    assignment::Assignment,
    package::{full_provider_name, short_provider_name},
    provider::Provider,
    stored::{Stored, private_folder, with_stored},
    value::elem,
};

/// The name of the [`backend`].
pub const NAME: &str = "onnxruntime";

/// How to run ONNX Runtime. Its library is loaded when the first call is compiled.
///
/// A process has one library and one thread pool, so the first use decides both.
///
/// That use also sets `ORT_DISABLE_TELEMETRY=1` in the environment, so that the library reports nothing. If C
/// code may be reading the environment on another thread by then, set the variable when the program starts.
#[derive(Clone, Debug)]
pub struct OnnxRuntime {
    /// The shared library; by default, the one that `ORT_DYLIB_PATH` names.
    pub library: Option<PathBuf>,
    /// The size of the thread pool that all calls share; by default, one thread for each core.
    pub threads: Option<NonZeroUsize>,
    /// Whether its graph optimiser runs, which changes rounding. On by default.
    pub optimize: bool,
}

impl Default for OnnxRuntime {
    fn default() -> Self {
        Self { library: None, threads: None, optimize: true }
    }
}

impl Host for OnnxRuntime {
    fn compile(&self, model: Model) -> Result<Box<dyn Kernel>, HookError> {
        session::compile(library::environment(self)?, model, self.optimize)
    }
}

/// A backend that takes every node that it is offered, and leaves running them to the host.
pub fn backend() -> Arc<dyn Backend> {
    subgraft::backend(NAME, ())
}
