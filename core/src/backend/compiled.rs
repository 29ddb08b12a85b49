//! Compiled models, in which a partition is an `EPContext` node that holds its saved kernel.

use std::sync::Arc;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::lower::compile_held;
use super::{Backend, KernelCodec, Layout, LowerError};
use crate::format::onnx;
use crate::graph::{Attribute, CONTEXT, CONTEXT_SOURCE};
use crate::graph::{Graph, Model, NewNode, NodeId, NodeView, Op, ValueId};
use crate::partition::{Error, Partitioned, Settings, drop_unused};
use crate::property::HookError;
use crate::runtime::Kernel;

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
    let (partitioned, kernels) = compile_held(model, backends, settings)?;
    let mut model = partitioned.model().clone();
    let mut unsaved = vec![0; partitioned.backends().len()];
    let mut codecs = Vec::new();
    for backend in backends {
        let codec = KernelCodec::new(&**backend, &settings.options);
        codecs.push(codec.map_err(|error| Error::hook(backend.name(), "compatibility", error))?);
    }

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
            Some(context) => drop(contexts.insert(node.id(), context)),
            None if settings.strict => {
                let cause = format!("backend `{backend}` has no kernel that saves itself for {node}");
                return Err(Error::Saved(cause).into());
            }
            None => unsaved[fusion.backend()] += 1,
        }
    }
    replace(&mut model, &contexts);
    Ok(Compiled { model, partitioned, unsaved })
}

/// Adds an unscheduled node that holds the `kernel` of `partition`, if that can be saved.
fn add_context(
    graph: &mut Graph,
    partition: NodeView<'_>,
    name: &str,
    kernel: &dyn Kernel,
    codec: &KernelCodec<'_>,
) -> Result<Option<NodeId>, HookError> {
    let Some(ContextNode { inputs, outputs, blob }) = ContextNode::new(partition, kernel, codec)? else {
        return Ok(None);
    };
    let attributes = ContextNode::attributes(name, onnx::embedded(blob));
    let op = Op::from(CONTEXT);
    graph.import(op.domain(), 1);
    Ok(Some(graph.add_node(NewNode::new(&op, &inputs, &outputs).named(name).with(attributes), &[])))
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
        let owns_weights = kernel.owns_weights();
        let mut layout = Layout::default();
        let mut inputs = Vec::new();
        let mut positions = HashMap::new();
        for slot in partition.inputs() {
            let passed = slot.filter(|value| !owns_weights || value.constant().is_none());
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

/// Runs each context in place of its partition, and drops the weights and functions that only those needed.
fn replace(model: &mut Model, contexts: &HashMap<NodeId, NodeId>) {
    let graph = &mut model.graph;
    let operands = contexts.keys().flat_map(|&partition| graph.node(partition).reads());
    let operands = Vec::from_iter(operands.map(ValueId::from));
    graph.set_schedule(graph.schedule().iter().map(|node| *contexts.get(node).unwrap_or(node)).collect());
    drop_unused(graph, &operands);
    if !contexts.is_empty() {
        model.drop_unused_functions();
        onnx::mark_compiled(model);
    }
}
