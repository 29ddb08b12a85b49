//! What jobs return.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use subgraft::Backend;
use subgraft::format::onnx;
use subgraft::infer::Sizes;
use subgraft_driver::explain::{self, Format};
use subgraft_driver::frontend::{check_targets, summary_lines};

use crate::failure::raise;

#[pyclass(frozen, module = "subgraft._native")]
pub(crate) struct Partitioned {
    pub(crate) result: subgraft::Partitioned,
    pub(crate) backends: Vec<Arc<dyn Backend>>,
    pub(crate) sizes: Sizes,
    pub(crate) caveats: Vec<String>,
    pub(crate) backend_files: Vec<PathBuf>,
}

/// A backend's name, and the names of the nodes, inputs and outputs of its partition.
type Partition<'a> = (&'a str, Vec<&'a str>, Vec<&'a str>, Vec<&'a str>);

#[pymethods]
impl Partitioned {
    fn partitions(&self) -> Vec<Partition<'_>> {
        let fusions = self.result.partitions().filter_map(|node| node.fusion());
        let partitions = fusions.map(|fusion| {
            (
                self.result.backends()[fusion.backend()].as_str(),
                fusion.members().flat_map(|node| node.leaves()).map(|node| node.label()).collect(),
                fusion.inputs().map(|value| value.name()).collect(),
                fusion.outputs().map(|value| value.name()).collect(),
            )
        });
        partitions.collect()
    }

    fn summary(&self) -> String {
        summary_lines(&self.result, &self.caveats).join("\n")
    }

    fn html(&self) -> String {
        Format::Html.render(&subgraft::report::describe(&self.result, &self.backends, &self.sizes))
    }

    fn serialize<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| onnx::to_bytes(self.result.model())).map_err(raise)?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        check_targets([&*path], self.backend_files.iter().map(PathBuf::as_path)).map_err(raise)?;
        py.detach(|| subgraft_driver::write_model(&self.result, &path)).map_err(raise)
    }
}

#[pyclass(frozen, module = "subgraft._native")]
pub(crate) struct Report {
    pub(crate) report: explain::Report,
    pub(crate) sources: Vec<PathBuf>,
}

fn format(name: &str) -> Format {
    match name {
        "html" => Format::Html,
        "dot" => Format::Dot,
        _ => Format::Json,
    }
}

#[pymethods]
impl Report {
    fn overview(&self) -> String {
        explain::overview(&self.report)
    }

    fn story(&self, node: &str) -> PyResult<String> {
        explain::story(&self.report, node).map_err(raise)
    }

    fn render(&self, form: &str) -> String {
        format(form).render(&self.report)
    }

    fn save(&self, form: &str, path: PathBuf) -> PyResult<()> {
        check_targets([&*path], self.sources.iter().map(PathBuf::as_path)).map_err(raise)?;
        format(form).write(&self.report, &path).map_err(raise)
    }
}
