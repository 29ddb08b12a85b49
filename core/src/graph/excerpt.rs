//! One node with its surroundings, as a graph of its own.

use hashbrown::{HashMap, HashSet};

use super::{Graph, NewNode, NodeView, ValueView};

/// A graph of the producers of `node`'s operands and, last, of `node`.
pub fn excerpt(node: NodeView<'_>) -> Graph {
    let mut nodes: Vec<_> = node.reads().filter_map(ValueView::producer).collect();
    nodes.sort_by_key(|node| node.id);
    nodes.dedup();
    // One producer may feed another, and then stays out, so that any order of the rest is a running order.
    let fed: HashSet<_> = nodes.iter().flat_map(|node| node.predecessors()).map(NodeView::id).collect();
    nodes.retain(|node| !fed.contains(&node.id));
    nodes.push(node);

    let mut graph =
        Graph { name: node.graph.name.clone(), opsets: node.graph.opsets.clone(), ..Graph::default() };
    let mut copies = HashMap::new();
    for node in nodes {
        let mut copy = |value: ValueView<'_>, is_result: bool| {
            *copies.entry(value.id).or_insert_with(|| {
                let copy = graph.add_value_like(value);
                if !is_result {
                    graph.supply(copy);
                }
                copy
            })
        };
        let [inputs, captured, outputs] = [0, 1, 2].map(|part| {
            let slots = node.slots(part, part + 1).iter();
            slots.map(|slot| slot.map(|id| copy(node.graph.value(id), part == 2))).collect::<Vec<_>>()
        });
        let new = NewNode::new(node.op(), &inputs, &outputs).named(node.name());
        let copy = graph.add_node(new.with(node.attributes().to_vec()), &captured);
        graph.schedule.push(copy);
    }
    graph
}
