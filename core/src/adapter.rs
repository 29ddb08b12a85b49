//! What Subgraft's other crates need to carry hooks across a library's boundary. None of it is a promise.

#[cfg(feature = "engine")]
mod engine;
mod snapshots;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

#[cfg(feature = "engine")]
pub use engine::*;
pub use snapshots::{Snapshot, Snapshots, operands};

use crate::HookError;
pub use crate::graph::mirror::{Mirror, MirrorPools, NodeRow, Pools, Span, ValueRow};
pub use crate::graph::tensor::Loan;
use crate::graph::{Arithmetic, Attr, Dim, ElemType, Op, Tensor, schema};
pub use crate::graph::{InnerShapes, attributes_text};
pub use crate::property::{Cause, InputWire, LimitField, Match, OutputWire, Surroundings};
use crate::runtime::Output;
pub use crate::runtime::array::byte_len;
pub use crate::runtime::kernel::{Kernels, Layout, Sink, passed_operands};
pub use crate::runtime::opaque::{Container, Contents};

/// An output that writes to `sink`. `planned` is what [`Output::planned_type`] says.
pub fn foreign_output<'a>(sink: &'a mut dyn Sink, planned: Option<(ElemType, &'a [i64])>) -> Output<'a> {
    Output::foreign(sink, planned)
}

/// ONNX's default for the attribute `name` of `op`, at `opset`.
pub fn default_attribute(op: &Op, opset: i64, name: &str) -> Option<&'static Attr> {
    schema::default(op, opset, name)
}

/// The error's message, followed by those of its causes.
pub fn explain(error: &HookError) -> String {
    let causes = std::iter::successors(error.source.source(), |cause| cause.source());
    causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}"))
}

/// Runs a callback that must not unwind. A failure is the whole message of its error, or that of its panic
/// after the words `panicked`.
#[inline]
pub fn caught<R>(panicked: &str, body: impl FnOnce() -> Result<R, HookError>) -> Result<R, String> {
    catch_unwind(AssertUnwindSafe(|| body().map_err(|error| explain(&error)))).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("{panicked}: {}", message.unwrap_or("no message")))
    })
}

/// Gives `spread` a version of `job` that never unwinds, to run on other threads. When it returns, the job's
/// first panic goes on, on this thread.
pub fn carry_panic<R>(job: &(dyn Fn() + Sync), spread: impl FnOnce(&(dyn Fn() + Sync)) -> R) -> R {
    let first = Mutex::new(None);
    let result = spread(&|| {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(job)) {
            first.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
        }
    });
    match first.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some(panic) => resume_unwind(panic),
        None => result,
    }
}

/// A tensor whose data is fetched when it is first read, and which may be handed back to where it came from.
pub fn lent_tensor(elem: ElemType, dims: &[i64], loan: impl Loan) -> Tensor {
    Tensor::lent(elem, dims, loan)
}

/// What [`lent_tensor`] was given, if that is a `T`.
pub fn loan_of<T: Loan>(tensor: &Tensor) -> Option<&T> {
    tensor.loan()?.downcast_ref()
}

/// The length of the axis called `name` that comes after `earlier` others of that name.
pub fn named_dim(name: &str, earlier: u32) -> Dim {
    Dim::namesake(name, earlier)
}

/// The `earlier` that [`named_dim`] takes for `dim`.
pub fn namesakes_before(dim: &Dim) -> u32 {
    if let Dim::Symbolic(symbol) = dim { symbol.namesakes() } else { 0 }
}

/// The symbol `$number`.
pub fn fresh_dim(number: u32) -> Dim {
    Dim::fresh(number)
}

/// An expression that is simplified already.
pub fn applied_dim(operation: Arithmetic, operands: Vec<Dim>) -> Dim {
    Dim::apply(operation, operands)
}
