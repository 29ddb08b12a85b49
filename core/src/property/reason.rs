//! Why a backend did not take a node.

use std::fmt;
use std::sync::Arc;

/// Why a backend did not take a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    kind: ReasonKind,
    #[doc(hidden)]
    pub detail: Option<Arc<str>>,
}

/// The sort of a [`Reason`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "engine",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum ReasonKind {
    /// The backend does not have the operator at all.
    Operator,
    /// A reason in the backend's own words.
    Backend,
    /// The backend does not take a node in one of this node's bodies.
    Body,
    /// The node reaches no output.
    Dead,
    /// The node calls a partition that was in the model already.
    Partitioned,
    /// The user excluded the node, or pinned it to another backend.
    User,
    /// The backend does not take another node of its unit.
    Unit,
    /// No pattern or selector of the backend matched it.
    Unmatched,
    /// It would put a value on a boundary that may not cross one.
    Boundary,
    /// Its partition would break a limit.
    Limit,
    /// Its partition would cost more time than it saves.
    Gain,
    /// The property only adjusted attributes.
    Adjusted,
    /// Its partition failed to compile.
    Compile,
    /// Bridging added the node to run on the host, ahead of the partitions.
    Hoisted,
}

impl Reason {
    /// The backend does not have the operator at all.
    pub const UNSUPPORTED_OPERATOR: Self = Self::of(ReasonKind::Operator);

    /// A reason in the backend's own words, such as "needs a rank of at most 4".
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self::detailed(ReasonKind::Backend, text)
    }

    pub(crate) const fn of(kind: ReasonKind) -> Self {
        Self { kind, detail: None }
    }

    pub(crate) fn detailed(kind: ReasonKind, text: impl Into<Arc<str>>) -> Self {
        Self { kind, detail: Some(text.into()) }
    }

    /// The sort of reason.
    pub fn kind(&self) -> ReasonKind {
        self.kind
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.detail.as_deref().unwrap_or(match self.kind {
            ReasonKind::Operator => "the operator is not supported",
            ReasonKind::Dead => "it reaches no output",
            ReasonKind::Partitioned => "it is a partition already",
            ReasonKind::Unmatched => "no pattern or selector matches it",
            ReasonKind::Adjusted => "the backend only adjusted attributes",
            ReasonKind::Hoisted => "bridging runs it ahead of the partitions",
            _ => "the backend declined it",
        }))
    }
}
