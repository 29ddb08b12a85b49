//! Chains of operators.

use smol_str::SmolStr;

use crate::graph::{NodeId, Op};

/// A chain of nodes, in which only the next node uses each one's results.
///
/// Optional steps are taken where the rest still matches.
///
/// ```
/// let pattern = subgraft::Pattern::new("conv")
///     .then("conv", ["Conv"])
///     .maybe("norm", ["BatchNormalization"])
///     .maybe("add", ["Add"])
///     .then("activation", ["Relu", "Sigmoid"]);
/// assert_eq!(pattern.steps.len(), 4);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    /// What [`Subgraph::pattern`](super::Subgraph::pattern) says of a match.
    pub name: String,
    /// The steps, from producer to reader.
    pub steps: Vec<Step>,
}

/// One node of a [`Pattern`].
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The name by which [`Subgraph::capture`](super::Subgraph::capture) finds the node.
    pub capture: String,
    /// The operators that match. An empty list matches any.
    pub ops: Vec<Op>,
    /// Whether the pattern matches without this step.
    pub optional: bool,
}

/// How a subgraph was found.
#[derive(Clone, Debug, Default)]
pub struct Match {
    /// The name of the pattern, if one matched.
    pub pattern: Option<SmolStr>,
    /// The node that each step matched.
    pub captures: Vec<(SmolStr, NodeId)>,
    /// That of the selector, if one grew it.
    pub token: u64,
}

impl Pattern {
    /// A pattern with no steps yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), steps: Vec::new() }
    }

    /// Adds a node of one of `ops`.
    pub fn then<O: Into<Op>>(self, capture: &str, ops: impl IntoIterator<Item = O>) -> Self {
        self.step(capture, ops.into_iter().map(Into::into).collect(), false)
    }

    /// Adds a node of one of `ops` that may be missing.
    pub fn maybe<O: Into<Op>>(self, capture: &str, ops: impl IntoIterator<Item = O>) -> Self {
        self.step(capture, ops.into_iter().map(Into::into).collect(), true)
    }

    /// Adds a node of any operator.
    pub fn any(self, capture: &str) -> Self {
        self.step(capture, Vec::new(), false)
    }

    fn step(mut self, capture: &str, ops: Vec<Op>, optional: bool) -> Self {
        self.steps.push(Step { capture: capture.into(), ops, optional });
        self
    }
}
