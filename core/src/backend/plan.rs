//! Deciding first, and committing once.
//!
//! A [`Plan`] is a choice of partitions. Making one asks only the hooks that may be repeated, so bridging,
//! advice and hints can compare several. One is committed, and that is the last that a backend is asked.

use std::sync::Arc;

use super::run::{Goal, Opening, Run};
use super::{Backend, check_backend_name};
use crate::bridge::Analysis;
use crate::graph::{Graph, Model, Op};
use crate::infer::infer;
use crate::partition::{Error, Partitioned, Rulings, Settings};
use crate::runtime::Kernels;

/// A model that is ready for its backends.
pub(crate) struct Planner<'a> {
    model: Model,
    backends: &'a [Arc<dyn Backend>],
    settings: &'a Settings,
    rulings: Rulings,
}

/// All that tells one plan from another. The backends' answers decide the rest.
#[derive(Clone, Default)]
pub(crate) struct Premises {
    pub(crate) bridges: bool,
    /// A backend, and operators that it counts as supporting whatever it says. Advice is tried so.
    pub(crate) assumed: Option<(usize, Vec<Op>)>,
}

/// A choice of partitions. The default is that of the backends alone.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) premises: Premises,
    /// The choice itself, if it is of one step and the backend has been asked nothing since. Otherwise the
    /// commit decides again, so that a backend's state always belongs to the subgraphs that it is given.
    opening: Option<Opening>,
}

/// A plan, with the number of partitions that it gives if the commit refuses none.
pub(crate) struct Forecast {
    pub(crate) plan: Plan,
    pub(crate) partitions: usize,
}

/// The plan without bridging, and the one with it if that has fewer partitions.
pub(crate) struct Comparison {
    pub(crate) plain: Forecast,
    pub(crate) bridged: Option<Forecast>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        mut model: Model,
        backends: &'a [Arc<dyn Backend>],
        settings: &'a Settings,
    ) -> Result<Self, Error> {
        if has_fused_nodes(model.graph()) {
            return Err(Error::AlreadyPartitioned);
        }
        let mut names = Vec::new();
        for name in backends.iter().map(|backend| backend.name().to_owned()) {
            check_backend_name(&name)?;
            if names.contains(&name) {
                return Err(Error::RepeatedName(name));
            }
            names.push(name);
        }
        let rulings = Rulings::new(model.graph(), &settings.rules, &names)?;
        if settings.infer {
            infer(&mut model);
        }
        Ok(Self { model, backends, settings, rulings })
    }

    /// Whether the settings ask for bridging, and the model allows it.
    pub(crate) fn bridges(&self) -> bool {
        self.settings.bridge && self.can_bridge()
    }

    fn can_bridge(&self) -> bool {
        self.settings.infer && self.model.is_onnx()
    }

    pub(crate) fn forecast(&self, premises: Premises) -> Result<Forecast, Error> {
        let run = self.run(&premises);
        let opening = run.open(self.model.clone())?;
        let (partitions, opening) = match opening.final_count(self.settings) {
            Some(partitions) => (partitions, Some(opening)),
            None => (run.finish(opening, Goal::Rehearsal)?.0.partitions().count(), None),
        };
        Ok(Forecast { plan: Plan { premises, opening }, partitions })
    }

    /// Rewrites are chosen by levels alone. Limits, reviews and other backends may undo the gain, so the
    /// bridged plan must earn its place.
    pub(crate) fn compare(&self, assumed: Option<(usize, Vec<Op>)>) -> Result<Comparison, Error> {
        let mut plain = self.forecast(Premises { bridges: false, assumed: assumed.clone() })?;
        if plain.partitions <= 1 || !self.can_bridge() {
            return Ok(Comparison { plain, bridged: None });
        }
        plain.plan.opening = None;
        let bridged = self.forecast(Premises { bridges: true, assumed })?;
        if bridged.partitions < plain.partitions {
            return Ok(Comparison { plain, bridged: Some(bridged) });
        }
        plain.plan.opening = bridged.plan.opening.filter(|opening| !opening.has_rewrites());
        Ok(Comparison { plain, bridged: None })
    }

    /// The result of a plan with these premises, if the commit makes a call of every subgraph.
    pub(crate) fn rehearse(&self, premises: &Premises) -> Result<Partitioned, Error> {
        let run = self.run(premises);
        Ok(run.finish(run.open(self.model.clone())?, Goal::Rehearsal)?.0)
    }

    /// Commits the plan that the settings ask for.
    pub(crate) fn commit_best(self, goal: Goal) -> Result<(Partitioned, Kernels), Error> {
        if !self.bridges() {
            return self.commit(Plan::default(), goal);
        }
        let Comparison { plain, bridged } = self.compare(None)?;
        let unbridged = bridged.is_some().then_some(plain.partitions);
        let (mut partitioned, kernels) = self.commit(bridged.unwrap_or(plain).plan, goal)?;
        partitioned.unbridged = unbridged.or_else(|| Some(partitioned.partitions().count()));
        Ok((partitioned, kernels))
    }

    pub(crate) fn commit(self, plan: Plan, goal: Goal) -> Result<(Partitioned, Kernels), Error> {
        assert!(plan.premises.assumed.is_none(), "a backend is never given what it has not claimed");
        let Self { model, backends, settings, rulings } = self;
        let analysis = Analysis::new(model.functions.clone());
        let run = Run { backends, settings, rulings: &rulings, premises: &plan.premises, analysis };
        let opening = plan.opening.map_or_else(|| run.open(model), Ok)?;
        run.finish(opening, goal)
    }

    fn run<'r>(&'r self, premises: &'r Premises) -> Run<'r> {
        let Self { backends, settings, rulings, .. } = self;
        Run { backends, settings, rulings, premises, analysis: Analysis::new(self.model.functions.clone()) }
    }
}

impl Premises {
    pub(super) fn assumed_for(&self, backend: usize) -> &[Op] {
        match &self.assumed {
            Some((favoured, ops)) if *favoured == backend => ops,
            _ => &[],
        }
    }
}

fn has_fused_nodes(graph: &Graph) -> bool {
    graph.nodes().any(|node| {
        node.fusion().is_some()
            || (node.has_bodies() && node.bodies().any(|body| has_fused_nodes(body.graph)))
    })
}
