//! `Resize`, and `Upsample` before it.

use super::layout::{only_rank, replace};
use crate::graph::Dim::{self, Fixed, Unknown};
use crate::graph::Scaling;
use crate::infer::formula::{Dims, Formula, SAME, shaped};
use crate::infer::site::{NO_SLOT, Site};

pub(super) fn formula(name: &str) -> Option<Formula> {
    matches!(name, "Resize" | "Upsample").then(|| shaped(SAME, |s| resize(s).or_else(|| only_rank(s))))
}

/// How the result's length along `axis` comes about, if the node resizes by known scales.
pub(in crate::infer) fn scaling(site: Site<'_>, axis: usize) -> Option<Scaling> {
    formula(site.node.op().standard()?)?;
    let dims = site.dims(0)?;
    let axes = site.axes("axes", NO_SLOT, dims.len())?.unwrap_or_else(|| (0..dims.len()).collect());
    let scales = scales(site).filter(|scales| scales.len() == axes.len())?;
    let position = axes.iter().position(|&listed| listed == axis)?;
    Scaling::new(dims[axis].clone(), scales[position])
}

fn resize(site: Site<'_>) -> Option<Dims> {
    let axes = site.axes("axes", NO_SLOT, site.dims(0)?.len())?;
    if !has_sizes(site) {
        return replace(site, axes, scales(site).as_deref(), |length, &scale| scaled(length, scale));
    }
    if site.text("keep_aspect_ratio_policy")? == "stretch" {
        return replace(site, axes, site.elements(3), |_, size| size.clone());
    }
    replace(site, axes.clone(), in_proportion(site, axes).as_deref(), |_, size| size.clone())
}

fn has_sizes(site: Site<'_>) -> bool {
    site.has(3) && site.dim(3, 0) != Fixed(0)
}

/// The scales, if they alone decide the result's lengths.
fn scales(site: Site<'_>) -> Option<Vec<f32>> {
    // Runtimes differ on whether a region of interest changes the size.
    if has_sizes(site) || site.text("coordinate_transformation_mode")? == "tf_crop_and_resize" {
        return None;
    }
    let scales = match site.node.attr("scales") {
        Some(scales) => scales.floats()?.to_vec(),
        None => site.floats(if site.opset < 11 { 1 } else { 2 })?,
    };
    scales.iter().all(|scale| (1e-6..1e6).contains(scale)).then_some(scales)
}

/// `length * scale`, rounded down. ONNX Runtime multiplies in 32-bit floats, and ONNX's inference in 64.
fn scaled(length: &Dim, scale: f32) -> Dim {
    match *length {
        Fixed(length) => {
            let narrow = Scaling::apply(length, scale);
            let wide = (length as f64 * f64::from(scale)) as i64;
            if narrow == wide { Fixed(wide) } else { Unknown }
        }
        _ if scale == 1.0 => length.clone(),
        _ => Unknown,
    }
}

/// The sizes of a `Resize` that keeps its input's proportions.
fn in_proportion(site: Site<'_>, axes: Option<Vec<usize>>) -> Option<Vec<Dim>> {
    let dims = site.dims(0)?;
    let axes = axes.unwrap_or_else(|| (0..dims.len()).collect());
    let lengths: Vec<_> = axes.iter().map(|&axis| Some(dims[axis].fixed()? as f32)).collect::<Option<_>>()?;
    let pick = if site.text("keep_aspect_ratio_policy")? == "not_larger" { f32::min } else { f32::max };
    let scale =
        site.numbers(3)?.iter().zip(&lengths).map(|(&size, length)| size as f32 / length).reduce(pick)?;
    scale.is_finite().then(|| lengths.iter().map(|length| Fixed((length * scale).round() as i64)).collect())
}
