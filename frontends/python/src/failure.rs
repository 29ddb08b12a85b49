//! How errors cross between the languages.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use subgraft::format::{Sources, onnx};
use subgraft::{Hook, HookError};
use subgraft_driver::Error;

mod exceptions {
    pyo3::import_exception!(subgraft._errors, Error);
    pyo3::import_exception!(subgraft._errors, UsageError);
}

/// The exception for a failed job.
pub(crate) fn raise(error: impl Into<Error>) -> PyErr {
    match error.into() {
        error if error.is_usage() => exceptions::UsageError::new_err(error.to_string()),
        error => exceptions::Error::new_err(error.to_string()),
    }
}

/// Fails if a model's file was changed in place. Call it before anything reads from the model's mapping.
pub(crate) fn require_unchanged(sources: &Sources) -> Result<(), Error> {
    Ok(sources.check().map_err(onnx::Error::from)?)
}

/// The first exception that a job's hooks raised.
///
/// It travels beside the job, because some hooks cannot fail and the framework forgives others.
#[derive(Clone, Default)]
pub(crate) struct Failure(Arc<OnceLock<(Hook, PyErr)>>);

impl Failure {
    /// Calls into Python, unless a hook has failed already.
    pub(crate) fn call<T>(
        &self,
        hook: Hook,
        call: impl FnOnce(Python<'_>) -> PyResult<T>,
    ) -> Result<T, HookError> {
        let (hook, _) = match self.0.get() {
            Some(first) => first,
            None => match Python::attach(call) {
                Ok(answer) => return Ok(answer),
                Err(exception) => self.0.get_or_init(|| (hook, exception)),
            },
        };
        Err(HookError::from("it raised an exception").during(hook))
    }

    /// Does `work` while other Python threads run. A hook's exception outranks whatever it gives.
    pub(crate) fn watch<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let result = py.detach(work);
        match self.0.get() {
            Some((_, exception)) => Err(exception.clone_ref(py)),
            None => result.map_err(raise),
        }
    }
}
