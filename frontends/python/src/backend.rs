//! A backend written in Python.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use subgraft::runtime::Kernel;
use subgraft::{Backend, Compatibility, FusedNode, HookError, Subgraph, SubgraphProperty};

use crate::answers::{self, TEXT, field};
use crate::kernel::{KernelObjects, PythonKernel};
use crate::property::Hooks;

pub(crate) struct PythonBackend {
    pub(crate) name: String,
    pub(crate) hooks: Hooks,
    pub(crate) kernels: KernelObjects,
}

impl PythonBackend {
    fn kernel(&self, answer: &Bound<'_, PyAny>) -> PyResult<Box<dyn Kernel>> {
        Ok(Box::new(PythonKernel::new(answer, &self.hooks.failure, &self.kernels)?))
    }
}

impl Backend for PythonBackend {
    fn name(&self) -> &str {
        &self.name
    }

    fn properties(&self, options: &subgraft::Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        self.hooks.failure.start_run();
        self.hooks.call("read_options", |method| method.call1((Options(options.clone()),)).map(drop))?;
        Ok(vec![Box::new(self.hooks.clone())])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        _: &subgraft::Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        let scope = self.hooks.scope(subgraph.graph());
        // The outer error ends the job. The inner one hands the partition on.
        self.hooks.call("compile", |method| {
            let py = method.py();
            Ok(match method.call1((scope.subgraph(py, subgraph)?,)) {
                Ok(answer) if answer.is_none() => Ok(None),
                Ok(answer) if answers::is(&answer, "Refuse")? => {
                    Err(field::<String>(&answer, "reason", TEXT)?.into())
                }
                Ok(answer) => Ok(Some(self.kernel(&answer)?)),
                Err(failure) if failure.is_instance_of::<PyException>(py) => Err(failure.into()),
                Err(interruption) => return Err(interruption),
            })
        })?
    }

    fn load(&self, saved: &[u8], _: &subgraft::Options) -> Result<Box<dyn Kernel>, HookError> {
        self.hooks.call("load", |method| self.kernel(&method.call1((PyBytes::new(method.py(), saved),))?))
    }

    fn compatibility(&self, _: &subgraft::Options) -> Result<Compatibility, HookError> {
        self.hooks.failure.call("compatibility", |py| {
            let backend = self.hooks.object.bind(py);
            let version = field(backend, "version", TEXT)?;
            let free_options = field(backend, "free_options", "a list of str")?;
            Ok(Compatibility { version, free_options })
        })
    }
}

/// The user's options. One that no backend asks for is refused.
#[pyclass(frozen, module = "subgraft")]
pub(crate) struct Options(subgraft::Options);

#[pymethods]
impl Options {
    #[pyo3(signature = (key, default = None))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        key: &str,
        default: Option<Bound<'py, PyAny>>,
    ) -> Option<Bound<'py, PyAny>> {
        self.0.get(key).map(|value| PyString::new(py, value).into_any()).or(default)
    }
}
