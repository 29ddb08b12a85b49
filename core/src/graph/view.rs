//! Borrowed, read-only views of nodes and values.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;

use super::{
    Attr, Attribute, Dim, FactId, FusionData, Graph, Id, NodeData, NodeId, Op, OpId, Source, Tensor, Type,
    ValueId, Views, schema,
};

// The runs of a node's slots, each as two positions in its `bounds`.
pub(super) const INPUTS: Range<usize> = 0..1;
pub(super) const CAPTURED: Range<usize> = 1..2;
pub(super) const OUTPUTS: Range<usize> = 2..3;

/// A node. It has any number of outputs, and no type of its own.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{self}")]
pub struct NodeView<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: NodeId,
}

/// A value: what flows along the edges.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{self}")]
pub struct ValueView<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: ValueId,
}

/// A graph that a node holds in an attribute.
#[derive(Clone, Copy)]
pub struct Body<'g> {
    /// The attribute's name, such as `then_branch`.
    pub attribute: &'g str,
    /// The body itself.
    pub graph: &'g Graph,
    outer: &'g Graph,
    captured: &'g [Option<ValueId>],
}

/// What a fused node stands for.
#[derive(Clone, Copy)]
pub struct Fusion<'g> {
    graph: &'g Graph,
    data: &'g FusionData,
}

impl<'g> NodeView<'g> {
    /// The node's id.
    pub fn id(self) -> NodeId {
        self.id
    }

    /// The graph that holds it.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The name, which may be empty or shared with other nodes.
    pub fn name(self) -> &'g str {
        &self.graph.names[self.graph.details[self.id].name.range()]
    }

    /// What to call the node: its name or, failing that, its first output's.
    pub fn label(self) -> &'g str {
        match self.name() {
            "" => self.results().next().map_or("", ValueView::name),
            name => name,
        }
    }

    /// The operator.
    #[inline]
    pub fn op(self) -> &'g Op {
        &self.graph.ops[self.data().op]
    }

    #[inline]
    pub(crate) fn op_id(self) -> OpId {
        self.data().op
    }

    /// The imported version of the operator's domain.
    pub fn opset(self) -> Option<i64> {
        self.graph.opsets.version(self.op().domain())
    }

    /// The input slots. An omitted optional input keeps its slot.
    #[inline]
    pub fn inputs(self) -> impl Views<Option<ValueView<'g>>> {
        self.slots(INPUTS).iter().map(move |slot| slot.map(|id| self.graph.value(id)))
    }

    /// The output slots. An omitted optional output keeps its slot.
    #[inline]
    pub fn outputs(self) -> impl Views<Option<ValueView<'g>>> {
        self.slots(OUTPUTS).iter().map(move |slot| slot.map(|id| self.graph.value(id)))
    }

    /// The value in an input slot.
    #[inline]
    pub fn input(self, slot: usize) -> Option<ValueView<'g>> {
        Some(self.graph.value((*self.slots(INPUTS).get(slot)?)?))
    }

    /// The value in an output slot.
    #[inline]
    pub fn output(self, slot: usize) -> Option<ValueView<'g>> {
        Some(self.graph.value((*self.slots(OUTPUTS).get(slot)?)?))
    }

    /// Every value that the node reads, with repeats: its inputs, then what its bodies capture.
    #[inline]
    pub fn reads(self) -> impl DoubleEndedIterator<Item = ValueView<'g>> + Clone {
        self.slots(INPUTS.start..CAPTURED.end)
            .iter()
            .filter_map(move |slot| slot.map(|id| self.graph.value(id)))
    }

    /// Every value that the node defines.
    #[inline]
    pub fn results(self) -> impl DoubleEndedIterator<Item = ValueView<'g>> + Clone {
        self.outputs().flatten()
    }

    /// The nodes that must run before this one, although it reads nothing of theirs.
    #[inline]
    pub fn after(self) -> impl Iterator<Item = NodeView<'g>> + Clone {
        self.graph.node_views(self.graph.after.get(&self.id).map_or(&[], Vec::as_slice))
    }

    /// The scheduled nodes that a scheduled node directly depends on, with repeats.
    #[inline]
    pub fn predecessors(self) -> impl Iterator<Item = NodeView<'g>> + Clone {
        self.reads().filter_map(ValueView::producer).chain(self.after().map(Self::outermost))
    }

    /// All attributes.
    pub fn attributes(self) -> &'g [Attribute] {
        let range = self.graph.details[self.id].attributes.range();
        // A node with none leaves a deferred pool unread.
        if range.is_empty() { &[] } else { &self.graph.attributes[range] }
    }

    /// Equal for two nodes of one graph that have no attributes, or [share](Graph::share_attributes) them.
    #[inline]
    pub(crate) fn attributes_id(self) -> u64 {
        let span = self.graph.details[self.id].attributes;
        if span.range().is_empty() { 0 } else { u64::from(span.start) << 32 | u64::from(span.end) }
    }

    /// The value of the attribute `name`, if the node sets it.
    pub fn attr(self, name: &str) -> Option<&'g Attr> {
        self.attributes().iter().find(|attribute| attribute.name == name).map(Attribute::value)
    }

    /// The value of the attribute `name` or, if the node omits it, ONNX's default at the node's opset.
    ///
    /// There is none if the default depends on the operands, as that of `strides` does. Outside the standard
    /// domain, few defaults are known.
    pub fn attr_or_default(self, name: &str) -> Option<&'g Attr> {
        let known = || self.graph.schemas[self.data().op].get_or_init(|| schema::known(self.op()));
        self.attr(name).or_else(|| schema::default_among(known(), self.opset()?, name))
    }

    /// Whether the node holds graphs, as `If`, `Loop` and `Scan` do.
    #[inline]
    pub fn has_bodies(self) -> bool {
        self.data().has_bodies
    }

    /// The graphs that the node holds.
    pub fn bodies(self) -> impl Iterator<Item = Body<'g>> {
        let mut rest = self.slots(CAPTURED);
        let graphs =
            self.attributes().iter().flat_map(|a| a.value.graphs().iter().map(|graph| (a.name(), graph)));
        graphs.map(move |(attribute, graph)| {
            let captured;
            (captured, rest) = rest.split_at(graph.captures.len());
            Body { attribute, graph, outer: self.graph, captured }
        })
    }

    /// Whether this is a `Constant` node. Those need no support and join no partition.
    #[inline]
    pub fn is_constant(self) -> bool {
        self.data().is_constant
    }

    /// What the node stands for, if partitioning made it.
    #[inline]
    pub fn fusion(self) -> Option<Fusion<'g>> {
        self.data().fusion.map(|id| Fusion { graph: self.graph, data: &self.graph.fusions[id] })
    }

    /// The original nodes that this one stands for, through any depth of fusion: itself, unless it is fused.
    pub fn leaves(self) -> impl Iterator<Item = Self> {
        self.unfold(Self::fusion)
    }

    /// What the node stands for, if it is a partition that runs its members.
    pub(crate) fn call(self) -> Option<Fusion<'g>> {
        self.fusion().filter(|fusion| fusion.is_call())
    }

    /// The nodes that run for this one, through any depth of calls: itself, unless it is a call.
    pub(crate) fn steps(self) -> impl Iterator<Item = Self> + Clone {
        self.unfold(Self::call)
    }

    /// The nodes that run in its bodies, at any depth, with each fused one replaced by its leaves.
    pub(crate) fn inner_nodes(self) -> impl Iterator<Item = Self> {
        self.bodies().flat_map(|body| body.graph.with_bodies()).flat_map(Graph::nodes).flat_map(Self::leaves)
    }

    /// Replaces this node by its members, and so on, wherever `open` gives a fusion.
    fn unfold(self, open: impl Fn(Self) -> Option<Fusion<'g>> + Clone) -> impl Iterator<Item = Self> + Clone {
        let (mut next, mut stack) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            loop {
                let node = next.take().or_else(|| stack.pop())?;
                let Some(fusion) = open(node) else { return Some(node) };
                stack.extend(fusion.members().rev());
            }
        })
    }

    /// The node of which this one is a copy, made for a [`Unit`](crate::Unit); otherwise itself.
    pub fn original(self) -> Self {
        self.graph.details[self.id].original.map_or(self, |id| self.graph.node(id))
    }

    /// The fused node that took this one.
    #[inline]
    pub fn owner(self) -> Option<Self> {
        self.data().owner.map(|id| self.graph.node(id))
    }

    /// The last of the node's owners, or the node itself if it has none.
    pub fn outermost(mut self) -> Self {
        while let Some(owner) = self.owner() {
            self = owner;
        }
        self
    }

    /// The node's record in its file; empty for one that was made here.
    pub(crate) fn carried(self) -> &'g Bytes {
        static NONE: Bytes = Bytes::new();
        self.graph.records.get(self.id).unwrap_or(&NONE)
    }

    /// Whether its operands or attributes differ from its carried record. Says nothing of its bodies.
    pub(crate) fn is_edited(self) -> bool {
        self.data().edited
    }

    #[inline]
    fn data(self) -> &'g NodeData {
        &self.graph.nodes[self.id]
    }

    #[inline]
    pub(super) fn slots(self, run: Range<usize>) -> &'g [Option<ValueId>] {
        let bounds = &self.data().bounds;
        &self.graph.slots[bounds[run.start] as usize..bounds[run.end] as usize]
    }
}

impl<'g> ValueView<'g> {
    /// The value's id.
    pub fn id(self) -> ValueId {
        self.id
    }

    /// The name. Identity is [`id`](Self::id), never the name.
    pub fn name(self) -> &'g str {
        &self.graph.names[self.graph.values[self.id].name.range()]
    }

    /// What is known of the value's type.
    #[inline]
    pub fn ty(self) -> &'g Type {
        &self.graph.types[self.graph.values[self.id].ty]
    }

    /// The elements of a small tensor of whole numbers, row-major, as far as
    /// [inference](crate::infer::infer) knows them. A boolean is 0 or 1.
    #[inline]
    pub fn elements(self) -> Option<&'g [Dim]> {
        self.graph.values[self.id].elements.map(|id| &*self.graph.elements[id])
    }

    #[inline]
    pub(crate) fn fact_id(self) -> FactId {
        let data = &self.graph.values[self.id];
        FactId(data.ty, data.elements)
    }

    /// Where the value comes from.
    #[inline]
    pub fn source(self) -> Source {
        self.graph.sources[self.id]
    }

    /// The node that computes it.
    #[inline]
    pub fn producer(self) -> Option<NodeView<'g>> {
        if let Source::Node(id) = self.source() { Some(self.graph.node(id)) } else { None }
    }

    /// The contents of a constant. An initializer that a caller may override is not a constant.
    #[inline]
    pub fn constant(self) -> Option<&'g Tensor> {
        self.stored().filter(|_| self.source() != Source::Input)
    }

    /// The contents of a constant, or the default of an input.
    #[inline]
    pub fn stored(self) -> Option<&'g Tensor> {
        self.graph.values[self.id].tensor.map(|id| &self.graph.tensors[id])
    }

    /// The scheduled nodes that read it, once each, in running order.
    #[inline]
    pub fn readers(self) -> impl Views<NodeView<'g>> {
        // A value that is newer than the index has no scheduled reader yet.
        let readers = &self.graph.uses().readers;
        self.graph.node_views(if self.id.index() < readers.len() { &readers[self.id.index()] } else { &[] })
    }

    pub(crate) fn is_unused_constant(self) -> bool {
        self.constant().is_some() && self.readers().len() == 0 && !self.is_output()
    }

    /// Whether it is an output of the graph.
    #[inline]
    pub fn is_output(self) -> bool {
        self.graph.uses().is_output.get(self.id) == Some(&true)
    }

    /// Whether the name is only a hint, which a writer must make unique.
    pub(crate) fn has_generated_name(self) -> bool {
        self.graph.values[self.id].generated
    }
}

impl<'g> Body<'g> {
    /// The outer value behind each of the body's [captures](Graph::captures).
    pub fn captured(self) -> impl Iterator<Item = ValueView<'g>> {
        self.captured.iter().flatten().map(|&id| self.outer.value(id))
    }
}

impl<'g> Fusion<'g> {
    /// The position of the backend that took the nodes, in priority order.
    pub fn backend(self) -> usize {
        self.data.backend as usize
    }

    /// The nodes that were fused, in running order. Some may be fused nodes themselves.
    pub fn members(self) -> impl Views<NodeView<'g>> {
        self.graph.node_views(&self.graph.members[self.data.members.range()])
    }

    /// The distinct outside values that the members read, whatever the input hook made of them.
    pub fn inputs(self) -> impl Views<ValueView<'g>> {
        self.graph.value_views(&self.graph.ports[self.data.inputs.range()])
    }

    /// The distinct values that escape the members, whatever the output hook made of them.
    pub fn outputs(self) -> impl Views<ValueView<'g>> {
        self.graph.value_views(&self.graph.ports[self.data.outputs.range()])
    }

    /// Whether the node runs its members. Otherwise it is an operator that replaces them.
    pub fn is_call(self) -> bool {
        self.data.is_call
    }
}

macro_rules! identity {
    ($view:ident, $id:ident) => {
        impl PartialEq for $view<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.id == other.id && std::ptr::eq(self.graph, other.graph)
            }
        }

        impl Eq for $view<'_> {}

        impl From<$view<'_>> for $id {
            fn from(view: $view<'_>) -> Self {
                view.id
            }
        }
    };
}

identity!(NodeView, NodeId);
identity!(ValueView, ValueId);

/// Writes a name from a model so that it cannot drive a terminal.
fn quote(f: &mut fmt::Formatter<'_>, name: &str, id: impl fmt::Debug) -> fmt::Result {
    if name.is_empty() { write!(f, "{id:?}") } else { write!(f, "`{}`", name.escape_debug()) }
}

impl fmt::Display for NodeView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        quote(f, self.label(), self.id)?;
        write!(f, " ({})", self.op().to_string().escape_debug())
    }
}

impl fmt::Display for ValueView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        quote(f, self.name(), self.id)?;
        match self.ty() {
            Type::Unknown => Ok(()),
            ty => write!(f, " ({})", ty.to_string().escape_debug()),
        }
    }
}
