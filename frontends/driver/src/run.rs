//! Lowering a model, and running it.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use subgraft::graph::{ElemType, Graph, Type};
use subgraft::runtime::{Array, ArrayView, Executable, Input, Kernel, Output, Program, RunError, Strings};
use subgraft::{HookError, LowerError, ReasonKind};
use subgraft_backends::onnxruntime;

use crate::files::require_onnx;
use crate::{Error, Job};

/// An input or output of a model, with its name.
pub type Named = (String, Array);

/// What running a model gave.
#[derive(Clone, Debug)]
pub struct Run {
    /// The model's outputs, in order. One that it lists twice is here once.
    pub outputs: Vec<Named>,
    /// How long the fastest run took.
    pub time: Duration,
    /// How long each of the program's calls took in that run.
    pub call_times: Vec<Duration>,
}

impl Job {
    /// Partitions the model, has the backends compile their partitions, and plans a program.
    pub fn lower(self) -> Result<Program, Error> {
        require_onnx(&self.model, "lowering or running")?;
        subgraft::lower(self.model, &self.backends, &self.settings).map_err(|error| match error {
            LowerError::Partition(error) => error.into(),
            LowerError::Program(error) => error.into(),
        })
    }
}

/// Runs `executable` on `inputs`, as many times as `rounds` says.
pub fn run(executable: &Executable, inputs: &[Named], rounds: NonZeroUsize) -> Result<Run, Error> {
    let inputs = executable.arrange(&views(inputs)?)?;
    let mut runner = executable.runner()?;
    runner.profile();
    let mut run = Run { outputs: Vec::new(), time: Duration::MAX, call_times: Vec::new() };
    let _span = tracing::info_span!("run", steps = rounds.get()).entered();
    for _ in 0..rounds.get() {
        let _span = tracing::trace_span!("round").entered();
        let start = Instant::now();
        runner.run(&inputs)?;
        let time = start.elapsed();
        if time < run.time {
            (run.time, run.call_times) = (time, runner.times().to_vec());
        }
    }
    let mut seen = HashSet::new();
    for (position, output) in executable.program().partitioned().model().graph().outputs().enumerate() {
        if seen.insert(output.name()) {
            run.outputs.push((output.name().into(), runner.output(position)?.to_array()?));
        }
    }
    Ok(run)
}

/// Runs a host's `kernel` once, and returns its `count` results.
pub(crate) fn run_kernel(
    kernel: &dyn Kernel,
    inputs: &[Input<'_>],
    count: usize,
) -> Result<Vec<Array>, HookError> {
    let mut results = vec![Array::default(); count];
    kernel.run(inputs, &mut Vec::from_iter(results.iter_mut().map(Output::from)))?;
    Ok(results)
}

pub(crate) fn views(inputs: &[Named]) -> Result<Vec<(&str, ArrayView<'_>)>, Error> {
    let mut seen = HashSet::new();
    if let Some((name, _)) = inputs.iter().find(|(name, _)| !seen.insert(name)) {
        return Err(Error::RepeatedInput(name.clone()));
    }
    Ok(inputs.iter().map(|(name, array)| Ok((&**name, array.view()?))).collect::<Result<_, RunError>>()?)
}

/// What does not run as the user may expect: stand-ins, failed compiles, and control flow on the host.
pub fn program_notes(program: &Program) -> Vec<String> {
    let partitioned = program.partitioned();
    let (backends, graph) = (partitioned.backends(), partitioned.model().graph());
    let mut notes = Vec::new();
    for (position, name) in backends.iter().enumerate().filter(|(_, name)| *name != onnxruntime::NAME) {
        let calls = program.calls().iter().filter(|call| call.backend == Some(position));
        let (bare, all) = (calls.clone().filter(|call| call.kernel.is_none()).count(), calls.count());
        if bare > 0 {
            notes.push(format!(
                "ONNX Runtime stands in for {name}, with no kernel for {bare} of {all} partitions"
            ));
        }
    }
    let mut failures = BTreeMap::new();
    let refusals = partitioned.scopes().flat_map(|scope| scope.refusals());
    for refusal in refusals.filter(|refusal| refusal.reason.kind() == ReasonKind::Compile) {
        failures.entry((refusal.backend, refusal.reason.to_string())).or_insert((refusal.node, 0)).1 += 1;
    }
    notes.extend(failures.into_iter().map(|((backend, reason), (first, nodes))| {
        format!("{} gave up {first}{}: {reason}", backends[backend], and_more(nodes - 1))
    }));
    notes.extend(control_flow_note(graph));
    notes
}

pub(crate) fn control_flow_note(graph: &Graph) -> Option<String> {
    let mut whole = graph.nodes().filter(|node| node.fusion().is_none() && node.has_bodies());
    let first = whole.next()?;
    Some(format!("control flow stays whole on the host: {first}{}", and_more(whole.count())))
}

pub(crate) fn and_more(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" and {others} more") }
}

/// The type of an array, for people to read.
pub fn describe(array: ArrayView<'_>) -> String {
    match array.opaque().map(|opaque| opaque.downcast_ref::<Strings>()) {
        None => array.ty().to_string(),
        Some(Some(strings)) => Type::tensor(ElemType::String, strings.dims.iter().copied()).to_string(),
        Some(None) => "a sequence, map or optional".into(),
    }
}
