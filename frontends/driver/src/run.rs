//! Lowering a model, and running it.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use subgraft::runtime::{Array, ArrayView, Executable, Input, Kernel, Output, Program, RunError};
use subgraft::{HookError, LowerError};

use crate::files::require_onnx;
use crate::{Error, Job};

/// An input or output of a model, with its name.
pub type Named = (String, Array);

/// What running a model gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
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
        Ok(subgraft::lower(self.model, &self.backends, &self.settings)?)
    }
}

impl From<LowerError> for Error {
    fn from(error: LowerError) -> Self {
        match error {
            LowerError::Partition(error) => error.into(),
            LowerError::Program(error) => error.into(),
        }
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
pub(crate) fn run_kernel<'a>(
    kernel: &dyn Kernel,
    inputs: impl IntoIterator<Item = &'a Array>,
    count: usize,
) -> Result<Vec<Array>, HookError> {
    let inputs = inputs.into_iter().map(|array| array.view().map(Input::Array));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let mut results = vec![Array::default(); count];
    kernel.run(&inputs, &mut Vec::from_iter(results.iter_mut().map(Output::from)))?;
    Ok(results)
}

/// Borrows `inputs`, in which no name may be repeated.
pub fn views(inputs: &[Named]) -> Result<Vec<(&str, ArrayView<'_>)>, Error> {
    let mut seen = HashSet::new();
    if let Some((name, _)) = inputs.iter().find(|(name, _)| !seen.insert(name)) {
        return Err(Error::RepeatedInput(name.clone()));
    }
    Ok(inputs.iter().map(|(name, array)| Ok((&**name, array.view()?))).collect::<Result<_, RunError>>()?)
}
