//! Subgraft's whole jobs, written once for every front end.

pub mod conformance;
pub mod explain;
pub mod numpy;
pub mod split;
pub mod verify;

mod backends;
mod error;
mod files;
mod job;
mod run;

pub use backends::BackendChoice;
pub use error::Error;
pub use files::{read_model, write_model};
pub use job::{Job, Request};
pub use run::{Named, Run, describe, program_notes, run};
pub use subgraft_backends::onnxruntime::OnnxRuntime;
pub use subgraft_backends::{BUILTINS, Builtin};
