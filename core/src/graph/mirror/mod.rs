//! Copies of a graph, for a backend that cannot borrow the original.

pub(super) mod lazy;

use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;

use super::extract::Copier;
pub use super::lists::Span;
use super::{
    Attribute, Dim, FusionData, Graph, Id, NodeData, NodeDetails, NodeId, NodeView, Op, Opsets, Source,
    Tensor, Type, ValueData, ValueId, ValueView,
};
use lazy::{Deferred, Fetch, Tensors};

/// The pools of a graph, which its rows refer to by position.
#[expect(missing_docs)]
pub struct Pools<'g> {
    pub names: &'g str,
    pub slots: &'g [Option<ValueId>],
    pub ops: &'g [Op],
    pub attributes: &'g [Attribute],
    pub types: &'g [Type],
    pub elements: &'g [Arc<[Dim]>],
    /// Shared, so that later edits leave it as it is.
    pub tensors: Arc<Vec<Tensor>>,
}

/// [`Pools`] for a [`Mirror`]. What few hooks read is fetched on first use, or when the graph is cloned.
#[expect(missing_docs)]
pub struct MirrorPools {
    pub names: Fetch<String>,
    pub slots: Vec<Option<ValueId>>,
    pub ops: Vec<Op>,
    pub attributes: Fetch<Vec<Attribute>>,
    pub types: Vec<Type>,
    pub elements: Vec<Arc<[Dim]>>,
    pub tensor_count: usize,
    pub tensor: Box<dyn Fn(usize) -> Tensor + Send + Sync>,
}

/// A node as plain data.
#[expect(missing_docs)]
pub struct NodeRow {
    pub op: usize,
    pub name: Span,
    /// The bounds of its inputs, then its captured values, then its outputs.
    pub slots: [u32; 4],
    pub attributes: Span,
    pub has_bodies: bool,
    pub owner: Option<NodeId>,
    pub original: Option<NodeId>,
}

/// A value as plain data.
#[expect(missing_docs)]
pub struct ValueRow {
    pub name: Span,
    pub has_generated_name: bool,
    pub source: Source,
    pub ty: usize,
    pub tensor: Option<usize>,
    pub elements: Option<usize>,
}

impl<'g> From<&'g Graph> for Pools<'g> {
    fn from(graph: &'g Graph) -> Self {
        Self {
            names: &graph.names,
            slots: &graph.slots,
            ops: graph.ops.items(),
            attributes: &graph.attributes,
            types: graph.types.items(),
            elements: graph.elements.items(),
            tensors: graph.tensors.shared(),
        }
    }
}

impl From<NodeView<'_>> for NodeRow {
    #[inline]
    fn from(node: NodeView<'_>) -> Self {
        let NodeData { op, bounds, owner, has_bodies, .. } = node.graph.nodes[node.id];
        let NodeDetails { name, attributes, original } = node.graph.details[node.id];
        Self { op: op.index(), name, slots: bounds, attributes, has_bodies, owner, original }
    }
}

impl From<ValueView<'_>> for ValueRow {
    #[inline]
    fn from(value: ValueView<'_>) -> Self {
        let ValueData { name, generated, ty, tensor, elements } = value.graph.values[value.id];
        let tensor = tensor.map(Id::index);
        let elements = elements.map(Id::index);
        Self { name, has_generated_name: generated, source: value.source(), ty: ty.index(), tensor, elements }
    }
}

/// Rebuilds a valid graph with the same ids, to be read or cloned. Nothing is checked.
pub struct Mirror(Graph);

impl Mirror {
    /// Starts a graph.
    pub fn new(name: &str, opsets: Opsets, pools: MirrorPools) -> Self {
        let unfetched = Deferred::later(Box::new(move || vec![OnceLock::new(); pools.tensor_count]));
        Self(Graph {
            name: name.into(),
            opsets,
            names: Deferred::later(pools.names),
            slots: pools.slots,
            schemas: pools.ops.iter().map(|_| OnceLock::new()).collect(),
            ops: pools.ops.into(),
            attributes: Deferred::later(pools.attributes),
            types: pools.types.into(),
            elements: pools.elements.into(),
            tensors: Tensors::Foreign(unfetched, pools.tensor),
            ..Graph::default()
        })
    }

    /// Sets all values. The rows are read on first use, or when the graph is cloned.
    pub fn values(&mut self, rows: impl Iterator<Item = ValueRow> + Clone + Send + 'static) {
        let sources = rows.clone().map(|row| row.source);
        let values = rows.map(|ValueRow { name, has_generated_name, ty, tensor, elements, .. }| {
            let (tensor, elements) = (tensor.map(Id::from_index), elements.map(Id::from_index));
            ValueData { name, generated: has_generated_name, ty: Id::from_index(ty), tensor, elements }
        });
        self.0.sources = Deferred::later(Box::new(|| sources.collect()));
        self.0.values = Deferred::later(Box::new(|| values.collect()));
    }

    /// Sets all nodes. The rows may be read again later, as those of values are.
    pub fn nodes(&mut self, rows: impl Iterator<Item = NodeRow> + Clone + Send + 'static) {
        let data = |NodeRow { op, slots, has_bodies, owner, .. }| {
            let op = Id::from_index(op);
            NodeData { owner, ..NodeData::new(op, &self.0.ops[op], slots, has_bodies) }
        };
        self.0.nodes = rows.clone().map(data).collect();
        let details =
            rows.map(|NodeRow { name, attributes, original, .. }| NodeDetails { name, attributes, original });
        self.0.details = Deferred::later(Box::new(|| details.collect()));
    }

    /// Sets what [`NodeView::after`] says of `node`.
    pub fn order(&mut self, node: NodeId, after: Vec<NodeId>) {
        if !after.is_empty() {
            self.0.after.insert(node, after);
        }
    }

    /// Sets what [`NodeView::fusion`] says of `node`.
    pub fn fusion(
        &mut self,
        node: NodeId,
        (backend, is_call): (u32, bool),
        members: impl Iterator<Item = NodeId>,
        [inputs, outputs]: [impl Iterator<Item = ValueId>; 2],
    ) {
        let graph = &mut self.0;
        let members = Span::append(&mut graph.members, members);
        let [inputs, outputs] = [inputs, outputs].map(|ports| Span::append(&mut graph.ports, ports));
        let data = FusionData { backend, members, inputs, outputs, is_call };
        graph.nodes[node].fusion = Some(graph.fusions.push(data));
    }

    /// The graph, given its inputs, outputs, initializers and captures.
    pub fn finish(self, schedule: Vec<NodeId>, lists: [Vec<ValueId>; 4]) -> Graph {
        let [inputs, outputs, initializers, captures] = lists;
        Graph { schedule, inputs, outputs, initializers, captures, ..self.0 }
    }
}

/// A graph of the producers of `node`'s operands and, last, of `node`. It spares a copy of the whole graph.
pub(crate) fn excerpt(node: NodeView<'_>) -> Graph {
    let mut producers: Vec<_> = node.reads().filter_map(ValueView::producer).collect();
    producers.sort_by_key(|producer| producer.id);
    producers.dedup();
    // A producer that feeds another is left out, so that the rest can run in any order.
    let feeding: HashSet<_> = producers.iter().flat_map(|it| it.predecessors()).map(NodeView::id).collect();
    producers.retain(|producer| !feeding.contains(&producer.id));
    Copier::of(node.graph, producers.into_iter().chain([node])).graph
}
