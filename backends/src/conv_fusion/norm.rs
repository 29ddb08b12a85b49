//! Folding a `BatchNormalization` into the convolution before it.

use subgraft::graph::{Attr, ElemType, Element, Tensor};
use subgraft::{NodeView, Reason, ValueView};

use super::{float, require};

/// Whether `norm` uses its stored statistics, and not those of the batch. Opsets differ in how they say so.
pub(super) fn is_inference(norm: NodeView<'_>) -> bool {
    let is_set = |name| norm.attr_or_default(name).and_then(Attr::int).is_some_and(|flag| flag != 0);
    norm.outputs().len() == 1 && !is_set("training_mode") && (norm.opset() >= Some(7) || is_set("is_test"))
}

/// A fold that is known to be possible. The weights are not read until it is applied.
pub(super) struct Folding<'g> {
    dims: &'g [i64],
    weights: &'g [u8],
    /// What each filter is multiplied by.
    factors: Vec<f64>,
    bias: Vec<f32>,
}

impl<'g> Folding<'g> {
    pub(super) fn new(conv: NodeView<'g>, norm: NodeView<'g>) -> Result<Self, Reason> {
        require(norm.input(0) == conv.output(0), "the convolution is not what is normalised")?;
        let weights = conv.input(1).and_then(ValueView::constant).filter(|w| w.elem() == ElemType::F32);
        let (dims, weights) = weights
            .and_then(|weights| Some((weights.dims(), weights.bytes()?)))
            .filter(|(dims, bytes)| !dims.is_empty() && !bytes.is_empty())
            .ok_or_else(|| Reason::new("the convolution's weights are not constant"))?;
        let per_filter = |node: NodeView<'_>, slot| {
            let tensor = node.input(slot).and_then(ValueView::constant);
            let numbers = tensor.filter(|tensor| tensor.dims() == &dims[..1]).and_then(Tensor::to_vec::<f32>);
            numbers
                .map(|numbers| Vec::from_iter(numbers.into_iter().map(f64::from)))
                .ok_or_else(|| Reason::new("folding needs f32 constants with one number for each filter"))
        };
        let (scale, shift) = (per_filter(norm, 1)?, per_filter(norm, 2)?);
        let (mean, variance) = (per_filter(norm, 3)?, per_filter(norm, 4)?);
        let bias = if conv.input(2).is_some() { per_filter(conv, 2)? } else { vec![0.0; scale.len()] };
        let epsilon = f64::from(float(norm, "epsilon")?);

        let factors: Vec<_> = scale.iter().zip(variance).map(|(s, v)| s / (v + epsilon).sqrt()).collect();
        let bias: Vec<_> =
            (0..factors.len()).map(|i| ((bias[i] - mean[i]) * factors[i] + shift[i]) as f32).collect();
        require(bias.iter().all(|bias| bias.is_finite()), "folding would give numbers that are not finite")?;
        Ok(Self { dims, weights, factors, bias })
    }

    /// The new weights and bias.
    pub(super) fn apply(self) -> (Tensor, Tensor) {
        let filters = self.weights.chunks(self.weights.len() / self.factors.len());
        let mut weights = Vec::with_capacity(self.weights.len() / size_of::<f32>());
        for (filter, factor) in filters.zip(self.factors) {
            weights.extend(f32::decode(filter).map(|weight| (f64::from(weight) * factor) as f32));
        }
        (Tensor::new(self.dims, &weights), Tensor::new(&self.dims[..1], &self.bias))
    }
}
