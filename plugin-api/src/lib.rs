//! Backends as shared libraries: [`export!`] makes a plugin of a Rust backend, and [`load`] makes a backend
//! of a plugin. Between them lies a C ABI, which `include/subgraft.h` declares.
#![cfg_attr(not(feature = "load"), allow(dead_code, unused_imports))]

#[doc(hidden)]
pub mod abi;
mod codec;
mod export;
#[cfg(feature = "load")]
mod load;

#[doc(hidden)]
pub use export::enter;
#[cfg(feature = "load")]
pub use load::{LoadError, load};
#[doc(hidden)]
pub use subgraft::Backend;
