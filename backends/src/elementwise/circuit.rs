//! What a region computes, whatever the shapes: an arithmetic circuit.

use hashbrown::HashMap;
use subgraft::graph::ValueId;
use subgraft::{HookError, Operand, Subgraph};

use super::function::Function;
use super::operators::translate;

/// A position in [`Circuit::terms`].
pub(super) type TermId = usize;

#[derive(Default)]
pub(super) struct Circuit {
    /// Each term comes after its operands.
    pub(super) terms: Vec<Term>,
    /// The term of each output port.
    pub(super) outputs: Vec<TermId>,
}

#[derive(Clone, Copy)]
pub(super) enum Term {
    Input {
        port: usize,
    },
    /// A tensor of one element.
    Literal {
        value: f32,
        rank: usize,
    },
    Apply(Function, [TermId; 2]),
}

impl Circuit {
    pub(super) fn of(subgraph: &Subgraph<'_>) -> Result<Self, HookError> {
        let mut circuit = Self::default();
        let mut terms = HashMap::<ValueId, TermId>::new();
        for node in subgraph.nodes() {
            let operand = |circuit: &mut Self, slot| match subgraph.operand(node, slot) {
                Operand::Port(port) => circuit.push(Term::Input { port }),
                Operand::Inner(value) => terms[&value.id()],
                Operand::Omitted => unreachable!("only operands that are present are asked for"),
            };
            let result =
                translate(node, &mut circuit, operand).map_err(|reason| format!("{node}: {reason}"))?;
            terms.extend(node.results().map(|value| (value.id(), result)));
        }
        circuit.outputs = subgraph.outputs().map(|value| terms[&value.id()]).collect();
        Ok(circuit)
    }

    pub(super) fn push(&mut self, term: Term) -> TermId {
        self.terms.push(term);
        self.terms.len() - 1
    }

    pub(super) fn literal(&mut self, value: f32) -> TermId {
        self.push(Term::Literal { value, rank: 0 })
    }

    pub(super) fn binary(&mut self, function: Function, x: TermId, y: TermId) -> TermId {
        self.push(Term::Apply(function, [x, y]))
    }

    pub(super) fn unary(&mut self, function: Function, x: TermId) -> TermId {
        self.binary(function, x, x)
    }

    /// Applies each function in turn, with its number as `y`.
    pub(super) fn chain(&mut self, x: TermId, steps: &[(Function, f32)]) -> TermId {
        steps.iter().fold(x, |x, &(function, y)| {
            let y = self.literal(y);
            self.binary(function, x, y)
        })
    }
}
