//! What OpenVINO compiles, and then gets wrong. `check-backend` and ONNX's node tests found these.

use subgraft::graph::{Attr, Dim};
use subgraft::{NodeView, Reason, ValueView};

use crate::ffi::TYPES;

pub(crate) fn check(node: NodeView<'_>) -> Result<(), Reason> {
    let fault = node.reads().chain(node.results()).find_map(of_value).or_else(|| of_operator(node));
    fault.map_or(Ok(()), |fault| Err(Reason::new(format!("OpenVINO mishandles {fault}"))))
}

fn of_value(value: ValueView<'_>) -> Option<&'static str> {
    let ty = value.ty();
    let is_empty = ty.dims().is_some_and(|dims| dims.iter().map(Dim::fixed).any(|length| length == Some(0)));
    if value.constant().is_some() {
        None
    } else if !TYPES.iter().any(|(elem, _)| *elem == ty.elem()) {
        Some("tensors of this type")
    } else {
        is_empty.then_some("empty tensors")
    }
}

fn of_operator(node: NodeView<'_>) -> Option<&'static str> {
    let is_set = |name| node.attr(name).and_then(Attr::int).is_some_and(|number| number != 0);
    let is = |name, text| node.attr(name).and_then(Attr::text) == Some(text);
    Some(match node.op().standard()? {
        "DFT" => "this operator",
        "Resize" if is_set("antialias") || is("x", "x") => "",
        _ => return None,
    })
}
