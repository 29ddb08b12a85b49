//! Rebuilding graphs and their parts.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "nearly every line reads a pointer, under the codec's one contract"
)]

use std::sync::Arc;

use bytes::Bytes;
use subgraft::adapter::{self, Mirror, MirrorPools, NodeRow, Span, ValueRow};
use subgraft::graph::{
    Arithmetic, Attr, Attribute, Dialect, Dim, ElemType, Graph, Op, Opsets, Shape, Source, Tensor, Type,
};
use subgraft::{FusedNode, Options};

use super::encode::arithmetic_kind;
use super::{MXNET_IMPORT, id, optional_id, terms, weights};
use crate::abi::*;

/// Reads what the other side has flattened.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Decoder {
    /// Copies tensors, and takes no graphs.
    InHost,
    /// Shares tensors, and trusts graphs to be valid.
    InPlugin,
}

impl Decoder {
    /// The host's graph, with the same ids. Unlike its clones, it must not outlive `graph`.
    pub(crate) unsafe fn graph(graph: &SubgraftGraph) -> Graph {
        let mut imports = graph.opsets.get().iter().map(|it| (it.domain.get(), it.version)).peekable();
        let dialect =
            if imports.next_if_eq(&MXNET_IMPORT).is_some() { Dialect::Mxnet } else { Dialect::Onnx };
        let opsets = Opsets::new(dialect, imports);
        let (names, attributes) = (ReadOnly(graph.names), ReadOnly(graph.attributes));
        let attribute = |flat| Self::InPlugin.attribute(flat).expect("the host's attributes are whole");
        let tensors = ReadOnly(graph.tensors);
        let pools = MirrorPools {
            names: Box::new(move || names.read().get().into()),
            slots: graph.slots.get().iter().map(|&raw| optional_id(raw)).collect(),
            ops: terms::ops(graph.ops),
            attributes: Box::new(move || attributes.read().get().iter().map(attribute).collect()),
            types: graph.types.get().iter().map(|flat| ty(flat)).collect(),
            elements: graph.elements.get().iter().map(|&elements| dims(elements)).collect(),
            tensor_count: graph.tensors.len,
            tensor: Box::new(move |index| weights::share(&(tensors.read().get)(tensors.read().data, index))),
        };
        let mut mirror = Mirror::new(graph.name.get(), opsets, pools);
        mirror.values(graph.values.get().iter().map(value));
        mirror.nodes(graph.nodes.get().iter().map(move |flat| node(flat, attributes.read().get())));
        for links in graph.links.get() {
            mirror.order(id(links.node), ids(links.after).collect());
            if let Some(fusion) = links.fusion.as_ref() {
                let ports = [ids(fusion.inputs), ids(fusion.outputs)];
                mirror.fusion(id(links.node), (fusion.backend, fusion.is_call), ids(fusion.members), ports);
            }
        }
        let lists = [graph.inputs, graph.outputs, graph.initializers, graph.captures];
        mirror.finish(ids(graph.schedule).collect(), lists.map(|list| ids(list).collect()))
    }

    pub(crate) unsafe fn options(options: SubgraftList<SubgraftOption>) -> Options {
        options.get().iter().map(|option| (option.key.get().into(), option.value.get().into())).collect()
    }

    pub(crate) unsafe fn tensor(self, tensor: *const SubgraftTensor) -> Result<Tensor, String> {
        let flat = tensor.as_ref().ok_or("a tensor is NULL")?;
        if self == Self::InPlugin { Ok(weights::share(flat)) } else { weights::copy(flat) }
    }

    pub(crate) unsafe fn attribute(self, flat: &SubgraftAttribute) -> Result<Attribute, String> {
        let name = flat.name.lossy();
        let value = self.attr(flat).map_err(|fault| format!("in the attribute {name:?}, {fault}"))?;
        Ok(Attribute::new(&name, value))
    }

    unsafe fn attr(self, flat: &SubgraftAttribute) -> Result<Attr, String> {
        const MISSING: &str = "the value is missing";
        let mut strings = flat.strings.get().iter().map(|text| Bytes::copy_from_slice(text.bytes()));
        let graphs = SubgraftList { data: flat.graphs, len: flat.graph_count }.get();
        let mut graphs = graphs.iter().map(|&graph| Self::graph(&*graph));
        Ok(match flat.kind {
            SUBGRAFT_ATTR_INT => Attr::Int(*flat.ints.get().first().ok_or(MISSING)?),
            SUBGRAFT_ATTR_INTS => Attr::Ints(flat.ints.get().to_vec()),
            SUBGRAFT_ATTR_FLOAT => Attr::Float(*flat.floats.get().first().ok_or(MISSING)?),
            SUBGRAFT_ATTR_FLOATS => Attr::Floats(flat.floats.get().to_vec()),
            SUBGRAFT_ATTR_STRING => Attr::String(strings.next().ok_or(MISSING)?),
            SUBGRAFT_ATTR_STRINGS => Attr::Strings(strings.collect()),
            SUBGRAFT_ATTR_REFERENCE => {
                Attr::Reference(flat.strings.get().first().ok_or(MISSING)?.lossy().into())
            }
            SUBGRAFT_ATTR_TENSOR => Attr::Tensor(self.tensor(flat.tensor)?),
            SUBGRAFT_ATTR_TYPE => Attr::Type(ty(flat.ty)),
            kind if self == Self::InHost => return Err(format!("the kind {kind} cannot be set")),
            SUBGRAFT_ATTR_GRAPH => graphs.next().ok_or(MISSING)?.into(),
            SUBGRAFT_ATTR_GRAPHS => Attr::Graphs(graphs.collect()),
            _ => Attr::Opaque,
        })
    }

    pub(crate) unsafe fn fused_node(self, flat: &SubgraftFusedNode) -> Result<FusedNode, String> {
        let operator = |name| FusedNode::operator(op(name), flat.opset, flat.ports);
        let mut node = flat.op.as_ref().map_or_else(FusedNode::call, operator);
        for attribute in flat.attributes.get() {
            node.set(self.attribute(attribute)?);
        }
        Ok(node)
    }
}

/// A part of the host's graph, which nothing changes.
#[derive(Clone, Copy)]
struct ReadOnly<T>(T);

// SAFETY: the header lets any thread read a graph while a hook has it.
unsafe impl<T> Send for ReadOnly<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for ReadOnly<T> {}

impl<T> ReadOnly<T> {
    fn read(self) -> T {
        self.0
    }
}

pub(crate) unsafe fn ids<I: subgraft::graph::Id>(list: SubgraftList<u32>) -> impl Iterator<Item = I> {
    list.get().iter().map(|&raw| id(raw))
}

#[inline]
fn value(flat: &SubgraftValue) -> ValueRow {
    let position = |raw| (raw != SUBGRAFT_NONE).then_some(raw as usize);
    ValueRow {
        name: span(flat.name),
        has_generated_name: flat.has_generated_name,
        source: match flat.source {
            SUBGRAFT_SOURCE_NODE => Source::Node(id(flat.producer)),
            SUBGRAFT_SOURCE_INITIALIZER => Source::Initializer,
            SUBGRAFT_SOURCE_CAPTURE => Source::Capture,
            _ => Source::Input,
        },
        ty: flat.ty as usize,
        tensor: position(flat.stored),
        elements: position(flat.elements),
    }
}

#[inline]
fn node(flat: &SubgraftNode, attributes: &[SubgraftAttribute]) -> NodeRow {
    NodeRow {
        op: flat.op as usize,
        name: span(flat.name),
        slots: [flat.inputs.start, flat.inputs.end, flat.outputs.start, flat.outputs.end],
        attributes: span(flat.attributes),
        has_bodies: attributes[flat.attributes.range()].iter().any(|attribute| attribute.graph_count > 0),
        owner: optional_id(flat.owner),
        original: optional_id(flat.original),
    }
}

fn span(SubgraftSpan { start, end }: SubgraftSpan) -> Span {
    Span { start, end }
}

pub(crate) unsafe fn op(op: &SubgraftOp) -> Op {
    Op::new(&op.domain.lossy(), &op.name.lossy())
}

unsafe fn ty(flat: *const SubgraftType) -> Type {
    let Some(flat) = flat.as_ref() else { return Type::Unknown };
    let elem = ElemType::from_code(flat.elem.into());
    match flat.kind {
        SUBGRAFT_TYPE_TENSOR => Type::Tensor(elem, Shape::Ranked(dims(flat.dims))),
        SUBGRAFT_TYPE_UNRANKED => Type::Tensor(elem, Shape::Unranked),
        SUBGRAFT_TYPE_SEQUENCE => Type::Sequence(ty(flat.item).into()),
        SUBGRAFT_TYPE_OPTIONAL => Type::Optional(ty(flat.item).into()),
        SUBGRAFT_TYPE_OPAQUE => Type::Opaque,
        _ => Type::Unknown,
    }
}

pub(crate) unsafe fn dims(list: SubgraftList<SubgraftDim>) -> Arc<[Dim]> {
    use Arithmetic::{Add, Broadcast, FloorDiv, Max, Min, Mul, Or};
    let dim = |flat: &SubgraftDim| match flat.kind {
        SUBGRAFT_DIM_FIXED => Dim::Fixed(flat.value),
        SUBGRAFT_DIM_NAMED => adapter::named_dim(&flat.name.lossy(), flat.value as u32),
        SUBGRAFT_DIM_FRESH => adapter::fresh_dim(flat.value as u32),
        kind => {
            let mut operations = [Add, Mul, FloorDiv, Min, Max, Broadcast, Or].into_iter();
            let operation = operations.find(|&operation| arithmetic_kind(operation) == kind);
            let operands = SubgraftList { data: flat.operands, len: flat.operand_count };
            operation.map_or(Dim::Unknown, |it| adapter::applied_dim(it, dims(operands).to_vec()))
        }
    };
    list.get().iter().map(dim).collect()
}
