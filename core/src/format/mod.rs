//! Model files. No other module touches the file system.

mod atomic;
pub mod mxnet;
pub mod onnx;

#[doc(hidden)]
pub use atomic::write_atomically;
