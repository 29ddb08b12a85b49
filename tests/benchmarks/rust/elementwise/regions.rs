//! The regions to measure, each with the inputs that it gets in its model.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use ort::environment::Environment;
use ort::memory::Allocator;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::{DynValue, Tensor};
use subgraft::format::onnx;
use subgraft::graph::{ElemType, NodeId, Type, ValueId};
use subgraft::runtime::{Array, ArrayView};
use subgraft::{Model, NodeView, Settings, ValueView};
use subgraft_backends::elementwise::Elementwise;

use crate::Result;

/// Reshapes do not count, since they do no work in ONNX Runtime.
const MIN_NODES: usize = 4;
const RESHAPES: &[&str] = &["Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"];
/// These tie a region to its shapes, as reshapes do.
const RIGID: &[&str] =
    &["Transpose", "Expand", "Slice", "Split", "Gather", "Concat", "Pad", "InstanceNormalization"];

#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) model: Model,
    pub(crate) inputs: Vec<Array>,
}

/// Every region of the model at `path`, which has its inputs beside it.
pub(crate) fn of(path: &Path, environment: &Environment) -> Result<Vec<Region>> {
    let mut settings = Settings::default();
    settings.bodies = false;
    let partitioned = subgraft::partition(onnx::read(path)?, &[Arc::new(Elementwise)], &settings)?;
    let model = partitioned.model();
    let is_large = |call: &NodeView<'_>| {
        call.leaves().filter(|&node| !is_reshape(node) && !node.is_constant()).count() >= MIN_NODES
    };
    let extracts = Vec::from_iter(partitioned.partitions().filter(is_large).map(|call| extract(model, call)));
    let mut wanted = Vec::from_iter(extracts.iter().flat_map(|extract| extract.inputs.iter().copied()));
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    wanted.sort();
    wanted.dedup();

    let nodes: Vec<NodeId> = model.graph().nodes().map(|node| node.id()).collect();
    let probe = onnx::to_bytes(&model.extract(&nodes, &wanted).model)?;
    let builder = Session::builder(environment)?.with_optimization_level(GraphOptimizationLevel::Disable);
    let mut session = builder.map_err(<ort::Error>::from)?.commit_from_memory(&probe)?;
    let mut feeds = Vec::new();
    for (name, array) in subgraft_driver::numpy::read_npz(&path.with_extension("inputs.npz"))? {
        if session.inputs().iter().any(|input| input.name() == name) {
            feeds.push((name, feed(array.view()?)?));
        }
    }
    let values = session.run(feeds)?;
    let input = |&value: &ValueId| {
        let value = model.graph().value(value);
        let tensor = &values[value.name()];
        Ok(match value.ty().elem() {
            ElemType::I64 => {
                tensor.try_extract_tensor::<i64>().map(|(dims, all)| Array::new(dims, all))??
            }
            ElemType::I32 => {
                tensor.try_extract_tensor::<i32>().map(|(dims, all)| Array::new(dims, all))??
            }
            ElemType::Bool => {
                let (dims, flags) = tensor.try_extract_tensor::<bool>()?;
                let bytes = Vec::from_iter(flags.iter().map(|&flag| u8::from(flag)));
                ArrayView::new(ElemType::Bool, dims, &bytes)?.to_array()?
            }
            _ => tensor.try_extract_tensor::<f32>().map(|(dims, all)| Array::new(dims, all))??,
        })
    };
    let region = |extract: subgraft::graph::Extract| {
        Ok(Region { inputs: extract.inputs.iter().map(input).collect::<Result<_>>()?, model: extract.model })
    };
    extracts.into_iter().map(region).collect()
}

/// The partition without the reshapes at its end: as outputs, they would cost ONNX Runtime a copy that they do not
/// cost it in the model.
fn extract(model: &Model, call: NodeView<'_>) -> subgraft::graph::Extract {
    let mut outputs = HashSet::<ValueId>::from_iter(call.results().map(ValueId::from));
    let mut read = HashSet::new();
    let mut nodes = Vec::new();
    for node in Vec::from_iter(call.leaves()).into_iter().rev() {
        let result = node.output(0).map(ValueId::from).filter(|_| is_reshape(node));
        if result.is_some_and(|result| outputs.remove(&result)) {
            outputs.extend(node.input(0).map(ValueId::from));
        }
        if result.is_none_or(|result| read.contains(&result)) {
            read.extend(node.reads().map(ValueId::from));
            nodes.push(node);
        }
    }
    nodes.reverse();
    let results = nodes.iter().flat_map(|node| node.results()).map(ValueId::from);
    let outputs = Vec::from_iter(results.filter(|value| outputs.contains(value)));
    model.extract(&Vec::from_iter(nodes.iter().map(|node| node.id())), &outputs)
}

fn is_reshape(node: NodeView<'_>) -> bool {
    RESHAPES.contains(&node.op().name())
}

/// A copy of `array` in ONNX Runtime's own, aligned memory.
pub(crate) fn feed(array: ArrayView<'_>) -> Result<DynValue> {
    macro_rules! copy {
        ($elem:ty, $elements:expr) => {{
            let mut tensor = Tensor::<$elem>::new(&Allocator::default(), array.dims().to_vec())?;
            tensor.extract_tensor_mut().1.copy_from_slice($elements);
            tensor.into_dyn()
        }};
    }
    Ok(match array.elem() {
        ElemType::I64 => copy!(i64, array.elements()?),
        ElemType::I32 => copy!(i32, array.elements()?),
        ElemType::Bool => copy!(bool, &Vec::from_iter(array.bytes().iter().map(|&byte| byte != 0))),
        _ => copy!(f32, array.elements()?),
    })
}

impl Region {
    pub(crate) fn operators(&self) -> String {
        Vec::from_iter(
            self.model.graph().nodes().filter(|node| !node.is_constant()).map(|node| node.op().name()),
        )
        .join(" ")
    }

    /// Equal for regions with the same operators, wiring and manner of broadcasting.
    pub(crate) fn signature(&self) -> String {
        let (graph, mut numbers, mut text) = (self.model.graph(), HashMap::new(), self.operators());
        let given: HashMap<_, _> = graph.inputs().map(ValueId::from).zip(&self.inputs).collect();
        for value in graph.nodes().flat_map(|node| node.reads().chain(node.results())).chain(graph.outputs())
        {
            let dims = given.get(&value.id()).map_or(constant_dims(value), |array| dims(array));
            let (next, long_axes) = (numbers.len(), Vec::from_iter(dims.iter().map(|&len| len > 1)));
            text += &format!(" {}{long_axes:?}", numbers.entry(value.id()).or_insert(next));
        }
        text
    }

    /// The region with about `elements` in its largest result, or as it is. The axis that changes is the
    /// longest one along which no weight runs, and the inputs' elements repeat to fill it. A region
    /// that moves data has only its own size.
    pub(crate) fn resized(&self, elements: Option<i64>) -> Result<Option<Self>> {
        let is_rigid = |node: NodeView<'_>| is_reshape(node) || RIGID.contains(&node.op().name());
        if elements.is_some() && self.model.graph().nodes().any(is_rigid) {
            return Ok(None);
        }
        let len = |dims: &[i64], axis: usize| dims.iter().rev().nth(axis).copied().unwrap_or(1);
        let operands = self.model.graph().nodes().flat_map(|node| node.reads());
        let weights = operands.map(constant_dims);
        let shapes = weights.clone().chain(self.inputs.iter().map(dims));
        let axes = 0..shapes.clone().map(<[i64]>::len).max().unwrap_or(0);
        let whole = |axis| shapes.clone().map(|dims| len(dims, axis)).max().unwrap_or(1);
        let free = axes.clone().filter(|&axis| weights.clone().all(|dims| len(dims, axis) == 1));

        let mut region = self.clone();
        if let Some((elements, axis)) = elements.zip(free.max_by_key(|&axis| whole(axis))) {
            let others: i64 = axes.filter(|&other| other != axis).map(whole).product();
            for input in &mut region.inputs {
                let original = input.clone();
                let original = original.view()?;
                let mut dims = original.dims().to_vec();
                if let Some(own) = dims.iter_mut().rev().nth(axis).filter(|own| **own == whole(axis)) {
                    *own = (elements / others).max(1);
                    let bytes = input.write(original.elem(), &dims)?;
                    for (byte, &old) in bytes.iter_mut().zip(original.bytes().iter().cycle()) {
                        *byte = old;
                    }
                }
            }
        }
        for result in self.model.graph().nodes().flat_map(|node| node.results()) {
            region.model.declare(result.id(), Type::Unknown);
        }
        for (input, array) in self.model.graph().inputs().zip(&region.inputs) {
            region.model.declare(input.id(), array.view()?.ty());
        }
        Ok(Some(region))
    }
}

fn dims(array: &Array) -> &[i64] {
    array.view().map_or(&[], |view| view.dims())
}

/// The shape of a constant; no axes for any other value.
fn constant_dims(value: ValueView<'_>) -> &[i64] {
    value.constant().map_or(&[], |tensor| tensor.dims())
}
