//! The lines that say what became of a model.

use subgraft::format::onnx::why_flat;
use subgraft::report::open_lengths;
use subgraft::{BackendSummary, Partitioned, RewriteKind};

use crate::notes::missed_pins;
use crate::shapes::assumptions;
use crate::words::{count, share};

/// One line for each backend, the total, and then the notes.
pub fn summary_lines(partitioned: &Partitioned, caveats: &[String]) -> Vec<String> {
    let _span = tracing::info_span!("sum up").entered();
    let summary = partitioned.summary();
    let offloaded: usize = summary.backends.iter().map(|backend| backend.nodes).sum();
    let mut lines: Vec<_> = summary.backends.iter().map(describe).collect();
    lines.extend(share_of_arithmetic(partitioned));
    lines.push(format!("offloaded {offloaded} of {}", count(summary.nodes, "node")));
    lines.extend(bridging(partitioned));
    let model = partitioned.model();
    let flat = model.is_onnx().then(|| why_flat(model)).flatten();
    let assumed = assumptions(&open_lengths(model.graph(), partitioned.sizes()));
    let saved = partitioned.saved_cut_notes().iter().cloned();
    let notes = assumed.into_iter().chain(saved).chain(missed_pins(partitioned)).chain(flat);
    lines.extend(notes.chain(caveats.iter().cloned()).map(|note| format!("note: {note}")));
    lines
}

fn describe(backend: &BackendSummary) -> String {
    format!(
        "{}: {}, {}, {}, {}, {}",
        backend.name,
        count(backend.partitions, "partition"),
        count(backend.nodes, "node"),
        count(backend.inputs, "input port"),
        count(backend.outputs, "output port"),
        count(backend.boundary_bytes, "boundary byte"),
    )
}

/// Gives nothing where there is none, or where the model has no types to estimate it by.
fn share_of_arithmetic(partitioned: &Partitioned) -> Option<String> {
    let (offloaded, on_host) = partitioned.model().is_onnx().then(|| partitioned.arithmetic())?;
    let whole = offloaded.saturating_add(on_host);
    (whole > 0).then(|| format!("partitions do {} of the arithmetic", share(offloaded, whole)))
}

fn bridging(partitioned: &Partitioned) -> Option<String> {
    let before = count(partitioned.unbridged_count()?, "partition");
    let kinds = [RewriteKind::Lowered, RewriteKind::Hoisted, RewriteKind::Folded];
    let rewrites = || partitioned.scopes().flat_map(|scope| scope.rewrites());
    Some(match kinds.map(|kind| rewrites().filter(|rewrite| rewrite.kind == kind).count()) {
        [0, 0, 0] => "bridging found no rewrite that gives fewer partitions or offloads more".into(),
        [lowered, hoisted, folded] => {
            format!(
                "bridged from {before}: {} lowered, {hoisted} hoisted, {folded} folded",
                count(lowered, "node")
            )
        }
    })
}
