//! Making a model compile.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use subgraft::adapter::{Aim, Rewritten};
use subgraft::format::{Access, onnx};
use subgraft::{Model, NodeView};

use super::search::{Search, Way};
use super::shrink::Effort;
use super::standing::Trial;
use crate::provider::{Beliefs, Likeness, Refusal, Verdicts, working_nodes};
use crate::verify::new_folder;
use crate::words::{at_most, count};
use crate::{Error, WriteOptions};

/// The most failures, one after another, that are repaired in one model.
const MOST_REPAIRS: usize = 8;

/// The most nodes of a failure that are tried, and that are named.
const MOST_CULPRITS: usize = 16;

/// The most forms of one operator that are tried.
const MOST_TWINS: usize = 4;

/// Repairs only take their suspects away.
const SPARING: Way = Way { aim: Aim::Whole, declares_shapes: false };

/// A failure to compile that no rewrite cures.
pub(super) struct Failure {
    refusal: Refusal,
    /// The few nodes that show it, if there are such.
    culprits: Model,
}

impl Search<'_> {
    /// Rewrites `broken`, which met `refusal`, until it compiles. Each change is added to `steps`.
    pub(super) fn repair(
        &mut self,
        broken: &Model,
        mut refusal: Refusal,
        effort: Effort,
        steps: &mut Vec<Rewritten>,
    ) -> Result<Result<Trial, Failure>, Error> {
        let mut model = broken.clone();
        loop {
            // Shrinking a hang would take many timeouts.
            let culprits = if refusal.is_hang() { Vec::new() } else { self.shrink(model.graph(), effort) };
            let step = if steps.len() < MOST_REPAIRS { self.cure(&model, &culprits)? } else { None };
            let Some(step) = step else {
                return Ok(Err(Failure { refusal, culprits: self.beliefs.model_of(&culprits) }));
            };
            model = step.model.clone();
            steps.push(step);
            match self.ask(&model)? {
                Ok(trial) => return Ok(Ok(trial)),
                Err(next) => refusal = next,
            }
        }
    }

    /// Rewrites the like of the first culprit whose rewrite makes all of them compile. Rare ones come first.
    fn cure(&mut self, model: &Model, culprits: &[NodeView<'_>]) -> Result<Option<Rewritten>, Error> {
        let mut counts = HashMap::new();
        for node in model.graph().nodes() {
            *counts.entry(Likeness::of(node)).or_insert(0) += 1;
        }
        let mut kinds: Vec<Likeness> = Vec::new();
        for kind in culprits.iter().rev().map(|&node| Likeness::of(node)) {
            kinds.extend((!kinds.contains(&kind)).then_some(kind));
        }
        kinds.sort_by_key(|kind| counts[kind]);

        let small = self.beliefs.model_of(culprits);
        for kind in kinds.into_iter().take(MOST_CULPRITS) {
            let Some(suspects) = self.curing_suspects(&small, kind)? else { continue };
            let step = self.bridge(model, &self.suspecting(&suspects, model), SPARING)?;
            if !step.rewrites.is_empty() {
                self.beliefs.suspects.extend(suspects);
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    /// The kinds of node without which `small` compiles: this `kind`, and each twin of it that fails as well.
    fn curing_suspects(&self, small: &Model, kind: Likeness) -> Result<Option<Vec<Likeness>>, Error> {
        let mut suspects = vec![kind];
        while suspects.len() <= MOST_TWINS {
            let Rewritten { model, rewrites, .. } =
                self.bridge(small, &self.suspecting(&suspects, small), SPARING)?;
            let Some(rewrite) = rewrites.first() else { break };
            if self.compile(&model).is_ok() {
                return Ok(Some(suspects));
            }
            let op = model.graph().node(rewrite.node).op();
            let mut replacements = rewrite.replacements.iter().map(|&node| model.graph().node(node));
            let Some(twin) = replacements.find(|node| node.op() == op) else { break };
            suspects.push(Likeness::of(twin));
        }
        Ok(None)
    }

    /// The belief that the provider takes all nodes of `model` but the `suspects`.
    fn suspecting(&self, suspects: &[Likeness], model: &Model) -> Beliefs {
        let mut verdicts = Verdicts::default();
        verdicts.take_the_rest(model.graph(), |_| true);
        let mut beliefs = self.beliefs.clone();
        beliefs.verdicts = verdicts.into();
        beliefs.suspects.extend_from_slice(suspects);
        beliefs
    }

    pub(super) fn give_up(&self, Failure { refusal, culprits }: &Failure) -> Error {
        let mut lines =
            vec![format!("{} does not compile the model: {refusal}", self.beliefs.connection.name)];
        let nodes = working_nodes(culprits.graph());
        if !nodes.is_empty() {
            lines.push(format!("it fails on {} alone, and no rewrite helps:", count(nodes.len(), "node")));
            lines.extend(at_most(MOST_CULPRITS, nodes.iter().map(|node| format!("  {node}"))));
            lines.extend(self.faults.map(|parent| match save(culprits, parent) {
                Ok(path) => format!("`{}` shows the failure", path.display()),
                Err(error) => error.to_string(),
            }));
        }
        Error::worded(lines.join("\n"))
    }
}

/// The model holds weights, which may be private.
fn save(model: &Model, parent: &Path) -> Result<PathBuf, Error> {
    let path = new_folder(parent)?.join("failure.onnx");
    onnx::write_with(model, &path, &WriteOptions { access: Access::OWNER, ..WriteOptions::default() })?;
    Ok(path)
}
