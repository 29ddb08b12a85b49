//! What a region computes, whatever the shapes: an arithmetic circuit.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use subgraft::graph::ValueId;
use subgraft::{HookError, Operand, Subgraph};

use super::function::Function;
use super::operators::translate;

/// A position in [`Circuit::terms`].
pub(super) type TermId = usize;

/// More axes or ports than this are a sign of damage, and would only exhaust memory.
const IMPLAUSIBLE: usize = 1 << 24;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Circuit {
    pub(super) input_count: usize,
    /// Each term comes after its operands.
    pub(super) terms: Vec<Term>,
    /// The term of each output port. Each is a [`Term::Apply`] of its own.
    pub(super) outputs: Vec<TermId>,
    /// Inputs, in order, each with an output that may overwrite it.
    pub(super) in_place: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Term {
    Input {
        port: usize,
    },
    /// A tensor of one `f32`. It is kept as bits, since JSON has no NaN and no infinity.
    Literal {
        bits: u32,
        rank: usize,
    },
    Apply(Function, [TermId; 2]),
}

impl Circuit {
    pub(super) fn of(subgraph: &Subgraph<'_>) -> Result<Self, HookError> {
        let input_count = subgraph.inputs().len();
        let mut circuit = Self { input_count, in_place: in_place(subgraph), ..Self::default() };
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

    /// Reads a saved circuit. Sweeps trust its invariants with raw memory, so each is checked.
    pub(super) fn load(saved: &[u8]) -> Result<Self, HookError> {
        let circuit: Self = serde_json::from_slice(saved)?;
        let Self { input_count, terms, outputs, in_place } = &circuit;
        let is_defined = |(id, term): (TermId, &Term)| match *term {
            Term::Input { port } => port < *input_count,
            Term::Literal { rank, .. } => rank < IMPLAUSIBLE,
            Term::Apply(_, [x, y]) => x < id && y < id,
        };
        let mut seen = HashSet::new();
        let is_sound = *input_count < IMPLAUSIBLE
            && terms.iter().enumerate().all(is_defined)
            && outputs.iter().all(|&id| matches!(terms.get(id), Some(Term::Apply(..))) && seen.insert(id))
            && in_place.iter().all(|&(input, output)| input < *input_count && output < outputs.len());
        if is_sound { Ok(circuit) } else { Err("the saved circuit is not well formed".into()) }
    }

    pub(super) fn push(&mut self, term: Term) -> TermId {
        self.terms.push(term);
        self.terms.len() - 1
    }

    pub(super) fn literal(&mut self, value: f32) -> TermId {
        self.push(Term::Literal { bits: value.to_bits(), rank: 0 })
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

/// Pairs each input with the first output of its shape that is computed once the input is done with. Every
/// reader must have that shape too: one of a larger shape runs in a later sweep.
fn in_place(subgraph: &Subgraph<'_>) -> Vec<(usize, usize)> {
    let shape = |value: subgraft::ValueView<'_>| value.ty().static_dims();
    let input_shapes: Vec<_> = subgraph.inputs().map(shape).collect();
    let output_ports: HashMap<_, _> = subgraph.outputs().map(|value| value.id()).zip(0..).collect();
    // Going backward: for each shape, the first output that is computed from here on.
    let mut next_outputs = HashMap::new();
    // For each input, once its last reader has been seen: the output that may overwrite it, if any.
    let mut partners = vec![None; input_shapes.len()];
    for node in subgraph.nodes().rev() {
        let result_shape = node.output(0).and_then(shape);
        if let Some(&port) = node.output(0).and_then(|value| output_ports.get(&value.id())) {
            next_outputs.insert(result_shape.clone(), port);
        }
        for slot in 0..node.inputs().len() {
            let Operand::Port(port) = subgraph.operand(node, slot) else { continue };
            if result_shape.is_some() && result_shape == input_shapes[port] {
                partners[port].get_or_insert(next_outputs.get(&result_shape).copied());
            } else {
                partners[port] = Some(None);
            }
        }
    }
    partners.into_iter().enumerate().filter_map(|(input, output)| Some((input, output??))).collect()
}
