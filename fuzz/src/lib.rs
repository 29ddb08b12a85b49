//! What the fuzz targets do with an input that their parser accepts.

use subgraft::format::onnx;
use subgraft::{Model, NodeView, Partitioned, Reason, Settings, SubgraphProperty};
use subgraft_backends::capability::{Capability, FileError};

/// Takes about half of all operators.
#[derive(Clone)]
struct Half;

impl SubgraphProperty for Half {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        if node.op().name().len().is_multiple_of(2) { Ok(()) } else { Err(Reason::UNSUPPORTED_OPERATOR) }
    }
}

/// Infers, bridges, partitions and reports, which must succeed for every model with no fused nodes.
pub fn partition(model: Model) -> Option<Partitioned> {
    let mut settings = Settings::default();
    settings.bridge = true;
    settings.connected = model.graph().nodes().len().is_multiple_of(3);
    let backends = [subgraft::backend("half", Half)];
    let partitioned = match subgraft::partition(model, &backends, &settings) {
        Err(subgraft::Error::AlreadyPartitioned) => return None,
        result => result.expect("partitioning fails"),
    };
    subgraft::report::describe(&partitioned, &backends, &settings.sizes);
    Some(partitioned)
}

/// Partitions, and requires that whatever is written as ONNX can be read again.
pub fn through_onnx(model: Model) {
    if let Some(Ok(bytes)) = partition(model).map(|partitioned| onnx::to_bytes(partitioned.model())) {
        onnx::from_bytes(bytes, None).expect("the output is unreadable");
    }
}

/// Words the mistake in a capability file, or applies the file to a model.
pub fn apply(file: Result<Capability, FileError>) {
    let capability = match file {
        Ok(capability) => capability,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let bytes = &include_bytes!("../../examples/residual.onnx")[..];
    let model = onnx::from_bytes(bytes.into(), None).expect("the example is unreadable");
    let _ = capability.check_spelling(&model);
    subgraft::partition(model, &[capability.backend()], &Settings::default()).expect("partitioning fails");
}
