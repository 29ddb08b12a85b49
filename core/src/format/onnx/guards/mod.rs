//! Guards against faults of ONNX Runtime's optimiser, which a cut or a new order of nodes can expose.
//!
//! A guard changes no result. Most are one node whose own result nothing reads: the optimiser's faulty steps
//! all ask for a value with a single reader. Each submodule describes its faults, as of version 1.32.

mod branches;
mod quantized;
mod weights;

use crate::graph::{Attr, Attribute, Graph, Model, NewNode, NodeId, NodeView, Op, Type, ValueId};
use branches::Folding;

/// What the name of a guard's result starts with.
pub(crate) const GUARD: &str = "subgraft_guard";

/// What one graph needs.
#[derive(Default)]
struct Guards {
    /// Values that get one more reader.
    held: Vec<ValueId>,
    /// The positions of outputs that pass through one more node.
    reshaped: Vec<usize>,
    /// What bodies need, each with its node and its position there.
    bodies: Vec<(NodeId, usize, Guards)>,
}

pub(super) fn are_needed(model: &Model) -> bool {
    !Guards::of_model(model).is_empty()
}

/// A guarded copy of `model`, if it needs one. It is flat, since a guard may read a value within a partition.
pub(super) fn guarded(model: &Model) -> Option<Model> {
    let guards = Guards::of_model(model);
    (!guards.is_empty()).then(|| {
        let mut guarded = Model { is_flat: true, ..model.clone() };
        guards.add_to(&mut guarded.graph);
        guarded
    })
}

impl Guards {
    fn of_model(model: &Model) -> Self {
        let graph = model.graph();
        let may_need_any = graph.nodes().flat_map(NodeView::leaves).any(|node| {
            node.has_bodies() || matches!(node.op().standard(), Some("QuantizeLinear" | "DequantizeLinear"))
        });
        if !(model.is_cut() && may_need_any) {
            return Self::default();
        }
        Self::of(graph, Folding::new(graph), model.is_extract).0
    }

    /// `folding` knows the captures of `graph`. It is returned knowing every value.
    fn of(graph: &Graph, mut folding: Folding, is_extract: bool) -> (Self, Folding) {
        let nodes: Vec<_> = graph.expanded(graph.schedule()).collect();
        let mut guards = Self::default();
        for &node in &nodes {
            let mut gives_constant = false;
            for (position, body) in node.bodies().enumerate() {
                let (mut inner, known) = Self::of(body.graph, folding.within(body), is_extract);
                gives_constant |= body.graph.outputs().any(|output| known.folds(output));
                if node.op() == &"If" {
                    inner.reshaped = known.lost_outputs(body.graph);
                }
                if !inner.is_empty() {
                    guards.bodies.push((node.id(), position, inner));
                }
            }
            folding.pass(node, gives_constant);
        }
        guards.held = folding.endangered_captures(graph, &nodes);
        // A whole model with all its own nodes meets these faults exactly if the original does.
        if is_extract || nodes.iter().any(|node| node.carried().is_empty()) {
            guards.held.extend(quantized::endangered(graph, &nodes));
            guards.held.extend(weights::endangered(graph, &nodes));
        }
        if !graph.saved.guarded.is_empty() {
            // What called for those guards may no longer show.
            let results = nodes.iter().flat_map(|node| node.results()).map(ValueId::from);
            guards.held.extend(results.filter(|value| graph.saved.guarded.contains(value)));
        }
        (guards, folding)
    }

    fn is_empty(&self) -> bool {
        self.held.is_empty() && self.reshaped.is_empty() && self.bodies.is_empty()
    }

    fn add_to(self, graph: &mut Graph) {
        for value in self.held {
            // It takes any type and rank, and the optimiser leaves it alone.
            append(graph, "Flatten", &[value], vec![Attribute::new("axis", Attr::Int(0))]);
        }
        for position in self.reshaped {
            let output = graph.outputs_mut()[position];
            let shape = append(graph, "Shape", &[output], Vec::new());
            let same = append(graph, "Reshape", &[output, shape], Vec::new());
            graph.outputs_mut()[position] = same;
        }
        for (node, position, inner) in self.bodies {
            inner.add_to(graph.bodies_mut(node).nth(position).expect("it is the position of a body"));
        }
    }
}

/// Adds a node that runs last, and returns its result.
fn append(graph: &mut Graph, op: &str, inputs: &[ValueId], attributes: Vec<Attribute>) -> ValueId {
    let result = graph.add_value(GUARD, Type::Unknown);
    let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
    let node = graph.add_node(NewNode::new(&Op::new("", op), &inputs, &[Some(result)]).with(attributes), &[]);
    graph.schedule_last(node);
    result
}
