//! Deciding first, and committing once.
//!
//! A [`Plan`] is a choice of partitions. Making one asks only the hooks that may be repeated, so bridging,
//! advice and hints can compare several. One is committed, and that is the last that a backend is asked.

use std::sync::Arc;

use super::run::{Goal, Opening, Run};
use super::{Backend, Rewritten, check_backend_name, has_saved_cut, open_calls};
use crate::bridge::{Aim, Analysis};
use crate::graph::{Graph, Model, NodeView};
use crate::infer::infer;
use crate::partition::{Error, Excuse, Partitioned, Rulings, Settings, Workload};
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
pub(super) struct Premises {
    pub(super) bridging: Option<Aim>,
    /// A backend, and which of its refusals do not count. Advice is tried so.
    assumed: Option<(usize, Arc<Excuse>)>,
}

/// A choice of partitions. The default is that of the backends alone.
#[derive(Default)]
pub(crate) struct Plan {
    premises: Premises,
    /// The choice itself, if it is of one step and the backend has been asked nothing since. Otherwise the
    /// commit decides again, so that a backend's state always belongs to the subgraphs that it is given.
    opening: Option<Opening>,
    /// The result of a plan of several steps, which had to be rehearsed to be counted.
    rehearsal: Option<Partitioned>,
    /// For a bridged plan, the partitions of the one that it beat.
    unbridged: Option<usize>,
}

/// A plan, with what it gives if the commit refuses nothing.
pub(crate) struct Forecast {
    pub(crate) plan: Plan,
    pub(crate) partitions: usize,
    pub(crate) has_rewrites: bool,
    host_arithmetic: u64,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        mut model: Model,
        backends: &'a [Arc<dyn Backend>],
        settings: &'a Settings,
    ) -> Result<Self, Error> {
        if model.graph().with_bodies().flat_map(Graph::nodes).any(|node| node.fusion().is_some()) {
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
        open_calls(&mut model, backends, settings);
        let rulings = Rulings::new(model.graph(), &settings.rules, &names)?;
        if settings.infer {
            infer(&mut model);
        }
        Ok(Self { model, backends, settings, rulings })
    }

    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    /// Whether the settings ask for bridging, and the model allows it.
    fn bridges(&self) -> bool {
        self.settings.bridge && self.can_bridge()
    }

    pub(crate) fn can_bridge(&self) -> bool {
        self.settings.infer && self.model.is_onnx() && !self.model.graph.saved.holds
    }

    /// The plan that the settings ask for.
    pub(crate) fn best_plan(&self) -> Result<Plan, Error> {
        Ok(if self.bridges() { self.best_forecast(None)?.plan } else { Plan::default() })
    }

    /// The plan that the settings ask for, if some of a backend's refusals are `assumed` away.
    pub(crate) fn best_forecast(&self, assumed: Option<(usize, Arc<Excuse>)>) -> Result<Forecast, Error> {
        let premises = Premises { bridging: None, assumed };
        if !self.bridges() {
            return self.forecast(premises);
        }
        let mut early = self.has_several_steps().then(|| self.bridged(&premises)).transpose()?;
        if let Some(same) = early.take_if(|bridged| !bridged.has_rewrites) {
            return Ok(same);
        }
        let mut plain = self.forecast(premises)?;
        if plain.cost() == (1, 0) {
            return Ok(plain);
        }
        plain.plan.opening = None;
        if let Some(early) = &mut early {
            early.plan.opening = None;
        }
        let mut bridged = early.map_or_else(|| self.bridged(&plain.plan.premises), Ok)?;
        bridged.plan.unbridged = Some(plain.partitions);
        Ok(if bridged.cost() < plain.cost() || !bridged.has_rewrites { bridged } else { plain })
    }

    /// Whether the commit will have to decide again, whichever plan was the last. Then a bridged plan is best
    /// made first, since without rewrites it is the plain one too.
    pub(crate) fn has_several_steps(&self) -> bool {
        self.backends.len() > 1 || self.model.graph().nodes().any(NodeView::has_bodies)
    }

    /// The partitions that `plain` would give with bridging, if that rewrites anything.
    pub(crate) fn bridged_count(&self, plain: &mut Plan) -> Result<Option<usize>, Error> {
        plain.opening = None;
        let bridged = self.bridged(&plain.premises)?;
        if bridged.has_rewrites {
            return Ok(Some(bridged.partitions));
        }
        *plain = bridged.plan;
        Ok(None)
    }

    /// The best plan with bridging. If it makes no rewrite, it is the `plain` one.
    fn bridged(&self, plain: &Premises) -> Result<Forecast, Error> {
        let aiming_at = |aim| self.forecast(Premises { bridging: Some(aim), ..plain.clone() });
        let mut bridged = aiming_at(Aim::Work)?;
        // Rewrites are chosen by levels alone. Under limits, reviews and other backends, one that is made
        // only for its work may cost a partition.
        let is_as_foreseen = bridged.plan.opening.as_ref().is_some_and(Opening::is_as_foreseen);
        if bridged.has_rewrites && bridged.partitions > 1 && !is_as_foreseen {
            bridged.plan.opening = None;
            let sparing = aiming_at(Aim::Count)?;
            if sparing.cost() <= bridged.cost() {
                bridged = sparing;
            }
        }
        if !bridged.has_rewrites {
            bridged.plan.premises.bridging = None;
        }
        Ok(bridged)
    }

    fn forecast(&self, premises: Premises) -> Result<Forecast, Error> {
        let run = self.run(&premises);
        let opening = run.open(self.model.clone())?;
        if let Some((graph, proposal)) = opening.last_step(self.settings) {
            let partitions = proposal.len();
            let on_host = proposal.refused().map(|node| graph.node(node));
            let host_arithmetic = Workload::of(graph, &self.settings.sizes).sum(on_host);
            let has_rewrites = opening.has_rewrites();
            let plan = Plan { premises, opening: Some(opening), ..Plan::default() };
            return Ok(Forecast { plan, partitions, has_rewrites, host_arithmetic });
        }
        let (result, _) = run.finish(opening, Goal::Rehearsal)?;
        let (_, host_arithmetic) = result.arithmetic();
        let partitions = result.partitions().count();
        let has_rewrites = result.scopes().any(|scope| !scope.rewrites().is_empty());
        let plan = Plan { premises, rehearsal: Some(result), ..Plan::default() };
        Ok(Forecast { plan, partitions, has_rewrites, host_arithmetic })
    }

    /// The result of `plan` under these `settings`, if the commit makes a call of every subgraph.
    pub(crate) fn rehearse(&self, plan: &mut Plan, settings: &Settings) -> Result<Partitioned, Error> {
        if let Some(result) = plan.rehearsal.take() {
            return Ok(result);
        }
        let run = Run { settings, ..self.run(&plan.premises) };
        let opening = plan.opening.take().map_or_else(|| run.open(self.model.clone()), Ok)?;
        Ok(run.finish(opening, Goal::Rehearsal)?.0)
    }

    /// The model as the first backend would see it after bridging.
    pub(super) fn rewrite(self, bridging: Option<Aim>) -> Result<Rewritten, Error> {
        let Self { model, backends, settings, rulings } = self;
        let premises = Premises { bridging, assumed: None };
        let analysis = Analysis::new(model.functions.clone());
        let run = Run { backends, settings, rulings: &rulings, premises: &premises, analysis };
        Ok(run.open(model)?.into_rewritten())
    }

    /// Asks each hook that may not be repeated, once.
    pub(crate) fn commit(self, plan: Plan, goal: Goal) -> Result<(Partitioned, Kernels), Error> {
        assert!(plan.premises.assumed.is_none(), "a backend is never given what it has not claimed");
        drop(plan.rehearsal);
        let was_compared = self.bridges();
        let note = self.saved_cut_note();
        let Self { model, backends, settings, rulings } = self;
        let analysis = Analysis::new(model.functions.clone());
        let run = Run { backends, settings, rulings: &rulings, premises: &plan.premises, analysis };
        let opening = plan.opening.map_or_else(|| run.open(model), Ok)?;
        let (mut partitioned, kernels) = run.finish(opening, goal)?;
        if was_compared {
            partitioned.unbridged = plan.unbridged.or_else(|| Some(partitioned.partitions().count()));
        }
        partitioned.notes = partitioned.departures();
        partitioned.notes.extend(note.map(String::from));
        Ok((partitioned, kernels))
    }

    fn saved_cut_note(&self) -> Option<&'static str> {
        if self.model.graph.saved.holds {
            self.settings.bridge.then_some("the saved cut holds, so nothing is bridged")
        } else {
            let note =
                "the model was cut before: functions and compiled nodes stay, and flat marks are replaced";
            has_saved_cut(&self.model).then_some(note)
        }
    }

    fn run<'r>(&'r self, premises: &'r Premises) -> Run<'r> {
        let Self { backends, settings, rulings, .. } = self;
        Run { backends, settings, rulings, premises, analysis: Analysis::new(self.model.functions.clone()) }
    }
}

impl Forecast {
    /// The lower, the better. A first partition costs nothing.
    fn cost(&self) -> (usize, u64) {
        (self.partitions.max(1), self.host_arithmetic)
    }
}

impl Premises {
    pub(super) fn assumed_for(&self, backend: usize) -> Option<&Excuse> {
        match &self.assumed {
            Some((favoured, excuse)) if *favoured == backend => Some(&**excuse),
            _ => None,
        }
    }
}
