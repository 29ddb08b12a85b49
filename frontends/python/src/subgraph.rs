//! The subgraphs that hooks get.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use subgraft::adapter::Surroundings;
use subgraft::graph::{NodeId, ValueId};
use subgraft::{HookError, Subgraph};

use crate::failure::failed;
use crate::snapshot::Snapshot;
use crate::views::Value;

/// What Python's `Subgraph` works out only when it is asked, which may be after its hook has returned.
#[pyclass(frozen, module = "subgraft._native")]
pub(crate) struct KeptSubgraph {
    snapshot: Snapshot,
    surroundings: Box<dyn Surroundings + Send + Sync>,
    nodes: Vec<NodeId>,
    inputs: Vec<ValueId>,
    outputs: Vec<ValueId>,
}

impl KeptSubgraph {
    fn read<T: Send>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&Subgraph<'_>) -> Result<T, HookError> + Send,
    ) -> PyResult<T> {
        self.snapshot.check_files()?;
        let subgraph = || Subgraph::new(&self.snapshot.graph, 0, &self.nodes, &self.inputs, &self.outputs);
        py.detach(|| read(&subgraph())).map_err(|error| failed(&error))
    }
}

#[pymethods]
impl KeptSubgraph {
    fn to_onnx<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.read(py, |subgraph| self.surroundings.to_onnx(subgraph))?))
    }

    fn fingerprint(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("{:032x}", self.read(py, |subgraph| self.surroundings.fingerprint(subgraph))?))
    }

    fn sizes(&self) -> Vec<(&str, u64)> {
        self.surroundings.sizes().named().collect()
    }

    fn planned_shape(&self, value: &Value) -> Option<Vec<u64>> {
        let dims = value.view().ty().dims()?;
        Some(dims.iter().map(|dim| self.surroundings.sizes().dim(dim)).collect())
    }
}

impl Snapshot {
    /// The Python `Subgraph` for one of this graph's.
    pub(crate) fn subgraph<'py>(&self, py: Python<'py>, part: &Subgraph<'_>) -> PyResult<Bound<'py, PyAny>> {
        let nodes = PyTuple::new(py, part.nodes().map(|node| self.node(node)))?;
        let inputs = PyTuple::new(py, part.inputs().map(|value| self.value(value)))?;
        let outputs = PyTuple::new(py, part.outputs().map(|value| self.value(value)))?;
        let private = PyTuple::new(py, part.private_outputs().map(|value| self.value(value)))?;
        let captures = PyDict::new(py);
        part.captures().try_for_each(|(name, node)| captures.set_item(name, self.node(node)))?;
        let kept = KeptSubgraph {
            snapshot: self.clone(),
            surroundings: part
                .surroundings
                .and_then(Surroundings::keep)
                .expect("the core calls Python's hooks"),
            nodes: part.nodes().map(NodeId::from).collect(),
            inputs: part.inputs().map(ValueId::from).collect(),
            outputs: part.outputs().map(ValueId::from).collect(),
        };
        let fields =
            (part.index(), nodes, inputs, outputs, part.pattern(), captures, part.token(), private, kept);
        py.import("subgraft._property")?.call_method1("Subgraph", fields)
    }
}
