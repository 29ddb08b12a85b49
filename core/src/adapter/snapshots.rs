//! The copies of a graph that a plugin or Python reads, and when they are made again.

use hashbrown::HashMap;

use crate::graph::mirror::excerpt;
use crate::graph::{Graph, Id, NodeId, NodeView, ValueId};

/// A handle of a graph as it was once. It borrows nothing, so it may be out of date but never dangles.
pub trait Snapshot: Clone {
    /// What all snapshots of one backend share.
    type Context;

    /// A copy of `graph`. `earlier` is an older copy of the same graph, in which ids mean the same.
    fn take(graph: &Graph, context: &Self::Context, earlier: Option<Self>) -> Self;

    /// What each input slot of `node` reads, and whether the contents of that value are stored.
    fn operands(&self, node: NodeId) -> impl Iterator<Item = Option<(ValueId, bool)>>;
}

/// What [`Snapshot::operands`] says of a copy that is current.
pub fn operands(node: NodeView<'_>) -> impl Iterator<Item = Option<(ValueId, bool)>> {
    node.inputs().map(|slot| slot.map(|value| (value.id(), value.stored().is_some())))
}

/// The snapshots of one property. A graph is copied once for each change, and not for each call of a hook.
pub struct Snapshots<S: Snapshot> {
    /// The graph that is being partitioned.
    scope: Option<Scope<S>>,
    /// The bodies of the node that was last asked about, by address.
    bodies: HashMap<usize, S>,
    context: S::Context,
}

struct Scope<S> {
    snapshot: S,
    version: Version,
    /// Where the graph was last seen. It may move between a plan and its commit, and is still the same.
    address: usize,
}

#[derive(PartialEq)]
struct Version {
    revision: u64,
    nodes: usize,
    values: usize,
}

impl<S: Snapshot> Snapshots<S> {
    /// None yet.
    pub fn new(context: S::Context) -> Self {
        Self { scope: None, bodies: HashMap::new(), context }
    }

    /// Call this before each new graph. Until the next call, every scope counts as a version of that one.
    pub fn forget(&mut self) {
        self.scope = None;
        self.bodies.clear();
    }

    /// The graph that is being partitioned, as it is now.
    pub fn scope(&mut self, graph: &Graph) -> S {
        let version = Version::of(graph);
        if let Some(scope) = self.scope.as_mut().filter(|scope| scope.version == version) {
            scope.address = address(graph);
            return scope.snapshot.clone();
        }
        let earlier = self.scope.take().map(|scope| scope.snapshot);
        let snapshot = S::take(graph, &self.context, earlier);
        self.scope = Some(Scope { snapshot: snapshot.clone(), version, address: address(graph) });
        snapshot
    }

    /// The snapshot of the scope, if that is `graph` as it is now.
    pub fn current(&self, graph: &Graph) -> Option<S> {
        let scope = self.scope.as_ref().filter(|scope| scope.address == address(graph))?;
        (scope.version == Version::of(graph)).then(|| scope.snapshot.clone())
    }

    /// A snapshot with `node`, and its id there. The node may be in a body, or on trial for bridging.
    pub fn around(&mut self, node: NodeView<'_>) -> (S, NodeId) {
        let graph = node.graph();
        let Some(scope) = self.scope.as_ref().filter(|scope| scope.address == address(graph)) else {
            let body = self.bodies.entry(address(graph));
            return (body.or_insert_with(|| S::take(graph, &self.context, None)).clone(), node.id());
        };
        // The bodies of a node on trial are freed with it, and others may come to lie where they did.
        self.bodies.clear();
        if scope.holds(node) {
            return (scope.snapshot.clone(), node.id());
        }
        // A copy of the whole graph for each trial would take quadratic time.
        let small = excerpt(node);
        let last = small.nodes().next_back().expect("an excerpt ends with its node");
        (S::take(&small, &self.context, None), last.id())
    }
}

impl<S: Snapshot> Scope<S> {
    /// Whether `node` is in the snapshot and reads the same values, none of which has since become a constant.
    fn holds(&self, node: NodeView<'_>) -> bool {
        let is_known = node.id().index() < self.version.nodes;
        self.version == Version::of(node.graph())
            || (is_known && self.snapshot.operands(node.id()).eq(operands(node)))
    }
}

impl Version {
    #[inline]
    fn of(graph: &Graph) -> Self {
        Self { revision: graph.revision, nodes: graph.all_nodes().len(), values: graph.all_values().len() }
    }
}

#[inline]
fn address(graph: &Graph) -> usize {
    std::ptr::from_ref(graph).addr()
}
