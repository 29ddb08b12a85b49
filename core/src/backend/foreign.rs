//! Giving a partition to a provider of ONNX Runtime, and putting the provider's compiled model in its place.
//!
//! A provider's kernel finds its operands by name, and fails if ONNX Runtime has folded one to a constant. So a
//! piece takes in all that can be folded, and what an `EPContext` node touches keeps the name that it had there.

use hashbrown::{HashMap, HashSet};

use crate::graph::{
    ElemType, Extract, Function, Graph, Id, Model, NewNode, NodeId, NodeView, ValueId, ValueView,
    known_integers,
};
use crate::partition::Error;
use crate::property::{HookError, Subgraph};

/// A `subgraph` of `whole` as a model, with the nodes that compute its operands and that a runtime would fold.
pub fn piece_for_provider(whole: &Model, subgraph: &Subgraph<'_>, folds: impl Fn(NodeId) -> bool) -> Extract {
    let graph = subgraph.graph();
    let members = HashSet::<_>::from_iter(subgraph.nodes.iter().copied());
    let mut needed = HashSet::<_>::from_iter(subgraph.inputs.iter().copied());
    let mut nodes = Vec::new();
    for node in graph.nodes().rev() {
        let is_wanted =
            |value: ValueView<'_>| needed.contains(&value.id()) && known_integers(value).is_none();
        if members.contains(&node.id()) {
            nodes.push(node.id());
        } else if folds(node.id()) && node.results().any(is_wanted) {
            nodes.push(node.id());
            needed.extend(node.reads().map(ValueId::from));
        }
    }
    nodes.reverse();
    let mut piece = whole.extract_between(graph, &[], &nodes, subgraph.outputs);
    piece.fold_known_inputs();

    // A writer would name a new value afresh in each model, but the pieces that share one must agree.
    let inner = &mut piece.model.graph;
    let copies = Vec::from_iter(inner.inputs().chain(inner.outputs()).map(ValueId::from));
    let originals = graph.value_views(&piece.inputs).chain(subgraph.outputs());
    for (port, copy) in originals.zip(copies).filter(|(port, _)| port.has_generated_name()) {
        inner.set_name(copy, &format!("{}/port_{}", port.name(), port.id().index()));
    }
    piece
}

/// Adds the nodes of the `compiled` piece of `partition`, unscheduled, and returns them in running order.
pub(super) fn add_nodes(
    graph: &mut Graph,
    partition: NodeView<'_>,
    compiled: Extract,
) -> Result<Vec<NodeId>, HookError> {
    let inputs = Vec::from_iter(compiled.inputs.into_iter().map(Some));
    let outputs = Vec::from_iter(partition.results().map(|value| Some(value.id())));
    let inner = compiled.model.graph;
    if (inner.inputs().len(), inner.outputs().len()) != (inputs.len(), outputs.len()) {
        return Err("its compiled model has other inputs or outputs than the partition".into());
    }
    for node in inner.with_bodies().flat_map(Graph::nodes) {
        graph.import(node.op().domain(), node.opset().unwrap_or(1));
    }

    let op = partition.op().clone();
    let call = graph.add_node(NewNode::new(&op, &inputs, &outputs), &[]);
    let function = Function { op, graph: inner, defaults: Vec::new() };
    let copies = graph.copy_function(call, &function);

    for (original, &copy) in function.graph.nodes().zip(&copies).filter(|(node, _)| node.is_context()) {
        let values = Vec::from_iter(ports(graph.node(copy)).map(ValueId::from));
        for (named, value) in ports(original).zip(values) {
            graph.set_name(value, named.name());
            // The provider may leave nodes of the piece on the host, and only it has typed what those read.
            let is_untyped = graph.value(value).ty().elem() == ElemType::Unknown;
            if let Some(ty) = function.graph.stated_types.get(named.name()).filter(|_| is_untyped) {
                graph.set_type(value, ty.clone());
            }
        }
    }
    Ok(copies)
}

/// Refuses a graph in which two pieces gave one name to different values.
pub(super) fn check_names(graph: &Graph) -> Result<(), Error> {
    let mut owners = HashMap::new();
    for value in graph.nodes().flat_map(ports).filter(|value| !value.has_generated_name()) {
        if *owners.entry(value.name()).or_insert(value.id()) != value.id() {
            return Err(Error::Saved(format!("the provider gave a second value the name of {value}")));
        }
    }
    Ok(())
}

fn ports<'g>(node: NodeView<'g>) -> impl Iterator<Item = ValueView<'g>> {
    node.reads().chain(node.results())
}
