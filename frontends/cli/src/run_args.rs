//! The flags of the commands that compile or run a model.

use std::env;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use subgraft_driver::{Error, Job, Named, OnnxRuntime, numpy};

use crate::request_args::RequestArgs;

#[derive(clap::Args)]
pub(crate) struct LowerArgs {
    /// The ONNX model
    pub(crate) model: PathBuf,

    #[command(flatten)]
    pub(crate) request: RequestArgs,

    /// Fail if a partition does not compile, instead of offering it to the next backend
    #[arg(long)]
    strict: bool,
}

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub(crate) lower: LowerArgs,

    /// The model's inputs, from NumPy's files. Repeatable
    #[arg(long, value_name = "FILE.npz|NAME=FILE.npy")]
    inputs: Vec<PathBuf>,

    /// ONNX Runtime's shared library [default: $ORT_DYLIB_PATH]
    #[arg(long, value_name = "FILE")]
    onnxruntime: Option<PathBuf>,

    /// The most threads to compute on [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl LowerArgs {
    pub(crate) fn job(&self) -> Result<Job, Error> {
        let mut job = self.request.0.load(&self.model)?;
        job.settings.strict = self.strict;
        Ok(job)
    }
}

impl RunArgs {
    pub(crate) fn job(&self) -> Result<Job, Error> {
        let mut job = self.lower.job()?;
        if let (Some(threads), None) = (self.threads, job.settings.options.get("threads")) {
            job.settings.options.insert("threads".into(), threads.to_string());
        }
        Ok(job)
    }

    pub(crate) fn host(&self) -> OnnxRuntime {
        OnnxRuntime { library: self.onnxruntime.clone(), threads: self.threads, ..OnnxRuntime::default() }
    }

    /// The files that these flags name: those of the inputs, and ONNX Runtime's library.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let inputs =
            self.inputs.iter().map(|source| name_and_file(source).map_or(&**source, |(_, file)| file));
        let library = self.onnxruntime.clone().or_else(|| env::var_os("ORT_DYLIB_PATH").map(PathBuf::from));
        inputs.map(PathBuf::from).chain(library).collect()
    }

    /// The arrays of all the files, if any file is given.
    pub(crate) fn inputs(&self) -> Result<Option<Vec<Named>>, Error> {
        let mut inputs = Vec::new();
        for source in &self.inputs {
            match name_and_file(source) {
                Some((name, file)) => inputs.push((name.into(), numpy::read_npy(file)?)),
                None => inputs.extend(numpy::read_npz(source)?),
            }
        }
        Ok((!self.inputs.is_empty()).then_some(inputs))
    }
}

/// Names and paths may both hold `=`, so the reading that leads to a file wins.
fn name_and_file(source: &Path) -> Option<(&str, &Path)> {
    let text = source.to_str().filter(|_| !source.exists())?;
    let mut readings = text.match_indices('=').map(|(at, _)| (&text[..at], Path::new(&text[at + 1..])));
    readings.clone().find(|(_, file)| file.exists()).or_else(|| readings.next())
}
