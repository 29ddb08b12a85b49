//! Arrays to and from NumPy, as an element type, a shape and bytes. `_arrays.py` is the other half.

use bytes::Bytes;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyDict, PyList};
use subgraft::graph::{ElemType, Tensor};
use subgraft::runtime::{Array, ArrayView, Strings, items};
use subgraft_driver::Named;

use crate::failure::raise;

const HELPERS: &str = "subgraft._arrays";

#[derive(FromPyObject)]
enum Encoded {
    Numbers(i64, Vec<i64>, PyBackedBytes),
    Strings(Vec<i64>, Vec<String>),
}

fn encode(object: &Bound<'_, PyAny>) -> PyResult<Encoded> {
    object.py().import(HELPERS)?.call_method1("encode", (object,))?.extract()
}

fn decode<'py>(py: Python<'py>, elem: ElemType, dims: &[i64], bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    py.import(HELPERS)?.call_method1("decode", (elem.code(), dims, PyByteArray::new(py, bytes)))
}

pub(crate) fn array(object: &Bound<'_, PyAny>) -> PyResult<Array> {
    match encode(object)? {
        Encoded::Strings(dims, elements) => Ok(Strings { dims, elements }.into()),
        Encoded::Numbers(code, dims, bytes) => {
            let tensor = Tensor::from_bytes(ElemType::from_code(code), &dims, Bytes::from_owner(bytes));
            Array::from_tensor(&tensor).map_err(raise)
        }
    }
}

pub(crate) fn named(arrays: &Bound<'_, PyDict>) -> PyResult<Vec<Named>> {
    let py = arrays.py();
    let read = |name: String, object: Bound<'_, PyAny>| match array(&object) {
        Ok(array) => Ok((name, array)),
        Err(cause)
            if cause.is_instance_of::<PyTypeError>(py)
                || cause.get_type(py).is(py.get_type::<PyValueError>()) =>
        {
            let message = format!("inputs takes arrays, and {name:?} is none: {}", cause.value(py));
            Err(PyErr::from_type(cause.get_type(py), message))
        }
        Err(other) => Err(other),
    };
    arrays.iter().map(|(name, object)| read(name.extract()?, object)).collect()
}

pub(crate) fn tensor(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    match encode(object)? {
        Encoded::Strings(..) => Err(PyTypeError::new_err("a new tensor must hold numbers, not strings")),
        Encoded::Numbers(code, dims, bytes) => {
            Ok(Tensor::from_bytes(ElemType::from_code(code), &dims, Bytes::copy_from_slice(&bytes)))
        }
    }
}

/// An array, or a list of them for a sequence, map or optional.
pub(crate) fn from_view<'py>(py: Python<'py>, view: ArrayView<'_>) -> PyResult<Bound<'py, PyAny>> {
    let Some(opaque) = view.opaque() else { return decode(py, view.elem(), view.dims(), view.bytes()) };
    if let Some(Strings { dims, elements }) = opaque.downcast_ref() {
        return py.import(HELPERS)?.call_method1("decode_strings", (dims, elements));
    }
    let items = items(opaque).map_err(|cause| PyTypeError::new_err(cause.to_string()))?;
    let items = items.iter().map(|item| from_view(py, item.view().map_err(raise)?));
    Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
}

/// None for a tensor that has no plain data.
pub(crate) fn from_tensor<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Option<Bound<'py, PyAny>>> {
    tensor.bytes().map(|bytes| decode(py, tensor.elem(), tensor.dims(), bytes)).transpose()
}
