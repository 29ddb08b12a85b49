//! How much a copy of a graph costs, for the limits on expanding functions.

use super::{Attr, Graph};

/// How many operands and elements of attributes cost as much as a node.
const ITEMS_PER_NODE: usize = 16;

impl Graph {
    /// The size with all bodies, in nodes. `length` gives the items in an attribute.
    pub(crate) fn bulk(&self, length: &impl Fn(&Attr) -> usize) -> usize {
        let (mut items, mut bodies) = (self.outputs().len(), 0);
        for node in self.all_nodes() {
            items += node.inputs().len() + node.outputs().len();
            items += node.attributes().iter().map(|attribute| length(attribute.value())).sum::<usize>();
            bodies += node.bodies().map(|body| body.graph.bulk(length)).sum::<usize>();
        }
        1 + self.all_values().len().max(self.all_nodes().len()).max(items / ITEMS_PER_NODE) + bodies
    }
}

impl Attr {
    /// The elements of a list, or 1.
    pub(crate) fn items(&self) -> usize {
        match self {
            Self::Ints(list) => list.len(),
            Self::Floats(list) => list.len(),
            Self::Strings(list) => list.len(),
            _ => 1,
        }
    }
}
