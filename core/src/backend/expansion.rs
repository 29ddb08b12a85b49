//! What a model grows to when a runtime inlines its functions. A few kilobytes can stand for 2^40 nodes.

use hashbrown::HashMap;
use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use crate::graph::{Attr, Graph, Model, NodeView};
use crate::runtime::RunError;

/// The most nodes that inlining may add. The largest language models have under a million in all.
const MAX_ADDED_NODES: usize = 1 << 22;

/// Refuses a model whose calls recurse, or expand too far. Functions that nothing calls do not count.
pub(super) fn check_expansion(model: &Model) -> Result<(), RunError> {
    let functions = model.functions();
    if functions.is_empty() {
        return Ok(());
    }
    // Any reference may stand for the longest attribute that a call gives.
    let bodies = functions.iter().map(|function| &function.graph).chain([model.graph()]);
    let callers = bodies.flat_map(nodes_at_any_depth).filter(|node| model.functions.get(node.op()).is_some());
    let given = callers.flat_map(NodeView::attributes).chain(functions.iter().flat_map(|it| &it.defaults));
    let longest = given.map(|attribute| copied_items(attribute.value())).max().unwrap_or(1);
    let length = |attr: &Attr| if let Attr::Reference(_) = attr { longest } else { copied_items(attr) };

    // Vertex 0 is the main graph, and each function is added when its first call is seen.
    let mut calls = DiGraph::<_, ()>::new();
    let main = calls.add_node((model.graph(), 0));
    let mut vertices = HashMap::new();
    let (mut waiting, mut stored) = (vec![main], 0);
    while let Some(caller) = waiting.pop() {
        calls[caller].1 = calls[caller].0.bulk(&length);
        stored += calls[caller].1;
        for node in nodes_at_any_depth(calls[caller].0) {
            let Some(function) = model.functions.get(node.op()) else { continue };
            let callee = *vertices.entry(&function.op).or_insert_with(|| {
                waiting.push(calls.add_node((&function.graph, 0)));
                waiting[waiting.len() - 1]
            });
            calls.add_edge(caller, callee, ());
        }
    }
    let order = toposort(&calls, None).map_err(|_| RunError::Recursive)?;
    for &caller in order.iter().rev() {
        let inlined = calls.neighbors(caller).map(|callee| calls[callee].1);
        calls[caller].1 = inlined.fold(calls[caller].1, usize::saturating_add);
    }
    if calls[main].1 - stored > MAX_ADDED_NODES { Err(RunError::Expansion(MAX_ADDED_NODES)) } else { Ok(()) }
}

/// A runtime copies tensors and text too, eight bytes to an item.
fn copied_items(attr: &Attr) -> usize {
    match attr {
        Attr::Tensor(tensor) => 1 + tensor.carried().len() / 8,
        Attr::String(text) => 1 + text.len() / 8,
        Attr::Strings(texts) => texts.iter().map(|text| 1 + text.len() / 8).sum(),
        _ => attr.items(),
    }
}

fn nodes_at_any_depth(graph: &Graph) -> impl Iterator<Item = NodeView<'_>> {
    let mut waiting: Vec<_> = graph.nodes().collect();
    std::iter::from_fn(move || {
        let node = waiting.pop()?;
        waiting.extend(node.bodies().flat_map(|body| body.graph.nodes()));
        Some(node)
    })
}
