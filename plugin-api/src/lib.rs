//! Backends as shared libraries: [`export!`] makes a plugin of a Rust backend, and [`load`] makes a backend
//! of a plugin. Between them lies a C ABI, which `include/subgraft.h` declares.

#[doc(hidden)]
pub mod abi;
mod codec;
mod export;
mod load;

#[doc(hidden)]
pub use export::enter;
pub use load::{LoadError, load};
#[doc(hidden)]
pub use subgraft::Backend;
