//! The host's strings, containers and other opaque values, as a linked kernel has them.

use std::ffi::c_void;
use std::sync::Arc;

use subgraft::HookError;
use subgraft::adapter::{Container, Contents};
use subgraft::graph::ElemType;
use subgraft::runtime::{Array, ArrayView, Opaque, RunError, Strings};

use super::state;
use crate::abi::*;

pub(super) unsafe fn tensor<'a>(array: &SubgraftArray) -> Result<ArrayView<'a>, RunError> {
    ArrayView::new(ElemType::from_code(array.elem.into()), array.dims.get(), array.bytes.get())
}

/// The value of an array that has a handle. A kernel may keep it for as long as it likes.
pub(super) unsafe fn read(array: &SubgraftArray, host: &'static SubgraftHost) -> Opaque {
    let keep = || Kept::new(array.handle, host);
    match array.kind {
        SUBGRAFT_ARRAY_STRINGS => Arc::new(Strings {
            dims: array.dims.get().into(),
            elements: array.strings.get().iter().map(|text| text.get().into()).collect(),
        }),
        SUBGRAFT_ARRAY_CONTAINER => Container::wrap(keep()),
        SUBGRAFT_ARRAY_PRIVATE => (*array.private_data.cast::<Opaque>()).clone(),
        _ => Arc::new(keep()),
    }
}

/// Makes `value` an output of `call`, unless the host refuses it.
pub(super) unsafe fn write(value: Opaque, call: *mut SubgraftCall, output: usize) -> bool {
    let host = &*(*call).host;
    if let Some(Strings { dims, elements }) = value.downcast_ref() {
        let texts = Vec::from_iter(elements.iter().map(|text| SubgraftText::from(&**text)));
        (host.write_strings)(call, output, dims[..].into(), texts[..].into())
    } else if let Some(kept) = Container::contents::<Kept>(&value).or(value.downcast_ref()) {
        (host.write_handle)(call, output, kept.handle)
    } else {
        (host.write_private)(call, output, state(value))
    }
}

/// A value that stays in the host.
pub(super) struct Kept {
    handle: *const c_void,
    host: &'static SubgraftHost,
}

impl Kept {
    pub(super) unsafe fn new(borrowed: *const c_void, host: &'static SubgraftHost) -> Self {
        Self { handle: (host.keep_handle)(borrowed), host }
    }
}

// SAFETY: the header lets any thread use a handle, and several at once.
unsafe impl Send for Kept {}
// SAFETY: as above.
unsafe impl Sync for Kept {}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        unsafe { (self.host.release_handle)(self.handle) }
    }
}

impl Contents for Kept {
    fn items(&self) -> Result<Vec<Array>, HookError> {
        type Receiver = (&'static SubgraftHost, Result<Vec<Array>, HookError>);

        unsafe extern "C" fn receive(
            data: *mut c_void,
            items: SubgraftList<SubgraftArray>,
            error: SubgraftText,
        ) {
            let (host, result) = &mut *data.cast::<Receiver>();
            let copy = |item: &SubgraftArray| {
                Ok(if item.handle.is_null() { tensor(item)?.to_array()? } else { read(item, host).into() })
            };
            *result = match error.optional() {
                Some(error) => Err(error.get().into()),
                None => items.get().iter().map(copy).collect(),
            };
        }

        let mut receiver: Receiver = (self.host, Ok(Vec::new()));
        // SAFETY: the handle is alive, and `receive` is called before this returns.
        unsafe { (self.host.read_items)(self.handle, Some(receive), (&raw mut receiver).cast()) };
        receiver.1
    }
}
