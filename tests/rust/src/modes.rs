//! The ways to partition that the benchmarks time.

use subgraft::{Grouping, NodeView, Pattern, Reason, SubgraphProperty, SubgraphSelector};

use crate::synthetic::SUPPORTED;

/// A way to partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Merged, from select through check: no inference, and every node as early as it can be.
    Plain,
    /// Merged, with inference and cheap boundaries.
    Default,
    /// Connected grouping.
    Connected,
    /// A selector that takes all that it is offered.
    Selector,
    /// A product with its bias and activation.
    Patterns,
    /// As `Default`, with at most 16 nodes in a partition.
    Limited,
    /// As `Default`, with bridging.
    Bridged,
}

impl SubgraphProperty for Mode {
    fn grouping(&self) -> Grouping {
        match self {
            Self::Connected => Grouping::connected(),
            Self::Selector => Grouping::selector(|| Greedy),
            Self::Patterns => Grouping::patterns([Pattern::new("linear")
                .then("product", ["Conv", "MatMul"])
                .maybe("bias", ["Add"])
                .maybe("activation", ["Relu"])]),
            _ => Grouping::merged(),
        }
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        let is_listed = node.op().standard().is_some_and(|name| SUPPORTED.contains(&name));
        if is_listed { Ok(()) } else { Err(Reason::UNSUPPORTED_OPERATOR) }
    }
}

/// Takes all that it is offered.
struct Greedy;

impl SubgraphSelector for Greedy {
    fn select(&mut self, _: NodeView<'_>) -> bool {
        true
    }

    fn select_input(&mut self, _: NodeView<'_>, _: NodeView<'_>) -> bool {
        true
    }

    fn select_output(&mut self, _: NodeView<'_>, _: NodeView<'_>) -> bool {
        true
    }
}
