//! Why partitioning failed.

use crate::property::{Hook, HookError};

/// Why partitioning failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A backend's name cannot be part of a domain.
    #[error("{0:?} cannot name a backend: use ASCII letters, digits, `_`, `-` and `.`")]
    BadName(String),
    /// Two backends share a name.
    #[error("two backends are named `{0}`: give each a name of its own")]
    RepeatedName(String),
    /// The model holds fused nodes, which belong to the backends of an earlier run.
    #[error("the model is partitioned already: give all backends to one run, or write it and read it again")]
    AlreadyPartitioned,
    /// The partitions or kernels that a model is saved with cannot be kept.
    #[error("{0}")]
    Saved(String),
    /// A rule pins nodes to a backend that is not in the run.
    #[error("cannot pin nodes to {name:?}: the backends are {backends}")]
    NoSuchBackend {
        /// The name in the rule.
        name: String,
        /// The names that there are.
        backends: String,
    },
    /// A rule is about no node, so it is probably misspelt.
    #[error("no node matches {0:?}")]
    NoSuchNode(String),
    /// A hook returned an error.
    #[error("backend `{backend}` failed in {hook}")]
    Hook {
        /// The backend's name.
        backend: String,
        /// The hook that failed.
        hook: Hook,
        /// What it returned.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A hook gave an answer that cannot be applied.
    #[error("backend `{backend}` made a mistake in subgraph {subgraph}\n  {hook} {mistake}")]
    Mistake {
        /// The backend's name.
        backend: String,
        /// The [index](crate::Subgraph::index) of the subgraph.
        subgraph: usize,
        /// The hook that answered.
        hook: Hook,
        /// What was wrong, naming the value or node.
        mistake: String,
    },
    /// The checker rejected the result, which is a bug in Subgraft.
    #[error("the result for backend `{backend}` failed Subgraft's own check, which is a bug: {fault}")]
    Check {
        /// The backend's name.
        backend: String,
        /// The invariant that is broken.
        fault: String,
    },
}

impl Error {
    pub(crate) fn hook(backend: &str, hook: Hook, error: HookError) -> Self {
        Self::Hook { backend: backend.into(), hook: error.hook.unwrap_or(hook), source: error.source }
    }
}
