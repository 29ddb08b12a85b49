//! How supported nodes are gathered into subgraphs.

use std::fmt;

use super::{Pattern, SubgraphSelector};
use crate::graph::Op;

/// How supported nodes are gathered into subgraphs.
#[derive(Debug, Default)]
pub struct Grouping {
    /// What a subgraph is.
    pub style: Style,
    /// Sets of nodes that are taken together or not at all. The first unit that matches a node has it.
    pub units: Vec<Unit>,
}

/// What a subgraph is.
#[derive(Default)]
pub enum Style {
    /// Any supported nodes, connected or not. This gives the fewest partitions.
    #[default]
    Merged,
    /// Supported nodes that edges connect. No two adjacent subgraphs could still merge, unless the graph is
    /// so large and tangled that ruling out a cycle would take more than linear time.
    Connected,
    /// A match of one of the patterns, which are tried in order at each node.
    Patterns(Vec<Pattern>),
    /// What a selector grows from a seed. The function makes a new selector for each seed.
    Selector(Box<dyn Fn() -> Box<dyn SubgraphSelector>>),
}

/// Nodes that are never cut apart: a core, with the nodes that lead into it and trail out of it.
///
/// If the backend refuses one of them, it gets none. A leading node that others also read is copied for
/// each partition that needs it.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// Producers of the core's inputs that join it. If any are listed, at least one must be there.
    pub leading: Vec<Op>,
    /// The nodes in the middle. They are never of a leading or trailing operator.
    pub core: Pattern,
    /// Readers of the core's results that join it. If any are listed, at least one must be there.
    pub trailing: Vec<Op>,
}

impl Grouping {
    /// See [`Style::Merged`].
    pub fn merged() -> Self {
        Self::default()
    }

    /// See [`Style::Connected`].
    pub fn connected() -> Self {
        Self { style: Style::Connected, units: Vec::new() }
    }

    /// See [`Style::Patterns`].
    pub fn patterns(patterns: impl IntoIterator<Item = Pattern>) -> Self {
        Self { style: Style::Patterns(patterns.into_iter().collect()), units: Vec::new() }
    }

    /// See [`Style::Selector`].
    pub fn selector<S: SubgraphSelector + 'static>(make: impl Fn() -> S + 'static) -> Self {
        Self { style: Style::Selector(Box::new(move || Box::new(make()))), units: Vec::new() }
    }

    /// Adds a unit.
    pub fn unit(mut self, unit: Unit) -> Self {
        self.units.push(unit);
        self
    }
}

impl Style {
    /// Whether the framework forms the regions, from any of the supported nodes.
    pub(crate) fn is_free(&self) -> bool {
        matches!(self, Self::Merged | Self::Connected)
    }
}

impl Unit {
    /// `DequantizeLinear`, any operator, an optional `Relu` or `Clip`, and `QuantizeLinear`.
    pub fn quantized() -> Self {
        Self {
            leading: vec!["DequantizeLinear".into(), "com.microsoft:DequantizeLinear".into()],
            core: Pattern::new("quantized").any("op").maybe("activation", ["Relu", "Clip"]),
            trailing: vec!["QuantizeLinear".into(), "com.microsoft:QuantizeLinear".into()],
        }
    }
}

impl fmt::Debug for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merged => f.write_str("Merged"),
            Self::Connected => f.write_str("Connected"),
            Self::Patterns(patterns) => f.debug_tuple("Patterns").field(patterns).finish(),
            Self::Selector(_) => f.write_str("Selector"),
        }
    }
}
