//! Compiled models, in which a partition is an `EPContext` node that holds its saved kernel.

use std::slice;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::lower::compile_held;
use super::{Backend, KernelCodec, LowerError, foreign};
use crate::format::onnx;
use crate::graph::{Attribute, CONTEXT, CONTEXT_SOURCE};
use crate::graph::{ElemType, Graph, Model, NewNode, NodeId, NodeView, Op, Table, Type, ValueId};
use crate::partition::{Error, Partitioned, Settings, drop_unused};
use crate::property::HookError;
use crate::runtime::kernel::{Kernel, Layout, passed_operands};

/// A model whose kernels need not be compiled again.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The model to write.
    pub model: Model,
    /// How it was cut.
    pub partitioned: Partitioned,
    /// For each backend, how many of its partitions have no saved kernel. Those stay a saved cut.
    pub unsaved: Vec<usize>,
}

/// Partitions `model`, has each backend compile its partitions, and has each kernel [save](Kernel::save)
/// itself. [`lower`](super::lower()) loads such a model without compiling.
///
/// If the settings are strict, a partition with no saved kernel is an error.
pub fn compile_ahead(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<Compiled, LowerError> {
    let mut settings = settings.clone();
    settings.options.will_save = true;
    let mut codecs = Vec::new();
    for backend in backends {
        let codec = KernelCodec::new(&**backend, &settings.options);
        codecs.push(codec.map_err(|error| Error::hook(backend.name(), "compatibility", error))?);
    }
    let (partitioned, kernels) = compile_held(model, backends, &settings)?;

    let mut model = partitioned.model().clone();
    let mut unsaved = vec![0; partitioned.backends().len()];
    let mut contexts = HashMap::new();
    for (number, node) in partitioned.partitions().enumerate() {
        // One that was loaded is in its final form.
        let Some(fusion) = node.fusion().filter(|_| node.saved_kernel().is_none()) else { continue };
        let backend = &partitioned.backends()[fusion.backend()];
        let mut context = None;
        if let Some(kernel) = kernels.of(node) {
            let name = format!("{backend}_{number}");
            let saved = add_context(&mut model.graph, node, &name, &**kernel, &codecs[fusion.backend()]);
            context = saved.map_err(|error| Error::hook(backend, "save", error))?;
        }
        match context {
            Some(context) => contexts.extend([(node.id(), context)]),
            None if settings.strict => {
                let result = node.results().next().map(|value| value.to_string()).unwrap_or_default();
                let cause =
                    format!("backend `{backend}` saved no kernel for the partition that gives {result}");
                return Err(Error::Saved(cause).into());
            }
            None => unsaved[fusion.backend()] += 1,
        }
    }
    replace(&mut model, &contexts, &partitioned.model().graph().live_nodes());
    foreign::check_names(model.graph())?;
    for backend in backends {
        backend.check_compiled(&model).map_err(|error| Error::hook(backend.name(), "save", error))?;
    }
    Ok(Compiled { model, partitioned, unsaved })
}

/// Adds unscheduled nodes that hold the `kernel` of `partition`, if that can be saved.
fn add_context(
    graph: &mut Graph,
    partition: NodeView<'_>,
    name: &str,
    kernel: &dyn Kernel,
    codec: &KernelCodec<'_>,
) -> Result<Option<Vec<NodeId>>, HookError> {
    if let Some(compiled) = kernel.compiled_model() {
        return foreign::add_nodes(graph, partition, compiled).map(Some);
    }
    let Some(ContextNode { inputs, outputs, blob }) = ContextNode::new(partition, kernel, codec)? else {
        return Ok(None);
    };
    if !inputs.iter().chain(&outputs).flatten().all(|&value| may_cross(graph.value(value).ty())) {
        return Ok(None);
    }
    let attributes = ContextNode::attributes(name, onnx::embedded(blob));
    let op = Op::from(CONTEXT);
    graph.import(op.domain(), 1);
    Ok(Some(vec![graph.add_node(NewNode::new(&op, &inputs, &outputs).named(name).with(attributes), &[])]))
}

/// Whether ONNX Runtime's schema lets an `EPContext` node read or give a value of this type.
fn may_cross(ty: &Type) -> bool {
    use ElemType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Unknown};
    let allowed = [Unknown, Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
    matches!(ty, Type::Tensor(..) | Type::Unknown) && allowed.contains(&ty.elem())
}

/// What the `EPContext` node of a partition reads, gives and holds.
pub struct ContextNode {
    /// The operands that the kernel does not own. None is omitted.
    pub inputs: Vec<Option<ValueId>>,
    /// The results that escape. None is omitted.
    pub outputs: Vec<Option<ValueId>>,
    /// The saved kernel.
    pub blob: Bytes,
}

impl ContextNode {
    /// The node for `partition`, if its `kernel` can be saved.
    pub fn new(
        partition: NodeView<'_>,
        kernel: &dyn Kernel,
        codec: &KernelCodec<'_>,
    ) -> Result<Option<Self>, HookError> {
        let mut layout = Layout::default();
        let mut inputs = Vec::new();
        let mut positions = HashMap::new();
        for passed in passed_operands(partition, kernel) {
            layout.operands.push(passed.map(|value| {
                *positions.entry(value.id()).or_insert_with(|| {
                    inputs.push(Some(value.id()));
                    inputs.len() - 1
                })
            }));
        }
        let escaping: HashSet<_> =
            partition.fusion().into_iter().flat_map(|fusion| fusion.outputs()).map(ValueId::from).collect();
        let mut outputs = Vec::new();
        for slot in partition.outputs() {
            let value = slot.map(ValueId::from).filter(|value| escaping.contains(value));
            layout.ports.push(value.map(|_| outputs.len()));
            outputs.extend(value.map(Some));
        }

        Ok(codec.save(kernel, layout)?.map(|blob| Self { inputs, outputs, blob }))
    }

    /// The attributes of a node called `name`. Those of `place` say where its kernel is.
    pub fn attributes(name: &str, place: Vec<Attribute>) -> Vec<Attribute> {
        let mut attributes = vec![
            Attribute::new("source", CONTEXT_SOURCE),
            Attribute::new("partition_name", name),
            Attribute::new("main_context", 1),
        ];
        attributes.extend(place);
        attributes
    }
}

/// Runs each context in place of its partition, and drops the nodes, weights and functions that only those needed.
fn replace(model: &mut Model, contexts: &HashMap<NodeId, Vec<NodeId>>, was_live: &Table<NodeId, bool>) {
    let graph = &mut model.graph;
    let operands = Vec::from_iter(graph.nodes().flat_map(NodeView::reads).map(ValueId::from));
    let steps =
        graph.schedule().iter().flat_map(|node| contexts.get(node).map_or(slice::from_ref(node), |it| it));
    graph.set_schedule(steps.copied().collect());
    // A provider's piece has its own copy of the nodes that fold.
    let is_live = graph.live_nodes();
    graph.unschedule(|node| !is_live[node] && was_live.get(node) != Some(&false));
    drop_unused(graph, &operands);
    // A provider wants static shapes declared, also for outputs that the file left open.
    if graph.nodes().any(|node| node.is_context() && node.saved_kernel().is_none()) {
        model.fixed_dims.get_or_insert_default();
    }
    if !contexts.is_empty() {
        model.drop_unused_functions();
        onnx::mark_compiled(model);
    }
}
