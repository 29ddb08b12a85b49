//! The driver's jobs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use subgraft::format::{Sources, onnx};
use subgraft::infer::Sizes;
use subgraft::{Balance, Model, Pipeline, Rule, Settings};
use subgraft_driver::frontend::{add_samples, require_onnx};
use subgraft_driver::split::Cut;
use subgraft_driver::verify::{Finding, Outcome, generate_inputs};
use subgraft_driver::{BackendChoice, Error, Named, OnnxRuntime, Request, read_model};

use crate::answers::{TEXT, each, field};
use crate::arrays;
use crate::backend::PythonBackend;
use crate::failure::{Failure, raise, require_unchanged};
use crate::kernel::KernelObjects;
use crate::property::Hooks;
use crate::results::{BackendLabel, Contents, Partitioned, Report, Saved};
use crate::session::Session;
use crate::snapshot::JobFiles;

/// A model with its backends, for one use.
#[pyclass(frozen, module = "subgraft._native")]
pub(crate) struct Job {
    request: Request,
    source: Source,
    failure: Failure,
    files: JobFiles,
    kernels: KernelObjects,
    threads: Option<NonZeroUsize>,
    inputs: Option<Vec<Named>>,
}

pub(crate) enum Source {
    File(PathBuf),
    Memory(Bytes),
}

impl Source {
    pub(crate) fn of(model: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(match model.extract::<PyBackedBytes>() {
            Ok(bytes) => Self::Memory(Bytes::from_owner(bytes)),
            Err(_) => Self::File(model.extract()?),
        })
    }

    pub(crate) fn read(&self) -> Result<Model, Error> {
        match self {
            Self::File(path) => read_model(path),
            Self::Memory(bytes) => Ok(onnx::from_bytes(bytes.clone(), None)?),
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices {
    dims: BTreeMap<String, u64>,
    fix_dims: bool,
    connected: bool,
    bridge: bool,
    strict: bool,
    min_nodes: Option<usize>,
    max_nodes: Option<NonZeroUsize>,
    threads: Option<NonZeroUsize>,
    options: BTreeMap<String, String>,
    rules: Vec<(String, Option<String>)>,
}

/// A subject, an outcome's name, the error if there is one, and details.
pub(crate) type Found = (String, &'static str, Option<f64>, String);

/// What was found of the calls, the rewrites and the outputs, the notes, the wrong nodes, and where they were saved.
type Verified = ([Vec<Found>; 3], Vec<String>, Option<String>, Option<PathBuf>);

impl Job {
    fn path(&self) -> Option<&Path> {
        if let Source::File(path) = &self.source { Some(path) } else { None }
    }

    fn work<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(subgraft_driver::Job) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        self.work_on(&self.request, py, work)
    }

    fn work_on<T: Send>(
        &self,
        request: &Request,
        py: Python<'_>,
        work: impl FnOnce(subgraft_driver::Job) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        self.failure.watch(py, || {
            let mut job = request.prepare(self.source.read()?)?;
            job.set_threads(self.threads);
            let sources = Sources::of(&job.model);
            let result = work(job);
            require_unchanged(self.files.get_or_init(|| sources))?;
            result
        })
    }

    /// The files that no report may replace.
    fn sources(&self, job: &subgraft_driver::Job) -> Vec<PathBuf> {
        match self.path() {
            Some(path) => absolute(self.request.sources(path, &job.model)),
            None => absolute(self.request.backend_files()),
        }
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(
        model: &Bound<'_, PyAny>,
        backends: &Bound<'_, PyAny>,
        inputs: Option<&Bound<'_, PyDict>>,
        choices: Choices,
    ) -> PyResult<Self> {
        let mut failure = Failure::default();
        let files = JobFiles::default();
        let kernels = KernelObjects::default();
        let backends = each(backends, |backend| {
            let choice = if let Ok(path) = backend.extract() {
                BackendChoice::Named(path)
            } else if backend.is_instance_of::<PyDict>() {
                BackendChoice::Provider(backend.extract::<crate::fit::Provider>()?.into())
            } else if let Ok(ops) = backend.extract() {
                BackendChoice::Ops(ops)
            } else {
                let hooks = Hooks::new(backend.clone().unbind(), &failure, &files);
                let name = field(backend, "name", TEXT)?;
                BackendChoice::Made(Arc::new(PythonBackend { name, hooks, kernels: kernels.clone() }))
            };
            failure.sees_rehearsed_calls = true;
            Ok(choice)
        })?;
        let mut settings = Settings::default();
        settings.connected = choices.connected;
        settings.bridge = choices.bridge;
        settings.strict = choices.strict;
        settings.min_nodes = choices.min_nodes;
        settings.max_nodes = choices.max_nodes.map(usize::from);
        settings.options = choices.options.into_iter().collect();
        let rule = |(nodes, backend): (String, _)| Rule { nodes: nodes.as_str().into(), backend };
        settings.rules = choices.rules.into_iter().map(rule).collect();
        settings.sizes = sizes(choices.dims);
        let inputs = inputs.map(arrays::named).transpose()?;
        add_samples(&mut settings.sizes, inputs.as_deref().unwrap_or_default()).map_err(raise)?;
        let request = Request { backends, settings, fix_dims: choices.fix_dims, ..Request::default() };
        Ok(Self {
            request,
            source: Source::of(model)?,
            failure,
            files,
            kernels,
            threads: choices.threads,
            inputs,
        })
    }

    fn partition(&self, py: Python<'_>, flat: bool) -> PyResult<Partitioned> {
        self.work_on(&Request { recut: true, ..self.request.clone() }, py, |job| {
            if flat {
                require_onnx(&job.model, "flat=True")?;
            }
            let backends = job.backends.iter().map(BackendLabel::of).collect();
            let sizes = job.settings.sizes.clone();
            let backend_files = absolute(self.request.backend_files());
            let caveats = job.caveats();
            let mut result = job.partition()?;
            if flat {
                result.flatten();
            }
            Ok(Partitioned { caveats, result: result.into(), backends, sizes, backend_files })
        })
    }

    fn explain(&self, py: Python<'_>) -> PyResult<Report> {
        self.work(py, |job| Ok(Report { sources: self.sources(&job), report: job.explain()?.1 }))
    }

    /// Returns the manifest as JSON, and the notes.
    fn split(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        pipeline: (Option<NonZeroUsize>, Option<u64>, bool),
        cuts: Vec<Vec<String>>,
        ends: (Vec<String>, Vec<String>),
    ) -> PyResult<(String, Vec<String>)> {
        let (stages, max_bytes, by_arithmetic) = pipeline;
        let (inputs, outputs) = ends;
        let cut = if !self.request.backends.is_empty() {
            Cut::Partitions
        } else if !cuts.is_empty() {
            Cut::At(cuts)
        } else if !inputs.is_empty() || !outputs.is_empty() {
            Cut::Between { inputs, outputs }
        } else {
            let balance = if by_arithmetic { Balance::Arithmetic } else { Balance::Weights };
            Cut::Pipeline(Pipeline { stages, max_bytes, balance })
        };
        let split = self.work(py, |job| job.split(cut, &folder, self.path()))?;
        Ok((serde_json::to_string(&split.manifest).expect("a manifest is plain data"), split.notes))
    }

    /// Returns the model, the summary and the notes.
    fn compile(&self, py: Python<'_>) -> PyResult<(Saved, String, Vec<String>)> {
        self.work(py, |job| {
            // Unlike a partitioned model, a compiled one cannot stand in for its original.
            let spared = self.sources(&job);
            let compiled = job.compile()?;
            let saved = Saved { contents: Contents::Plain(compiled.model.into()), spared };
            Ok((saved, compiled.summary.join("\n"), compiled.notes))
        })
    }

    fn load(&self, py: Python<'_>, library: Option<PathBuf>, optimize: bool) -> PyResult<Session> {
        let host = OnnxRuntime { library, threads: self.threads, optimize };
        let executable = self.work(py, |job| Ok(job.lower()?.load(&host)?))?;
        Ok(Session::new(executable, self.kernels.alive()))
    }

    fn verify(
        &self,
        py: Python<'_>,
        library: Option<PathBuf>,
        tolerance: Option<f64>,
        seed: u64,
        faults: Option<PathBuf>,
    ) -> PyResult<Verified> {
        let found = self.work(py, |job| {
            let inputs = self
                .inputs
                .clone()
                .map_or_else(|| generate_inputs(&job.model, &job.settings.sizes, seed), Ok)?;
            job.verify(&OnnxRuntime { library, threads: self.threads, optimize: false }, &inputs, tolerance)
        })?;
        let narrowed = found.fault.as_ref().and_then(|fault| fault.narrowed.clone());
        let saved = found.fault.zip(faults).map(|(fault, folder)| fault.save(&folder)).transpose();
        let findings = [found.calls, found.rewrites, found.outputs]
            .map(|findings| findings.into_iter().map(flatten).collect());
        let saved = saved.map_err(raise)?.map(|[model, _]| model);
        Ok((findings, found.notes, narrowed, saved))
    }
}

/// The working directory may change before a result is saved.
pub(crate) fn absolute<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    paths.filter_map(|path| std::path::absolute(path).ok()).collect()
}

pub(crate) fn sizes(dims: BTreeMap<String, u64>) -> Sizes {
    let mut sizes = Sizes::default();
    for (name, size) in dims {
        sizes.insert(name, size);
    }
    sizes
}

pub(crate) fn flatten(Finding { subject, outcome, .. }: Finding) -> Found {
    match outcome {
        Outcome::Agrees(error) => (subject, "agrees", Some(error), String::new()),
        Outcome::Random(node) => (subject, "random", None, format!("through {node}")),
        Outcome::Differs(value, difference) => {
            let outcome = if difference.sensitivity.is_some() { "sensitive" } else { "differs" };
            (subject, outcome, Some(difference.error), format!("in `{value}`, {}", difference.detail))
        }
        Outcome::Failed(cause) => (subject, "failed", None, cause),
    }
}
