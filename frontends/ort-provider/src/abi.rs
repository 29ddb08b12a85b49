//! The tables of ONNX Runtime's provider interface, as far as version 1.23 defines them.

use std::ffi::{c_char, c_void};

use ort_sys::{
    OrtEpDevice, OrtGraph, OrtHardwareDevice, OrtKernelContext, OrtLogger, OrtNode, OrtSessionOptions,
    OrtStatusPtr as Status,
};

/// Heads each table, and keeps ONNX Runtime from reading past its end.
pub(crate) const VERSION: u32 = 23;

/// `OrtEpDataLayout_NCHW`, the layout of ONNX itself.
pub(crate) const CHANNELS_FIRST: i32 = 0;

/// A pointer that the provider only passes on, or ignores.
pub(crate) type Handle = *mut c_void;

/// A callback that may be left out.
type Optional = Option<unsafe extern "system" fn()>;

/// `OrtEpFactory`
#[repr(C)]
pub(crate) struct FactoryTable {
    pub(crate) version: u32,
    pub(crate) name: extern "system" fn(Handle) -> *const c_char,
    pub(crate) vendor: extern "system" fn(Handle) -> *const c_char,
    pub(crate) supported_devices: unsafe extern "system" fn(
        Handle,
        *const *const OrtHardwareDevice,
        usize,
        *mut *mut OrtEpDevice,
        usize,
        *mut usize,
    ) -> Status,
    pub(crate) create_provider: unsafe extern "system" fn(
        Handle,
        Handle,
        Handle,
        usize,
        *const OrtSessionOptions,
        *const OrtLogger,
        *mut Handle,
    ) -> Status,
    pub(crate) release_provider: unsafe extern "system" fn(Handle, Handle),
    pub(crate) vendor_id: extern "system" fn(Handle) -> u32,
    pub(crate) provider_version: extern "system" fn(Handle) -> *const c_char,
    pub(crate) validate_compiled_model: Optional,
    pub(crate) create_allocator: unsafe extern "system" fn(Handle, Handle, Handle, *mut Handle) -> Status,
    pub(crate) release_allocator: extern "system" fn(Handle, Handle),
    pub(crate) create_data_transfer: unsafe extern "system" fn(Handle, *mut Handle) -> Status,
    pub(crate) is_stream_aware: extern "system" fn(Handle) -> bool,
    pub(crate) create_stream: Optional,
}

/// `OrtEp`
#[repr(C)]
pub(crate) struct ProviderTable {
    pub(crate) version: u32,
    pub(crate) name: extern "system" fn(Handle) -> *const c_char,
    pub(crate) capability: unsafe extern "system" fn(Handle, *const OrtGraph, Handle) -> Status,
    pub(crate) compile: unsafe extern "system" fn(
        Handle,
        *const *const OrtGraph,
        *const *const OrtNode,
        usize,
        *mut Handle,
        *mut *mut OrtNode,
    ) -> Status,
    pub(crate) release_computations: unsafe extern "system" fn(Handle, *mut Handle, usize),
    pub(crate) preferred_layout: unsafe extern "system" fn(Handle, *mut i32) -> Status,
    /// From `ShouldConvertDataLayoutForOp` to `CreateSyncStreamForDevice`.
    pub(crate) optional: [Optional; 6],
    pub(crate) compatibility_info: extern "system" fn(Handle, *const OrtGraph) -> *const c_char,
}

/// `OrtNodeComputeInfo`
#[repr(C)]
pub(crate) struct ComputeTable {
    pub(crate) version: u32,
    pub(crate) create_state: unsafe extern "system" fn(Handle, Handle, *mut Handle) -> Status,
    pub(crate) compute: unsafe extern "system" fn(Handle, Handle, *mut OrtKernelContext) -> Status,
    pub(crate) release_state: extern "system" fn(Handle, Handle),
}

/// `OrtNodeFusionOptions`
#[repr(C)]
pub(crate) struct FusionOptions {
    pub(crate) version: u32,
    pub(crate) drop_constants: bool,
}

/// The start of `OrtEpApi`, which ONNX Runtime fills in.
#[repr(C)]
pub(crate) struct ProviderApi {
    pub(crate) create_device: unsafe extern "system" fn(
        Handle,
        *const OrtHardwareDevice,
        *const c_void,
        *const c_void,
        *mut *mut OrtEpDevice,
    ) -> Status,
    _release_device: Optional,
    pub(crate) add_nodes_to_fuse:
        unsafe extern "system" fn(Handle, *const *const OrtNode, usize, *const FusionOptions) -> Status,
}
