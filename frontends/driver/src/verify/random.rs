//! Finding the values that differ from run to run.

use std::collections::{HashMap, HashSet};

use subgraft::graph::{Op, ValueId};
use subgraft::infer::draws_random_numbers;
use subgraft::{Model, NodeView};

/// For each random value, the node that makes it so.
pub(super) type Taint<'g> = HashMap<ValueId, NodeView<'g>>;

pub(super) struct Randomness<'m> {
    /// The model's functions that draw random numbers.
    functions: HashSet<&'m Op>,
}

impl<'m> Randomness<'m> {
    pub(super) fn new(model: &'m Model) -> Self {
        let without_calls = Self { functions: HashSet::new() };
        let drawing = model.functions_reaching(|it| it.graph.nodes().any(|node| without_calls.draws(node)));
        Self { functions: drawing.into_iter().map(|function| &function.op).collect() }
    }

    /// The results of `nodes`, in running order, that depend on a random one among them.
    pub(super) fn spread<'g>(&self, nodes: impl Iterator<Item = NodeView<'g>>) -> Taint<'g> {
        let mut taint = Taint::new();
        for node in nodes {
            let inherited = node.reads().find_map(|value| taint.get(&value.id()).copied());
            if let Some(source) = inherited.or(self.draws(node).then_some(node)) {
                taint.extend(node.results().map(|value| (value.id(), source)));
            }
        }
        taint
    }

    fn draws(&self, node: NodeView<'_>) -> bool {
        draws_random_numbers(node)
            || self.functions.contains(node.op())
            || node.bodies().any(|body| body.graph.nodes().any(|inner| self.draws(inner)))
    }
}
