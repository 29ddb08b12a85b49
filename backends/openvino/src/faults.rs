//! What OpenVINO compiles, and then gets wrong.

use subgraft::{NodeView, Reason};

use crate::ffi::TYPES;

pub(crate) fn check(node: NodeView<'_>) -> Result<(), Reason> {
    for value in node.reads().chain(node.results()) {
        let ty = value.ty();
        if value.constant().is_none() && !TYPES.iter().any(|(elem, _)| *elem == ty.elem()) {
            return Err(Reason::new("type"));
        }
    }
    Ok(())
}
