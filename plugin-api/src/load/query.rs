//! The functions with which a plugin asks what only the host can work out.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use subgraft::Subgraph;
use subgraft::adapter::{self, caught};
use subgraft::graph::Attribute;
use subgraft::runtime::Opaque;

use super::call::{Answer, answer, lender, misplaced};
use crate::abi::*;
use crate::codec;

const PANICKED: &str = "the host panicked";

pub(super) unsafe extern "C" fn read_onnx(
    call: *mut SubgraftCall,
    receive: Option<unsafe extern "C" fn(*mut c_void, *const SubgraftOnnx)>,
    data: *mut c_void,
) {
    let asked = about_subgraph(call, "read_onnx", |subgraph| {
        let receive = receive.ok_or("read_onnx got a NULL `receive`")?;
        Ok((receive, caught(PANICKED, || subgraph.to_onnx())))
    });
    // `receive` may use the call, so it runs only when that is no longer borrowed.
    let Some((receive, model)) = asked else { return };
    match model {
        Ok(model) => {
            let bytes = model[..].into();
            let owner: Opaque = Arc::new(model);
            let handle = ptr::from_ref(&owner).cast();
            receive(data, &SubgraftOnnx { bytes, handle, error: SubgraftText::NULL });
        }
        Err(error) => {
            let error = error.as_str().into();
            receive(data, &SubgraftOnnx { bytes: SubgraftList::NULL, handle: ptr::null(), error });
        }
    }
}

pub(super) unsafe extern "C" fn fingerprint(call: *mut SubgraftCall) -> SubgraftFingerprint {
    let hash = about_subgraph(call, "fingerprint", |subgraph| caught(PANICKED, || subgraph.fingerprint()));
    let hash = hash.unwrap_or_default();
    SubgraftFingerprint { low: hash as u64, high: (hash >> 64) as u64 }
}

pub(super) unsafe extern "C" fn planned_length(call: *mut SubgraftCall, dim: *const SubgraftDim) -> u64 {
    let length = about_subgraph(call, "planned_length", |subgraph| {
        let dims = codec::dims(SubgraftList { data: dim, len: 1 });
        caught(PANICKED, || Ok(subgraph.sizes().dim(dims.first().ok_or("the dim is NULL")?)))
    });
    length.unwrap_or_default()
}

pub(super) unsafe extern "C" fn default_attribute(
    call: *mut SubgraftCall,
    op: SubgraftOp,
    opset: i64,
    name: SubgraftText,
) -> *const SubgraftAttribute {
    let name = name.lossy();
    let Some(value) = adapter::default_attribute(&codec::op(&op), opset, &name) else { return ptr::null() };
    let lender = lender(call);
    lender.one(lender.attribute(&Attribute::new(&name, value.clone())))
}

/// What `ask` says of the subgraph of `call`. It is a fault if there is none, or if `ask` fails.
unsafe fn about_subgraph<R>(
    call: *mut SubgraftCall,
    function: &str,
    ask: impl FnOnce(&Subgraph<'_>) -> Result<R, String>,
) -> Option<R> {
    answer(call, |answer| match answer {
        Answer::Review(subgraph, _)
        | Answer::Node(subgraph, ..)
        | Answer::Outputs(subgraph, _)
        | Answer::Inputs(subgraph, _)
        | Answer::Kernel(Some(subgraph), ..) => ask(subgraph),
        _ => Err(misplaced(function)),
    })
}
