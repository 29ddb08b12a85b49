//! Asking an execution provider of ONNX Runtime. It runs in a child process, since it can abort or hang.

mod backend;
mod beliefs;
mod connection;
mod protocol;
mod server;
mod verdicts;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use subgraft_backends::onnxruntime::short_provider_name;

pub(crate) use backend::ProviderBackend;
pub(crate) use beliefs::{Beliefs, Likeness};
pub(crate) use connection::{Connection, Refusal};
pub use server::serve;
pub(crate) use verdicts::{Verdicts, working_nodes};

/// The argument with which the `subgraft` command becomes the provider's process.
#[doc(hidden)]
pub const SERVE: &str = "serve-provider";

/// An execution provider of ONNX Runtime, as a user names it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Provider {
    /// The path of a plugin library, or the short name of a provider that is built into ONNX Runtime's library
    /// or installed beside it.
    pub name: PathBuf,
    /// ONNX Runtime's shared library; by default, the one that `ORT_DYLIB_PATH` names.
    pub onnxruntime: Option<PathBuf>,
    /// How long one answer may take before the provider counts as hung.
    pub timeout: Duration,
    /// The words that start the `subgraft` command, which hosts the provider; by default, `subgraft`.
    pub command: Vec<OsString>,
}

impl Provider {
    /// The default [timeout](Self::timeout).
    pub const TIMEOUT: Duration = Duration::from_secs(1800);

    /// The provider with this [name](Self::name).
    pub fn new(name: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            onnxruntime: None,
            timeout: Self::TIMEOUT,
            command: vec!["subgraft".into()],
        }
    }

    /// What results call it: `qnn` for `libonnxruntime_providers_qnn.so` too.
    pub(crate) fn short_name(&self) -> String {
        let stem = self.name.file_stem().unwrap_or_default().to_string_lossy();
        let name = short_provider_name(&stem).unwrap_or(&stem);
        name.replace(|c: char| !(c.is_ascii_alphanumeric() || c == '-'), "_")
    }
}
