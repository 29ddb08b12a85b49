//! Subgraft's whole jobs, written once for every front end.

#[doc(hidden)]
pub mod conformance;
pub mod explain;
pub mod fit;
pub mod numpy;
pub mod split;
pub mod verify;

mod backends;
mod child;
mod compile;
mod culprits;
mod error;
mod files;
mod job;
mod notes;
mod provider;
mod run;
mod shapes;
mod summary;
mod targets;
mod words;

pub use backends::BackendChoice;
pub use compile::Compiled;
pub use error::Error;
pub use files::{read_model, write_model, write_model_with};
pub use job::{Job, Request};
pub use notes::program_notes;
pub use provider::Provider;
pub use run::{Named, Run, run};
pub use subgraft::format::onnx::WriteOptions;
pub use subgraft_backends::onnxruntime::OnnxRuntime;
pub use subgraft_backends::{BUILTINS, Builtin};

/// What the command and the Python package share, and library users do not need.
#[doc(hidden)]
pub mod frontend {
    pub use crate::files::{require_onnx, write_onnx};
    pub use crate::job::add_samples;
    pub use crate::provider::{SERVE, serve};
    pub use crate::run::views;
    pub use crate::summary::summary_lines;
    pub use crate::targets::check_targets;
    pub use crate::words::{count, describe};
}
