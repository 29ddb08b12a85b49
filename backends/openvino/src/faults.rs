//! What OpenVINO compiles, and then gets wrong. `check-backend` and ONNX's node tests found these.

use subgraft::graph::{Attr, ElemType};
use subgraft::{NodeView, Reason, ValueView};

use crate::ffi::TYPES;

pub(crate) fn check(node: NodeView<'_>) -> Result<(), Reason> {
    let fault = node.reads().chain(node.results()).find_map(of_value).or_else(|| of_operator(node));
    fault.map_or(Ok(()), |fault| Err(Reason::new(format!("OpenVINO mishandles {fault}"))))
}

fn of_value(value: ValueView<'_>) -> Option<&'static str> {
    let ty = value.ty();
    if value.constant().is_some() {
        None
    } else if !TYPES.iter().any(|(elem, _)| *elem == ty.elem()) {
        Some("tensors of this type")
    } else {
        ty.dims()?.iter().any(|dim| dim.fixed() == Some(0)).then_some("empty tensors")
    }
}

fn of_operator(node: NodeView<'_>) -> Option<&'static str> {
    let is_on = |name| node.attr(name).and_then(Attr::int).is_some_and(|number| number != 0);
    let text = |name| node.attr_or_default(name).and_then(Attr::text).unwrap_or_default();
    let list = |name| node.attr(name).and_then(Attr::ints).unwrap_or_default();
    let constant = |slot| node.input(slot)?.constant()?.to_vec::<i64>();
    let is_dilated = list("dilations").iter().any(|&step| step > 1);
    let elem = node.input(0).map(|value| value.ty().elem());
    Some(match node.op().standard()? {
        "Attention" | "BitShift" | "DFT" | "HammingWindow" | "LpPool" | "Mod" | "Unique" => "this operator",
        "Add" | "Sub" | "Mul" if matches!(elem?, ElemType::I8 | ElemType::U8) => "8-bit sums that wrap",
        "AveragePool" | "MaxPool" if is_dilated => "dilated pooling",
        "LSTM" if node.input(7).is_some() => "peepholes",
        "Pad" if constant(1).unwrap_or_default().iter().any(|&pad| pad < 0) => "negative padding",
        "Resize" if is_on("antialias") || is_on("exclude_outside") => "this filter",
        "Resize" if text("keep_aspect_ratio_policy").starts_with("not_") => "aspect ratios",
        "RoiAlign" | "SpaceToDepth" if matches!(text("mode"), "max" | "CRD") => "this mode",
        "Tile" if node.input(0)?.ty().rank()? > 3 => "tiling of many axes",
        _ => return None,
    })
}
