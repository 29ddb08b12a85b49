//! The loop of asking and bridging.

use std::collections::HashSet;
use std::path::Path;

use subgraft::adapter::{Aim, InnerShapes, Rewritten, rewrite};
use subgraft::graph::NodeId;
use subgraft::infer::infer;
use subgraft::{Model, Settings};
use subgraft_backends::onnxruntime::Assignment;

use super::shrink::Effort;
use super::standing::{Standing, Trial};
use crate::Error;
use crate::provider::{Beliefs, Refusal};

/// Each round costs a compilation.
const MOST_ROUNDS: usize = 5;

/// How a model is bridged. After a setback that teaches nothing, the next way is tried.
const WAYS: [Way; 3] = [
    Way { aim: Aim::Whole, declares_shapes: true },
    Way { aim: Aim::Whole, declares_shapes: false },
    Way { aim: Aim::Count, declares_shapes: false },
];

#[derive(Clone, Copy)]
pub(super) struct Way {
    pub(super) aim: Aim,
    /// A provider sees only the shapes that ONNX Runtime infers, and ours go further.
    pub(super) declares_shapes: bool,
}

pub(super) struct Search<'a> {
    pub(super) beliefs: Beliefs,
    pub(super) settings: &'a Settings,
    pub(super) faults: Option<&'a Path>,
    /// Whether a model must also get through the provider under another name.
    pub(super) minds_alias: bool,
}

pub(super) struct Found {
    pub(super) before: Result<Standing, String>,
    pub(super) best: Trial,
    /// The changes that were kept, each to the model of the one before.
    pub(super) steps: Vec<Rewritten>,
    /// A failure under another name that a rewrite cured.
    pub(super) cured_under_alias: Option<String>,
    /// How the best model fails under another name.
    pub(super) under_alias: Option<String>,
}

impl Search<'_> {
    pub(super) fn run(mut self, original: &Model) -> Result<Found, Error> {
        let mut found = self.start(original)?;
        let has_alias = self.beliefs.connection.has_alias();
        if has_alias {
            self.repair_under_alias(&mut found)?;
        }
        self.improve(&mut found)?;
        if has_alias && !self.minds_alias {
            let answer = self.beliefs.connection.glance_under_alias(&found.best.model);
            found.under_alias = answer.err().map(|refusal| refusal.to_string());
        }
        Ok(found)
    }

    /// The first model that compiles under the provider's own name.
    fn start(&mut self, original: &Model) -> Result<Found, Error> {
        let mut steps = Vec::new();
        let (before, best) = match self.ask(original)? {
            Ok(trial) => (Ok(trial.standing), trial),
            Err(refusal) => {
                let on_host = self.beliefs.connection.load_on_host(original);
                on_host.map_err(|cause| Error::Unloadable(cause.to_string()))?;
                match self.repair(original, refusal.clone(), Effort::Full, &mut steps)? {
                    Ok(trial) => (Err(refusal.to_string()), trial),
                    Err(failure) => return Err(self.give_up(&failure)),
                }
            }
        };
        Ok(Found { before, best, steps, cured_under_alias: None, under_alias: None })
    }

    /// Without a cure, `found` stays as it is, since it is still of use under the provider's own name.
    fn repair_under_alias(&mut self, found: &mut Found) -> Result<(), Error> {
        self.minds_alias = true;
        let Err(refusal) = self.beliefs.connection.glance_under_alias(&found.best.model) else {
            return Ok(());
        };
        let known_suspects = self.beliefs.suspects.len();
        let mut steps = Vec::new();
        if let Ok(trial) = self.repair(&found.best.model, refusal.clone(), Effort::Full, &mut steps)? {
            found.best = trial;
            found.steps.extend(steps);
            found.cured_under_alias = Some(refusal.to_string());
        } else {
            self.minds_alias = false;
            self.beliefs.suspects.truncate(known_suspects);
        }
        Ok(())
    }

    fn improve(&mut self, Found { best, steps, .. }: &mut Found) -> Result<(), Error> {
        let first = best.standing;
        let mut ways = &WAYS[..];
        for _ in 0..MOST_ROUNDS {
            let Some(&way) = ways.first().filter(|_| !best.standing.is_whole()) else { break };
            let Some(step) = self.propose(best, way)? else { break };
            let candidate = step.model.clone();
            let added: HashSet<_> = step.rewrites.iter().flat_map(|it| it.replacements.clone()).collect();
            let mut new_steps = vec![step];
            let answer = match self.ask(&candidate)? {
                Ok(trial) => Some(trial),
                Err(refusal) => self.repair(&candidate, refusal, Effort::Modest, &mut new_steps)?.ok(),
            };
            match answer {
                Some(trial) if trial.standing.beats(&best.standing) && trial.standing.beats(&first) => {
                    let is_worth_going_on = trial.standing.is_well_ahead_of(&best.standing);
                    *best = trial;
                    steps.extend(new_steps);
                    if !is_worth_going_on {
                        break;
                    }
                }
                Some(trial) if self.learn(&trial, &added) => {}
                // Shapes that were declared in vain did no harm.
                Some(_) if way.declares_shapes => ways = &ways[2..],
                _ => ways = &ways[1..],
            }
        }
        Ok(())
    }

    /// Gives nothing if no change promises a gain.
    fn propose(&mut self, best: &Trial, way: Way) -> Result<Option<Rewritten>, Error> {
        let graph = best.model.graph();
        self.beliefs.verdicts = best.beliefs.verdicts.clone();
        self.beliefs.excuse_bystanders(graph);
        let step = self.bridge(&best.model, &self.beliefs, way)?;
        let may_lack_shapes = || best.on_host.iter().any(|&node| best.beliefs.is_misjudged(graph.node(node)));
        let adds_shapes = way.declares_shapes && best.model.inner_shapes != InnerShapes::All;
        Ok((!step.rewrites.is_empty() || (adds_shapes && may_lack_shapes())).then_some(step))
    }

    /// What the provider makes of `model`, or why it does not compile it.
    pub(super) fn ask(&self, model: &Model) -> Result<Result<Trial, Refusal>, Error> {
        let _span = tracing::info_span!("ask the provider").entered();
        let trial = match self.compile(model) {
            Ok(answer) => Ok(Trial::new(model.clone(), &answer, &self.beliefs, self.settings)?),
            Err(refusal) => Err(refusal),
        };
        match &trial {
            Ok(trial) => tracing::info!("{}", trial.standing),
            Err(refusal) => tracing::info!("does not compile: {refusal}"),
        }
        Ok(trial)
    }

    pub(super) fn compile(&self, model: &Model) -> Result<Assignment, Refusal> {
        let assignment = self.beliefs.connection.assign(model)?;
        if self.minds_alias {
            self.beliefs.connection.glance_under_alias(model)?;
        }
        Ok(assignment)
    }

    pub(super) fn bridge(&self, model: &Model, beliefs: &Beliefs, way: Way) -> Result<Rewritten, Error> {
        let _span = tracing::info_span!("bridge what it refuses").entered();
        let mut step = rewrite(model.clone(), beliefs.backend(), self.settings, Some(way.aim))?;
        for rewrite in &step.rewrites {
            tracing::debug!("{:?}: {}", rewrite.kind, step.model.graph().node(rewrite.node));
        }
        tracing::info!("{} rewrites promise {} partitions", step.rewrites.len(), step.partitions);
        infer(&mut step.model);
        step.model.name_nodes();
        if way.declares_shapes {
            step.model.inner_shapes = InnerShapes::All;
        }
        Ok(step)
    }

    /// Avoids the `added` nodes that were left on the host. Returns whether any of that is news.
    fn learn(&mut self, setback: &Trial, added: &HashSet<NodeId>) -> bool {
        let mut is_news = false;
        for &node in setback.on_host.iter().filter(|node| added.contains(node)) {
            is_news |= self.beliefs.distrust(setback.model.graph().node(node));
        }
        is_news
    }
}
