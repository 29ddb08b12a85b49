//! Copies of the graphs that hooks see, so that Python may keep a view for as long as it likes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pyo3::PyResult;
use subgraft::adapter::{excerpt, revision};
use subgraft::format::Sources;
use subgraft::graph::Id;
use subgraft::{Graph, NodeView, ValueView};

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
    pub(crate) fn new(graph: Graph, files: &JobFiles) -> Self {
        static LINEAGES: AtomicU64 = AtomicU64::new(0);
        Self { graph: graph.into(), lineage: LINEAGES.fetch_add(1, Ordering::Relaxed), files: files.clone() }
    }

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

/// Copies a graph once for each change, and not for each call of a hook.
#[derive(Clone)]
pub(crate) struct Snapshots {
    copies: Arc<Mutex<Copies>>,
    files: JobFiles,
}

#[derive(Default)]
struct Copies {
    /// The graph that is being partitioned, with its address.
    scope: Option<(usize, Snapshot)>,
    /// The bodies of the node that was last asked about, by address.
    bodies: HashMap<usize, Snapshot>,
}

impl Snapshots {
    pub(crate) fn new(files: &JobFiles) -> Self {
        Self { copies: Arc::default(), files: files.clone() }
    }

    fn copies(&self) -> MutexGuard<'_, Copies> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call this before each new graph, which may lie where the last one did.
    pub(crate) fn forget(&self) {
        *self.copies() = Copies::default();
    }

    /// The graph that is being partitioned, as it is now.
    pub(crate) fn scope(&self, graph: &Graph) -> Snapshot {
        match &mut self.copies().scope {
            Some((known, snapshot)) if *known == address(graph) => {
                if revision(&snapshot.graph) != revision(graph) {
                    snapshot.graph = graph.clone().into();
                }
                snapshot.clone()
            }
            scope => scope.insert((address(graph), Snapshot::new(graph.clone(), &self.files))).1.clone(),
        }
    }

    /// A node that may also be in a body, or on trial for bridging.
    pub(crate) fn candidate(&self, node: NodeView<'_>) -> Node {
        let (graph, Copies { scope, bodies }) = (node.graph(), &mut *self.copies());
        let Some((_, scope)) = scope.as_ref().filter(|(known, _)| *known == address(graph)) else {
            let body =
                bodies.entry(address(graph)).or_insert_with(|| Snapshot::new(graph.clone(), &self.files));
            return body.node(node);
        };
        bodies.clear();
        if node.id().index() < scope.graph.all_nodes().len() {
            return scope.node(node);
        }
        // A copy of the whole graph for each trial would take quadratic time.
        let trial = Snapshot::new(excerpt(node), &self.files);
        trial.node(trial.graph.nodes().next_back().expect("an excerpt ends with its node"))
    }
}

fn address(graph: &Graph) -> usize {
    std::ptr::from_ref(graph).addr()
}
