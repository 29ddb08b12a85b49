//! What a region computes, whatever the shapes: an arithmetic circuit.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use subgraft::graph::{NodeId, ValueId};
use subgraft::{HookError, Operand, Subgraph};

use super::function::{Function, Reduction};
use super::movement::Movement;
use super::operators::{Source, translate};

/// A position in [`Circuit::terms`].
pub(super) type TermId = usize;

/// More axes or ports than this are a sign of damage, and would only exhaust memory.
const IMPLAUSIBLE: usize = 1 << 24;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Circuit {
    pub(super) input_count: usize,
    /// Each term comes after its operands.
    pub(super) terms: Vec<Term>,
    /// The term of each output port.
    pub(super) outputs: Vec<TermId>,
    /// Inputs, in order, each with an output that may overwrite it.
    pub(super) in_place: Vec<(usize, usize)>,
    /// The inputs that hold shapes or axes.
    #[serde(default)]
    pub(super) integer_ports: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Term {
    Input {
        port: usize,
    },
    /// An input of booleans.
    Mask {
        port: usize,
    },
    /// A tensor of one `f32`. It is kept as bits, since JSON has no NaN and no infinity.
    Literal {
        bits: u32,
        rank: usize,
    },
    Apply(Function, [TermId; 2]),
    /// Reduces the axis `from` and all after it.
    Reduce {
        reduction: Reduction,
        x: TermId,
        from: i64,
        keeps_axes: bool,
    },
    Move(Movement, Vec<TermId>),
}

impl Circuit {
    pub(super) fn of(subgraph: &Subgraph<'_>) -> Result<Self, HookError> {
        let mut circuit = Self { input_count: subgraph.inputs().len(), ..Self::default() };
        let mut terms = HashMap::<ValueId, TermId>::new();
        let mut pointwise = HashSet::new();
        for node in subgraph.nodes() {
            let operand = |slot| match subgraph.operand(node, slot) {
                Operand::Port(port) => Source::Port(port),
                Operand::Inner(value) => Source::Term(terms[&value.id()]),
                Operand::Omitted => unreachable!("only operands that are present are asked for"),
            };
            let first = circuit.terms.len();
            let results =
                translate(node, &mut circuit, operand).map_err(|reason| format!("{node}: {reason}"))?;
            terms.extend(node.outputs().zip(results).filter_map(|(value, term)| Some((value?.id(), term))));
            if let [earlier @ .., Term::Apply(..)] = &circuit.terms[first..]
                && !earlier.iter().any(|term| matches!(term, Term::Mask { .. } | Term::Reduce { .. }))
            {
                pointwise.insert(node.id());
            }
        }
        circuit.outputs = subgraph.outputs().map(|value| terms[&value.id()]).collect();
        circuit.in_place = in_place(subgraph, &pointwise);
        circuit.spare_reduced_inputs();
        Ok(circuit)
    }

    /// A [sum of squares](Self::reduce) reads the operand of an earlier node, so that must not be overwritten before.
    fn spare_reduced_inputs(&mut self) {
        let mut last_reductions = HashMap::new();
        for (id, term) in self.terms.iter().enumerate() {
            if let Term::Reduce { x, .. } = *term
                && let Term::Input { port } = self.terms[x]
            {
                last_reductions.insert(port, id);
            }
        }
        let is_done_before = |input, output: usize| last_reductions.get(&input) < Some(&self.outputs[output]);
        self.in_place.retain(|&(input, output)| is_done_before(input, output));
    }

    /// Reads a saved circuit, and checks every position that it holds.
    pub(super) fn load(saved: &[u8]) -> Result<Self, HookError> {
        let circuit: Self = serde_json::from_slice(saved)?;
        let Self { input_count, terms, outputs, in_place, integer_ports } = &circuit;
        let is_defined = |(id, term): (TermId, &Term)| match *term {
            Term::Input { port } | Term::Mask { port } => port < *input_count,
            Term::Literal { rank, .. } => rank < IMPLAUSIBLE,
            Term::Apply(_, [x, y]) => x < id && y < id,
            Term::Reduce { x, .. } => x < id,
            Term::Move(_, ref operands) => !operands.is_empty() && operands.iter().all(|&x| x < id),
        };
        let is_sound = *input_count < IMPLAUSIBLE
            && terms.iter().enumerate().all(is_defined)
            && outputs.iter().all(|&id| id < terms.len())
            && integer_ports.iter().all(|port| port < input_count)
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

    /// A sum of squares needs no tensor of them.
    pub(super) fn reduce(&mut self, reduction: Reduction, x: TermId, from: i64, keeps_axes: bool) -> TermId {
        let (reduction, x) = match (reduction, &self.terms[x]) {
            (Reduction::Sum, &Term::Apply(Function::Mul, [x, y])) if x == y => (Reduction::SumSquare, x),
            (Reduction::Mean, &Term::Apply(Function::Mul, [x, y])) if x == y => (Reduction::MeanSquare, x),
            _ => (reduction, x),
        };
        self.push(Term::Reduce { reduction, x, from, keeps_axes })
    }

    /// Applies each function in turn, with its number as `y`.
    pub(super) fn chain(&mut self, x: TermId, steps: &[(Function, f32)]) -> TermId {
        steps.iter().fold(x, |x, &(function, y)| {
            let y = self.literal(y);
            self.binary(function, x, y)
        })
    }
}

/// Pairs each input with the first output of its shape that is computed once the input is done with. That output and
/// every reader must be of that shape and `pointwise`, so that an element is only needed at its own position.
fn in_place(subgraph: &Subgraph<'_>, pointwise: &HashSet<NodeId>) -> Vec<(usize, usize)> {
    let shape = |value: subgraft::ValueView<'_>| value.ty().static_dims();
    let input_shapes: Vec<_> = subgraph.inputs().map(shape).collect();
    let output_ports: HashMap<_, _> = subgraph.outputs().map(|value| value.id()).zip(0..).collect();
    // Going backward: for each shape, the first output that is computed from here on.
    let mut next_outputs = HashMap::new();
    // For each input, once its last reader has been seen: the output that may overwrite it, if any.
    let mut partners = vec![None; input_shapes.len()];
    for node in subgraph.nodes().rev() {
        let result_shape = node.output(0).and_then(shape).filter(|_| pointwise.contains(&node.id()));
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
