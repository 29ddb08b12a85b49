//! Convolutions, pools, sampling and transforms of signals.

use super::generate::one_sided;
use super::layout::{only_rank, product};
use crate::graph::Arithmetic::{Max, Min};
use crate::graph::Dim::{self, Fixed, Unknown};
use crate::infer::formula::{Dims, Elem, Formula, I32, I64, SAME, shaped};
use crate::infer::site::{NO_SLOT, Site, position};

pub(super) fn formula(name: &str) -> Option<Formula> {
    Some(match name {
        "Conv" | "DeformConv" => shaped(SAME, |s| conv(s, 1)),
        "ConvInteger" => shaped(I32, |s| conv(s, 1)),
        "QLinearConv" => shaped(Elem::Of(7), |s| conv(s, 3)),
        "ConvTranspose" => shaped(SAME, conv_transpose),
        "AveragePool" | "LpPool" | "MaxPool" => shaped(Elem::Each(&[SAME, I64]), pool),
        "MaxUnpool" => shaped(SAME, unpool),
        "MaxRoiPool" => {
            shaped(SAME, |s| image(s.dim(1, 0), s.dim(0, 1), s.operand("pooled_shape", NO_SLOT)??))
        }
        "RoiAlign" => shaped(SAME, |s| {
            image(s.dim(1, 0), s.dim(0, 1), [s.int("output_height")?, s.int("output_width")?].map(Fixed))
        }),
        "GridSample" => shaped(SAME, grid_sample),
        "AffineGrid" => shaped(SAME, affine_grid),
        "Col2Im" => shaped(SAME, |s| {
            image(s.dim(0, 0), s.dim(0, 1).floor_div(&product(s.list(2)?)), s.list(1)?.to_vec())
        }),
        "DFT" => shaped(SAME, |s| dft(s).or_else(|| only_rank(s))),
        "STFT" => shaped(SAME, stft),
        _ => return None,
    })
}

fn image(batch: Dim, channels: Dim, space: impl IntoIterator<Item = Dim>) -> Option<Dims> {
    Some([batch, channels].into_iter().chain(space).collect())
}

/// The attributes of a sliding window.
struct Window<'g> {
    kernel: &'g [i64],
    /// The spatial axes of the weights, which stand in for `kernel`.
    weights: &'g [Dim],
    strides: &'g [i64],
    dilations: &'g [i64],
    pads: &'g [i64],
    is_same: bool,
}

impl<'g> Window<'g> {
    fn of(site: Site<'g>, weights: Option<&'g [Dim]>) -> Option<Self> {
        let padding = site.text("auto_pad")?;
        Some(Self {
            kernel: site.ints("kernel_shape")?,
            weights: weights.and_then(|dims| dims.get(2..)).unwrap_or_default(),
            strides: site.ints("strides")?,
            dilations: site.ints("dilations")?,
            pads: if padding == "VALID" { &[] } else { site.ints("pads")? },
            is_same: padding.starts_with("SAME"),
        })
    }

    fn stride(&self, axis: usize) -> Dim {
        self.strides.get(axis).map_or(Fixed(1), |&stride| if stride > 0 { Fixed(stride) } else { Unknown })
    }

    fn pad(&self, position: usize) -> i64 {
        self.pads.get(position).copied().unwrap_or(0)
    }

    /// How much of the input one window covers, less the padding on both sides.
    fn reach(&self, axis: usize) -> Dim {
        let kernel = self.kernel.get(axis).copied().map(Fixed).or_else(|| self.weights.get(axis).cloned());
        let extent =
            &(&(&kernel.unwrap_or(Unknown) - 1) * self.dilations.get(axis).copied().unwrap_or(1)) + 1;
        &(&extent - self.pad(axis)) - self.pad(self.pads.len() / 2 + axis)
    }

    /// The number of whole windows along an axis.
    fn count(&self, axis: usize, length: &Dim) -> Dim {
        let (stride, reach) = (self.stride(axis), if self.is_same { Fixed(1) } else { self.reach(axis) });
        (length + &(&stride - &reach)).floor_div(&stride)
    }

    /// The length that `count` windows cover.
    fn span(&self, axis: usize, count: &Dim) -> Dim {
        &(&(count - 1) * &self.stride(axis)) + &self.reach(axis)
    }
}

/// Applies `length` to each spatial axis of the first input, whose rank `weights` may tell.
fn slide(
    site: Site<'_>,
    weights: Option<&[Dim]>,
    channels: Dim,
    length: impl Fn(usize, &Dim) -> Dim,
) -> Option<Dims> {
    let Some(dims) = site.dims(0) else {
        return image(Unknown, channels, weights?.iter().skip(2).map(|_| Unknown));
    };
    image(site.dim(0, 0), channels, dims.get(2..)?.iter().enumerate().map(|(axis, dim)| length(axis, dim)))
}

/// A convolution whose weights are in `slot`.
pub(super) fn conv(site: Site<'_>, slot: usize) -> Option<Dims> {
    let window = Window::of(site, site.dims(slot))?;
    slide(site, site.dims(slot), site.dim(slot, 0), |axis, length| window.count(axis, length))
}

fn conv_transpose(site: Site<'_>) -> Option<Dims> {
    let (window, extra) = (Window::of(site, site.dims(1))?, site.ints("output_padding")?);
    let given = site.ints("output_shape")?;
    let given = &given[given.len().saturating_sub(site.dims(0).or(site.dims(1))?.len().checked_sub(2)?)..];
    slide(site, site.dims(1), &site.dim(1, 1) * site.int("group")?, |axis, count| {
        let full = &window.span(axis, count) + extra.get(axis).copied().unwrap_or(0);
        let same = count * &window.stride(axis);
        let has_extra = extra.get(axis).is_some_and(|&extra| extra != 0);
        match given.get(axis) {
            // ONNX's inference leaves such an axis out.
            Some(&length) if count.fixed().is_some_and(|count| length < count) => Unknown,
            Some(&length) => Fixed(length),
            None if !window.is_same => full,
            // ONNX's inference adds the extra length to the same size, and ONNX Runtime does not.
            None if has_extra && count.fixed().is_some() => Unknown,
            None if same.is_at_most(&full) => same,
            // Runtimes differ where the same size would take negative padding.
            None => Unknown,
        }
    })
}

pub(super) fn pool(site: Site<'_>) -> Option<Dims> {
    let window = Window::of(site, None)?;
    let rounds_up = site.flag("ceil_mode")?;
    let stated_pads = site.ints("pads")?;
    slide(site, None, site.dim(0, 1), |axis, length| {
        let count = window.pooled(axis, length, rounds_up);
        let Fixed(length) = *length else { return count };
        let inferred = window.pooled_by_onnx(axis, length, stated_pads, rounds_up, site.opset);
        if count == inferred { count } else { Unknown }
    })
}

impl Window<'_> {
    /// The number of windows that ONNX Runtime's pools make.
    fn pooled(&self, axis: usize, length: &Dim, rounds_up: bool) -> Dim {
        let stride = self.stride(axis);
        let whole = self.count(axis, length);
        if self.is_same {
            // ONNX Runtime pads as if there were no dilation.
            return if self.dilations.iter().all(|&by| by == 1) { whole } else { Unknown };
        }
        let begun = self.count(axis, &(length + &(&stride - 1)));
        if rounds_up {
            // The last window must start inside the input or its leading padding.
            let starts = (&(length + self.pad(axis)) + &(&stride - 1)).floor_div(&stride);
            return Min.of(&begun, &starts);
        }
        // It rounds toward zero, so an input a little shorter than the window still gives one.
        if stride == Fixed(1) { whole } else { Max.of(&whole, &Min.of(&begun, &Fixed(1))) }
    }

    /// The number of windows that ONNX's inference finds, which its checker holds a declaration to.
    fn pooled_by_onnx(&self, axis: usize, length: i64, pads: &[i64], rounds_up: bool, opset: i64) -> Dim {
        // Stated pads count there even beside `auto_pad`.
        let window = Window { pads, is_same: self.is_same && pads.is_empty(), ..*self };
        let length = Fixed(length);
        let spare = &length - &window.reach(axis);
        if !window.is_same && spare.least() < 0 {
            return Unknown;
        }
        // Before opset 22, it keeps a last window that starts past the input.
        if rounds_up && opset < 22 && spare.least() >= 0 {
            let stride = window.stride(axis);
            let begun = &(&spare + &(&stride - 1)).floor_div(&stride) + 1;
            return if window.is_same { Max.of(&begun, &window.count(axis, &length)) } else { begun };
        }
        window.pooled(axis, &length, rounds_up)
    }
}

fn unpool(site: Site<'_>) -> Option<Dims> {
    if site.has(2) {
        return site.list(2).map(Dims::from).or_else(|| only_rank(site));
    }
    let window = Window::of(site, None)?;
    slide(site, None, site.dim(0, 1), |axis, count| window.span(axis, count))
}

pub(super) fn grid_sample(site: Site<'_>) -> Option<Dims> {
    let [_, space @ .., _] = site.dims(1)? else { return None };
    image(site.dim(0, 0), site.dim(0, 1), space.iter().cloned())
}

fn affine_grid(site: Site<'_>) -> Option<Dims> {
    let [batch, _, space @ ..] = site.list(1)? else { return None };
    Some([batch].into_iter().chain(space).cloned().chain([Fixed(space.len() as i64)]).collect())
}

fn dft(site: Site<'_>) -> Option<Dims> {
    let mut dims = site.dims(0)?.to_vec();
    let axis = if site.has(2) {
        site.scalar(2).fixed()?
    } else {
        // From opset 20 on the axis is an input, with another default.
        site.int_or("axis", -2)?
    };
    let axis = position(axis, dims.len())?;
    let (is_half, is_inverse) = (site.flag("onesided")?, site.flag("inverse")?);
    let is_real = is_half && is_inverse;
    let length = match site.has(1) {
        true => site.scalar(1),
        false if is_real => &(&dims[axis] - 1) * 2,
        false => dims[axis].clone(),
    };
    dims[axis] = if is_half && !is_inverse { one_sided(&length) } else { length };
    *dims.last_mut()? = Fixed(if is_real { 1 } else { 2 });
    Some(dims.into())
}

fn stft(site: Site<'_>) -> Option<Dims> {
    let frame = if site.has(3) { site.scalar(3) } else { site.dim(2, 0) };
    let frames = &(&site.dim(0, 1) - &frame).floor_div(&site.scalar(1)) + 1;
    let bins = if site.flag("onesided")? { one_sided(&frame) } else { frame };
    Some([site.dim(0, 0), frames, bins, Fixed(2)].into())
}
