//! The typed graph.
//!
//! Nodes and values live in arenas that only grow, so an id means the same thing before and after
//! partitioning. The *schedule* lists the nodes that run, in a topological order. Fusing adds one node
//! and takes its members off the schedule; they keep their operands, and are the fused node's body.
//!
//! A body, such as a branch of an `If`, is a [`Graph`] of its own. What it uses from outside are its
//! *captures*, and its node reads the matching outer values like any other operand.

mod attribute;
mod builder;
mod bulk;
mod dim;
mod edit;
mod elem;
mod error;
mod excerpt;
mod extract;
mod facts;
#[cfg(feature = "engine")]
mod fingerprint;
mod functions;
mod ids;
mod inline;
mod lists;
pub(crate) mod mirror;
mod model;
mod op;
mod pools;
mod rewire;
mod saved;
mod schedule;
#[doc(hidden)]
pub mod schema;
pub(crate) mod tensor;
mod text;
pub(crate) mod trial;
mod types;
mod verify;
mod view;
mod visit;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hashbrown::HashMap;

pub use attribute::{Attr, Attribute};
pub use builder::GraphBuilder;
pub(crate) use dim::Scaling;
pub use dim::{Arithmetic, Dim, Expr, Symbolic};
pub use edit::NewNode;
pub use elem::ElemType;
pub use error::GraphError;
pub(crate) use excerpt::known_integers;
pub use extract::Extract;
pub use functions::Function;
pub use ids::{Id, NodeId, ValueId};
pub use model::Model;
pub use op::{Dialect, Op, Opsets};
pub use tensor::{Element, Tensor};
pub use text::ParseError;
pub use types::{Shape, Type};
pub use view::{Body, Fusion, NodeView, ValueView};

pub(crate) use builder::contents;
pub(crate) use edit::NewFusion;
pub(crate) use facts::{Fact, FactId};
pub(crate) use functions::Functions;
use ids::{ElementsId, FusionId, OpId, TensorId, TypeId};
pub(crate) use ids::{Table, id};
pub(crate) use lists::Lists;
use lists::Span;
use mirror::lazy::{Deferred, Tensors};
pub(crate) use model::{DataFile, Origin, SourceFile};
use pools::Interned;
pub(crate) use saved::{CONTEXT, CONTEXT_BLOB, CONTEXT_SOURCE, SavedId, SavedPartition};
pub(crate) use text::parse_attributes;
#[doc(hidden)]
pub use {model::InnerShapes, text::attributes_text};

/// A dataflow graph in which every value is defined once. Made by a [`GraphBuilder`], or by a format.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    name: String,
    opsets: Opsets,
    inputs: Vec<ValueId>,
    outputs: Vec<ValueId>,
    initializers: Vec<ValueId>,
    captures: Vec<ValueId>,
    schedule: Vec<NodeId>,

    nodes: Table<NodeId, NodeData>,
    details: Deferred<Table<NodeId, NodeDetails>>,
    sources: Deferred<Table<ValueId, Source>>,
    values: Deferred<Table<ValueId, ValueData>>,
    fusions: Table<FusionId, FusionData>,
    /// Each node's record in its file. The table ends with the last node that has one.
    records: Table<NodeId, Bytes>,
    /// Ordering edges: the nodes that must run before the key, although it reads nothing of theirs.
    after: HashMap<NodeId, Vec<NodeId>>,

    ops: Interned<OpId, Op>,
    /// Each operator's entry in the [`schema`], so that it is looked up once, and not for each node.
    schemas: Table<OpId, OnceLock<&'static [schema::Definition]>>,
    types: Interned<TypeId, Type>,
    elements: Interned<ElementsId, Arc<[Dim]>>,
    tensors: Tensors,
    names: Deferred<String>,
    slots: Vec<Option<ValueId>>,
    attributes: Deferred<Vec<Attribute>>,
    members: Vec<NodeId>,
    ports: Vec<ValueId>,

    /// Counts edits, so that a copy can tell that it is out of date.
    pub(crate) revision: u64,
    /// Built on first use, since a plain run needs only producers.
    uses: OnceLock<Uses>,
    /// The graph's record in its file, perhaps without the nodes; empty for one that was made here.
    pub(crate) carried: Bytes,
    /// The types that its file states for values, by name. Read only if inference may need them.
    pub(crate) stated_types: Arc<HashMap<String, Type>>,
    pub(crate) saved: saved::SavedCut,
    /// For each node that inlining made, the call that it came from.
    pub(crate) callers: HashMap<NodeId, NodeId>,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The caller gives it, or may override its initializer.
    Input,
    /// It is stored in the model.
    Initializer,
    /// It belongs to an enclosing graph.
    Capture,
    /// A node computes it. Once it leaves a partition, that is the fused node.
    Node(NodeId),
}

/// What every pass reads of a node, kept small.
#[derive(Clone, Copy, Debug)]
struct NodeData {
    op: OpId,
    /// Bounds in `slots` of the inputs, then the captured values, then the outputs.
    bounds: [u32; 4],
    fusion: Option<FusionId>,
    /// The fused node that took this one.
    owner: Option<NodeId>,
    is_constant: bool,
    has_bodies: bool,
    /// Whether its operands or attributes differ from its carried record.
    edited: bool,
}

impl NodeData {
    #[inline]
    fn new(id: OpId, op: &Op, bounds: [u32; 4], has_bodies: bool) -> Self {
        Self {
            op: id,
            bounds,
            fusion: None,
            owner: None,
            is_constant: op.standard() == Some("Constant"),
            has_bodies,
            edited: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct NodeDetails {
    name: Span,
    attributes: Span,
    /// The node of which this one is a declared copy.
    original: Option<NodeId>,
}

#[derive(Clone, Copy, Debug)]
struct ValueData {
    name: Span,
    /// Whether the name is only a hint, which a writer must make unique.
    generated: bool,
    ty: TypeId,
    tensor: Option<TensorId>,
    elements: Option<ElementsId>,
}

#[derive(Clone, Debug)]
struct FusionData {
    backend: u32,
    members: Span,
    inputs: Span,
    outputs: Span,
    is_call: bool,
}

#[derive(Clone, Debug)]
struct Uses {
    /// For each value, the scheduled nodes that read it, once each, in running order.
    readers: Lists<NodeId>,
    is_output: Table<ValueId, bool>,
    /// The ordering edges between scheduled nodes, from the earlier to the later.
    followers: HashMap<NodeId, Vec<NodeId>>,
}

impl Graph {
    /// The graph's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The operator sets that its nodes follow.
    pub fn opsets(&self) -> &Opsets {
        &self.opsets
    }

    /// The nodes that run, each after all that it depends on. Members of fused nodes are not listed.
    pub fn nodes(&self) -> impl Views<NodeView<'_>> {
        self.node_views(&self.schedule)
    }

    /// The values that the caller gives.
    pub fn inputs(&self) -> impl Views<ValueView<'_>> {
        self.value_views(&self.inputs)
    }

    /// The results. One value may be listed twice.
    pub fn outputs(&self) -> impl Views<ValueView<'_>> {
        self.value_views(&self.outputs)
    }

    /// The values stored in the model: constants, and the defaults of inputs.
    pub fn initializers(&self) -> impl Views<ValueView<'_>> {
        self.value_views(&self.initializers)
    }

    /// The values that a body takes from enclosing graphs.
    pub fn captures(&self) -> impl Views<ValueView<'_>> {
        self.value_views(&self.captures)
    }

    /// Every node that has an id, whether or not it is scheduled.
    pub fn all_nodes(&self) -> impl Views<NodeView<'_>> {
        self.nodes.ids().map(|id| self.node(id))
    }

    /// Every value that has an id, those inside partitions too.
    pub fn all_values(&self) -> impl Views<ValueView<'_>> {
        self.values.ids().map(|id| self.value(id))
    }

    /// The node with an id of this graph.
    #[inline]
    pub fn node(&self, id: NodeId) -> NodeView<'_> {
        NodeView { graph: self, id }
    }

    /// The value with an id of this graph.
    #[inline]
    pub fn value(&self, id: ValueId) -> ValueView<'_> {
        ValueView { graph: self, id }
    }

    pub(crate) fn node_views<'g>(&'g self, ids: &'g [NodeId]) -> impl Views<NodeView<'g>> {
        ids.iter().map(|&id| self.node(id))
    }

    pub(crate) fn value_views<'g>(&'g self, ids: &'g [ValueId]) -> impl Views<ValueView<'g>> {
        ids.iter().map(|&id| self.value(id))
    }

    pub(crate) fn schedule(&self) -> &[NodeId] {
        &self.schedule
    }

    /// Each scheduled node's position in the schedule.
    pub(crate) fn positions(&self) -> Table<NodeId, u32> {
        let mut positions = self.node_table(0);
        self.schedule.iter().zip(0..).for_each(|(&node, position)| positions[node] = position);
        positions
    }

    /// For each node, whether its results reach an output. On the benchmarks' graphs, petgraph's `Dfs` takes 6 to
    /// 7 times as long as this sweep up the schedule.
    pub(crate) fn live_nodes(&self) -> Table<NodeId, bool> {
        let mut live = self.node_table(false);
        live.set_each(self.outputs().filter_map(ValueView::producer), true);
        for node in self.nodes().rev() {
            if live[node.id] {
                live.set_each(node.reads().filter_map(ValueView::producer), true);
            }
        }
        live
    }

    /// For each value, how many operands of scheduled nodes and outputs of the graph use it.
    pub(crate) fn use_counts(&self) -> Table<ValueId, u32> {
        let mut counts = self.value_table(0);
        self.nodes().flat_map(NodeView::reads).chain(self.outputs()).for_each(|value| counts[value.id] += 1);
        counts
    }

    pub(crate) fn node_table<T: Clone>(&self, item: T) -> Table<NodeId, T> {
        Table::filled(self.nodes.len(), item)
    }

    pub(crate) fn value_table<T: Clone>(&self, item: T) -> Table<ValueId, T> {
        Table::filled(self.values.len(), item)
    }

    /// This graph and then its bodies, at any depth, whether or not their nodes are fused.
    #[doc(hidden)]
    pub fn with_bodies(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let graph = waiting.pop()?;
            let holders = graph.all_nodes().filter(|node| node.has_bodies());
            waiting.extend(holders.flat_map(NodeView::attributes).flat_map(|it| it.value.graphs()).rev());
            Some(graph)
        })
    }

    fn uses(&self) -> &Uses {
        self.uses.get_or_init(|| {
            let mut last_reader = self.value_table(None);
            let mut reads = Vec::with_capacity(self.slots.len() / 2);
            let mut followers = HashMap::<_, Vec<_>>::new();
            for node in self.nodes() {
                for earlier in node.after() {
                    followers.entry(earlier.outermost().id).or_default().push(node.id);
                }
                for value in node.reads() {
                    if last_reader[value.id].replace(node.id) != Some(node.id) {
                        reads.push((value.id, node.id));
                    }
                }
            }
            let mut is_output = self.value_table(false);
            self.outputs.iter().for_each(|&value| is_output[value] = true);
            let reads = reads.iter().map(|&(value, node)| (value.index(), node));
            Uses { readers: Lists::grouped(self.values.len(), reads), is_output, followers }
        })
    }
}

/// An iterator that knows its length, runs from both ends, and is cheap to clone.
pub trait Views<T>: DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone {}

impl<T, I: DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone> Views<T> for I {}
