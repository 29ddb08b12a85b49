//! The activations that `FusedConv` can apply.

use subgraft::{FusedNode, NodeView, Reason};

use super::float;

pub(super) struct Activation<'g> {
    name: &'g str,
    parameters: Vec<f32>,
}

impl<'g> Activation<'g> {
    pub(super) const OPERATORS: [&'static str; 6] =
        ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Clip"];

    pub(super) fn of(node: NodeView<'g>) -> Result<Self, Reason> {
        // The bounds of a Clip are attributes before opset 11, and inputs from then on.
        let bound = |slot, name, unbounded| {
            let Some(value) = node.input(slot) else { return Ok(float(node, name).unwrap_or(unbounded)) };
            match value.constant().and_then(|tensor| tensor.to_vec::<f32>()).as_deref() {
                Some(&[bound]) if !bound.is_nan() => Ok(bound),
                _ => Err(Reason::new("its bounds are not constant f32 numbers")),
            }
        };
        let parameters = match node.op().standard() {
            Some("Relu" | "Sigmoid" | "Tanh") => Vec::new(),
            Some("LeakyRelu") => vec![float(node, "alpha")?],
            Some("HardSigmoid") => vec![float(node, "alpha")?, float(node, "beta")?],
            Some("Clip") => vec![bound(1, "min", f32::MIN)?, bound(2, "max", f32::MAX)?],
            _ => return Err(Reason::UNSUPPORTED_OPERATOR),
        };
        Ok(Self { name: node.op().name(), parameters })
    }

    pub(super) fn set_on(self, fused: FusedNode) -> FusedNode {
        let fused = fused.with("activation", self.name);
        if self.parameters.is_empty() { fused } else { fused.with("activation_params", self.parameters) }
    }
}
