//! Explanations and advice.

mod advice;
mod describe;
mod paths;
mod schema;

use std::sync::Arc;

pub use describe::describe;
pub use schema::{
    Advice, BackendReport, Coverage, HostGroup, NodeReport, Part, RefusalReport, Report, RewriteReport,
    ValueReport,
};

use crate::backend::{Backend, Comparison, Goal, Planner};
use crate::graph::Model;
use crate::partition::{Error, Partitioned, Settings};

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
    let mut advice = advice::advise(&planner)?;
    let (partitioned, bridged_partitions) = commit_with_hint(planner, settings)?;
    let partitions = partitioned.partitions().count();
    advice.retain(|advice| advice.partitions < partitions);

    let _span = tracing::info_span!("explain").entered();
    let report = Report { advice, bridged_partitions, ..describe(&partitioned, backends, &settings.sizes) };
    Ok((partitioned, report))
}

/// Partitions `model` as [`partition`](crate::partition()) does. If bridging is off, also counts the
/// partitions that it would give.
#[doc(hidden)]
pub fn partition_with_hint(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<(Partitioned, Option<usize>), Error> {
    commit_with_hint(Planner::new(model, backends, settings)?, settings)
}

fn commit_with_hint(
    planner: Planner<'_>,
    settings: &Settings,
) -> Result<(Partitioned, Option<usize>), Error> {
    // A failure of bridging is not the user's concern: they did not ask for it.
    let comparison = if settings.bridge { None } else { planner.compare(None).ok() };
    let Some(Comparison { plain, bridged }) = comparison else {
        return Ok((planner.commit_best(Goal::Model)?.0, None));
    };
    let hint = bridged.map(|bridged| bridged.partitions);
    let (partitioned, _) = planner.commit(plain.plan, Goal::Model)?;
    let hint = hint.unwrap_or_else(|| partitioned.partitions().count());
    Ok((partitioned, Some(hint)))
}
