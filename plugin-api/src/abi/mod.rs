//! The C ABI. The header is generated from these files, so their comments speak C.

mod data;
mod graph;
mod host;
mod tables;

use std::ffi::{c_char, c_void};

pub use data::*;
pub use graph::*;
pub use host::*;
pub use tables::*;

/// Changes when old plugins stop working.
pub const SUBGRAFT_MAJOR: u16 = 1;
/// Changes when a table grows.
pub const SUBGRAFT_MINOR: u16 = 1;
/// No node or value.
pub const SUBGRAFT_NONE: u32 = 0xFFFF_FFFF;

/// Heads each struct that may grow. Fill it with SUBGRAFT_HEADER(the struct's type).
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftHeader {
    pub size: u32,
    pub major: u16,
    pub minor: u16,
}

/// A borrowed array.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftList<T> {
    pub data: *const T,
    pub len: usize,
}

/// Borrowed UTF-8 with no terminator. A string attribute may hold any bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftText {
    pub data: *const c_char,
    pub len: usize,
}

/// Something of the plugin's own, which its hooks get as `self`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftState {
    pub data: *mut c_void,
    /// Called once, after the last use of `data`. May be NULL.
    pub release: Option<unsafe extern "C" fn(data: *mut c_void)>,
}
