//! What OpenVINO compiles, and then gets wrong. `check-backend` and ONNX's node tests found these.

use subgraft::graph::ElemType::{I8, I16, I64, U8, U16};
use subgraft::graph::{Attr, Dim};
use subgraft::{NodeView, Reason, ValueView};

use crate::ffi::TYPES;

pub(crate) fn check(node: NodeView<'_>) -> Result<(), Reason> {
    let mut values = node.reads().chain(node.results());
    let fault = values.find_map(|value| of_value(node, value)).or_else(|| of_operator(node));
    fault.map_or(Ok(()), |fault| Err(Reason::new(format!("OpenVINO mishandles {fault}"))))
}

fn of_value(node: NodeView<'_>, value: ValueView<'_>) -> Option<&'static str> {
    let elem = value.ty().elem();
    let is_constant = value.constant().is_some();
    if !is_constant && !TYPES.iter().any(|pair| pair.0 == elem) {
        return Some("tensors of this type");
    }
    // Exporters write empty lists for a scalar's shape, for no padding and for an unused operand. Those work.
    let may_be_empty = match node.op().name() {
        "Concat" | "ConstantOfShape" | "Reshape" => elem == I64 && value.ty().rank() == Some(1),
        "Resize" => is_constant,
        _ => false,
    };
    (!may_be_empty && lengths(value).any(|length| length == Some(0))).then_some("empty tensors")
}

fn of_operator(node: NodeView<'_>) -> Option<&'static str> {
    let is_on = |name| node.attr(name).and_then(Attr::int).is_some_and(|number| number != 0);
    let text = |name| node.attr_or_default(name).and_then(Attr::text).unwrap_or_default();
    let list = |name| node.attr(name).and_then(Attr::ints).unwrap_or_default();
    let most = |name| list(name).iter().copied().max().unwrap_or(0);
    let may_overhang = || list("kernel_shape").iter().any(|&kernel| most("strides") + most("pads") > kernel);
    let is_wide = |value| integers(value).any(|number| i32::try_from(number).is_err());
    let is_narrow = node.reads().any(|value| matches!(value.ty().elem(), I8 | U8 | I16 | U16));
    Some(match node.op().standard()? {
        "Attention" | "BitShift" | "DFT" | "HammingWindow" | "LpPool" | "Unique" => "this operator",
        "TopK" | "NonMaxSuppression" => "ties",
        "Add" | "Sub" | "Mul" | "Div" | "Mod" if node.reads().any(is_wide) => "integers beyond 32 bits",
        "Add" | "Sub" | "Mul" if is_narrow => "small integers that wrap around",
        "AveragePool" | "MaxPool" if most("dilations") > 1 => "dilated pooling",
        "AveragePool" | "MaxPool" if is_on("ceil_mode") && may_overhang() => "a window past the input",
        "Conv" if most("pads") > 0 && most("dilations") > 1 && !is_plainly_dilated(node)? => "this dilation",
        "Conv" if most("pads") > 0 && lengths(node.input(1)?).skip(2).all(|kernel| kernel == Some(1)) => {
            "padding around a kernel of one element"
        }
        "LSTM" if node.input(7).is_some() => "peepholes",
        "Pad" if integers(node.input(1)?).any(|pad| pad < 0) => "negative padding",
        "ReduceMax" | "ReduceMin" if !node.input(0)?.ty().is_static() => "extremes of what may be empty",
        "Resize" if is_on("antialias") || is_on("exclude_outside") => "this filter",
        "Resize" if text("keep_aspect_ratio_policy").starts_with("not_") => "aspect ratios",
        "RoiAlign" | "SpaceToDepth" if matches!(text("mode"), "max" | "CRD") => "this mode",
        "Split" if node.attr("num_outputs").is_some() && !is_evenly_split(node) => "uneven parts",
        "Tile" if node.input(0)?.ty().rank()? > 3 => "tiling of many axes",
        _ => return None,
    })
}

/// Whether a convolution has one step for all axes, and no input length that is known to be within its reach.
fn is_plainly_dilated(node: NodeView<'_>) -> Option<bool> {
    let steps = node.attr("dilations")?.ints()?;
    let first = *steps.first()?;
    let mut axes = lengths(node.input(0)?).zip(lengths(node.input(1)?)).skip(2);
    let is_short = axes.any(|axis| matches!(axis, (Some(length), Some(kernel)) if length < kernel * first));
    Some(!is_short && steps.iter().all(|&step| step == first))
}

fn is_evenly_split(node: NodeView<'_>) -> bool {
    node.results().map(ValueView::ty).is_sorted_by(|part, next| part == next)
}

fn lengths(value: ValueView<'_>) -> impl Iterator<Item = Option<i64>> {
    value.ty().dims().unwrap_or_default().iter().map(Dim::fixed)
}

/// The elements of a constant of `i64`; for any other value, none.
fn integers(value: ValueView<'_>) -> impl Iterator<Item = i64> {
    value.constant().and_then(|tensor| tensor.to_vec::<i64>()).into_iter().flatten()
}
