//! Explanations and advice.

mod advice;
mod causes;
mod describe;
mod lengths;
mod paths;
mod schema;
mod shapes;

use std::sync::Arc;

pub use describe::describe;
pub use lengths::open_lengths;
pub use schema::{
    Advice, BackendReport, CauseReport, Coverage, CutAdvice, HostGroup, Length, NodeReport, Part,
    RefusalReport, Report, RewriteReport, ShapeAdvice, ShapeTrial, ValueReport,
};
pub use shapes::find_cut;

use crate::backend::{Goal, Plan, Planner};
use crate::contract::Backend;
use crate::graph::Model;
use crate::partition::{Error, Partitioned, Settings};

/// Whether the gain of another flag is worth working out unasked. That takes another plan.
fn is_small(model: &Model) -> bool {
    const MOST_NODES: usize = 20_000;
    model.graph().with_bodies().map(|graph| graph.nodes().len()).sum::<usize>() <= MOST_NODES
}

/// Partitions `model` as [`partition`](crate::partition()) does, and reports why it was cut where it was and what would help.
///
/// Each piece of advice is tried first, so the hooks that may be repeated run several times. A trial that
/// fails gives no advice.
pub fn explain(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<(Partitioned, Report), Error> {
    let planner = Planner::new(model, backends, settings)?;
    let mut plan = planner.best_plan()?;
    let early_hint = planner.has_several_steps().then(|| Hint::find(&planner, &mut plan, settings));
    // Placement is the dearest phase, and the search for advice has no use for it.
    let unplaced = Settings { cheap_boundaries: false, ..settings.clone() };
    let expected = planner.rehearse(&mut plan, &unplaced).ok();
    let advised = expected.as_ref().map(|it| advice::advise(&planner, backends, it));
    let (mut advice, mut remedies) = advised.unwrap_or_default();
    let may_mind_shapes = planner.can_bridge() && expected.as_ref().is_some_and(refuses_a_dynamic_node);
    let shapes = may_mind_shapes.then(|| shapes::advise(planner.model(), backends, &unplaced));
    let is_whole = expected.is_some_and(|it| it.partitions().count() <= 1);
    let hint = match early_hint {
        Some(hint) => hint,
        None if is_whole && !settings.bridge => Hint::NoGain,
        None => Hint::find(&planner, &mut plan, settings),
    };

    let (partitioned, _) = planner.commit(plan, Goal::Model)?;
    let partitions = partitioned.partitions().count();
    let bridged_partitions = hint.given(partitions);
    advice.retain(|advice| advice.partitions < partitions);
    remedies.retain(|remedy| remedy.partitions < partitions);

    let _span = tracing::info_span!("explain").entered();
    let described = describe(&partitioned, backends, &settings.sizes);
    Ok((partitioned, Report { advice, remedies, shapes, bridged_partitions, ..described }))
}

fn refuses_a_dynamic_node(partitioned: &Partitioned) -> bool {
    let mut refusals = partitioned.scopes().flat_map(|scope| scope.refusals());
    refusals.any(|refusal| causes::is_dynamic(refusal.node))
}

/// Partitions `model` as [`partition`](crate::partition()) does. If bridging is off and the model is
/// small, also counts the partitions that it would give.
#[doc(hidden)]
pub fn partition_with_hint(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<(Partitioned, Option<usize>), Error> {
    if !is_small(&model) {
        return Ok((crate::partition(model, backends, settings)?, None));
    }
    let planner = Planner::new(model, backends, settings)?;
    let mut plan = planner.best_plan()?;
    let hint = Hint::find(&planner, &mut plan, settings);
    let (partitioned, _) = planner.commit(plan, Goal::Model)?;
    let hint = hint.given(partitioned.partitions().count());
    Ok((partitioned, hint))
}

/// What bridging would do, where it is off.
enum Hint {
    Absent,
    NoGain,
    Partitions(usize),
}

impl Hint {
    fn find(planner: &Planner<'_>, plan: &mut Plan, settings: &Settings) -> Self {
        if settings.bridge {
            return Self::Absent;
        }
        if !planner.can_bridge() {
            return Self::NoGain;
        }
        // A failure of bridging is not the user's concern: they did not ask for it.
        planner.bridged_count(plan).map_or(Self::Absent, |count| count.map_or(Self::NoGain, Self::Partitions))
    }

    /// The count with bridging, where the commit has made so many `partitions` without.
    fn given(self, partitions: usize) -> Option<usize> {
        match self {
            Self::Absent => None,
            Self::NoGain => Some(partitions),
            Self::Partitions(bridged) => Some(bridged.max(1).min(partitions)),
        }
    }
}
