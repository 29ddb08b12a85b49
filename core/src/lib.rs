//! Subgraft cuts a neural-network graph into the parts that backends can take, and fuses each part
//! into one node.
//!
//! A backend says which nodes it supports. [`partition()`] finds the fewest partitions that the graph allows,
//! gives each exactly one port for each value that crosses its boundary, and checks the result.
//!
//! ```
//! use subgraft::{Model, NodeView, Reason, Settings, SubgraphProperty};
//!
//! #[derive(Clone)]
//! struct Npu;
//!
//! impl SubgraphProperty for Npu {
//!     fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
//!         match node.op().standard() {
//!             Some("Relu" | "Add") => Ok(()),
//!             _ => Err(Reason::UNSUPPORTED_OPERATOR),
//!         }
//!     }
//! }
//!
//! // `format::onnx::read` reads a model from a file.
//! let model: Model = "g (x) => (y) { a = Relu(x) b = Erf(a) y = Add(a, b) }".parse()?;
//! let result = subgraft::partition(model, &[subgraft::backend("npu", Npu)], &Settings::default())?;
//!
//! // `Erf` stays on the host, between the two nodes that the backend takes.
//! assert_eq!(result.partitions().count(), 2);
//! let onnx = subgraft::format::onnx::to_bytes(result.model())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Write a backend | [`SubgraphProperty`], then [`backend()`] or [`Backend`] |
//! | Choose how nodes are gathered, and what a partition must satisfy | [`Grouping`], [`Limits`] |
//! | Look at nodes, values and types, or run petgraph's algorithms on them | [`NodeView`], [`graph`], [`infer`] |
//! | Read and write models | [`format::onnx`], [`format::mxnet`] |
//! | Partition a model, and read the result | [`partition()`], [`Settings`], [`Partitioned`] |
//! | Learn why it was cut where it was | [`report::explain`] |
//! | Divide it into steps that run one after another | [`stages()`], [`stages_at`], [`Pipeline`] |
//! | Compile the partitions, and run them | [`lower()`], [`runtime`] |
//!
//! The default feature `engine` is all that reads, partitions, writes and runs a model. A plugin builds sooner
//! without it.
#![cfg_attr(not(feature = "engine"), allow(dead_code, unused_imports, unused_macros, unreachable_pub))]

#[doc(hidden)]
pub mod adapter;
#[cfg(feature = "engine")]
pub mod format;
pub mod graph;
#[cfg(feature = "engine")]
pub mod infer;
/// The sizes that planning assumes. Inference itself is part of the engine.
#[cfg(not(feature = "engine"))]
pub mod infer {
    mod sizes;
    pub use sizes::Sizes;
}
#[cfg(feature = "engine")]
pub mod report;
pub mod runtime;

#[cfg(feature = "engine")]
mod backend;
#[cfg(feature = "engine")]
mod bridge;
mod contract;
#[cfg(feature = "engine")]
mod levels;
#[cfg(feature = "engine")]
mod partition;
mod property;
#[cfg(feature = "engine")]
mod stages;

#[cfg(feature = "engine")]
pub use backend::{Compiled, LowerError, compile_ahead, lower, partition};
pub use contract::{Backend, Compatibility, backend, backend_with_kernels};
pub use graph::{Graph, Model, NodeView, ValueView};
#[cfg(feature = "engine")]
pub use partition::{
    BackendSummary, Error, NodeSet, Partitioned, Refusal, Rewrite, RewriteKind, Rule, Scope, Settings,
    Summary, arithmetic,
};
pub use property::{
    FusedNode, Gain, Grouping, Hook, HookError, InputWiring, LazyGraph, Limits, Operand, Options,
    OutputWiring, Pattern, Reason, ReasonKind, Step, Style, Subgraph, SubgraphProperty, SubgraphSelector,
    Unit, Verdict,
};
#[cfg(feature = "engine")]
pub use stages::{Balance, CutError, Pipeline, PipelineError, Stage, stage_between, stages, stages_at};
