//! What a backend author implements, and the data that passes through its hooks.

mod cause;
mod fused;
mod grouping;
mod hook;
mod lazy;
mod limits;
mod options;
mod pattern;
mod reason;
mod roll_call;
mod selector;
mod subgraph;
mod verdict;
mod wiring;

pub use cause::Cause;
pub use fused::FusedNode;
pub(crate) use fused::Operator;
pub use grouping::{Grouping, Style, Unit};
pub use hook::{Hook, HookError};
pub use lazy::LazyGraph;
pub use limits::{Gain, LimitField, Limits};
pub use options::Options;
pub use pattern::{Match, Pattern, Step};
pub use reason::{Reason, ReasonKind};
pub use selector::SubgraphSelector;
pub use subgraph::{Operand, Subgraph, Surroundings};
pub use verdict::Verdict;
pub use wiring::{InputWire, InputWiring, OutputWire, OutputWiring};

use crate::graph::{Graph, NodeView};

/// One pass of a backend: which nodes it takes, and what becomes of each group of them.
///
/// Only [`supports`](Self::supports) is required. Hooks see a read-only graph and answer with plain
/// data; the framework does the graph work and checks the result. They are called in the order in which
/// they are listed.
///
/// Those up to [`review`](Self::review) may be asked again, of a fresh property, for a plan that is compared
/// and dropped. The others are asked once, for the plan that is committed, so side effects belong in them.
#[cfg_attr(feature = "engine", macro_rules_attribute::apply(roll_call::list_hooks))]
#[allow(unused_variables)]
pub trait SubgraphProperty {
    /// Called first, for the main graph and again for each body that is partitioned. If bridging then
    /// rewrites that graph, it is called once more.
    fn pre_partition(&mut self, graph: &Graph) -> Result<(), HookError> {
        Ok(())
    }

    /// How supported nodes are gathered into subgraphs, and which are never cut apart.
    fn grouping(&self) -> Grouping {
        Grouping::merged()
    }

    /// What every partition must satisfy.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Whether the backend can run `node`, or why not.
    ///
    /// It is never asked of constants or of nodes that reach no output. A control-flow node is taken
    /// only if this also holds for every node in its bodies. Bridging also asks it of nodes that it adds on
    /// trial: those have no readers, and their ids are used again.
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason>;

    /// For bridging: a graph that computes what the unsupported `node` does, tried before the built-in
    /// rules. Its inputs and outputs are the node's, by position, and its operators follow the model's opsets.
    fn lowering(&self, node: NodeView<'_>) -> Option<Graph> {
        None
    }

    /// Judges a subgraph that is within the limits.
    ///
    /// A node may be seen in several proposals, and an accepted one may still be dropped. Only
    /// [`create_subgraph_node`](Self::create_subgraph_node) sees just the final subgraphs.
    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        Verdict::Accept
    }

    /// The node that replaces `subgraph`, or a reason to leave it to the next backend.
    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        Ok(FusedNode::call())
    }

    /// Says which port of the fused node carries each of [`Subgraph::outputs`].
    ///
    /// Each value appears once, however many nodes or graph outputs use it. The framework repoints them.
    fn connect_subgraph_outputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        for (port, value) in subgraph.outputs().enumerate() {
            wiring.connect(value, port);
        }
        Ok(())
    }

    /// Lists the fused node's operands, from [`Subgraph::inputs`] and new constants.
    fn connect_subgraph_inputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        for value in subgraph.inputs() {
            wiring.push(value);
        }
        Ok(())
    }

    /// Called last, with the graph as this property leaves it.
    fn post_partition(&mut self, graph: LazyGraph<'_>) -> Result<(), HookError> {
        Ok(())
    }

    /// For adapters: the failure of a hook that had no way to return it. Asked when a pass has decided.
    #[doc(hidden)]
    fn deferred_failure(&self) -> Result<(), HookError> {
        Ok(())
    }
}

/// The property with nothing to say: it supports every node, and gives each hook's default answer.
#[doc(hidden)]
impl SubgraphProperty for () {
    fn supports(&self, _: NodeView<'_>) -> Result<(), Reason> {
        Ok(())
    }
}
