//! What a subgraph knows of the model that it is part of.

use std::sync::Arc;

use bytes::Bytes;

use crate::format::{Sources, onnx};
use crate::graph::{Model, ValueId};
use crate::infer::Sizes;
use crate::property::{HookError, Subgraph, Surroundings};

/// The model and the settings of a run.
#[derive(Clone)]
pub(super) struct Whole {
    /// The model without its main graph, which the passes change.
    shell: Arc<Model>,
    sizes: Arc<Sizes>,
}

impl Whole {
    pub(super) fn new(model: &Model, sizes: &Sizes) -> Self {
        Self { shell: model.shell().into(), sizes: sizes.clone().into() }
    }

    fn model_of(&self, subgraph: &Subgraph<'_>) -> Model {
        let given = subgraph.inputs().filter(|input| input.constant().is_none());
        let inputs = Vec::from_iter(given.map(ValueId::from));
        self.shell.extract_between(subgraph.graph(), &inputs, subgraph.nodes, subgraph.outputs).model
    }
}

impl Surroundings for Whole {
    fn to_onnx(&self, subgraph: &Subgraph<'_>) -> Result<Bytes, HookError> {
        let bytes = onnx::to_bytes(&self.model_of(subgraph))?;
        // Memory is at its peak while a compiler reads these bytes.
        Sources::of(&self.shell).release_pages();
        Ok(bytes)
    }

    fn fingerprint(&self, subgraph: &Subgraph<'_>) -> Result<u128, HookError> {
        Ok(self.model_of(subgraph).fingerprint())
    }

    fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    fn keep(&self) -> Option<Box<dyn Surroundings + Send + Sync>> {
        Some(Box::new(self.clone()))
    }
}
