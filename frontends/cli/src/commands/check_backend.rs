//! `subgraft check-backend`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use subgraft_driver::Error;
use subgraft_driver::conformance::{Check, Conformance, Failure};
use subgraft_driver::frontend::count;

use super::verify::command_line;
use crate::{terminal, values};

/// The hidden command that is the child process.
pub(super) const CHILD: &str = "serve-checks";

/// How many failures are shown with their graphs.
const MOST_DRAWN: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A built-in backend, a capability file or a plugin
    backend: PathBuf,

    /// How many graphs to generate
    #[arg(long, value_name = "N", default_value = "300")]
    graphs: NonZeroUsize,

    /// The seed of the graphs and their inputs
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,

    /// How long one graph may take before the backend counts as hung
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = values::seconds)]
    timeout: Duration,

    /// The largest relative error that passes [default: 3e-4]
    #[arg(long, value_name = "ERROR", value_parser = values::tolerance)]
    tolerance: Option<f64>,

    /// Pass a setting to the backend. Repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::option)]
    option: Vec<(String, String)>,

    /// Where to make a new folder for each failure's model and inputs
    #[arg(long, value_name = "DIR", default_value = ".")]
    faults: PathBuf,

    /// ONNX Runtime's shared library [default: $ORT_DYLIB_PATH]
    #[arg(long, value_name = "FILE")]
    onnxruntime: Option<PathBuf>,
}

pub(super) fn run(arguments: Arguments) -> Result<String, Error> {
    let mut child = Command::new(&crate::restart()[0]);
    child.args(&crate::restart()[1..]).arg(CHILD);
    let check = Check {
        backend: arguments.backend.into(),
        options: arguments.option,
        onnxruntime: arguments.onnxruntime.map(Into::into),
        seed: arguments.seed,
        graphs: arguments.graphs.get(),
        timeout: arguments.timeout,
        tolerance: arguments.tolerance,
    };
    let found = check.run(child)?;
    let report = lines(&found).join("\n");
    let problem = if !found.failures.is_empty() {
        let describe = |(index, failure)| describe(failure, index, &found.name, &check, &arguments.faults);
        let described = found.failures.iter().enumerate().map(describe);
        format!("has {}{}", count(found.failures.len(), "distinct failure"), String::from_iter(described))
    } else if found.claimed.is_empty() {
        "was not checked: it claims none of the probed operators".into()
    } else if found.coverage.partitions == 0 {
        "was not checked: it took no partition of any graph".into()
    } else {
        return Ok(format!("{report}\n{} passed", found.name));
    };
    terminal::print(&report);
    Err(Error::worded(format!("backend `{}` {problem}", found.name)))
}

fn lines(found: &Conformance) -> Vec<String> {
    let Conformance { probed, claimed, passed, rejected, coverage, failed, .. } = found;
    let listing = |title: &str, ops: Vec<&&str>| {
        let names = Vec::from_iter(ops.iter().map(|op| **op)).join(" ");
        (!ops.is_empty()).then(|| format!("{title} {}: {names}", ops.len()))
    };
    let mut lines = vec![format!("probed {} on f32", count(probed.len(), "operator"))];
    lines.extend(listing("claimed", claimed.iter().collect()));
    lines.extend(listing("not claimed", probed.difference(claimed).collect()));
    lines.push(format!(
        "{} right, with {}; ONNX Runtime itself rejected {rejected} more",
        count(passed, "graph"),
        count(coverage.partitions, "partition"),
    ));
    if coverage.declined > 0 {
        lines.push(format!("declined {} with an empty tensor", count(coverage.declined, "run")));
    }
    if *failed > 0 {
        lines.push(format!("{} failed", count(failed, "graph")));
    }
    if found.was_cut_short {
        lines.push("note: the check ended early, since the backend hung so often".into());
    }
    if found.failures.is_empty() {
        let unseen = claimed.iter().filter(|op| !coverage.operators.contains(**op));
        lines.extend(listing("note: no partition held these", unseen.collect()));
    }
    if coverage.kernels < coverage.partitions {
        let bare = count(coverage.partitions - coverage.kernels, "partition");
        lines.push(format!("note: ONNX Runtime stood in for {bare} with no kernel"));
    }
    lines
}

fn describe(failure: &Failure, position: usize, name: &str, check: &Check, faults: &Path) -> String {
    let saved = match failure.save(faults) {
        Ok((model, runs)) if runs.len() > 1 => {
            let runs = Vec::from_iter(runs.iter().map(|run| format!("`{}`", run.display()))).join(", then ");
            format!(
                "to reproduce it, run one program of `{}` with --strict on the inputs {runs}",
                model.display()
            )
        }
        Ok((model, runs)) => {
            let mut flags = vec![("backend", check.backend.display().to_string())];
            flags.extend(check.options.iter().map(|(key, value)| ("option", format!("{key}={value}"))));
            flags.extend(check.onnxruntime.iter().map(|path| ("onnxruntime", path.display().to_string())));
            format!("to reproduce it: {} --strict", command_line(&model, &runs[0], flags, check.tolerance))
        }
        Err(error) => error.to_string(),
    };
    let place = if failure.repeats {
        format!("on {}", failure.operators.join(", "))
    } else {
        "after other graphs, but not in a new process".into()
    };
    let graph = if position < MOST_DRAWN { format!("{}\n", failure.model) } else { String::new() };
    format!("\n\n{}. {place}: `{name}` {}\n{graph}{saved}", position + 1, failure.symptom)
}
