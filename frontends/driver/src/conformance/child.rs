//! The process in which the backend runs.

use std::process;
use std::sync::Arc;

use subgraft::runtime::{Array, Host, Program};
use subgraft::{Backend, HookError, Model, Pattern, Settings, Step, Style};

use super::Check;
use super::case::Case;
use super::generate::Link;
use super::protocol::{Coverage, Reply, Symptom, Task};
use crate::backends::check_options;
use crate::run::{run_kernel, views};
use crate::verify::{Finding, Outcome, compare};
use crate::{BackendChoice, Error, Job, Named, OnnxRuntime, child};

/// Does the tasks that [`Check::run`](super::Check::run) writes to standard input, until that closes.
pub fn serve() -> ! {
    let mut bench = None;
    for (task, _) in child::tasks() {
        let answer = match (task, &bench) {
            (Task::Load(Check { backend, options, onnxruntime, tolerance, .. }), _) => {
                let mut settings = Settings::default();
                settings.options = options.into_iter().collect();
                settings.strict = true;
                let library = onnxruntime.map(Into::into);
                let host = OnnxRuntime { library, threads: 1.try_into().ok(), optimize: false };
                let loaded = Bench::load(&BackendChoice::Named(backend.into()), host, settings, tolerance);
                loaded.and_then(|loaded| bench.insert(loaded).introduce()).unwrap_or_else(|error| {
                    let is_usage = error.downcast_ref().is_some_and(Error::is_usage);
                    Reply::Unavailable { message: error.to_string(), is_usage }
                })
            }
            (Task::Probe(case), Some(bench)) => bench.probe(&case).unwrap_or_else(failed),
            (Task::Judge(case), Some(bench)) => bench.judge(&case).unwrap_or_else(failed),
            (_, None) => break,
        };
        reply(&answer);
    }
    process::exit(0)
}

fn reply(reply: &Reply) {
    child::reply(reply, &[]);
}

fn failed(error: HookError) -> Reply {
    Reply::Failed(Symptom::Error(error.to_string()))
}

fn symptom_of(error: impl Into<Error>) -> Symptom {
    Symptom::Error(error.into().to_string())
}

type Unavailable = Box<dyn std::error::Error>;

struct Bench {
    backend: Arc<dyn Backend>,
    host: OnnxRuntime,
    settings: Settings,
    tolerance: Option<f64>,
}

impl Bench {
    fn load(
        choice: &BackendChoice,
        host: OnnxRuntime,
        settings: Settings,
        tolerance: Option<f64>,
    ) -> Result<Self, Unavailable> {
        let model: Model = "g (f32[1] x) => (f32[1] y) { y = Relu(x) }".parse()?;
        host.compile(model.clone()).map_err(|cause| format!("cannot check a backend: {cause}"))?;
        reply(&Reply::Entering);
        let backend = choice.load(&model)?;
        check_options(&settings.options, std::slice::from_ref(&backend))?;
        Ok(Self { backend, host, settings, tolerance })
    }

    fn introduce(&self) -> Result<Reply, Unavailable> {
        let name = self.backend.name().to_string();
        let properties = self.backend.properties(&self.settings.options);
        let mut patterns = Vec::new();
        for property in
            properties.map_err(|cause| format!("backend `{name}` failed in properties: {cause}"))?
        {
            let grouping = property.grouping();
            patterns.extend(grouping.units.into_iter().map(|unit| unit.core));
            if let Style::Patterns(own) = grouping.style {
                patterns.extend(own);
            }
        }
        let link = |step: &Step| Link {
            ops: step.ops.iter().map(|op| op.to_string()).collect(),
            optional: step.optional,
        };
        let chain = |pattern: &Pattern| pattern.steps.iter().map(link).collect();
        Ok(Reply::Loaded { name, chains: patterns.iter().map(chain).collect() })
    }

    fn probe(&self, case: &Case) -> Result<Reply, HookError> {
        let model = case.model()?;
        reply(&Reply::Entering);
        let mut supports = false;
        for mut property in self.backend.properties(&self.settings.options)? {
            property.pre_partition(model.graph())?;
            supports |= model.graph().nodes().all(|node| property.supports(node).is_ok());
        }
        Ok(Reply::Supports(supports))
    }

    fn judge(&self, case: &Case) -> Result<Reply, HookError> {
        let (Ok(model), Ok(runs)) = (case.model(), case.inputs()) else { return Ok(Reply::Rejected) };
        let Ok(expected) = self.reference(&model, &runs) else { return Ok(Reply::Rejected) };
        reply(&Reply::Entering);
        let job = Job { model, backends: vec![self.backend.clone()], settings: self.settings.clone() };
        let mut declined = 0;
        for (run, inputs) in runs.iter().enumerate() {
            let symptoms = self.symptoms(&job, inputs);
            declined += usize::from(!symptoms.is_empty());
            if let Some(fault) = symptoms.into_iter().find(|symptom| !self.declines(symptom, case, run)) {
                return Ok(Reply::Failed(fault));
            }
        }
        if declined == runs.len() {
            return Ok(Reply::Passed(Coverage { declined, ..Coverage::default() }));
        }

        // `verify` compiles anew for each run, which would hide a kernel that remembers its first shapes.
        let names: Vec<_> = job.model.graph().outputs().map(|output| output.name().to_string()).collect();
        let executable = job.lower()?.load(&self.host).map_err(Error::from)?;
        for (number, (inputs, expected)) in (1..).zip(runs.iter().zip(&expected)) {
            let results = match executable.run(&views(inputs)?).map_err(symptom_of) {
                Ok(results) => results,
                Err(symptom) if self.declines(&symptom, case, number - 1) => continue,
                Err(symptom) => return Ok(Reply::Failed(symptom)),
            };
            for ((result, expected), name) in results.iter().zip(expected).zip(&names) {
                if let Err(how) = compare(result, expected, self.tolerance)? {
                    let detail = format!("in `{name}` after run {number} of one program, {}", how.detail);
                    return Ok(Reply::Failed(Symptom::Wrong(detail)));
                }
            }
        }
        Ok(Reply::Passed(coverage(executable.program(), declined)))
    }

    /// What is wrong with each call, when it is compiled for this run alone.
    fn symptoms(&self, job: &Job, inputs: &[Named]) -> Vec<Symptom> {
        let symptom = |Finding { subject, outcome }| match outcome {
            Outcome::Differs(value, how) => {
                Some(Symptom::Wrong(format!("in `{value}` of {subject}, {}", how.detail)))
            }
            Outcome::Failed(cause) => Some(Symptom::Error(cause)),
            Outcome::Agrees(_) | Outcome::Random(_) => None,
        };
        match job.judge(&self.host, inputs, self.tolerance) {
            Ok(found) => found.calls.into_iter().filter_map(symptom).collect(),
            Err(error) => vec![symptom_of(error)],
        }
    }

    /// Whether `symptom` is an error with the word "empty", in a `run` that has an empty tensor. Only a kernel sees
    /// dynamic lengths, and its error can never pass for a result. A panic is an accident, whatever it says.
    fn declines(&self, symptom: &Symptom, case: &Case, run: usize) -> bool {
        let Symptom::Error(message) = symptom else { return false };
        // The names of the backend and of its file come first, and may hold the word too.
        let own_words = message.split_once("`, in ").map_or(&**message, |(_, rest)| rest).to_lowercase();
        let is_meant = own_words.contains("empty") && !own_words.contains("panic");
        is_meant && self.has_empty_tensor(case, run).unwrap_or(false)
    }

    fn has_empty_tensor(&self, case: &Case, run: usize) -> Result<bool, HookError> {
        let outputs = case.nodes.iter().flat_map(|node| node.results.clone()).collect();
        let exposed = Case { outputs, runs: vec![case.runs[run]], ..case.clone() };
        let inputs = exposed.inputs()?;
        let results = self.reference(&exposed.model()?, &inputs)?;
        let mut arrays = inputs[0].iter().map(|(_, array)| array).chain(&results[0]);
        Ok(arrays.any(|array| array.view().is_ok_and(|view| view.dims().contains(&0))))
    }

    /// The outputs of the original model in each run.
    fn reference(&self, model: &Model, runs: &[Vec<Named>]) -> Result<Vec<Vec<Array>>, HookError> {
        let kernel = self.host.compile(model.clone())?;
        let count = model.graph().outputs().len();
        runs.iter().map(|inputs| run_kernel(&*kernel, inputs.iter().map(|(_, array)| array), count)).collect()
    }
}

fn coverage(program: &Program, declined: usize) -> Coverage {
    let graph = program.partitioned().model().graph();
    let calls = program.calls().iter().filter(|call| call.backend.is_some());
    let leaves = calls.clone().flat_map(|call| &call.nodes).flat_map(|&node| graph.node(node).leaves());
    Coverage {
        operators: leaves.map(|leaf| leaf.op().to_string()).collect(),
        kernels: calls.clone().filter(|call| call.kernel.is_some()).count(),
        partitions: calls.count(),
        declined,
    }
}
