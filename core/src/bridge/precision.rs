//! How closely a rewrite must reproduce each value.
//!
//! `21 * (1/7)` is one step above 3, which nobody sees until `Ceil` makes it 4. So each operator that can
//! jump asks for exact operands, and one backward pass hands that need to all that they are computed from.
//! The need ends at a layer of trained weights, whose result is rounded in the original too.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use super::sensitivity::{is_discrete, is_trained_layer, needed_for};
use crate::graph::{Functions, Graph, NodeId, NodeView, Op, Table, ValueId, ValueView};

/// The longest chain of calls that is followed. A function beyond it needs every bit of its operands.
const MAX_CALL_DEPTH: usize = 32;

/// How closely one float must agree with another, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precision {
    /// Up to rounding.
    Rounded,
    /// As a number: a zero may have the other sign.
    Equal,
    /// In the sign of a zero too.
    Bits,
}

/// What is needed of the outputs of one graph, and of those of its bodies as far as that is known.
pub(crate) struct Exactness {
    pub(super) outputs: Precision,
    bodies: HashMap<NodeId, Precision>,
}

impl Exactness {
    pub(crate) fn of_main_graph() -> Self {
        Self { outputs: Precision::Rounded, bodies: HashMap::new() }
    }

    pub(crate) fn of_body(&self, node: NodeId) -> Self {
        Self { outputs: self.bodies.get(&node).copied().unwrap_or(Precision::Bits), bodies: HashMap::new() }
    }
}

/// What a graph needs of one of its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Need {
    /// What the nodes of the graph itself ask for.
    inside: Precision,
    /// Whether the value also needs whatever the graph's outputs need.
    reaches_output: bool,
}

/// What a graph needs of all its values.
pub(super) struct Needs {
    values: Table<ValueId, Need>,
    /// For each node with bodies, what is needed of their outputs.
    bodies: Vec<(NodeId, Need)>,
}

/// Finds the needs of a model's graphs, reading each of its functions once.
pub(crate) struct Analysis {
    pub(super) functions: Arc<Functions>,
    /// What each function needs of its inputs.
    summaries: RefCell<HashMap<Op, Rc<[Need]>>>,
}

impl Need {
    const NONE: Self = Self::of(Precision::Rounded);

    const fn of(inside: Precision) -> Self {
        Self { inside, reaches_output: false }
    }

    /// The precision, in a graph whose outputs need `outputs`.
    pub(super) fn given(self, outputs: Precision) -> Precision {
        self.within(Self::of(outputs)).inside
    }

    /// The need as the graph around this one sees it, which needs `outputs` of this one's outputs.
    fn within(self, outputs: Self) -> Self {
        let own = Self::of(self.inside);
        if self.reaches_output { own.and(outputs) } else { own }
    }

    fn and(self, other: Self) -> Self {
        Self {
            inside: self.inside.max(other.inside),
            reaches_output: self.reaches_output || other.reaches_output,
        }
    }
}

impl Needs {
    /// The most that is needed of any result of `node`.
    pub(super) fn of_results(&self, node: NodeView<'_>) -> Need {
        self.of_all(node.results())
    }

    fn of_all<'g>(&self, values: impl Iterator<Item = ValueView<'g>>) -> Need {
        values.map(|value| self.values[value.id()]).fold(Need::NONE, Need::and)
    }

    fn add(&mut self, value: ValueView<'_>, need: Need) {
        // No lowering rounds an integer, and the node that makes one from floats asks for what it needs.
        if !is_discrete(value.ty().elem()) {
            self.values[value.id()] = self.values[value.id()].and(need);
        }
    }
}

impl Analysis {
    pub(crate) fn new(functions: Arc<Functions>) -> Self {
        Self { functions, summaries: RefCell::default() }
    }

    /// The needs of `graph`. Those of its bodies' outputs are noted in `exactness`.
    pub(super) fn needs(&self, graph: &Graph, exactness: &mut Exactness) -> Needs {
        let outputs = exactness.outputs;
        let needs = self.needs_at(graph, outputs > Precision::Rounded, 0);
        exactness.bodies.extend(needs.bodies.iter().map(|&(node, need)| (node, need.given(outputs))));
        needs
    }

    /// The needs of a graph that is to be inlined, in terms of what its call's results need.
    pub(super) fn needs_of_callee(&self, graph: &Graph) -> Needs {
        self.needs_at(graph, true, 0)
    }

    /// `reaches_output` is whether anything may be needed of the outputs.
    fn needs_at(&self, graph: &Graph, reaches_output: bool, call_depth: usize) -> Needs {
        let mut needs = Needs { values: graph.value_table(Need::NONE), bodies: Vec::new() };
        for output in graph.outputs() {
            needs.add(output, Need { reaches_output, ..Need::NONE });
        }
        let nodes: Vec<_> = graph.nodes().flat_map(NodeView::leaves).collect();
        for &node in nodes.iter().rev() {
            if node.has_bodies() {
                self.visit_control_flow(node, &mut needs, call_depth);
            } else if let Some(summary) = self.summary(node.op(), call_depth) {
                let results = needs.of_results(node);
                for (operand, need) in node.inputs().zip(summary.iter()) {
                    if let Some(operand) = operand {
                        needs.add(operand, need.within(results));
                    }
                }
            } else {
                visit_operator(node, &mut needs);
            }
        }
        needs
    }

    fn visit_control_flow(&self, node: NodeView<'_>, needs: &mut Needs, call_depth: usize) {
        let mut outputs = needs.of_results(node);
        if !matches!(node.op().standard(), Some("If" | "Loop" | "Scan" | "SequenceMap")) {
            outputs = Need::of(Precision::Bits);
        }
        for body in node.bodies() {
            let inner = self.needs_at(body.graph, true, call_depth);
            // What one turn of a loop gives, the next one reads.
            outputs = outputs.and(Need::of(inner.of_all(body.graph.inputs()).inside));
            for (capture, outer) in body.graph.captures().zip(body.captured()) {
                needs.add(outer, inner.values[capture.id()].within(outputs));
            }
        }
        for operand in node.inputs().flatten() {
            needs.add(operand, outputs);
        }
        needs.bodies.push((node.id(), outputs));
    }

    /// What the model's function for `op` needs of its inputs, if there is one.
    fn summary(&self, op: &Op, call_depth: usize) -> Option<Rc<[Need]>> {
        let body = &self.functions.get(op)?.graph;
        if let Some(summary) = self.summaries.borrow().get(op) {
            return Some(summary.clone());
        }
        let strictest: Rc<[Need]> = body.inputs().map(|_| Need::of(Precision::Bits)).collect();
        if call_depth == MAX_CALL_DEPTH {
            return Some(strictest);
        }
        // A function that calls itself finds this.
        self.summaries.borrow_mut().insert(op.clone(), strictest);
        let needs = self.needs_at(body, true, call_depth + 1);
        let summary: Rc<[Need]> = body.inputs().map(|input| needs.values[input.id()]).collect();
        self.summaries.borrow_mut().insert(op.clone(), summary.clone());
        Some(summary)
    }
}

fn visit_operator(node: NodeView<'_>, needs: &mut Needs) {
    let results = needs.of_results(node);
    let reads_only_shape = matches!(node.op().standard(), Some("Shape" | "Size"));
    if reads_only_shape {
        return;
    }
    // Weights are read only if there is a need to end, since some must first be decoded.
    let ends_need = results != Need::NONE && is_trained_layer(node);
    // A bias passes through a layer as it is wherever the products are zero.
    for (slot, operand) in node.inputs().enumerate().skip(usize::from(ends_need)) {
        if let Some((operand, (source, precision))) = operand.zip(needed_for(node, slot)) {
            needs.add(operand, results);
            needs.add(source, Need::of(precision));
        }
    }
}
