//! The flags of the commands that compile or run a model.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use subgraft_driver::{Error, Job, Named, OnnxRuntime};

use crate::request_args::RequestArgs;

#[derive(clap::Args)]
pub(crate) struct LowerArgs {
    /// The ONNX model
    pub(crate) model: PathBuf,

    #[command(flatten)]
    pub(crate) request: RequestArgs,

    /// Fail if a partition does not compile, a saved cut does not hold, or `compile` cannot save a kernel
    #[arg(long)]
    strict: bool,
}

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub(crate) lower: LowerArgs,

    /// The most threads to compute on [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(crate) threads: Option<NonZeroUsize>,
}

impl LowerArgs {
    /// The job, and the inputs if any are given.
    pub(crate) fn job(&self) -> Result<(Job, Option<Vec<Named>>), Error> {
        let (mut job, inputs) = self.request.load_with_inputs(&self.model)?;
        job.settings.strict = self.strict;
        Ok((job, inputs))
    }
}

impl RunArgs {
    /// The job, and the inputs if any are given.
    pub(crate) fn job(&self) -> Result<(Job, Option<Vec<Named>>), Error> {
        let (mut job, inputs) = self.lower.job()?;
        job.set_threads(self.threads);
        Ok((job, inputs))
    }

    pub(crate) fn host(&self) -> OnnxRuntime {
        let library = self.lower.request.runtime.library();
        OnnxRuntime { library, threads: self.threads, ..OnnxRuntime::default() }
    }
}
