//! What a model grows to when a runtime inlines its functions. A few kilobytes can stand for 2^40 nodes.

use petgraph::algo::toposort;
use petgraph::visit::NodeFiltered;

use crate::graph::{Attr, Graph, Model, NodeView};
use crate::runtime::RunError;

/// The most nodes that inlining may add. The largest language models have under a million in all.
const MAX_ADDED_NODES: usize = 1 << 22;

/// Puts the nodes of the model's functions in the place of their calls, wherever that keeps their meaning.
pub fn inline_functions(model: &mut Model) -> Result<(), RunError> {
    if !model.functions().is_empty() {
        check_expansion(model)?;
        model.inline_calls(&|_| true);
    }
    Ok(())
}

/// Refuses a model whose calls recurse, or expand too far. Functions that nothing calls do not count.
pub(super) fn check_expansion(model: &Model) -> Result<(), RunError> {
    check_expansion_within(model, MAX_ADDED_NODES)
}

pub(super) fn check_expansion_within(model: &Model, most_added: usize) -> Result<(), RunError> {
    let functions = &model.functions;
    let called = functions.called_by(model.graph().nodes());
    if called.is_empty() {
        return Ok(());
    }
    let live_calls = NodeFiltered::from_fn(&functions.calls, |function| called.contains(&function.index()));
    let callers_first = toposort(&live_calls, None).map_err(|_| RunError::Recursive)?;

    let longest = longest_attribute(model);
    let length = |attr: &Attr| if let Attr::Reference(_) = attr { longest } else { copied_items(attr) };
    let mut stored = 0;
    // The size of each function, with all that it calls inlined.
    let mut inlined = vec![0; functions.list.len()];
    for &function in callers_first.iter().rev() {
        let own = functions.list[function.index()].graph.bulk(&length);
        let callees = functions.calls.neighbors(function).map(|callee| inlined[callee.index()]);
        inlined[function.index()] = callees.fold(own, usize::saturating_add);
        stored += own;
    }
    let callees = functions.callees(model.graph().nodes()).map(|callee| inlined[callee]);
    let added = callees.fold(0, usize::saturating_add) - stored;
    if added > most_added { Err(RunError::Expansion(most_added)) } else { Ok(()) }
}

/// The most items that a call or a default gives an attribute. Any reference may stand for that many.
fn longest_attribute(model: &Model) -> usize {
    let graphs = model.functions().iter().map(|function| &function.graph).chain([model.graph()]);
    let nodes = graphs.flat_map(Graph::with_bodies).flat_map(Graph::nodes);
    let given = nodes.filter(|node| model.functions.get(node.op()).is_some()).flat_map(NodeView::attributes);
    let defaults = model.functions().iter().flat_map(|function| &function.defaults);
    given.chain(defaults).map(|attribute| copied_items(attribute.value())).max().unwrap_or(1)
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
