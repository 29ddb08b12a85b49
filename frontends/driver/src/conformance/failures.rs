//! Telling a new failure from one that is known, without shrinking every graph that fails.
//!
//! The nodes that a known failure of the same kind would explain are taken out of a graph, and the rest is judged
//! again. So one fault is shrunk once, and hides no other.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use subgraft::Model;

use super::case::Case;
use super::protocol::{Reply, Symptom, Task};
use super::shrink::{shrink, without};
use super::worker::Worker;
use crate::verify::Fault;
use crate::{Error, Named, numpy};

/// After this many graphs were shrunk for nothing, the fault is taken to lie in no particular group of operators.
const MOST_IN_VAIN: usize = 8;

/// A graph on which the backend fails.
#[derive(Debug)]
pub struct Failure {
    /// How it fails.
    pub symptom: Symptom,
    /// Whether it fails again in a new process. Only then is the graph shrunk.
    pub repeats: bool,
    /// The operator of each node, if it repeats.
    pub operators: Vec<String>,
    /// The graph.
    pub model: Model,
    /// Its inputs in each run.
    pub runs: Vec<Vec<Named>>,
}

/// The distinct failures so far.
#[derive(Default)]
pub(super) struct Failures {
    pub(super) list: Vec<Failure>,
    shrunk_in_vain: usize,
}

impl Failures {
    /// Adds what is new among the failures of `case`, of which `symptom` is the first.
    pub(super) fn study(
        &mut self,
        worker: &mut Worker<'_>,
        mut case: Case,
        mut symptom: Symptom,
    ) -> Result<(), Error> {
        loop {
            let mut suspects = self.suspects(&case, &symptom);
            if suspects.is_empty() {
                let failure = Failure::shrunk(worker, case.clone(), symptom)?;
                suspects = failure.operators.clone();
                self.add(failure);
            }
            let rest = without(&case, &suspects).filter(|rest| *rest != case && !worker.is_spent());
            let Some(rest) = rest else { return Ok(()) };
            let Reply::Failed(next) = worker.ask(&Task::Judge(rest.clone()))? else { return Ok(()) };
            (case, symptom) = (rest, next);
        }
    }

    /// The operators of `case` that are known to fail with a symptom of this kind.
    pub(super) fn suspects(&self, case: &Case, symptom: &Symptom) -> Vec<String> {
        let occurs = |op: &String| case.nodes.iter().any(|node| node.op == *op);
        let fits =
            |known: &&Failure| self.shrunk_in_vain >= MOST_IN_VAIN || known.operators.iter().all(occurs);
        let blamed = self.of_kind(symptom).filter(fits).flat_map(|known| &known.operators);
        blamed.filter(|op| occurs(op)).cloned().collect()
    }

    /// Some faults need a second node, but any will do. So a group is not new if all its operators are in other
    /// groups, or if one is in two already.
    fn add(&mut self, failure: Failure) {
        let size = |failure: &Failure| failure.operators.len().min(2);
        let peers =
            Vec::from_iter(self.of_kind(&failure.symptom).filter(|known| size(known) == size(&failure)));
        let mentions = |op| peers.iter().filter(|known| known.operators.contains(op)).count();
        let mentions = Vec::from_iter(failure.operators.iter().map(mentions));
        let is_covered = !peers.is_empty() && !mentions.contains(&0);
        if is_covered || mentions.iter().any(|&groups| groups >= 2) {
            self.shrunk_in_vain += 1;
        } else {
            self.list.push(failure);
        }
    }

    fn of_kind(&self, symptom: &Symptom) -> impl Iterator<Item = &Failure> {
        self.list.iter().filter(move |known| discriminant(&known.symptom) == discriminant(symptom))
    }
}

impl Failure {
    fn shrunk(worker: &mut Worker<'_>, case: Case, mut symptom: Symptom) -> Result<Self, Error> {
        let mut fails_alike =
            |worker: &mut Worker<'_>, case: &Case| match worker.ask(&Task::Judge(case.clone()))? {
                Reply::Failed(again) if discriminant(&again) == discriminant(&symptom) => {
                    symptom = again;
                    Ok::<_, Error>(true)
                }
                _ => Ok(false),
            };
        let repeats = fails_alike(worker, &case)?;
        let case =
            shrink(case, |case| Ok::<_, Error>(repeats && !worker.is_spent() && fails_alike(worker, case)?))?;
        let operators = case.nodes.iter().filter(|_| repeats).map(|node| node.op.clone()).collect();
        let model = case.model().map_err(Error::Reference)?;
        Ok(Self { symptom, repeats, operators, model, runs: case.inputs()? })
    }

    /// Writes the model and the inputs of each run to a new folder within `parent`, and gives their paths.
    pub fn save(&self, parent: &Path) -> Result<(PathBuf, Vec<PathBuf>), Error> {
        let inputs = self.runs.first().cloned().unwrap_or_default();
        let [model, first] = Fault::new(String::new(), self.model.clone(), inputs).save(parent)?;
        let mut paths = vec![first];
        for (number, inputs) in (1..).zip(&self.runs).skip(1) {
            let path = paths[0].with_extension(format!("{number}.npz"));
            numpy::write_npz(&path, inputs)?;
            paths.push(path);
        }
        Ok((model, paths))
    }
}
