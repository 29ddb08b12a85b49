//! Normalizations.

use super::layout::axis_index;
use super::numbers::{in_f32, tensor};
use super::{Emitter, Site};
use crate::graph::{Attribute, Dim, ValueId};

const EPSILON: f64 = 1e-5;

fn is_inference(site: &Site) -> Option<()> {
    let has_one_result = site.is_present.iter().skip(1).all(|&is_present| !is_present);
    (has_one_result && site.int("training_mode", 0)? == 0 && site.int("spatial", 1)? == 1).then_some(())
}

/// One `Mul` and one `Add`.
pub(super) fn batch_with_constants(site: &Site, emit: &mut Emitter<'_>) -> Option<ValueId> {
    is_inference(site)?;
    let (x, epsilon) = (site.input(0)?, site.float("epsilon", EPSILON)?);
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|slot| emit.floats(site.input(slot)?));
    let (mut factors, mut offsets, mean, variance) = (scale?, bias?, mean?, variance?);
    [&offsets, &mean, &variance].iter().all(|other| other.len() == factors.len()).then_some(())?;
    factors.iter_mut().zip(variance).for_each(|(factor, variance)| *factor /= (variance + epsilon).sqrt());
    offsets.iter_mut().zip(mean).zip(&factors).for_each(|((offset, mean), factor)| *offset -= mean * factor);
    factors.iter().chain(&offsets).all(|&number| (number as f32).is_finite()).then_some(())?;

    let mut dims = vec![1; emit.rank(x)?.checked_sub(1)?];
    *dims.first_mut()? = factors.len() as i64;
    let mut y = emit.widen(x)?;
    for (name, numbers) in [("Mul", factors), ("Add", offsets)] {
        let operand = emit.constant(tensor(emit.elem(y), &dims, &numbers)?);
        y = emit.op(name, &[y, operand])?;
    }
    emit.cast(y, emit.elem(x))
}

pub(super) fn batch(site: &Site, emit: &mut Emitter<'_>) -> Option<ValueId> {
    is_inference(site)?;
    in_f32(site, emit, |site, emit| {
        let x = site.input(0)?;
        let (mean, variance) = (per_channel(emit, site.input(3)?, x)?, per_channel(emit, site.input(4)?, x)?);
        let centered = emit.op("Sub", &[x, mean])?;
        let y = divide_by_deviation(emit, centered, variance, site.float("epsilon", EPSILON)?)?;
        scale_channels(site, emit, y)
    })
}

pub(super) fn instance(site: &Site, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let y = standardize(emit, site.input(0)?, 2, site.float("epsilon", EPSILON)?, true)?;
    scale_channels(site, emit, y)
}

/// Before opset 21 the scale and bias are per group, and that form is deprecated.
pub(super) fn group(site: &Site, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = site.input(0).filter(|_| emit.opset >= 21)?;
    let (dims, groups) = (emit.dims(x)?, site.int("num_groups", 0).filter(|&groups| groups > 0)?);
    let size = dims.get(1)?.fixed().filter(|channels| channels % groups == 0)? / groups;
    let grouped = emit.reshape(x, &[&dims[..1], &[groups.into(), size.into()], &dims[2..]].concat())?;
    let y = standardize(emit, grouped, 2, site.float("epsilon", EPSILON)?, true)?;
    let y = emit.reshape(y, &dims)?;
    scale_channels(site, emit, y)
}

pub(super) fn layer(site: &Site, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let x = site.input(0).filter(|_| site.int("stash_type", 1) == Some(1))?;
    let first = axis_index(site.int("axis", -1)?, emit.rank(x)?)?;
    let y =
        standardize(emit, x, first, site.float("epsilon", EPSILON)?, site.op.name() == "LayerNormalization")?;
    let scaled = emit.op("Mul", &[y, site.input(1)?])?;
    emit.biased(scaled, site.input(2))
}

/// The fourth result is the sum that is normalized. The two before it are statistics for training.
pub(super) fn skip_layer(site: &Site, emit: &mut Emitter<'_>) -> Option<Vec<ValueId>> {
    (site.needed == 1 || !site.is_present.iter().take(3).skip(1).any(|&is_present| is_present))
        .then_some(())?;
    let (x, centers) = (site.input(0)?, site.op.name() == "SkipLayerNormalization");
    let wide = site.inputs.iter().map(|input| input.map_or(Some(None), |x| emit.widen(x).map(Some)));
    let wide: Vec<_> = wide.collect::<Option<_>>()?;
    let input = |slot: usize| *wide.get(slot)?;
    let (scale, shift, bias) =
        if centers { (input(2)?, input(3), input(4)) } else { (input(2)?, None, input(3)) };
    let sum = emit.op("Add", &[input(0)?, input(1)?])?;
    let sum = emit.biased(sum, bias)?;

    let epsilon = site.float("epsilon", 1e-12)?;
    let whole = emit.attempt(|emit| {
        let inputs = Vec::from_iter([sum, scale].into_iter().chain(shift));
        centers.then(|| {
            emit.op_with("LayerNormalization", &inputs, vec![Attribute::new("epsilon", epsilon as f32)])
        })?
    });
    let y = whole.or_else(|| {
        let y = standardize(emit, sum, emit.rank(x)?.checked_sub(1)?, epsilon, centers)?;
        let scaled = emit.op("Mul", &[y, scale])?;
        emit.biased(scaled, shift)
    })?;
    let y = emit.cast(y, emit.elem(x))?;
    Some(if site.needed == 1 { vec![y] } else { vec![y, y, y, emit.cast(sum, emit.elem(x))?] })
}

/// Gives `x` a mean square of one over the axes from `first` on, after centering it if asked to.
fn standardize(
    emit: &mut Emitter<'_>,
    x: ValueId,
    first: usize,
    epsilon: f64,
    centers: bool,
) -> Option<ValueId> {
    let axes = Vec::from_iter(first..emit.rank(x)?);
    let centered = match centers {
        true => emit.reduce("ReduceMean", x, &axes, true).and_then(|mean| emit.op("Sub", &[x, mean]))?,
        false => x,
    };
    let squares = emit.op("Mul", &[centered, centered])?;
    let variance = emit.reduce("ReduceMean", squares, &axes, true)?;
    divide_by_deviation(emit, centered, variance, epsilon)
}

fn divide_by_deviation(
    emit: &mut Emitter<'_>,
    x: ValueId,
    variance: ValueId,
    epsilon: f64,
) -> Option<ValueId> {
    let padded = emit.op_by("Add", variance, epsilon)?;
    let deviation = emit.op("Sqrt", &[padded])?;
    emit.op("Div", &[x, deviation])
}

/// Applies the node's second and third inputs as a scale and a bias for each channel.
fn scale_channels(site: &Site, emit: &mut Emitter<'_>, y: ValueId) -> Option<ValueId> {
    let x = site.input(0)?;
    let (scale, bias) = (per_channel(emit, site.input(1)?, x)?, per_channel(emit, site.input(2)?, x)?);
    let scaled = emit.op("Mul", &[y, scale])?;
    emit.op("Add", &[scaled, bias])
}

/// Shapes a vector so that it broadcasts along the second axis of `x`.
fn per_channel(emit: &mut Emitter<'_>, vector: ValueId, x: ValueId) -> Option<ValueId> {
    let mut dims = emit.dims(vector).filter(|dims| dims.len() == 1)?;
    dims.extend(vec![Dim::Fixed(1); emit.rank(x)?.checked_sub(2)?]);
    emit.reshape(vector, &dims)
}
