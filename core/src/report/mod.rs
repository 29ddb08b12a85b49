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

use crate::backend::{Backend, Run};
use crate::graph::Model;
use crate::partition::{Error, Partitioned, Settings};

/// Partitions `model` as [`partition`](crate::partition()) does, and reports why it was cut where it was and what would help.
///
/// Each piece of advice is tried, so the backends' hooks run several times. A trial that fails gives no advice.
pub fn explain(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<(Partitioned, Report), Error> {
    let run = Run::new(model, backends, settings)?;
    let (partitioned, ()) = run.clone().best(|_| ())?;
    let _span = tracing::info_span!("explain").entered();
    let mut report = describe(&partitioned, backends, &settings.sizes);
    report.advice = advice::advise(&run, &partitioned);
    report.bridged_partitions = run.bridged_count(&partitioned);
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
    let run = Run::new(model, backends, settings)?;
    let (partitioned, ()) = run.clone().best(|_| ())?;
    let bridged = run.bridged_count(&partitioned);
    Ok((partitioned, bridged))
}
