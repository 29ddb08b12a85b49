//! The conditions on which refusals rest.

use crate::graph::{ElemType, Op};

/// What keeps a node from a backend, in a form that many nodes share. Its text completes "if it took …".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub enum Cause {
    /// The backend lacks the operator.
    Operator(Op),
    /// An operand or a result has this rank.
    #[display("rank {_0}")]
    Rank(usize),
    /// An operand or a result has this element type.
    ElementType(ElemType),
    /// A shape is known only at run time.
    #[display("dynamic shapes")]
    DynamicShape,
    /// Another condition on one operator, such as on an attribute.
    Condition(String),
    /// A reason in the backend's own words.
    #[display("what it refuses as \"{_0}\"")]
    Stated(String),
    /// Something that no support for the node would change, such as a limit.
    Other(&'static str),
}

impl Cause {
    /// Its `kind` in a report.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Operator(_) => "operator",
            Self::Rank(_) => "rank",
            Self::ElementType(_) => "element_type",
            Self::DynamicShape => "dynamic_shape",
            Self::Condition(_) => "condition",
            Self::Stated(_) => "stated",
            Self::Other(_) => "other",
        }
    }
}
