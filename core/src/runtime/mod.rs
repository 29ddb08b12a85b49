//! Running a partitioned model.
//!
//! [`lower`](crate::lower) makes a [`Program`], [`Program::load`] an [`Executable`], and that a [`Runner`]
//! for each thread.

pub(crate) mod array;
mod error;
#[cfg(feature = "engine")]
mod executable;
pub(crate) mod kernel;
#[cfg(feature = "engine")]
mod lender;
#[cfg(feature = "engine")]
mod lower;
pub(crate) mod opaque;
#[cfg(feature = "engine")]
mod plan;
#[cfg(feature = "engine")]
mod print;
#[cfg(feature = "engine")]
mod program;
#[cfg(feature = "engine")]
mod runner;
mod storage;
#[cfg(feature = "engine")]
mod verify;

pub use array::{Array, ArrayView};
pub use error::RunError;
#[cfg(feature = "engine")]
pub use executable::Executable;
pub(crate) use kernel::Kernels;
pub use kernel::{Host, Input, Kernel, Output, Workers};
pub use opaque::{Opaque, Strings, items};
#[cfg(feature = "engine")]
pub use plan::MemoryPlan;
#[cfg(feature = "engine")]
pub use program::{Access, Buffer, BufferId, BufferKind, Call, Instruction, Program};
#[cfg(feature = "engine")]
pub use runner::Runner;
pub use storage::{ALIGNMENT, Allocation, Storage};
