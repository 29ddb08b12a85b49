//! Stages that begin or end at values that the user chooses.

use super::{Stage, chained, quantized};
use crate::graph::{Graph, NodeId, Table, ValueId, ValueView};

/// Why a graph cannot be cut at the values that are given. Each case holds the names at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CutError {
    /// A cut has only inputs and constants.
    #[error("the stage before the cut at {0} would be empty: no node computes an input or a constant")]
    NothingBefore(String),
    /// A cut has only values that earlier cuts need.
    #[error("an earlier cut already needs {0}; give each cut once, in running order")]
    OutOfOrder(String),
    /// The cuts need all that the outputs do.
    #[error("the stage after the cut at {0} would be empty: every output is computed by then")]
    NothingAfter(String),
    /// A piece would start at a constant.
    #[error("a piece cannot start at {0}: it is a constant, and a piece holds those that it reads")]
    Constant(String),
    /// A piece would start at one result of a node, and need another.
    #[error("a piece cannot start at {0}: it needs another result of the same node; start at that too")]
    Sibling(String),
    /// A piece depends on inputs of the model that it does not start at.
    #[error("the piece also depends on {0}; start at that too, or at what is computed from it")]
    Missing(String),
}

/// One stage for each of `cuts`, with only the nodes that its values need, and a last one for the rest.
///
/// A stage yields the values of its cut, and any other that a later stage reads.
pub fn stages_at(graph: &Graph, cuts: &[Vec<ValueId>]) -> Result<Vec<Stage>, CutError> {
    let positions = graph.positions();
    let mut is_known = graph.value_table(false);
    let mut groups = Vec::new();
    let named = cuts.concat();
    // Only its name makes a dequantized value cross. Otherwise each stage computes it for itself.
    let mut is_repeated = quantized::leaders(graph);
    is_repeated.set_each(graph.value_views(&named).filter_map(ValueView::producer), false);

    let outputs: Vec<_> = graph.outputs().map(ValueId::from).collect();
    for (index, wanted) in cuts.iter().chain([&outputs]).enumerate() {
        let nodes = needed(graph, wanted, &mut is_known, &positions);
        if nodes.is_empty() && !cuts.is_empty() {
            return Err(why_empty(graph, cuts, index));
        }
        for node in graph.node_views(&nodes).filter(|node| is_repeated[node.id()]) {
            is_known.set_each(node.results(), false);
        }
        groups.push(nodes);
    }
    Ok(chained(graph, groups, &named))
}

/// The one stage that computes `outputs` from `inputs`. Its ports are those, in their order.
///
/// With no `inputs`, it has those of the graph that it needs. An input with a default may be left out.
pub fn stage_between(graph: &Graph, inputs: &[ValueId], outputs: &[ValueId]) -> Result<Stage, CutError> {
    if let Some(constant) = graph.value_views(inputs).find(|&input| is_constant(input)) {
        return Err(CutError::Constant(constant.to_string()));
    }
    let mut is_given = graph.value_table(false);
    is_given.set_each(inputs.iter().copied(), true);
    let nodes = needed(graph, outputs, &mut is_given.clone(), &graph.positions());
    let twice = graph.node_views(&nodes).flat_map(|node| node.results()).find(|result| is_given[result.id()]);
    if let Some(twice) = twice {
        return Err(CutError::Sibling(twice.to_string()));
    }

    let mut is_read = graph.value_table(false);
    is_read.set_each(graph.node_views(&nodes).flat_map(|node| node.reads()), true);
    is_read.set_each(outputs.iter().copied(), true);
    let others: Vec<_> =
        graph.inputs().filter(|input| is_read[input.id()] && !is_given[input.id()]).collect();
    let missing: Vec<_> = others.iter().filter(|input| input.stored().is_none()).map(|it| it.id()).collect();
    if !inputs.is_empty() && !missing.is_empty() {
        return Err(CutError::Missing(list(graph, &missing)));
    }
    let inputs = inputs.iter().copied().chain(others.into_iter().map(ValueId::from)).collect();
    Ok(Stage { backend: None, nodes, inputs, outputs: outputs.to_vec() })
}

/// The nodes that compute `wanted` from what is known, in running order. Their results become known.
fn needed(
    graph: &Graph,
    wanted: &[ValueId],
    is_known: &mut Table<ValueId, bool>,
    positions: &Table<NodeId, u32>,
) -> Vec<NodeId> {
    let mut nodes = Vec::new();
    let mut waiting: Vec<_> = graph.value_views(wanted).collect();
    while let Some(value) = waiting.pop() {
        if let Some(node) = value.producer().filter(|node| !is_known[value.id()] && !node.is_constant()) {
            is_known.set_each(node.results(), true);
            waiting.extend(node.reads());
            nodes.push(node.id());
        }
    }
    nodes.sort_unstable_by_key(|&node| positions[node]);
    nodes
}

fn why_empty(graph: &Graph, cuts: &[Vec<ValueId>], stage: usize) -> CutError {
    let Some(cut) = cuts.get(stage) else { return CutError::NothingAfter(list(graph, &cuts[stage - 1])) };
    match graph.value_views(cut).find(|&value| value.producer().is_some() && !is_constant(value)) {
        Some(computed) => CutError::OutOfOrder(computed.to_string()),
        None => CutError::NothingBefore(list(graph, cut)),
    }
}

pub(crate) fn is_constant(value: ValueView<'_>) -> bool {
    value.constant().is_some() || value.producer().is_some_and(|node| node.is_constant())
}

fn list(graph: &Graph, values: &[ValueId]) -> String {
    Vec::from_iter(graph.value_views(values).map(|value| value.to_string())).join(", ")
}
