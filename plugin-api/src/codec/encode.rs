//! Flattening graphs and their parts.

use std::ptr;
use std::sync::Arc;

use subgraft::adapter::{NodeRow, Pools, Span, ValueRow};
use subgraft::graph::{
    Arithmetic, Attr, Attribute, Dialect, Dim, Expr, Graph, Id, NodeView, Op, Shape, Source, Tensor, Type,
    ValueView,
};
use subgraft::{FusedNode, Options, Subgraph, adapter};

use super::{Encoder, Few, MXNET_IMPORT, raw_id, weights};
use crate::abi::*;

impl Encoder {
    fn copy<T: Copy>(&self, items: &[T]) -> SubgraftList<T> {
        self.list(items.iter().copied())
    }

    fn gather<T: Copy>(&self, items: impl Iterator<Item = T>) -> SubgraftList<T> {
        self.list(items.collect::<Few<_>>().into_iter())
    }

    pub(super) fn text(&self, text: impl AsRef<[u8]>) -> SubgraftText {
        let copy = self.copy(text.as_ref());
        SubgraftText { data: copy.data.cast(), len: copy.len }
    }

    pub(crate) fn node_ids<'g>(
        &self,
        nodes: impl ExactSizeIterator<Item = NodeView<'g>>,
    ) -> SubgraftList<u32> {
        self.list(nodes.map(|node| raw_id(node.id())))
    }

    fn value_ids<'g>(&self, values: impl ExactSizeIterator<Item = ValueView<'g>>) -> SubgraftList<u32> {
        self.list(values.map(|value| raw_id(value.id())))
    }

    pub(crate) fn graph(&self, graph: &Graph) -> SubgraftGraph {
        let opset = |(domain, version)| SubgraftOpset { domain: self.text(domain), version };
        let dialect = (graph.opsets().dialect() == Dialect::Mxnet).then_some(MXNET_IMPORT);
        let pools = Pools::from(graph);
        let linked =
            graph.all_nodes().filter(|node| node.fusion().is_some() || node.after().next().is_some());
        SubgraftGraph {
            header: SubgraftHeader::of::<SubgraftGraph>(),
            name: self.text(graph.name()),
            opsets: self.gather(dialect.into_iter().chain(graph.opsets().iter()).map(opset)),
            nodes: self.list(graph.all_nodes().map(|view| node(view.into()))),
            values: self.list(graph.all_values().map(|view| value(view.into()))),
            schedule: self.node_ids(graph.nodes()),
            inputs: self.value_ids(graph.inputs()),
            outputs: self.value_ids(graph.outputs()),
            initializers: self.value_ids(graph.initializers()),
            captures: self.value_ids(graph.captures()),
            links: self.gather(linked.map(|node| self.links(node))),
            names: self.text(pools.names),
            slots: self.list(pools.slots.iter().map(|slot| or_none(slot.map(Id::index)))),
            ops: self.ops(pools.ops),
            attributes: self.attributes(pools.attributes.iter()),
            types: self.list(pools.types.iter().map(|ty| self.ty(ty))),
            elements: self.list(pools.elements.iter().map(|elements| self.dims(elements))),
            tensors: self.keep(pools.tensors, weights::lend_all),
            cache: ptr::null_mut(),
        }
    }

    fn links(&self, node: NodeView<'_>) -> SubgraftLinks {
        let fusion = node.fusion().map(|fusion| SubgraftFusion {
            backend: fusion.backend() as u32,
            is_call: fusion.is_call(),
            members: self.node_ids(fusion.members()),
            inputs: self.value_ids(fusion.inputs()),
            outputs: self.value_ids(fusion.outputs()),
        });
        SubgraftLinks {
            node: raw_id(node.id()),
            after: self.gather(node.after().map(|earlier| raw_id(earlier.id()))),
            fusion: self.optional(fusion),
        }
    }

    pub(super) fn optional<T: Copy>(&self, item: Option<T>) -> *const T {
        item.map_or(ptr::null(), |item| self.one(item))
    }

    pub(super) fn op(&self, op: &Op) -> SubgraftOp {
        SubgraftOp { domain: self.text(op.domain()), name: self.text(op.name()) }
    }

    pub(super) fn ops(&self, ops: &[Op]) -> SubgraftList<SubgraftOp> {
        self.list(ops.iter().map(|op| self.op(op)))
    }

    pub(crate) fn tensor(&self, tensor: &Tensor) -> SubgraftTensor {
        self.keep(Arc::new(vec![tensor.clone()]), |kept| weights::lend(&kept[0]))
    }

    fn keep<T>(&self, tensors: Arc<Vec<Tensor>>, lend: impl FnOnce(&[Tensor]) -> T) -> T {
        let lent = lend(&tensors);
        self.tensors.borrow_mut().push(tensors);
        lent
    }

    fn ty(&self, ty: &Type) -> SubgraftType {
        let (kind, item) = match ty {
            Type::Unknown => (SUBGRAFT_TYPE_UNKNOWN, ptr::null()),
            Type::Tensor(_, Shape::Ranked(_)) => (SUBGRAFT_TYPE_TENSOR, ptr::null()),
            Type::Tensor(_, Shape::Unranked) => (SUBGRAFT_TYPE_UNRANKED, ptr::null()),
            Type::Sequence(item) => (SUBGRAFT_TYPE_SEQUENCE, self.one(self.ty(item)).cast_const()),
            Type::Optional(item) => (SUBGRAFT_TYPE_OPTIONAL, self.one(self.ty(item)).cast_const()),
            Type::Opaque => (SUBGRAFT_TYPE_OPAQUE, ptr::null()),
        };
        let dims = self.dims(ty.dims().unwrap_or_default());
        SubgraftType { kind, elem: ty.elem().code(), dims, item }
    }

    fn dims(&self, dims: &[Dim]) -> SubgraftList<SubgraftDim> {
        self.list(dims.iter().map(|dim| {
            let (mut name, mut operands) = (SubgraftText::NULL, SubgraftList::NULL);
            let (kind, value) = match (dim.fixed(), dim.expr()) {
                (Some(length), _) => (SUBGRAFT_DIM_FIXED, length),
                (_, None) => (SUBGRAFT_DIM_UNKNOWN, 0),
                (_, Some(Expr::Fresh(number))) => (SUBGRAFT_DIM_FRESH, (*number).into()),
                (_, Some(Expr::Named(symbol))) => {
                    name = self.text(symbol.as_str());
                    (SUBGRAFT_DIM_NAMED, adapter::namesakes_before(dim).into())
                }
                (_, Some(Expr::Apply(operation, parts))) => {
                    operands = self.dims(parts);
                    (arithmetic_kind(*operation), 0)
                }
            };
            SubgraftDim { kind, value, name, operands: operands.data, operand_count: operands.len }
        }))
    }

    pub(crate) fn attributes<'a>(
        &self,
        attributes: impl ExactSizeIterator<Item = &'a Attribute>,
    ) -> SubgraftList<SubgraftAttribute> {
        self.list(attributes.map(|attribute| self.attribute(attribute)))
    }

    pub(crate) fn attribute(&self, attribute: &Attribute) -> SubgraftAttribute {
        let graphs = attribute.value().graphs().iter().map(|body| self.one(self.graph(body)).cast_const());
        let graphs = self.list(graphs);
        let blank = SubgraftAttribute {
            name: self.text(attribute.name()),
            kind: SUBGRAFT_ATTR_OPAQUE,
            ints: SubgraftList::NULL,
            floats: SubgraftList::NULL,
            strings: SubgraftList::NULL,
            tensor: ptr::null(),
            ty: ptr::null(),
            graphs: graphs.data,
            graph_count: graphs.len,
        };
        let ints = |kind, ints| SubgraftAttribute { kind, ints, ..blank };
        let floats = |kind, floats| SubgraftAttribute { kind, floats, ..blank };
        let strings = |kind, strings| SubgraftAttribute { kind, strings, ..blank };
        match attribute.value() {
            Attr::Int(int) => ints(SUBGRAFT_ATTR_INT, self.copy(&[*int])),
            Attr::Ints(list) => ints(SUBGRAFT_ATTR_INTS, self.copy(list)),
            Attr::Float(float) => floats(SUBGRAFT_ATTR_FLOAT, self.copy(&[*float])),
            Attr::Floats(list) => floats(SUBGRAFT_ATTR_FLOATS, self.copy(list)),
            Attr::String(text) => strings(SUBGRAFT_ATTR_STRING, self.copy(&[self.share(text)])),
            Attr::Strings(list) => strings(SUBGRAFT_ATTR_STRINGS, self.texts(list)),
            Attr::Reference(name) => strings(SUBGRAFT_ATTR_REFERENCE, self.texts(&[name.as_str()])),
            Attr::Tensor(tensor) => SubgraftAttribute {
                kind: SUBGRAFT_ATTR_TENSOR,
                tensor: self.one(self.tensor(tensor)),
                ..blank
            },
            Attr::Type(ty) => {
                SubgraftAttribute { kind: SUBGRAFT_ATTR_TYPE, ty: self.one(self.ty(ty)), ..blank }
            }
            Attr::Graph(_) => SubgraftAttribute { kind: SUBGRAFT_ATTR_GRAPH, ..blank },
            Attr::Graphs(_) => SubgraftAttribute { kind: SUBGRAFT_ATTR_GRAPHS, ..blank },
            _ => blank,
        }
    }

    pub(crate) fn texts(&self, texts: &[impl AsRef<[u8]>]) -> SubgraftList<SubgraftText> {
        self.list(texts.iter().map(|text| self.text(text)))
    }

    /// `subgraph`, whose graph is flattened as `graph`.
    pub(crate) fn subgraph(&self, subgraph: &Subgraph<'_>, graph: *const SubgraftGraph) -> SubgraftSubgraph {
        let capture = |(name, node): (&str, NodeView<'_>)| SubgraftCapture {
            name: self.text(name),
            node: raw_id(node.id()),
        };
        let size = |(name, length)| SubgraftSize { name: self.text(name), length };
        SubgraftSubgraph {
            header: SubgraftHeader::of::<SubgraftSubgraph>(),
            graph,
            index: subgraph.index(),
            nodes: self.node_ids(subgraph.nodes()),
            inputs: self.value_ids(subgraph.inputs()),
            outputs: self.value_ids(subgraph.outputs()),
            pattern: subgraph.pattern().map_or(SubgraftText::NULL, |name| self.text(name)),
            captures: self.gather(subgraph.captures().map(capture)),
            token: subgraph.token(),
            private_outputs: self.value_ids(subgraph.private_outputs()),
            sizes: self.list(subgraph.sizes().named().map(size)),
        }
    }

    pub(crate) fn fused_node(&self, node: &FusedNode) -> SubgraftFusedNode {
        let operator = node.operator.as_deref();
        SubgraftFusedNode {
            header: SubgraftHeader::of::<SubgraftFusedNode>(),
            op: self.optional(operator.map(|operator| self.op(&operator.op))),
            opset: operator.map_or(0, |operator| operator.opset),
            ports: operator.map_or(0, |operator| operator.ports),
            attributes: self.attributes(node.attributes.iter()),
        }
    }

    pub(crate) fn options(&self, options: &Options) -> SubgraftList<SubgraftOption> {
        let option = |(key, value)| SubgraftOption { key: self.text(key), value: self.text(value) };
        self.list(options.peek().map(option))
    }
}

#[inline]
fn node(row: NodeRow) -> SubgraftNode {
    let [inputs, captured, outputs, end] = row.slots;
    SubgraftNode {
        op: row.op as u32,
        name: span(row.name),
        inputs: SubgraftSpan { start: inputs, end: captured },
        outputs: SubgraftSpan { start: outputs, end },
        attributes: span(row.attributes),
        owner: or_none(row.owner.map(Id::index)),
        original: or_none(row.original.map(Id::index)),
    }
}

#[inline]
fn value(row: ValueRow) -> SubgraftValue {
    let (source, producer) = match row.source {
        Source::Input => (SUBGRAFT_SOURCE_INPUT, SUBGRAFT_NONE),
        Source::Initializer => (SUBGRAFT_SOURCE_INITIALIZER, SUBGRAFT_NONE),
        Source::Capture => (SUBGRAFT_SOURCE_CAPTURE, SUBGRAFT_NONE),
        Source::Node(node) => (SUBGRAFT_SOURCE_NODE, raw_id(node)),
    };
    SubgraftValue {
        name: span(row.name),
        ty: row.ty as u32,
        stored: or_none(row.tensor),
        elements: or_none(row.elements),
        producer,
        source,
        has_generated_name: row.has_generated_name,
    }
}

fn span(Span { start, end }: Span) -> SubgraftSpan {
    SubgraftSpan { start, end }
}

fn or_none(position: Option<usize>) -> u32 {
    position.map_or(SUBGRAFT_NONE, |position| position as u32)
}

pub(super) fn arithmetic_kind(operation: Arithmetic) -> u32 {
    match operation {
        Arithmetic::Add => SUBGRAFT_DIM_ADD,
        Arithmetic::Mul => SUBGRAFT_DIM_MUL,
        Arithmetic::FloorDiv => SUBGRAFT_DIM_FLOOR_DIV,
        Arithmetic::Min => SUBGRAFT_DIM_MIN,
        Arithmetic::Max => SUBGRAFT_DIM_MAX,
        Arithmetic::Broadcast => SUBGRAFT_DIM_BROADCAST,
        Arithmetic::Or => SUBGRAFT_DIM_OR,
    }
}
