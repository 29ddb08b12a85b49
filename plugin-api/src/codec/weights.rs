//! Tensors cross by reference count, and their data only when it is read.

use std::ffi::c_void;
use std::sync::Arc;

use bytes::Bytes;
use subgraft::adapter::{Loan, lent_tensor, loan_of};
use subgraft::graph::{ElemType, Tensor};

use crate::abi::{SubgraftList, SubgraftTensor, SubgraftTensorAccess, SubgraftTensors};

static ACCESS: SubgraftTensorAccess = SubgraftTensorAccess { read, retain, release };

/// Valid while `tensor` stays where it is. One that came from the host goes back as the host's own.
pub(super) fn lend(tensor: &Tensor) -> SubgraftTensor {
    let (access, owner) = match loan_of(tensor) {
        Some(&Retained { access, owner }) => (access, owner),
        None => (&ACCESS, std::ptr::from_ref(tensor).cast()),
    };
    let (elem, dims) = (tensor.elem().code(), tensor.dims().into());
    SubgraftTensor { elem, dims, bytes: SubgraftList::NULL, access, owner }
}

/// Valid while `tensors` stay where they are.
pub(super) fn lend_all(tensors: &[Tensor]) -> SubgraftTensors {
    unsafe extern "C" fn get(data: *const c_void, index: usize) -> SubgraftTensor {
        // SAFETY: the index is that of a value's tensor.
        lend(unsafe { &*data.cast::<Tensor>().add(index) })
    }
    SubgraftTensors { data: tensors.as_ptr().cast(), len: tensors.len(), get }
}

unsafe extern "C" fn read(owner: *const c_void) -> SubgraftList<u8> {
    // SAFETY: an owner is a live `Tensor`.
    unsafe { &*owner.cast::<Tensor>() }.bytes().map_or(SubgraftList::NULL, |bytes| bytes[..].into())
}

unsafe extern "C" fn retain(owner: *const c_void) -> *const c_void {
    // SAFETY: an owner is a live `Tensor`.
    Box::into_raw(Box::new(unsafe { &*owner.cast::<Tensor>() }.clone())).cast()
}

unsafe extern "C" fn release(owner: *const c_void) {
    // SAFETY: `retain` has made it.
    drop(unsafe { Box::from_raw(owner.cast::<Tensor>().cast_mut()) })
}

/// A plugin's tensor, for the host. Unless it is the host's own, it is copied, since the model outlives the
/// library.
pub(super) unsafe fn copy(tensor: &SubgraftTensor) -> Result<Tensor, String> {
    // SAFETY: the module's contract.
    unsafe {
        if std::ptr::eq(tensor.access, &ACCESS) {
            let own = &*tensor.owner.cast::<Tensor>();
            if (own.elem().code(), own.dims()) == (tensor.elem, tensor.dims.get()) {
                return Ok(own.clone());
            }
        }
        let bytes = tensor.access.as_ref().map_or(tensor.bytes, |access| (access.read)(tensor.owner));
        let elem = ElemType::from_code(tensor.elem.into());
        let copy = Tensor::from_bytes(elem, tensor.dims.get(), Bytes::copy_from_slice(bytes.get()));
        match copy.bytes() {
            Some(_) => Ok(copy),
            None => Err(format!("the data of a tensor does not fit {}", copy.ty())),
        }
    }
}

/// The host's tensor, for a plugin. It keeps the host's data alive, wherever its clones go.
pub(super) unsafe fn share(tensor: &SubgraftTensor) -> Tensor {
    // SAFETY: the module's contract; the host's tensors all have an `access`.
    let (retained, dims) = unsafe {
        let access = &*tensor.access;
        (Retained { access, owner: (access.retain)(tensor.owner) }, tensor.dims.get())
    };
    lent_tensor(ElemType::from_code(tensor.elem.into()), dims, retained)
}

struct Retained {
    access: &'static SubgraftTensorAccess,
    owner: *const c_void,
}

// SAFETY: an access works from any thread.
unsafe impl Send for Retained {}
// SAFETY: as above.
unsafe impl Sync for Retained {}

impl Retained {
    fn read(&self) -> SubgraftList<u8> {
        // SAFETY: the owner is retained.
        unsafe { (self.access.read)(self.owner) }
    }
}

impl Loan for Retained {
    fn bytes(self: Arc<Self>) -> Option<Bytes> {
        (!self.read().data.is_null()).then(|| Bytes::from_owner(Data(self)))
    }
}

struct Data(Arc<Retained>);

impl AsRef<[u8]> for Data {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the data lives as long as its owner.
        unsafe { self.0.read().get() }
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        // SAFETY: the owner was retained once.
        unsafe { (self.access.release)(self.owner) }
    }
}
