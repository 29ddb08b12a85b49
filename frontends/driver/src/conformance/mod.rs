//! Checking a backend on generated graphs. `docs/check-backend.md` describes it.
//!
//! The parent generates and shrinks graphs, and never loads the backend. A child process runs them, so that
//! a crash or a hang is a finding like any other.

mod builder;
mod case;
mod child;
mod failures;
mod generate;
mod protocol;
mod shrink;
mod templates;
mod worker;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use child::serve;
pub use failures::Failure;
pub use protocol::{Coverage, Symptom};

use crate::Error;
use failures::Failures;
use generate::Generator;
use protocol::{Reply, Task};
use shrink::without;
use templates::Form;
use worker::Worker;

/// Which backend to check, and how hard. A path is an `OsString`, which JSON carries even if it is not UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// A built-in backend, a capability file or a plugin.
    pub backend: OsString,
    /// The settings that are passed to it.
    pub options: Vec<(String, String)>,
    /// ONNX Runtime's shared library; by default, the one that `ORT_DYLIB_PATH` names.
    pub onnxruntime: Option<OsString>,
    /// What decides the graphs and their inputs.
    pub seed: u64,
    /// How many graphs to generate.
    pub graphs: usize,
    /// How long one graph may take before the backend counts as hung.
    pub timeout: Duration,
    /// Replaces the [default](crate::verify::TOLERANCE).
    pub tolerance: Option<f64>,
}

/// What a check found. The backend passes if there is no failure and some partition ran.
#[derive(Debug, Default)]
pub struct Conformance {
    /// The backend's name.
    pub name: String,
    /// The operators that it was asked about.
    pub probed: BTreeSet<&'static str>,
    /// Those that it supports in some form.
    pub claimed: BTreeSet<&'static str>,
    /// The number of graphs that came out right.
    pub passed: usize,
    /// The number of graphs that ONNX Runtime does not run even without the backend.
    pub rejected: usize,
    /// What the backend did in those that passed.
    pub coverage: Coverage,
    /// The number of graphs that failed, or held only what is known to hang.
    pub failed: usize,
    /// One failure for each operator, or group of them, and each kind of symptom.
    pub failures: Vec<Failure>,
    /// Whether the backend hung so often that the check ended early.
    pub was_cut_short: bool,
}

impl Check {
    /// Probes the backend, judges it on generated graphs, and shrinks one for each distinct failure.
    ///
    /// `child` must start a process that calls [`serve`].
    pub fn run(&self, child: Command) -> Result<Conformance, Error> {
        let mut worker = Worker::new(self, child);
        let mut found = Conformance::default();
        let mut failures = Failures::default();
        let Reply::Loaded { name, chains } = worker.start()? else { return Ok(found) };
        found.name = name;
        let (claimed, others) = probe(&mut worker, &mut found, &mut failures)?;
        for case in Generator::new(claimed, others, chains, self.seed).take(self.graphs) {
            if worker.is_spent() {
                break;
            }
            // A known hang is not waited for again.
            let Some(case) = without(&case, &failures.suspects(&case, &Symptom::Hang)) else {
                found.failed += 1;
                continue;
            };
            match worker.ask(&Task::Judge(case.clone()))? {
                Reply::Failed(symptom) => {
                    found.failed += 1;
                    failures.study(&mut worker, case, symptom)?;
                }
                Reply::Passed(Coverage { partitions, kernels, operators, declined }) => {
                    found.passed += usize::from(declined < case.runs.len());
                    found.coverage.partitions += partitions;
                    found.coverage.kernels += kernels;
                    found.coverage.operators.extend(operators);
                    found.coverage.declined += declined;
                }
                _ => found.rejected += 1,
            }
        }
        Ok(Conformance { failures: failures.list, was_cut_short: worker.is_spent(), ..found })
    }
}

/// The forms that the backend claims, and those that it refuses. An operator's first failure ends its probing.
fn probe(
    worker: &mut Worker<'_>,
    found: &mut Conformance,
    failures: &mut Failures,
) -> Result<(Vec<Form>, Vec<Form>), Error> {
    let mut claimed = Vec::new();
    let mut others = Vec::new();
    let mut broken = BTreeSet::new();
    for (seed, form) in (0..).zip(templates::all_forms()) {
        if worker.is_spent() || broken.contains(form.op) {
            continue;
        }
        let case = generate::probe(form, seed);
        found.probed.insert(form.op);
        match worker.ask(&Task::Probe(case.clone()))? {
            Reply::Failed(symptom) => {
                broken.insert(form.op);
                failures.study(worker, case, symptom)?;
            }
            Reply::Supports(true) => {
                found.claimed.insert(form.op);
                claimed.push(form);
            }
            _ => others.push(form),
        }
    }
    Ok((claimed, others))
}
