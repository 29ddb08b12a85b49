//! Calling ONNX Runtime, and being called by it.

use std::ffi::{CStr, CString, c_char};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytemuck::Zeroable;
use ort_sys::{
    OrtApi, OrtErrorCode, OrtLogger, OrtLoggingLevel, OrtStatusPtr, OrtTensorTypeAndShapeInfo, OrtValue,
};
use smallvec::{SmallVec, smallvec};
use subgraft::HookError;
use subgraft::adapter::{byte_len, caught};
use subgraft::graph::ElemType;
use subgraft_backends::onnxruntime::elem;

use crate::abi::{Handle, ProviderApi};

pub(crate) type Result<T> = std::result::Result<T, HookError>;

pub(crate) type Dims = SmallVec<[i64; 6]>;

/// The functions of the ONNX Runtime that loaded the provider.
#[derive(Clone, Copy)]
pub(crate) struct Api(pub(crate) &'static OrtApi);

impl Deref for Api {
    type Target = OrtApi;

    fn deref(&self) -> &OrtApi {
        self.0
    }
}

impl Api {
    pub(crate) fn for_providers(self) -> &'static ProviderApi {
        // SAFETY: the table is static, and starts as `ProviderApi` does.
        unsafe { &*(self.GetEpApi)().cast() }
    }

    /// Runs the body of a callback, and turns its error or panic into a status.
    pub(crate) fn answer(self, body: impl FnOnce() -> Result<()>) -> OrtStatusPtr {
        self.answer_with(OrtErrorCode::ORT_EP_FAIL, body)
    }

    /// Like [`answer`](Self::answer), with the `code` of a failure.
    pub(crate) fn answer_with(self, code: OrtErrorCode, body: impl FnOnce() -> Result<()>) -> OrtStatusPtr {
        let Err(message) = caught("the provider or a backend panicked", body) else {
            return OrtStatusPtr::default();
        };
        // SAFETY: the message is copied.
        unsafe { (self.CreateStatus)(code, c_text(&message).as_ptr()) }
    }

    /// # Safety
    /// The logger must be alive.
    pub(crate) unsafe fn warn(self, logger: *const OrtLogger, message: &str) -> Result<()> {
        let level = OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING;
        let message = c_text(message);
        let no_file = &0;
        let log = self.Logger_LogMessage;
        // SAFETY: the texts end in a zero, and outlive the call.
        unsafe { self.check(log(logger, level, message.as_ptr(), no_file, 0, c"GetCapability".as_ptr())) }
    }

    /// # Safety
    /// The status must be one that ONNX Runtime has just returned.
    pub(crate) unsafe fn check(self, status: OrtStatusPtr) -> Result<()> {
        if status.0.is_null() {
            return Ok(());
        }
        // SAFETY: the status is ours to release, once its message is copied.
        unsafe {
            let message = CStr::from_ptr((self.GetErrorMessage)(status.0)).to_string_lossy().into_owned();
            (self.ReleaseStatus)(status.0);
            Err(message.into())
        }
    }

    /// What `call` writes to its last argument. None of ONNX Runtime's enums is `Zeroable`, and none may be
    /// read so: a newer release may know more of its variants.
    ///
    /// # Safety
    /// `call` must return ONNX Runtime's status.
    pub(crate) unsafe fn get<T: Zeroable>(self, call: impl FnOnce(*mut T) -> OrtStatusPtr) -> Result<T> {
        let mut result = T::zeroed();
        // SAFETY: as the caller promises.
        unsafe { self.check(call(&mut result)).map(|()| result) }
    }

    /// The items of `owner`, through a pair of functions that count and list them.
    ///
    /// # Safety
    /// The owner must be alive.
    pub(crate) unsafe fn list<O, T>(
        self,
        owner: *const O,
        count: unsafe extern "system" fn(*const O, *mut usize) -> OrtStatusPtr,
        fill: unsafe extern "system" fn(*const O, *mut *const T, usize) -> OrtStatusPtr,
    ) -> Result<Vec<*const T>> {
        // SAFETY: the list has the length that was asked for.
        unsafe {
            let mut items = vec![std::ptr::null(); self.get(|out| count(owner, out))?];
            self.check(fill(owner, items.as_mut_ptr(), items.len())).map(|()| items)
        }
    }

    /// A name or other text of `owner`, which is empty if there is none.
    ///
    /// # Safety
    /// The owner must outlive `'a`.
    pub(crate) unsafe fn text<'a, O>(
        self,
        owner: *const O,
        read: unsafe extern "system" fn(*const O, *mut *const c_char) -> OrtStatusPtr,
    ) -> Result<&'a str> {
        // SAFETY: the text belongs to its owner.
        unsafe {
            let text = self.get(|out| read(owner, out))?;
            Ok(if text.is_null() { "" } else { CStr::from_ptr(text).to_str()? })
        }
    }

    /// # Safety
    /// `info` must be alive.
    pub(crate) unsafe fn layout(self, info: *const OrtTensorTypeAndShapeInfo) -> Result<(ElemType, Dims)> {
        // SAFETY: `dims` has room for the rank. The type is read as an integer, since its enum grows.
        unsafe {
            let code = self.get(|out: *mut i32| (self.GetTensorElementType)(info, out.cast()))?;
            let mut dims: Dims = smallvec![0; self.get(|out| (self.GetDimensionsCount)(info, out))?];
            self.check((self.GetDimensions)(info, dims.as_mut_ptr(), dims.len()))?;
            Ok((elem(code), dims))
        }
    }

    /// A tensor's type, shape and bytes.
    ///
    /// # Safety
    /// The value must be in the processor's memory, and outlive `'a`.
    pub(crate) unsafe fn tensor<'a>(self, value: *const OrtValue) -> Result<(ElemType, Dims, &'a [u8])> {
        // SAFETY: a tensor is dense, so it has as many bytes as its layout says.
        unsafe {
            let info = self.get(|out| (self.GetTensorTypeAndShape)(value, out))?;
            let layout = self.layout(info);
            (self.ReleaseTensorTypeAndShapeInfo)(info);
            let (elem, dims) = layout?;
            let (data, len) = (self.get(|out| (self.GetTensorData)(value, out))?, byte_len(elem, &dims)?);
            Ok((elem, dims, slice(data.cast(), len)))
        }
    }
}

/// Like [`std::slice::from_raw_parts`], but an empty array may be null.
///
/// # Safety
/// As for that function.
pub(crate) unsafe fn slice<'a, T>(data: *const T, len: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } }
}

/// Gives `object`, which starts with its table, to ONNX Runtime.
pub(crate) fn hand_over<T>(object: T) -> Handle {
    Box::into_raw(Box::new(object)).cast()
}

/// # Safety
/// The handle must come from [`hand_over`] of a `T`, and not be used again.
pub(crate) unsafe fn take_back<T>(handle: Handle) {
    // SAFETY: as the caller promises.
    _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(handle.cast::<T>()) })));
}

fn c_text(message: &str) -> CString {
    CString::new(format!("Subgraft: {message}").replace('\0', " ")).unwrap_or_default()
}
