//! Stages that begin or end at values that the user chooses.

use super::{Stage, chained, quantized};
use crate::graph::{Graph, NodeId, Table, ValueId, ValueView};

/// Why a graph cannot be cut at the values that are given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot cut at {values}: {why}")]
pub struct CutError {
    values: String,
    why: String,
}

impl CutError {
    fn new(graph: &Graph, values: &[ValueId], why: &str) -> Self {
        let values = Vec::from_iter(graph.value_views(values).map(|value| value.to_string())).join(", ");
        Self { values, why: why.into() }
    }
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
            let is_computed = |value: ValueView<'_>| value.producer().is_some() && !is_constant(value);
            let why = if index == cuts.len() {
                "every output is computed by then, so the last stage would be empty"
            } else if graph.value_views(wanted).any(is_computed) {
                "an earlier cut already needs that; give each cut once, in running order"
            } else {
                "no node computes an input or a constant, so the stage before would be empty"
            };
            return Err(CutError::new(graph, &cuts[index.min(cuts.len() - 1)], why));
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
        return Err(CutError::new(graph, &[constant.id()], "a piece holds the constants that it reads"));
    }
    let mut is_given = graph.value_table(false);
    is_given.set_each(inputs.iter().copied(), true);
    let nodes = needed(graph, outputs, &mut is_given.clone(), &graph.positions());
    let mut is_read = graph.value_table(false);
    is_read.set_each(outputs.iter().copied(), true);
    for node in graph.node_views(&nodes) {
        is_read.set_each(node.reads(), true);
        if let Some(twice) = node.results().find(|result| is_given[result.id()]) {
            let why = format!("the piece needs another result of {node}; start at that too");
            return Err(CutError::new(graph, &[twice.id()], &why));
        }
    }
    let others: Vec<_> =
        graph.inputs().filter(|input| is_read[input.id()] && !is_given[input.id()]).collect();
    if let Some(missing) = others.iter().find(|input| input.stored().is_none() && !inputs.is_empty()) {
        let why = format!("the piece also depends on {missing}; start at that too, or at what comes of it");
        return Err(CutError::new(graph, inputs, &why));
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

pub(crate) fn is_constant(value: ValueView<'_>) -> bool {
    value.constant().is_some() || value.producer().is_some_and(|node| node.is_constant())
}
