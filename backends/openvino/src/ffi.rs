//! The few calls of OpenVINO's C API that the plugin makes.
//!
//! The `openvino` crate can neither save a compiled model nor borrow a tensor, so this is on `openvino-sys`.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a C call, on live handles and arguments")]

use std::ffi::{CStr, CString};
use std::{fs, ptr, slice};

use openvino_sys::*;
use subgraft::graph::ElemType;

use crate::Result;

/// The element types that OpenVINO computes with, in its names and ours.
pub(crate) const TYPES: [(ElemType, ov_element_type_e); 9] = [
    (ElemType::F32, ov_element_type_e::F32),
    (ElemType::F16, ov_element_type_e::F16),
    (ElemType::I64, ov_element_type_e::I64),
    (ElemType::I32, ov_element_type_e::I32),
    (ElemType::I16, ov_element_type_e::I16),
    (ElemType::U16, ov_element_type_e::U16),
    (ElemType::I8, ov_element_type_e::I8),
    (ElemType::U8, ov_element_type_e::U8),
    (ElemType::Bool, ov_element_type_e::OV_BOOLEAN),
];

/// Loads the library, unless the process has it. With no path, it is sought where OpenVINO installs itself.
pub(crate) fn load(path: Option<&str>) -> Result<()> {
    let Some(path) = path else { return Ok(library::load()?) };
    // `openvino-sys` keeps the first library that opens, and panics if it is the wrong one.
    let candidate =
        unsafe { libloading::Library::new(path) }.map_err(|_| format!("`{path}` does not open"))?;
    unsafe { candidate.get::<fn()>("ov_core_create") }.map_err(|_| format!("`{path}` is another library"))?;
    Ok(library::load_from(path)?)
}

/// Reading a model makes and frees several copies of its weights, whose pages glibc would keep.
pub(crate) fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Owns one of OpenVINO's objects.
struct Handle<T> {
    raw: *mut T,
    free: unsafe fn(*mut T),
}

// SAFETY: no object is tied to a thread. Cores and compiled models lock themselves, and requests need `&mut`.
unsafe impl<T> Send for Handle<T> {}
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    fn new(free: unsafe fn(*mut T), create: impl FnOnce(*mut *mut T) -> ov_status_e) -> Result<Self> {
        let mut raw = ptr::null_mut();
        check(create(&mut raw))?;
        Ok(Self { raw, free })
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        unsafe { (self.free)(self.raw) }
    }
}

fn check(status: ov_status_e) -> Result<()> {
    if status == ov_status_e::OK {
        return Ok(());
    }
    let raw = unsafe { ov_get_last_err_msg() };
    if raw.is_null() {
        return Err(format!("OpenVINO reports {status:?}").into());
    }
    let message = unsafe { CStr::from_ptr(raw) }.to_string_lossy().into_owned();
    unsafe { ov_free(raw) };
    // The other lines trace the exception through OpenVINO's source.
    let causes = message.lines().filter(|line| !line.is_empty() && !line.contains(" src/"));
    Err(format!("OpenVINO reports: {}", Vec::from_iter(causes).join(" ")).into())
}

/// One device, with its settings.
pub(crate) struct Device {
    core: Handle<ov_core_t>,
    name: CString,
}

impl Device {
    pub(crate) fn open(name: &str) -> Result<Self> {
        let core = Handle::new(ov_core_free, |core| unsafe { ov_core_create(core) })?;
        Ok(Self { core, name: CString::new(name)? })
    }

    pub(crate) fn set(&self, key: &str, value: &str) -> Result<()> {
        let key = CString::new(key)?;
        let value = CString::new(value)?;
        check(unsafe {
            ov_core_set_property(self.core.raw, self.name.as_ptr(), key.as_ptr(), value.as_ptr())
        })
    }

    pub(crate) fn version(&self) -> Result<String> {
        let mut version = ov_version_t { buildNumber: ptr::null(), description: ptr::null() };
        check(unsafe { ov_get_openvino_version(&mut version) })?;
        let build = unsafe { CStr::from_ptr(version.buildNumber) }.to_string_lossy().into_owned();
        unsafe { ov_version_free(&mut version) };
        Ok(build)
    }

    pub(crate) fn compile(&self, onnx: impl AsRef<[u8]>) -> Result<Model> {
        let bytes = onnx.as_ref();
        let source = Handle::new(ov_model_free, |model| unsafe {
            let start = bytes.as_ptr().cast();
            ov_core_read_model_from_memory_buffer(self.core.raw, start, bytes.len(), ptr::null(), model)
        })?;
        // OpenVINO has its own copy of the weights, and is about to make another.
        drop(onnx);
        let compiled = Handle::new(ov_compiled_model_free, |model| unsafe {
            ov_core_compile_model(self.core.raw, source.raw, self.name.as_ptr(), 0, model)
        });
        compiled.map(Model)
    }

    /// # Safety
    ///
    /// `saved` must outlive the model and its requests, which go on reading weights from it.
    pub(crate) unsafe fn import(&self, saved: &[u8]) -> Result<Model> {
        let compiled = Handle::new(ov_compiled_model_free, |model| unsafe {
            ov_core_import_model(self.core.raw, saved.as_ptr().cast(), saved.len(), self.name.as_ptr(), model)
        });
        compiled.map(Model)
    }
}

/// A compiled model.
pub(crate) struct Model(Handle<ov_compiled_model_t>);

impl Model {
    pub(crate) fn export(&self) -> Result<Vec<u8>> {
        // The C API exports only to a path.
        let file = tempfile::NamedTempFile::new()?;
        let path = CString::new(file.path().as_os_str().as_encoded_bytes())?;
        check(unsafe { ov_compiled_model_export_model(self.0.raw, path.as_ptr()) })?;
        Ok(fs::read(&file)?)
    }

    pub(crate) fn request(&self) -> Result<Request> {
        let request = Handle::new(ov_infer_request_free, |request| unsafe {
            ov_compiled_model_create_infer_request(self.0.raw, request)
        });
        request.map(Request)
    }
}

/// The state of one run at a time.
pub(crate) struct Request(Handle<ov_infer_request_t>);

impl Request {
    pub(crate) fn set_input(&mut self, index: usize, tensor: &Tensor) -> Result<()> {
        check(unsafe { ov_infer_request_set_input_tensor_by_index(self.0.raw, index, tensor.0.raw) })
    }

    pub(crate) fn set_output(&mut self, index: usize, tensor: &Tensor) -> Result<()> {
        check(unsafe { ov_infer_request_set_output_tensor_by_index(self.0.raw, index, tensor.0.raw) })
    }

    /// # Safety
    ///
    /// The memory of each tensor that is set must be alive, and that of an output must be this run's to write.
    pub(crate) unsafe fn infer(&mut self) -> Result<()> {
        check(unsafe { ov_infer_request_infer(self.0.raw) })
    }

    /// Shows `read` the type, shape and bytes of an output that was not set.
    pub(crate) fn read_output(
        &mut self,
        index: usize,
        read: impl FnOnce(ElemType, &[i64], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let tensor = Handle::new(ov_tensor_free, |tensor| unsafe {
            ov_infer_request_get_output_tensor_by_index(self.0.raw, index, tensor)
        })?;
        let mut elem = ov_element_type_e::DYNAMIC;
        check(unsafe { ov_tensor_get_element_type(tensor.raw, &mut elem) })?;
        let (elem, _) =
            TYPES.into_iter().find(|pair| pair.1 == elem).ok_or("a result has an unknown type")?;

        let mut shape = ov_shape_t { rank: 0, dims: ptr::null_mut() };
        match unsafe { ov_tensor_get_shape(tensor.raw, &mut shape) } {
            // This is its answer for a scalar.
            ov_status_e::INVALID_C_PARAM => {}
            status => check(status)?,
        }
        let dims = unsafe { items(shape.dims, shape.rank as usize) }.to_vec();
        unsafe { ov_shape_free(&mut shape) };

        let mut len = 0;
        let mut data = ptr::null_mut();
        check(unsafe { ov_tensor_get_byte_size(tensor.raw, &mut len) })?;
        check(unsafe { ov_tensor_data(tensor.raw, &mut data) })?;
        read(elem, &dims, unsafe { items(data.cast(), len) })
    }
}

/// OpenVINO's pointer to no items may be null, which a slice's may not.
unsafe fn items<'a, T>(start: *const T, len: usize) -> &'a [T] {
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

/// A tensor in the caller's memory.
pub(crate) struct Tensor(Handle<ov_tensor_t>);

impl Tensor {
    pub(crate) fn over(elem: ElemType, dims: &[i64], data: *mut u8) -> Result<Self> {
        let (_, elem) =
            TYPES.into_iter().find(|pair| pair.0 == elem).ok_or("a tensor has an unknown type")?;
        let shape = ov_shape_t { rank: dims.len() as i64, dims: dims.as_ptr().cast_mut() };
        let tensor = Handle::new(ov_tensor_free, |tensor| unsafe {
            ov_tensor_create_from_host_ptr(elem, shape, data.cast(), tensor)
        });
        tensor.map(Self)
    }
}
