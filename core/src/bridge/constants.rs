//! Values that depend only on constants, as constants.

use super::detached::Detached;
use super::emit::{Emitter, Shared};
use super::precision::Precision;
use super::{NEWEST_OPSET, failure};
use crate::graph::{NodeView, Tensor, ValueId, ValueView};
use crate::infer::rounds_to_16_bits;

/// How many bytes a constant may have, given those of the data that it is computed from.
#[derive(Clone, Copy)]
struct Growth {
    factor: u64,
    extra: u64,
}

impl Growth {
    /// For a constant that only saves a node. It is enough to widen `f16`.
    const MODEST: Self = Self { factor: 2, extra: 1 << 16 };
    /// For one that the backend cannot do without. It is enough to dequantize 4 bits.
    const NEEDED: Self = Self { factor: 8, extra: 1 << 30 };

    fn allows(self, tensor: &Tensor) -> bool {
        tensor.byte_len()
            <= Some(tensor.stored_bytes().saturating_mul(self.factor).saturating_add(self.extra))
    }
}

/// The most changes of layout between a weight's `DequantizeLinear` and the layer that it is for.
const MAX_MOVES: usize = 4;

/// The twin whose operands are constants, as far as they depend only on constants.
pub(super) fn with_constants(node: &Detached, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    // Most refused nodes read only data and constants, and leave here.
    emit.reads_computed_constant(node).then_some(())?;
    let mut last_refused = node.inputs.clone();
    [Growth::MODEST, Growth::NEEDED].into_iter().find_map(|growth| {
        emit.attempt(|emit| {
            let mut twin = node.clone();
            for input in twin.inputs.iter_mut().flatten() {
                *input = emit.folded_within(*input, growth);
            }
            (twin.inputs != last_refused).then_some(())?;
            last_refused.clone_from(&twin.inputs);
            emit.twin(twin)
        })
    })
}

impl Emitter<'_> {
    /// Whether an operand of `node` is no constant, but could be one.
    pub(super) fn reads_computed_constant(&self, node: &Detached) -> bool {
        let is_computed =
            |&input: &ValueId| self.value(input).constant().is_none() && self.evaluated(input).is_some();
        node.inputs.iter().flatten().any(is_computed)
    }

    /// The contents of `value`, if they are the same in every run and computing them cannot fail.
    ///
    /// A large tensor is computed only when it is read, so its size must be checked before its bytes are asked for.
    pub(super) fn contents(&mut self, value: ValueId) -> Option<Tensor> {
        self.evaluated(value).filter(|tensor| Growth::NEEDED.allows(tensor))
    }

    /// A constant that equals `value`, if it has known [contents](Self::contents) that would not bloat the
    /// model, and else `value` itself.
    pub(super) fn folded(&mut self, value: ValueId) -> ValueId {
        self.folded_within(value, Growth::MODEST)
    }

    fn folded_within(&mut self, value: ValueId, growth: Growth) -> ValueId {
        // Exporters give a shared weight its other names by `Identity`, and a copy would be stored twice.
        let renaming = self.value(value).producer().filter(|node| *node.op() == "Identity");
        let original = renaming.and_then(|node| node.input(0)).unwrap_or(self.value(value));
        if original.constant().is_some() {
            return original.id();
        }
        let fold = |emitter: &mut Self| {
            let tensor = emitter.contents(value).filter(|tensor| growth.allows(tensor))?;
            Some(emitter.constant(tensor))
        };
        self.share(Shared::Folded(value), fold).unwrap_or(value)
    }

    /// Like [`contents`](Self::contents), for a tensor that will only be looked at.
    pub(super) fn evaluated(&self, value: ValueId) -> Option<Tensor> {
        self.constants.borrow_mut().get(self.value(value), |value| self.may_evaluate(value))
    }

    fn may_evaluate(&self, value: ValueView<'_>) -> bool {
        let Some(node) = value.producer().filter(|_| self.opset <= NEWEST_OPSET) else { return false };
        let loses_error = node.reads().chain([value]).any(|value| self.must_stay_read(value.id()))
            || (value.elements().is_some() && failure::checks_a_length(node));
        let may_round = || {
            self.is_original(value.id())
                && self.needs.of_results(node).given(self.outputs) == Precision::Rounded
        };
        let is_allowed = !loses_error && !self.oracle.is_ruled(node);
        is_allowed && (!rounds_to_16_bits(node) || may_round()) && !is_in_quantized_group(node)
    }
}

/// Whether `node` dequantizes a weight for a layer whose data is quantized too. Backends run those in integers.
fn is_in_quantized_group(node: NodeView<'_>) -> bool {
    if *node.op() != "DequantizeLinear" {
        return false;
    }
    let dequantizes_data = |other: NodeView<'_>| {
        other != node
            && *other.op() == "DequantizeLinear"
            && other.input(0).is_some_and(|data| data.constant().is_none())
    };
    let is_quantized =
        |layer: NodeView<'_>| layer.reads().filter_map(ValueView::producer).any(dequantizes_data);
    let mut carriers = vec![node];
    for _ in 0..=MAX_MOVES {
        carriers = carriers.iter().flat_map(|node| node.results()).flat_map(ValueView::readers).collect();
        if carriers.iter().copied().any(is_quantized) {
            return true;
        }
        carriers.retain(|node| {
            matches!(
                node.op().name(),
                "Identity" | "Reshape" | "Slice" | "Squeeze" | "Transpose" | "Unsqueeze"
            )
        });
    }
    false
}
