//! What a layer absorbs: the zeros that pad its operand, and constant factors and offsets of its result.

use crate::bridge::detached::Detached;
use crate::bridge::emit::Emitter;
use crate::bridge::lowerings::numbers::{MAX_ELEMENTS, nearest, tensor};
use crate::graph::{Attr, ElemType, NodeId, ValueId};

/// The most nodes that go into one layer's weights.
const MOST_SCALINGS: usize = 4;

/// The most elements of shared weights that are scaled, since each layer gets a copy of its own.
const MOST_SHARED: u64 = 1 << 14;

/// The `window`, a `Conv` or an `AveragePool`, changed to add the zeros of the `Pad` before it itself.
pub(super) fn padding_window(emit: &Emitter<'_>, mut window: Detached) -> Option<Detached> {
    let pad = emit.maker(window.input(0)?).filter(|pad| pad.op == "Pad")?;
    let x = pad.input(0)?;
    let dims = emit.dims(x).filter(|dims| dims.len() > 2)?;
    let fill = pad.input(2).map_or_else(|| pad.float_or("value", 0.0), |fill| emit.only_number(fill))?;
    (pad.text("mode")? == "constant" && fill.to_bits() == 0).then_some(())?;
    let widths = emit.list(&pad, "pads", 1)?;
    let axes =
        if pad.input(3).is_some() { emit.axes(&pad, 3, dims.len())? } else { (0..dims.len()).collect() };
    (widths.len() == 2 * axes.len()).then_some(())?;

    let spatial = dims.len() - 2;
    let mut pads = window.attr("pads").map_or(Some(&vec![0; 2 * spatial][..]), Attr::ints)?.to_vec();
    let was_padded = pads.iter().any(|&width| width != 0);
    let auto_pad = window.text("auto_pad")?;
    (auto_pad == "NOTSET" || (auto_pad == "VALID" && !was_padded)).then_some(())?;
    (pads.len() == 2 * spatial && pads.iter().chain(&widths).all(|&width| width >= 0)).then_some(())?;
    for (place, &width) in widths.iter().enumerate().filter(|&(_, &width)| width > 0) {
        let (side, axis) = (place / axes.len(), axes[place % axes.len()].checked_sub(2)?);
        pads[side * spatial + axis] = pads[side * spatial + axis].checked_add(width)?;
    }
    if window.op == "AveragePool" {
        // A pool refuses an empty axis, and a window that lies in the padding.
        let kernel = window.attr("kernel_shape")?.ints()?;
        let fits = pads.iter().zip(kernel.iter().cycle()).all(|(width, length)| width < length)
            && dims[2..].iter().all(|length| length.least() > 0);
        let counts_zeros = !was_padded || window.int("count_include_pad")? == 1;
        (fits && counts_zeros && window.int("ceil_mode").unwrap_or(0) == 0).then_some(())?;
        window = window.with_attribute("count_include_pad", 1);
    }
    Some(window.without_attribute("auto_pad").with_attribute("pads", pads).with_operand(0, x))
}

/// A `Conv` or a `Gemm` whose weights and bias hold the constant factors and offsets that follow it.
pub(super) fn scaled_layer(emit: &mut Emitter<'_>, result: ValueId) -> Option<ValueId> {
    // In 16 bits a scaled weight may underflow.
    (emit.elem(result) == ElemType::F32 && is_near_layer(emit, result, MOST_SCALINGS)).then_some(())?;
    let rank = emit.rank(result)?;
    let channels = emit.dims(result)?.get(1)?.fixed().filter(|&count| count as u64 <= MAX_ELEMENTS)? as usize;
    // For each channel, the factor and the offset of the nodes so far.
    let mut lines = vec![[1.0, 0.0]; channels];
    let mut layer = emit.maker(result)?;
    for _ in 0..MOST_SCALINGS {
        let (x, inner) = scaling(emit, &layer, rank, channels)?;
        for ([factor, offset], [a, b]) in lines.iter_mut().zip(inner) {
            *offset += *factor * b;
            *factor *= a;
        }
        // Otherwise the layer would run twice.
        (emit.uses[x] == 1 && emit.dims(x) == emit.dims(result)).then_some(())?;
        emit.may_absorb(emit.value(x).producer()?.id()).then_some(())?;
        layer = emit.maker(x)?;
        if layer.op == "Conv" || layer.op == "Gemm" {
            // This offer replaces the layer, and with it the layer's own offer to absorb a `Pad`.
            let feeder = emit.value(layer.input(0)?).producer().map(NodeId::from);
            if feeder.is_some_and(|node| emit.is_refused(node) && emit.may_absorb(node)) {
                layer = padding_window(emit, layer.clone()).unwrap_or(layer);
            }
            return scale_weights(emit, layer, &lines);
        }
    }
    None
}

/// Whether a layer computes `value`, or an operand at most `steps` before it. This reads no constant, so is quick.
fn is_near_layer(emit: &Emitter<'_>, value: ValueId, steps: usize) -> bool {
    let Some(node) = emit.value(value).producer() else { return false };
    matches!(node.op().standard(), Some("Conv" | "Gemm"))
        || (steps > 0 && node.reads().take(2).any(|operand| is_near_layer(emit, operand.id(), steps - 1)))
}

/// The operand of a node that multiplies each channel by a constant and adds another, and those two numbers.
fn scaling(
    emit: &Emitter<'_>,
    node: &Detached,
    rank: usize,
    channels: usize,
) -> Option<(ValueId, Vec<[f64; 2]>)> {
    let line: fn(f64) -> [f64; 2] = match node.op.standard()? {
        "Mul" => |k| [k, 0.0],
        "Div" => |k| [1.0 / k, 0.0],
        "Add" => |k| [1.0, k],
        "Sub" => |k| [1.0, -k],
        "BatchNormalization" => {
            let is_inference = node.results.len() == 1 && node.int("training_mode").unwrap_or(0) == 0;
            let epsilon = node.float("epsilon").filter(|_| is_inference)?;
            let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|slot| {
                let vector =
                    node.input(slot).filter(|&it| emit.dims(it) == Some(vec![(channels as i64).into()]));
                per_channel(emit, vector?, 2, channels)
            });
            let (scale, bias, mean, variance) = (scale?, bias?, mean?, variance?);
            let line = |i: usize| {
                let factor = scale[i] / (variance[i] + epsilon).sqrt();
                [factor, bias[i] - mean[i] * factor]
            };
            return Some((node.input(0)?, (0..channels).map(line).collect()));
        }
        _ => return None,
    };
    let orders = if matches!(node.op.name(), "Add" | "Mul") { 2 } else { 1 };
    (0..orders).find_map(|slot| {
        let numbers = per_channel(emit, node.input(1 - slot)?, rank, channels)?;
        Some((node.input(slot)?, numbers.into_iter().map(line).collect()))
    })
}

/// A number for each channel, of a constant that varies only along the second of `rank` axes.
fn per_channel(emit: &Emitter<'_>, value: ValueId, rank: usize, channels: usize) -> Option<Vec<f64>> {
    let dims = emit.value(value).ty().static_dims()?;
    let mut axes = (rank.checked_sub(dims.len())?..).zip(dims);
    axes.all(|(axis, length)| length == 1 || (axis, length) == (1, channels as i64)).then_some(())?;
    let numbers: Vec<_> = emit.floats(value)?.into_iter().cycle().take(channels).collect();
    (numbers.len() == channels).then_some(numbers)
}

/// Whether several nodes read the old value `weights`, or what it is rearranged or converted from.
fn is_shared(emit: &Emitter<'_>, weights: ValueId) -> bool {
    let source = |&value: &ValueId| Some(emit.value(value).producer()?.input(0)?.id());
    std::iter::successors(Some(weights), source).any(|value| emit.uses[value] > 1)
}

/// Adds `layer`, with each channel of its result multiplied and shifted as its line says.
fn scale_weights(emit: &mut Emitter<'_>, mut layer: Detached, lines: &[[f64; 2]]) -> Option<ValueId> {
    let mut weights = emit.folded(layer.input(1)?);
    let mut dims = vec![1; emit.value(weights).constant()?.dims().len()];
    let channel_axis = usize::from(layer.op == "Gemm" && layer.int("transB")? == 0);
    *dims.get_mut(channel_axis)? = lines.len() as i64;
    let bias =
        layer.input(2).map_or(Some(vec![0.0; lines.len()]), |it| per_channel(emit, it, 2, lines.len()))?;
    let beta = layer.float_or("beta", 1.0)?;
    layer.attributes.retain(|attribute| attribute.name() != "beta");

    let factors = lines.iter().map(|&[factor, _]| factor);
    let offsets = lines.iter().zip(bias).map(|(&[factor, offset], bias)| beta * bias * factor + offset);
    // A factor of 0 or infinity would give NaN in other places.
    factors.clone().all(|factor| (factor as f32).is_normal()).then_some(())?;
    let offsets: Vec<_> = offsets.map(|offset| nearest(ElemType::F32, offset)).collect();
    offsets.iter().all(|offset| offset.is_finite()).then_some(())?;
    if factors.clone().any(|factor| factor != 1.0) {
        let is_small = emit.value(weights).constant()?.element_count()? <= MOST_SHARED;
        (is_small || !is_shared(emit, layer.input(1)?)).then_some(())?;
        let factors = emit.constant(tensor(ElemType::F32, &dims, &Vec::from_iter(factors))?);
        let scaled = emit.host("Mul", &[weights, factors], Vec::new());
        weights = emit.folded(scaled);
    }
    let bias = emit.constant(tensor(ElemType::F32, &[lines.len() as i64], &offsets)?);
    emit.whole(&layer.op, &[layer.input(0), Some(weights), Some(bias)], layer.attributes.clone())
}
