//! Read-only graphs, nodes and values.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use subgraft::adapter::Snapshot as _;
use subgraft::graph::{Attr, Dim, ElemType, Id, NodeId, ValueId};
use subgraft::{NodeView, ValueView};

use crate::arrays;
use crate::snapshot::{JobFiles, Snapshot};

/// A read-only graph.
#[pyclass(frozen, module = "subgraft")]
pub(crate) struct Graph(pub(crate) Snapshot);

/// A node of a graph.
#[pyclass(frozen, module = "subgraft")]
pub(crate) struct Node {
    pub(crate) snapshot: Snapshot,
    pub(crate) id: NodeId,
}

/// An input, a weight or a node's result.
#[pyclass(frozen, module = "subgraft")]
pub(crate) struct Value {
    pub(crate) snapshot: Snapshot,
    pub(crate) id: ValueId,
}

#[pymethods]
impl Graph {
    #[getter]
    fn name(&self) -> &str {
        self.0.graph.name()
    }

    #[getter]
    fn nodes(&self) -> Vec<Node> {
        self.0.graph.nodes().map(|node| self.0.node(node)).collect()
    }

    #[getter]
    fn inputs(&self) -> Vec<Value> {
        self.0.graph.inputs().map(|value| self.0.value(value)).collect()
    }

    #[getter]
    fn outputs(&self) -> Vec<Value> {
        self.0.graph.outputs().map(|value| self.0.value(value)).collect()
    }

    fn __str__(&self) -> PyResult<String> {
        self.0.check_files()?;
        Ok(self.0.graph.to_string())
    }
}

impl Node {
    fn view(&self) -> NodeView<'_> {
        self.snapshot.graph.node(self.id)
    }
}

#[pymethods]
impl Node {
    #[getter]
    fn name(&self) -> &str {
        self.view().label()
    }

    #[getter]
    fn op(&self) -> String {
        self.view().op().to_string()
    }

    #[getter]
    fn opset(&self) -> Option<i64> {
        self.view().opset()
    }

    #[getter]
    fn inputs(&self) -> Vec<Option<Value>> {
        self.view().inputs().map(|slot| slot.map(|value| self.snapshot.value(value))).collect()
    }

    #[getter]
    fn outputs(&self) -> Vec<Option<Value>> {
        self.view().outputs().map(|slot| slot.map(|value| self.snapshot.value(value))).collect()
    }

    #[getter]
    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.snapshot.check_files()?;
        let attributes = PyDict::new(py);
        for attribute in self.view().attributes() {
            attributes.set_item(attribute.name(), from_attr(py, attribute.value(), &self.snapshot.files)?)?;
        }
        Ok(attributes)
    }

    fn attr_or_default(&self, py: Python<'_>, name: &str) -> PyResult<Option<Py<PyAny>>> {
        self.snapshot.check_files()?;
        self.view().attr_or_default(name).map(|attr| from_attr(py, attr, &self.snapshot.files)).transpose()
    }

    fn __eq__(&self, other: &Self) -> bool {
        (self.snapshot.lineage, self.id) == (other.snapshot.lineage, other.id)
    }

    fn __hash__(&self) -> usize {
        self.id.index()
    }

    fn __repr__(&self) -> String {
        format!("<Node {}>", self.view())
    }
}

impl Value {
    pub(crate) fn view(&self) -> ValueView<'_> {
        self.snapshot.graph.value(self.id)
    }
}

#[pymethods]
impl Value {
    #[getter]
    fn name(&self) -> &str {
        self.view().name()
    }

    #[getter]
    fn dtype(&self) -> Option<&'static str> {
        Some(self.view().ty().elem()).filter(|&elem| elem != ElemType::Unknown).map(ElemType::name)
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let length = |dim: &Dim| match dim {
            Dim::Symbolic(symbol) => symbol.to_string().into_py_any(py),
            dim => dim.fixed().into_py_any(py),
        };
        let shape = |dims: &[Dim]| PyTuple::new(py, dims.iter().map(length).collect::<PyResult<Vec<_>>>()?);
        self.view().ty().dims().map(shape).transpose()
    }

    #[getter]
    fn producer(&self) -> Option<Node> {
        self.view().producer().map(|node| self.snapshot.node(node))
    }

    #[getter]
    fn readers(&self) -> Vec<Node> {
        self.view().readers().map(|node| self.snapshot.node(node)).collect()
    }

    #[getter]
    fn is_output(&self) -> bool {
        self.view().is_output()
    }

    #[getter]
    fn is_constant(&self) -> bool {
        self.view().constant().is_some()
    }

    fn constant<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.snapshot.check_files()?;
        self.view().constant().map_or(Ok(None), |tensor| arrays::from_tensor(py, tensor))
    }

    fn __eq__(&self, other: &Self) -> bool {
        (self.snapshot.lineage, self.id) == (other.snapshot.lineage, other.id)
    }

    fn __hash__(&self) -> usize {
        self.id.index()
    }

    fn __repr__(&self) -> String {
        format!("<Value {}>", self.view())
    }
}

fn from_attr(py: Python<'_>, attr: &Attr, files: &JobFiles) -> PyResult<Py<PyAny>> {
    let text = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) => text.into_py_any(py),
        Err(_) => PyBytes::new(py, bytes).into_py_any(py),
    };
    let body = |graph: &subgraft::Graph| Graph(Snapshot::take(graph, files, None));
    match attr {
        Attr::Int(int) => int.into_py_any(py),
        Attr::Float(float) => float.into_py_any(py),
        Attr::String(bytes) => text(bytes),
        Attr::Tensor(tensor) => arrays::from_tensor(py, tensor)?.into_py_any(py),
        Attr::Type(ty) => ty.to_string().into_py_any(py),
        Attr::Graph(graph) => body(graph).into_py_any(py),
        Attr::Ints(ints) => ints.into_py_any(py),
        Attr::Floats(floats) => floats.into_py_any(py),
        Attr::Strings(all) => {
            all.iter().map(|bytes| text(bytes)).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
        }
        Attr::Graphs(graphs) => graphs.iter().map(body).collect::<Vec<_>>().into_py_any(py),
        _ => Ok(py.None()),
    }
}
