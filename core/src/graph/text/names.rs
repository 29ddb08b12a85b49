//! Names that tell values and nodes apart in print, since a graph's own need not.

use hashbrown::HashMap;

use crate::graph::{Graph, NodeId, Table, ValueId};

/// The names in use, each with the last suffix tried on it.
#[derive(Default)]
struct Taken(HashMap<String, usize>);

impl Taken {
    /// Takes `name` if it is free. The empty name never is.
    fn claim(&mut self, name: &str) -> bool {
        !name.is_empty() && self.0.try_insert(name.into(), 0).is_ok()
    }

    fn claim_like(&mut self, hint: &str) -> String {
        let mut name = hint.to_owned();
        while !self.claim(&name) {
            let suffix = *self.0.entry_ref(hint).and_modify(|last| *last += 1).or_insert(1);
            name = format!("{hint}_{suffix}");
        }
        name
    }
}

/// A distinct name for each value. `captured` holds the enclosing graph's names for the captures.
pub(super) fn of_values(graph: &Graph, captured: &[&str]) -> Table<ValueId, String> {
    let mut taken = Taken::default();
    let mut names = graph.value_table(String::new());
    for (capture, &name) in graph.captures().zip(captured) {
        taken.claim(name);
        names[capture.id] = name.into();
    }
    for value in graph.all_values().filter(|value| !value.has_generated_name()) {
        if names[value.id].is_empty() && taken.claim(value.name()) {
            names[value.id] = value.name().into();
        }
    }
    for value in graph.all_values() {
        if names[value.id].is_empty() {
            names[value.id] = taken.claim_like(value.name());
        }
    }
    names
}

/// A name of its own for each node that starts an ordering edge, but has no result to be called by.
pub(super) fn of_nodes(graph: &Graph) -> HashMap<NodeId, String> {
    let earlier = graph.all_nodes().flat_map(|node| node.after());
    let resultless = earlier.filter(|node| node.results().next().is_none());
    let mut names: HashMap<_, _> = resultless.map(|node| (node.id, String::new())).collect();
    if !names.is_empty() {
        let mut taken = Taken::default();
        let (called, others): (Vec<_>, Vec<_>) = graph.all_nodes().partition(|n| names.contains_key(&n.id));
        others.iter().for_each(|node| _ = taken.claim(node.name()));
        names.extend(called.iter().map(|node| (node.id, taken.claim_like(node.name()))));
    }
    names
}
