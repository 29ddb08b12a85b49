//! `subgraft verify`

use std::path::{Path, PathBuf};

use subgraft_driver::Error;
use subgraft_driver::frontend::count;
use subgraft_driver::verify::{Finding, Outcome, Verification, generate_inputs};

use crate::run_args::RunArgs;
use crate::terminal::{self, noted};
use crate::values;

/// Enough to see a pattern, and few enough to read.
const MOST_LISTED: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    shared: RunArgs,

    /// The largest relative error that passes [default: 3e-4, and more for 16-bit floats]
    #[arg(long, value_name = "ERROR", value_parser = values::tolerance)]
    tolerance: Option<f64>,

    /// The seed of the inputs that are generated when none are given
    #[arg(long, value_name = "N", default_value = "0", conflicts_with = "inputs")]
    seed: u64,

    /// Where to make a new folder for the first wrong nodes and their inputs
    #[arg(long, value_name = "DIR", default_value = ".")]
    faults: PathBuf,
}

pub(super) fn run(Arguments { shared, tolerance, seed, faults }: &Arguments) -> Result<String, Error> {
    let (job, given) = shared.job()?;
    let is_generated = given.is_none();
    let inputs = given.map_or_else(|| generate_inputs(&job.model, &job.settings.sizes, *seed), Ok)?;
    let verification = job.verify(&shared.host(), &inputs, *tolerance).map_err(|error| match error {
        Error::Reference(cause) if is_generated => Error::worded(format!(
            "the original model does not run on generated inputs: {cause}\n\
             give inputs that it takes with --inputs, or other lengths with --dim"
        )),
        error => error,
    })?;
    let report = noted(lines(&verification), &verification.notes);
    let Some(fault) = &verification.fault else { return Ok(report) };
    terminal::print(&report);
    let saved = match fault.save(faults) {
        Ok([model, inputs]) if fault.narrowed.is_some() => {
            let request = &shared.lower.request;
            let mut flags = request.loading.clone();
            let rivalled = fault.backend.as_ref().filter(|_| request.request.backends.len() > 1);
            flags.extend(rivalled.map(|backend| ("pin", format!("*={backend}"))));
            flags.extend(shared.threads.map(|threads| ("threads", threads.to_string())));
            format!("to reproduce it: {}", command_line(&model, &inputs, flags, *tolerance))
        }
        Ok([model, _]) if fault.backend.is_some() => {
            format!("its nodes are in `{}`, but do not show the fault by themselves", model.display())
        }
        Ok([model, inputs]) => {
            format!("to reproduce it, verify `{}` on the inputs `{}`", model.display(), inputs.display())
        }
        Err(error) => error.to_string(),
    };
    let mut parts = verification.rewrites.iter().chain(&verification.calls);
    let what = if parts.any(|part| part.outcome.is_wrong()) {
        format!("{} is the first call that is wrong", fault.call)
    } else {
        format!("{} is wrong, although each call is right on the reference's inputs", fault.call)
    };
    let lines = [Some(what), fault.narrowed.clone(), Some(saved)];
    Err(Error::worded(Vec::from_iter(lines.into_iter().flatten()).join("\n")))
}

/// The command that verifies a saved fault, quoted for a shell.
pub(super) fn command_line(
    model: &Path,
    inputs: &Path,
    mut flags: Vec<(&str, String)>,
    tolerance: Option<f64>,
) -> String {
    let quote = |word: &str| shlex::try_quote(word).map_or_else(|_| word.into(), String::from);
    flags.insert(0, ("inputs", inputs.display().to_string()));
    flags.extend(tolerance.map(|tolerance| ("tolerance", tolerance.to_string())));
    let flags = String::from_iter(flags.iter().map(|(flag, value)| format!(" --{flag} {}", quote(value))));
    format!("subgraft verify {}{flags}", quote(&model.display().to_string()))
}

fn lines(Verification { calls, rewrites, outputs, .. }: &Verification) -> Vec<String> {
    let mut lines = if rewrites.is_empty() { Vec::new() } else { tally(rewrites, "rewrite") };
    lines.extend(tally(calls, "call"));
    lines.extend(outputs.iter().map(|output| format!("end to end, {output}")));
    lines
}

fn tally(calls: &[Finding], noun: &str) -> Vec<String> {
    let having = |test: fn(&Outcome) -> bool| calls.iter().filter(move |call| test(&call.outcome));
    let wrong = having(Outcome::is_wrong);
    let random = having(|outcome| matches!(outcome, Outcome::Random(_)));
    let errors = calls
        .iter()
        .filter_map(|call| if let Outcome::Agrees(error) = call.outcome { Some(error) } else { None });
    let mut lines: Vec<_> = wrong
        .clone()
        .take(MOST_LISTED)
        .chain(random.clone().take(MOST_LISTED))
        .map(Finding::to_string)
        .collect();
    lines.push(format!(
        "{}: {} right (largest error {:.1e}), {} wrong, {} random",
        count(calls.len(), noun),
        errors.clone().count(),
        errors.fold(0.0, f64::max),
        wrong.count(),
        random.count(),
    ));
    lines
}
