//! The ways in which a graph can be malformed.

use super::{Graph, NodeView, Source, ValueView};

/// Why a graph is not well formed. Each field is ready to show.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// Something uses a value that nothing defines.
    #[error("value {value} is never defined, but {user} uses it")]
    Undefined {
        /// The value.
        value: String,
        /// Its first user.
        user: String,
    },
    /// A value has two definitions.
    #[error("value {value} is defined twice: by {first} and by {second}")]
    Redefined {
        /// The value.
        value: String,
        /// Its first definition.
        first: String,
        /// Its second.
        second: String,
    },
    /// Nodes depend on each other in a circle.
    #[error("the graph has a cycle: {0}")]
    Cycle(String),
    /// Another of the graph's invariants is broken.
    #[error("{0}")]
    Invalid(String),
}

impl GraphError {
    /// With no `reader`, the value is an output.
    pub(super) fn undefined(value: ValueView<'_>, reader: Option<NodeView<'_>>) -> Self {
        let user = reader.map_or("the graph's list of outputs".into(), |node| format!("node {node}"));
        Self::Undefined { value: value.to_string(), user }
    }

    pub(super) fn redefined(value: ValueView<'_>, first: Source, second: Source) -> Self {
        let [first, second] = [first, second].map(|source| describe(value.graph, source));
        Self::Redefined { value: value.to_string(), first, second }
    }
}

pub(super) fn describe(graph: &Graph, source: Source) -> String {
    match source {
        Source::Input => "an input".into(),
        Source::Initializer => "an initializer".into(),
        Source::Capture => "an enclosing graph".into(),
        Source::Node(node) => format!("node {}", graph.node(node)),
    }
}
