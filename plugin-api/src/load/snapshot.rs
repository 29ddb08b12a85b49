//! Flattened graphs, and when they are made again.

use std::cell::RefCell;
use std::ptr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use hashbrown::HashMap;
use subgraft::adapter::{excerpt, revision};
use subgraft::graph::{Graph, Id, NodeView, ValueView};

use super::{Plugin, table};
use crate::abi::{SUBGRAFT_NONE, SubgraftGraph, SubgraftState};
use crate::codec::{Encoder, raw_id};

/// A graph as it was once. It borrows nothing, so it may be out of date but never dangles.
pub(super) struct Snapshot {
    flat: SubgraftGraph,
    of: (*const Graph, u64),
    _encoder: Encoder,
    plugin: Arc<Plugin>,
}

/// The snapshots that one property works with.
#[derive(Default)]
pub(super) struct Snapshots {
    scope: Option<Rc<Snapshot>>,
    bodies: HashMap<*const Graph, Rc<Snapshot>>,
}

thread_local! {
    /// The last scope that a property flattened. A backend compiles from it, and cannot reach the property.
    static LATEST: RefCell<Weak<Snapshot>> = const { RefCell::new(Weak::new()) };
}

/// A current snapshot of `graph`.
pub(super) fn latest(graph: &Graph, plugin: &Arc<Plugin>) -> Rc<Snapshot> {
    let fits = |snapshot: &Rc<Snapshot>| snapshot.is_current(graph) && Arc::ptr_eq(&snapshot.plugin, plugin);
    LATEST.with_borrow(Weak::upgrade).filter(fits).unwrap_or_else(|| Snapshot::new(graph, plugin))
}

impl Snapshot {
    fn new(graph: &Graph, plugin: &Arc<Plugin>) -> Rc<Self> {
        let encoder = Encoder::default();
        let flat = SubgraftGraph { cache: encoder.one(SubgraftState::EMPTY), ..encoder.graph(graph) };
        Rc::new(Self { flat, of: (graph, revision(graph)), _encoder: encoder, plugin: plugin.clone() })
    }

    pub(super) fn flat(&self) -> *const SubgraftGraph {
        &self.flat
    }

    fn is_current(&self, graph: &Graph) -> bool {
        self.of == (ptr::from_ref(graph), revision(graph))
    }

    /// Whether `node`, of the graph that this was made of, is here and still reads the same values, none of
    /// which has been folded to a constant.
    fn holds(&self, node: NodeView<'_>) -> bool {
        if self.is_current(node.graph()) {
            return true;
        }
        // SAFETY: the encoder owns these lists.
        let (nodes, slots, values) =
            unsafe { (self.flat.nodes.get(), self.flat.slots.get(), self.flat.values.get()) };
        let Some(flat) = nodes.get(node.id().index()) else { return false };
        let inputs = node.inputs().map(|slot| slot.map_or(SUBGRAFT_NONE, |value| raw_id(value.id())));
        let was_stored = |value: ValueView<'_>| values[value.id().index()].stored != SUBGRAFT_NONE;
        inputs.eq(slots[flat.inputs.range()].iter().copied())
            && node.inputs().flatten().all(|value| value.stored().is_some() == was_stored(value))
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        // SAFETY: the encoder owns the slot, and the library is still loaded.
        unsafe { table::release(*self.flat.cache) }
    }
}

impl Drop for Snapshots {
    fn drop(&mut self) {
        // A weak pointer would keep the snapshot's allocation until the thread ends.
        if self.scope.take().is_some() {
            _ = LATEST.try_with(RefCell::take);
        }
    }
}

impl Snapshots {
    /// A current snapshot of the graph that is being partitioned.
    pub(super) fn scope(&mut self, graph: &Graph, plugin: &Arc<Plugin>) -> Rc<Snapshot> {
        if let Some(scope) = self.scope.as_ref().filter(|scope| scope.is_current(graph)) {
            return scope.clone();
        }
        *self = Self::default();
        let scope = Snapshot::new(graph, plugin);
        LATEST.set(Rc::downgrade(&scope));
        self.scope.insert(scope).clone()
    }

    /// A snapshot with `node`, and its id there. Rewrites try thousands of nodes in turn, so a new or changed
    /// node gets a small graph of its own, and the scope is not flattened again.
    pub(super) fn around(&mut self, node: NodeView<'_>, plugin: &Arc<Plugin>) -> (Rc<Snapshot>, u32) {
        let graph = node.graph();
        let whole = match &self.scope {
            Some(scope) if ptr::eq(scope.of.0, graph) => scope,
            _ => self.bodies.entry(graph).or_insert_with(|| Snapshot::new(graph, plugin)),
        };
        if whole.holds(node) {
            return (whole.clone(), raw_id(node.id()));
        }
        let small = Snapshot::new(&excerpt(node), plugin);
        let last = small.flat.nodes.len - 1;
        (small, last as u32)
    }
}
