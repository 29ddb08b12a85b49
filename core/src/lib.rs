//! Subgraft cuts a neural-network graph into the parts that backends can take, and fuses each part
//! into one node.

#[doc(hidden)]
pub mod adapter;
pub mod format;
pub mod graph;
pub mod infer;
pub mod report;
pub mod runtime;

mod backend;
mod bridge;
mod partition;
mod property;

pub use backend::{Backend, LowerError, backend, backend_with_kernels, lower, partition};
pub use graph::{Graph, Model, NodeView, ValueView};
pub use partition::{
    BackendSummary, Error, NodeSet, Options, Partitioned, Pipeline, PipelineError, Refusal, Rewrite,
    RewriteKind, Rule, Scope, Settings, Stage, Summary, arithmetic, stages,
};
pub use property::{
    FusedNode, Gain, Grouping, Hook, HookError, InputWiring, LazyGraph, Limits, Operand, OutputWiring,
    Pattern, Reason, ReasonKind, Step, Style, Subgraph, SubgraphProperty, SubgraphSelector, Unit, Verdict,
};
