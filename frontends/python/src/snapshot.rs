//! Copies of the graphs that hooks see, so that Python may keep a view for as long as it likes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use pyo3::PyResult;
use subgraft::format::Sources;
use subgraft::graph::{NodeId, ValueId};
use subgraft::{Graph, NodeView, ValueView, adapter};

use crate::failure::{raise, require_unchanged};
use crate::views::{Node, Value};

/// The files of a job's model, once the job is over. A view that is kept may outlive their contents.
pub(crate) type JobFiles = Arc<OnceLock<Sources>>;

/// A graph as it was at one moment. It shares the weights.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) graph: Arc<Graph>,
    /// Equal for snapshots of one graph, in which an id means the same node or value.
    pub(crate) lineage: u64,
    pub(crate) files: JobFiles,
}

impl Snapshot {
    /// Call this before reading a tensor or an attribute, which may lie in a mapped file.
    pub(crate) fn check_files(&self) -> PyResult<()> {
        self.files.get().map_or(Ok(()), require_unchanged).map_err(raise)
    }

    pub(crate) fn node(&self, node: NodeView<'_>) -> Node {
        Node { snapshot: self.clone(), id: node.id() }
    }

    pub(crate) fn value(&self, value: ValueView<'_>) -> Value {
        Value { snapshot: self.clone(), id: value.id() }
    }
}

impl adapter::Snapshot for Snapshot {
    type Context = JobFiles;

    fn take(graph: &Graph, files: &JobFiles, earlier: Option<Self>) -> Self {
        static LINEAGES: AtomicU64 = AtomicU64::new(0);
        let lineage = earlier.map_or_else(|| LINEAGES.fetch_add(1, Ordering::Relaxed), |it| it.lineage);
        Self { graph: graph.clone().into(), lineage, files: files.clone() }
    }

    fn operands(&self, node: NodeId) -> impl Iterator<Item = Option<(ValueId, bool)>> {
        adapter::operands(self.graph.node(node))
    }
}
