//! Offering the nodes inside a model's functions.
//!
//! A call is inlined if no backend supports it, and one supports something in it. Only types can tell, so
//! that is tried on a copy of the model in which every call is inlined.

use std::sync::Arc;

use hashbrown::HashSet;

use super::Backend;
use super::expansion::check_expansion_within;
use crate::graph::{Function, Graph, Model, NodeView};
use crate::infer::infer;
use crate::partition::Settings;
use crate::property::SubgraphProperty;

/// The most nodes that the copy may gain. Nobody has asked for it, so it must stay cheap.
const MOST_ADDED_NODES: usize = 1 << 19;

/// Inlines the calls that keep nodes from `backends`, unless a rule is about them. A saved cut stays as it is.
pub fn open_calls(model: &mut Model, backends: &[Arc<dyn Backend>], settings: &Settings) {
    let is_settled = std::mem::replace(&mut model.has_opened_calls, true) || model.graph.saved.holds;
    let is_own = |function: &Function| function.op.is_partition();
    if is_settled
        || backends.is_empty()
        || model.functions().iter().all(is_own)
        || check_expansion_within(model, MOST_ADDED_NODES).is_err()
    {
        return;
    }
    let _span = tracing::info_span!("inline").entered();
    let is_ruled = |call: NodeView<'_>| settings.rules.iter().any(|rule| rule.nodes.matcher()(call));
    let may_open = |call: NodeView<'_>| !call.op().is_partition() && !is_ruled(call);
    let mut trial = model.clone();
    trial.inline_calls(&may_open);
    if settings.infer {
        infer(&mut trial);
    }
    // The passes report a backend that fails.
    let properties = backends.iter().flat_map(|backend| backend.properties(&settings.options)).flatten();
    let mut search = Search { properties: properties.collect(), worth_opening: HashSet::new() };
    search.graph(trial.graph(), false);
    if !search.worth_opening.is_empty() {
        model.inline_calls(&|call| may_open(call) && search.worth_opening.contains(&key(call)));
    }
}

/// What tells a call from the others, whichever of them are inlined: inlining names values by their calls.
fn key(call: NodeView<'_>) -> (String, String) {
    (call.label().into(), call.results().next().map_or("", |value| value.name()).into())
}

struct Search {
    properties: Vec<Box<dyn SubgraphProperty>>,
    worth_opening: HashSet<(String, String)>,
}

impl Search {
    /// Whether a backend supports a node of `graph` that was in a function, as all were if it `is_inside` one.
    fn graph(&mut self, graph: &Graph, is_inside: bool) -> bool {
        let was_inlined = |node: NodeView<'_>| is_inside || graph.callers.contains_key(&node.id());
        let mut is_live = graph.live_nodes();
        let mut holds_wanted = graph.node_table(false);
        for node in graph.nodes().filter(|node| is_live[node.id()]) {
            for body in node.bodies() {
                holds_wanted[node.id()] |= self.graph(body.graph, was_inlined(node));
            }
        }
        if graph.callers.is_empty() && !is_inside {
            return false;
        }
        self.properties.retain_mut(|property| property.pre_partition(graph).is_ok());

        let mut wants_any = false;
        // A call is older than its nodes, and so is met after them.
        for node in graph.all_nodes().rev() {
            let id = node.id();
            if !is_live[id] || node.is_constant() || !(was_inlined(node) || holds_wanted[id]) {
                continue;
            }
            let is_supported = self.properties.iter().any(|property| property.supports(node).is_ok());
            if holds_wanted[id] && !is_supported {
                self.worth_opening.insert(key(node));
            }
            let is_wanted = is_supported || holds_wanted[id];
            wants_any |= is_wanted;
            if let Some(&caller) = graph.callers.get(&id) {
                is_live[caller] = true;
                holds_wanted[caller] |= is_wanted;
            }
        }
        wants_any
    }
}
