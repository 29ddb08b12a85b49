//! The regions to measure, each with the inputs that it gets in its model.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use ort::environment::Environment;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{Session, SessionInputValue};
use ort::value::Tensor;
use subgraft::format::onnx;
use subgraft::graph::{ElemType, NodeId, Type, ValueId};
use subgraft::runtime::ArrayView;
use subgraft::{Model, Settings, ValueView};
use subgraft_backends::elementwise::Elementwise;

use crate::Result;

const MIN_NODES: usize = 4;

#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) model: Model,
    /// The shape and elements of each input.
    pub(crate) inputs: Vec<(Vec<i64>, Vec<f32>)>,
}

/// Every region of the model at `path`, which has its inputs beside it.
pub(crate) fn of(path: &Path, environment: &Environment) -> Result<Vec<Region>> {
    let mut settings = Settings::default();
    (settings.min_nodes, settings.bodies) = (Some(MIN_NODES), false);
    let partitioned = subgraft::partition(onnx::read(path)?, &[Arc::new(Elementwise)], &settings)?;
    let model = partitioned.model();
    let extracts = Vec::from_iter(
        partitioned
            .partitions()
            .map(|call| model.extract(&[call.id()], &Vec::from_iter(call.results().map(ValueId::from)))),
    );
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
        let (shape, elements) = values[model.graph().value(value).name()].try_extract_tensor::<f32>()?;
        Ok((shape.to_vec(), elements.to_vec()))
    };
    let region = |extract: subgraft::graph::Extract| {
        Ok(Region { inputs: extract.inputs.iter().map(input).collect::<Result<_>>()?, model: extract.model })
    };
    extracts.into_iter().map(region).collect()
}

fn feed(array: ArrayView<'_>) -> Result<SessionInputValue<'static>> {
    let dims = array.dims().to_vec();
    Ok(match array.elem() {
        ElemType::I64 => Tensor::from_array((dims, array.elements::<i64>()?.to_vec()))?.into(),
        _ => Tensor::from_array((dims, array.elements::<f32>()?.to_vec()))?.into(),
    })
}

impl Region {
    pub(crate) fn operators(&self) -> String {
        Vec::from_iter(self.model.graph().nodes().map(|node| node.op().name())).join(" ")
    }

    /// Equal for regions with the same operators, wiring and manner of broadcasting.
    pub(crate) fn signature(&self) -> String {
        let (graph, mut numbers, mut text) = (self.model.graph(), HashMap::new(), self.operators());
        let given: HashMap<_, _> = graph.inputs().map(ValueId::from).zip(&self.inputs).collect();
        for value in graph.nodes().flat_map(|node| node.reads().chain(node.results())).chain(graph.outputs())
        {
            let dims = given.get(&value.id()).map_or(constant_dims(value), |(dims, _)| dims);
            let (next, long_axes) = (numbers.len(), Vec::from_iter(dims.iter().map(|&len| len > 1)));
            text += &format!(" {}{long_axes:?}", numbers.entry(value.id()).or_insert(next));
        }
        text
    }

    /// The region with about `elements` in its largest result, or as it is. The axis that changes is the
    /// longest one along which no weight runs, and the inputs' elements repeat to fill it.
    pub(crate) fn resized(&self, elements: Option<i64>) -> Self {
        let len = |dims: &[i64], axis: usize| dims.iter().rev().nth(axis).copied().unwrap_or(1);
        let weights = self.model.graph().nodes().flat_map(|node| node.reads()).map(constant_dims);
        let shapes = weights.clone().chain(self.inputs.iter().map(|(dims, _)| &dims[..]));
        let axes = 0..shapes.clone().map(<[i64]>::len).max().unwrap_or(0);
        let whole = |axis| shapes.clone().map(|dims| len(dims, axis)).max().unwrap_or(1);
        let free = axes.clone().filter(|&axis| weights.clone().all(|dims| len(dims, axis) == 1));

        let mut region = self.clone();
        if let Some((elements, axis)) = elements.zip(free.max_by_key(|&axis| whole(axis))) {
            let others: i64 = axes.filter(|&other| other != axis).map(whole).product();
            for (dims, data) in &mut region.inputs {
                if let Some(own) = dims.iter_mut().rev().nth(axis).filter(|own| **own == whole(axis)) {
                    *own = (elements / others).max(1);
                    *data =
                        data.iter().copied().cycle().take(dims.iter().product::<i64>() as usize).collect();
                }
            }
        }
        for result in self.model.graph().nodes().flat_map(|node| node.results()) {
            region.model.declare(result.id(), Type::Unknown);
        }
        for (input, (dims, _)) in self.model.graph().inputs().zip(&region.inputs) {
            region.model.declare(input.id(), Type::tensor(ElemType::F32, dims.iter().copied()));
        }
        region
    }
}

/// The shape of a constant; no axes for any other value.
fn constant_dims(value: ValueView<'_>) -> &[i64] {
    value.constant().map_or(&[], |tensor| tensor.dims())
}
