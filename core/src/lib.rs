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

#[doc(hidden)]
pub mod adapter;
pub mod format;
pub mod graph;
pub mod infer;
pub mod report;
pub mod runtime;

mod backend;
mod bridge;
mod levels;
mod partition;
mod property;
mod stages;

pub use backend::{Backend, Compatibility, LowerError, backend, backend_with_kernels, lower, partition};
pub use backend::{Compiled, compile_ahead};
pub use graph::{Graph, Model, NodeView, ValueView};
pub use partition::{
    BackendSummary, Error, NodeSet, Options, Partitioned, Refusal, Rewrite, RewriteKind, Rule, Scope,
    Settings, Summary, arithmetic,
};
pub use property::{
    FusedNode, Gain, Grouping, Hook, HookError, InputWiring, LazyGraph, Limits, Operand, OutputWiring,
    Pattern, Reason, ReasonKind, Step, Style, Subgraph, SubgraphProperty, SubgraphSelector, Unit, Verdict,
};
pub use stages::{Balance, CutError, Pipeline, PipelineError, Stage, stage_between, stages, stages_at};
