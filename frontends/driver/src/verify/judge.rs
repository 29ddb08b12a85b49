//! Running one call at a time, beside the reference.

use std::collections::{HashMap, HashSet};

use subgraft::graph::{Id, Source, ValueId, ValueView};
use subgraft::runtime::{
    Access, Array, ArrayView, Call, Executable, Input, Instruction, Output, Program, RunError,
};
use subgraft::{Graph, HookError, Model};

use super::random::Randomness;
use super::reference::{Reference, Setup};
use super::{Fault, Finding, Outcome};
use crate::Error;

/// A finding for each call, and the fault of the first that is wrong.
pub(super) fn calls(
    original: &Model,
    executable: &Executable,
    setup: Setup<'_>,
) -> Result<(Vec<Finding>, Option<Fault>), Error> {
    let program = executable.program();
    let wanted = |call| wanted(original.graph(), program, call);
    let mut judge = Judge {
        original,
        executable,
        reference: Reference::new(original, setup, program.calls().iter().flat_map(wanted))?,
        randomness: Randomness::new(original),
        tolerance: setup.tolerance,
        added: HashMap::new(),
        in_place: program.instructions().iter().filter_map(shared_operands).collect(),
    };
    let mut findings = Vec::new();
    let mut fault = None;
    for (position, call) in program.calls().iter().enumerate() {
        let _span = tracing::trace_span!("call").entered();
        let outcome = judge.call(position)?;
        if outcome.is_wrong() && fault.is_none() {
            fault = Some(judge.fault(call)?);
        }
        judge.reference.release(wanted(call));
        findings.push(Finding { subject: call.name.clone(), outcome });
    }
    Ok((findings, fault))
}

struct Judge<'a> {
    original: &'a Model,
    executable: &'a Executable,
    reference: Reference<'a>,
    randomness: Randomness<'a>,
    tolerance: Option<f64>,
    /// The results of calls that the original has no value for, since a pass added them.
    added: HashMap<ValueId, Array>,
    /// For each call, the pairs of an input and an output that the program has in one buffer.
    in_place: Vec<Vec<(usize, usize)>>,
}

impl<'a> Judge<'a> {
    fn call(&mut self, position: usize) -> Result<Outcome, Error> {
        let original = self.original.graph();
        let call = &self.executable.program().calls()[position];
        let ran = self.reference.compute(&wanted(original, self.executable.program(), call))?;
        let taint = self.randomness.spread(ran.iter().map(|&node| original.node(node)));
        let operands = call.inputs.iter().map(|slot| slot.map(|value| self.operand(value)).transpose());
        let results = match self.invoke(position, &operands.collect::<Result<Vec<_>, _>>()?) {
            Ok(results) => results,
            Err(cause) => return Ok(Outcome::Failed(cause.to_string())),
        };
        let mut outcome = Outcome::Agrees(0.0);
        for (value, result) in call.outputs.iter().zip(results) {
            let Some(value) = *value else { continue };
            if !has(original, value) {
                self.added.insert(value, result);
            } else if let Some(source) = taint.get(&value) {
                outcome = outcome.worse(Outcome::Random(source.to_string()));
            } else {
                outcome = outcome.worse(self.reference.weigh(value, &result, self.tolerance)?);
            }
        }
        Ok(outcome)
    }

    /// The original's nodes that `call` stands for, with their inputs.
    fn fault(&self, call: &Call) -> Result<Fault, Error> {
        let original = self.original.graph();
        let leaves = call.nodes.iter().flat_map(|&node| self.graph().node(node).leaves());
        let members: HashSet<_> = leaves.map(|leaf| leaf.original().id()).collect();
        let nodes = original.nodes().map(|node| node.id()).filter(|node| members.contains(node));
        let outputs: Vec<_> =
            call.outputs.iter().flatten().copied().filter(|&value| has(original, value)).collect();
        let extract = self.original.extract(&nodes.collect::<Vec<_>>(), &outputs);
        let backends = self.executable.program().partitioned().backends();
        let backend = call.backend.map(|position| backends[position].clone());
        Ok(Fault { backend, ..self.reference.fault(call.name.clone(), extract)? })
    }

    fn graph(&self) -> &'a Graph {
        self.executable.program().partitioned().model().graph()
    }

    fn operand(&self, value: ValueId) -> Result<Array, RunError> {
        let root = root(self.original.graph(), self.executable.program(), value);
        let value = self.graph().value(value);
        let array = match (root.constant(), self.added.get(&root.id())) {
            (Some(tensor), _) => Array::from_tensor(tensor)?,
            (_, Some(array)) => array.clone(),
            _ => self.reference.get(root.id())?.clone(),
        };
        if root.id() == value.id() {
            return Ok(array);
        }
        let dims = value.ty().static_dims().unwrap_or_default();
        ArrayView::new(value.ty().elem(), &dims, array.view()?.bytes())?.to_array()
    }

    /// Runs a call as the program does: a kernel may be wrong only when it works in place.
    fn invoke(&self, position: usize, operands: &[Option<Array>]) -> Result<Vec<Array>, HookError> {
        let call = &self.executable.program().calls()[position];
        let input = |operand| {
            Option::as_ref(operand).map_or(Ok(Input::Omitted), |array| Array::view(array).map(Input::Array))
        };
        let mut inputs = operands.iter().map(input).collect::<Result<Vec<_>, _>>()?;
        let Some(kernel) = call.kernel.as_ref().filter(|_| !self.in_place[position].is_empty()) else {
            return Ok(self.executable.run_call(position, &inputs).map_err(Error::from)?);
        };
        let mut results = vec![Array::default(); call.outputs.len()];
        for &(input, output) in &self.in_place[position] {
            let array = inputs[input].array()?;
            results[output] = array.to_array()?;
            inputs[input] = Input::InPlace { output, dims: array.dims() };
        }
        kernel.run(&inputs, &mut Vec::from_iter(results.iter_mut().map(Output::from)))?;
        Ok(results)
    }
}

/// Whether `original` defines `value`. Passes keep the ids of values, and give higher ones to those that
/// they add.
pub(super) fn has(original: &Graph, value: ValueId) -> bool {
    value.index() < original.all_values().len() && original.value(value).source() != Source::Capture
}

/// The value that holds the contents of `value`, which may be a view that a pass added.
fn root<'p>(original: &Graph, program: &'p Program, mut value: ValueId) -> ValueView<'p> {
    while !has(original, value)
        && let Some(source) = program.viewed(value)
    {
        value = source;
    }
    program.partitioned().model().graph().value(value)
}

/// The original's values that it takes to judge `call`.
fn wanted(original: &Graph, program: &Program, call: &Call) -> Vec<ValueId> {
    let read = call.inputs.iter().flatten().map(|&value| root(original, program, value));
    let read = read.filter(|value| value.constant().is_none()).map(ValueView::id);
    read.chain(call.outputs.iter().flatten().copied()).filter(|&value| has(original, value)).collect()
}

fn shared_operands(instruction: &Instruction) -> Option<Vec<(usize, usize)>> {
    let Instruction::Call { inputs, outputs, .. } = instruction else { return None };
    let shared = outputs.iter().enumerate().filter(|(_, (access, _))| *access == Access::InOut);
    let pair = |(output, &operand)| Some((inputs.iter().position(|&input| input == Some(operand))?, output));
    Some(shared.filter_map(pair).collect())
}
