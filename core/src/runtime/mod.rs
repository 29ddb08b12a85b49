//! Running a partitioned model.
//!
//! [`lower`](crate::lower) makes a [`Program`], [`Program::load`] an [`Executable`], and that a [`Runner`]
//! for each thread.

pub(crate) mod array;
mod error;
mod executable;
pub(crate) mod kernel;
mod lender;
mod lower;
pub(crate) mod opaque;
mod plan;
mod print;
mod program;
mod runner;
mod storage;
mod verify;

pub use array::{Array, ArrayView};
pub use error::RunError;
pub use executable::Executable;
pub(crate) use kernel::Kernels;
pub use kernel::{Host, Input, Kernel, Output, Workers};
pub use opaque::{Opaque, Strings, items};
pub use plan::MemoryPlan;
pub use program::{Access, Buffer, BufferId, BufferKind, Call, Instruction, Program};
pub use runner::Runner;
pub use storage::{ALIGNMENT, Allocation, Storage};
