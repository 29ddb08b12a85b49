//! A model that is loaded once, for many runs.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use subgraft::format::Sources;
use subgraft::runtime::{Executable, Runner};
use subgraft_driver::frontend::views;
use subgraft_driver::{Error, Named, program_notes};

use crate::arrays;
use crate::failure::{raise, require_unchanged};

/// The runners that no thread is using. There are as many as have ever run at once.
type Idle<'e> = Mutex<Vec<Runner<'e>>>;

self_cell::self_cell!(
    struct Loaded {
        owner: Executable,
        #[not_covariant]
        dependent: Idle,
    }
);

#[pyclass(frozen, module = "subgraft._native")]
pub(crate) struct Session {
    loaded: Loaded,
    sources: Sources,
    /// The references that the executable's kernels hold, of which Python's collector must know.
    kernels: Vec<Arc<Py<PyAny>>>,
}

impl Session {
    pub(crate) fn new(executable: Executable, kernels: Vec<Arc<Py<PyAny>>>) -> Self {
        let sources = Sources::of(executable.program().partitioned().model());
        Self { loaded: Loaded::new(executable, |_| Idle::default()), sources, kernels }
    }

    fn run_on<'e>(
        &self,
        executable: &'e Executable,
        idle: &Idle<'e>,
        inputs: &[Named],
    ) -> Result<Runner<'e>, Error> {
        require_unchanged(&self.sources)?;
        let inputs = executable.arrange(&views(inputs)?)?;
        let spare = idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut runner = spare.map_or_else(|| executable.runner(), Ok)?;
        // A runner that fails is dropped, with any private values that it holds.
        runner.run(&inputs)?;
        Ok(runner)
    }
}

#[pymethods]
impl Session {
    fn notes(&self) -> Vec<String> {
        program_notes(self.loaded.borrow_owner().program())
    }

    fn run<'py>(&self, py: Python<'py>, inputs: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let inputs = arrays::named(inputs)?;
        self.loaded.with_dependent(|executable, idle| {
            let runner = py.detach(|| self.run_on(executable, idle, &inputs)).map_err(raise)?;
            let outputs = PyDict::new(py);
            for (position, output) in executable.program().partitioned().model().graph().outputs().enumerate()
            {
                let copy = arrays::from_view(py, runner.output(position).map_err(raise)?)?;
                outputs.set_item(output.name(), copy)?;
            }
            idle.lock().unwrap_or_else(PoisonError::into_inner).push(runner);
            Ok(outputs)
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.kernels.iter().try_for_each(|kernel| visit.call(&**kernel))
    }
}
