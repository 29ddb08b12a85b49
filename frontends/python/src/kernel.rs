//! A kernel written in Python. `_kernel.py` is the other half.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyList, PyTuple};
use subgraft::HookError;
use subgraft::runtime::{Array, Input, Kernel, Opaque, Output};

use crate::answers::{FLAG, field};
use crate::arrays;
use crate::failure::Failure;

const HELPERS: &str = "subgraft._kernel";

/// The Python object of each kernel that a job has made.
#[derive(Clone, Default)]
pub(crate) struct KernelObjects(Arc<Mutex<Vec<Weak<Py<PyAny>>>>>);

impl KernelObjects {
    /// Those whose kernels still exist.
    pub(crate) fn alive(&self) -> Vec<Arc<Py<PyAny>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
    }
}

pub(crate) struct PythonKernel {
    /// A `subgraft.Kernel`.
    object: Arc<Py<PyAny>>,
    owns_weights: bool,
    failure: Failure,
}

/// A `subgraft.Private`, on its way from one kernel to another.
struct Private(Py<PyAny>);

impl PythonKernel {
    /// The kernel for what `compile` or `load` returned.
    pub(crate) fn new(answer: &Bound<'_, PyAny>, failure: &Failure, made: &KernelObjects) -> PyResult<Self> {
        let object = answer.py().import(HELPERS)?.call_method1("as_kernel", (answer,))?;
        let owns_weights = field(&object, "owns_weights", FLAG)?;
        let object = Arc::new(object.unbind());
        made.0.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&object));
        Ok(Self { object, owns_weights, failure: failure.clone() })
    }
}

impl Kernel for PythonKernel {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let may_be_private = Vec::from_iter(outputs.iter().map(Output::may_be_private));
        let results = self.failure.call("kernel", |py| {
            let operands = inputs.iter().map(|&input| operand(py, input)).collect::<PyResult<Vec<_>>>()?;
            let answer = self.object.bind(py).call_method1("run", (operands, &may_be_private))?;
            results(&answer, &may_be_private)
        })?;
        for (result, output) in results.iter().zip(outputs) {
            output.copy_from(result.view()?)?;
        }
        Ok(())
    }

    fn owns_weights(&self) -> bool {
        self.owns_weights
    }

    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        self.failure.call("save", |py| {
            let saved = self.object.bind(py).call_method0("save")?;
            match saved.extract::<Option<PyBackedBytes>>() {
                Ok(bytes) => Ok(bytes.map(|bytes| bytes.to_vec())),
                Err(_) => {
                    let given = saved.get_type().name()?;
                    Err(PyTypeError::new_err(format!("save must return bytes or None, not {given}")))
                }
            }
        })
    }
}

fn operand<'py>(py: Python<'py>, input: Input<'_>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Ok(view) = input.array() else { return Ok(None) };
    match view.opaque().and_then(|opaque| opaque.downcast_ref()) {
        Some(Private(object)) => Ok(Some(object.bind(py).clone())),
        None => arrays::from_view(py, view).map(Some),
    }
}

fn results(answer: &Bound<'_, PyAny>, may_be_private: &[bool]) -> PyResult<Vec<Array>> {
    // One array would iterate too, by rows.
    if !(answer.is_instance_of::<PyList>() || answer.is_instance_of::<PyTuple>()) {
        return Err(PyTypeError::new_err("a kernel must return a list with an array for each port"));
    }
    let given: Vec<Bound<'_, PyAny>> = answer.extract()?;
    if given.len() != may_be_private.len() {
        let message = format!("a kernel returned {} arrays, and not {}", given.len(), may_be_private.len());
        return Err(PyValueError::new_err(message));
    }
    let private = answer.py().import(HELPERS)?.getattr("Private")?;
    let read = |(port, result): (usize, Bound<'_, PyAny>)| {
        if !result.is_instance(&private)? {
            arrays::array(&result)
        } else if may_be_private[port] {
            Ok(Array::from(Arc::new(Private(result.unbind())) as Opaque))
        } else {
            Err(PyValueError::new_err(format!(
                "result {port} must be an array, since may_be_private is false"
            )))
        }
    };
    given.into_iter().enumerate().map(read).collect()
}
