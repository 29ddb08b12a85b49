//! How errors cross between the languages.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use subgraft::format::{Sources, onnx};
use subgraft::{Hook, HookError};
use subgraft_driver::Error;

mod exceptions {
    pyo3::import_exception!(subgraft._errors, Error);
    pyo3::import_exception!(subgraft._errors, UsageError);
}

/// The exception for a failed job. If one of Python's is the cause, it is raised as it is.
pub(crate) fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let mut causes = std::iter::successors(Some::<&dyn std::error::Error>(&error), |cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<PyErr>()) {
        Some(exception) => Python::attach(|py| exception.clone_ref(py)),
        None if error.is_usage() => exceptions::UsageError::new_err(error.to_string()),
        None => exceptions::Error::new_err(error.to_string()),
    }
}

/// The exception for something that a hook asked for.
pub(crate) fn failed(error: &HookError) -> PyErr {
    exceptions::Error::new_err(subgraft::adapter::explain(error))
}

/// Fails if a model's file was changed in place. Call it before anything reads from the model's mapping.
pub(crate) fn require_unchanged(sources: &Sources) -> Result<(), Error> {
    Ok(sources.check().map_err(onnx::Error::from)?)
}

/// The first exception that a job's hooks raised.
///
/// It travels beside the job, because some hooks cannot fail and the framework forgives others.
#[derive(Clone, Default)]
pub(crate) struct Failure {
    /// With its hook, and whether a rehearsed call may be the cause.
    first: Arc<Mutex<Option<(Hook, PyErr, bool)>>>,
    /// Kernels outlive the job. An exception then travels in the error, and ends only the run that raised it.
    is_over: Arc<AtomicBool>,
    /// Whether these hooks follow another backend's, whose partitions a plan shows as plain calls.
    pub(crate) sees_rehearsed_calls: bool,
}

impl Failure {
    fn first(&self) -> MutexGuard<'_, Option<(Hook, PyErr, bool)>> {
        self.first.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets what a rehearsed call may have caused in a plan that was dropped. A real fault recurs in the commit.
    pub(crate) fn start_run(&self) {
        self.first().take_if(|&mut (_, _, is_doubtful)| is_doubtful);
    }

    /// Calls into Python, unless a hook has failed already.
    pub(crate) fn call<T>(
        &self,
        hook: Hook,
        call: impl FnOnce(Python<'_>) -> PyResult<T>,
    ) -> Result<T, HookError> {
        if self.is_over.load(Ordering::Relaxed) {
            return Ok(Python::attach(call)?);
        }
        let failed = |hook| HookError::from("it raised an exception").during(hook);
        if let Some((earlier, ..)) = *self.first() {
            return Err(failed(earlier));
        }
        Python::attach(|py| {
            call(py).map_err(|exception| {
                let is_doubtful = self.sees_rehearsed_calls && exception.is_instance_of::<PyException>(py);
                failed(self.first().get_or_insert((hook, exception, is_doubtful)).0)
            })
        })
    }

    /// Does `work` while other Python threads run. A hook's exception outranks whatever it gives.
    pub(crate) fn watch<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let result = py.detach(work);
        self.is_over.store(true, Ordering::Relaxed);
        match &*self.first() {
            Some((_, exception, _)) => Err(exception.clone_ref(py)),
            None => result.map_err(raise),
        }
    }
}
