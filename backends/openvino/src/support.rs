//! Which nodes OpenVINO takes. Its C API has no query, so a node is compiled alone to find out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use subgraft::format::onnx;
use subgraft::{NodeView, Reason, SubgraphProperty, ValueView};

use crate::faults;
use crate::ffi::Device;

#[derive(Clone)]
pub(crate) struct Support {
    pub(crate) device: Arc<Device>,
    /// By [`sort_of`]. A model has thousands of nodes, but only dozens of sorts.
    answers: Arc<Mutex<HashMap<String, Result<(), Reason>>>>,
}

impl SubgraphProperty for Support {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        faults::check(node)?;
        let ask = || self.compile_alone(node).map_err(|cause| Reason::new(cause.to_string()));
        self.answers.lock().unwrap().entry(sort_of(node)).or_insert_with(ask).clone()
    }
}

impl Support {
    pub(crate) fn new(device: Device) -> Self {
        Self { device: device.into(), answers: Arc::default() }
    }

    fn compile_alone(&self, node: NodeView<'_>) -> crate::Result<()> {
        let model = node.graph().excerpt(&[node.id()]).into();
        self.device.compile(onnx::to_bytes(&model)?).map(drop)
    }
}

/// What decides whether a node compiles. Where a length does too, [`faults`] has refused the node already.
fn sort_of(node: NodeView<'_>) -> String {
    let form = |value: ValueView<'_>| {
        let ty = value.ty();
        (ty.elem(), ty.rank(), ty.is_static(), value.constant().is_some())
    };
    let slots = Vec::from_iter(node.inputs().chain(node.outputs()).map(|slot| slot.map(form)));
    format!("{} {:?} {:?} {slots:?}", node.op(), node.opset(), node.attributes())
}
