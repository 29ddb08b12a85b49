//! Notes on what is not as the user may expect.

use std::collections::BTreeMap;

use subgraft::runtime::Program;
use subgraft::{Graph, NodeView, Partitioned, ReasonKind, Refusal};
use subgraft_backends::onnxruntime;

use crate::words::{and_more, count};

/// Enough to see what is going on, and few enough to read.
const MOST_PIN_NOTES: usize = 10;

/// What does not run as the user may expect: missing kernels, failed compiles, and control flow on the host.
pub fn program_notes(program: &Program) -> Vec<String> {
    let partitioned = program.partitioned();
    let (backends, graph) = (partitioned.backends(), partitioned.model().graph());
    let mut notes = partitioned.saved_cut_notes().to_vec();
    for (position, name) in backends.iter().enumerate().filter(|(_, name)| *name != onnxruntime::NAME) {
        let calls = program.calls().iter().filter(|call| call.backend == Some(position));
        let bare = calls.clone().filter(|call| call.kernel.is_none()).count();
        let all = count(calls.count(), "partition");
        if bare > 0 {
            notes.push(format!("ONNX Runtime stands in for {name}, with no kernel for {bare} of {all}"));
        }
    }
    notes.extend(compile_failures(partitioned));
    notes.extend(control_flow_note(graph));
    notes
}

pub(crate) fn compile_failures(partitioned: &Partitioned) -> impl Iterator<Item = String> {
    let backends = partitioned.backends();
    let refusals = partitioned.scopes().flat_map(|scope| scope.refusals());
    let failures = tally(refusals.filter(|refusal| refusal.reason.kind() == ReasonKind::Compile));
    failures.into_iter().map(|((backend, reason), (first, nodes))| {
        format!("{} gave up {first}{}: {reason}", backends[backend], and_more(nodes - 1))
    })
}

pub(crate) fn control_flow_note(graph: &Graph) -> Option<String> {
    let mut whole = graph.nodes().filter(|node| node.fusion().is_none() && node.has_bodies());
    let first = whole.next()?;
    Some(format!("control flow stays whole on the host: {first}{}", and_more(whole.count())))
}

/// One note for each backend and reason.
pub(crate) fn missed_pins(partitioned: &Partitioned) -> Vec<String> {
    let groups = tally(partitioned.scopes().flat_map(|scope| scope.missed_pins()));
    let notes = groups.iter().take(MOST_PIN_NOTES).map(|((backend, reason), (first, nodes))| {
        let others = and_more(nodes - 1);
        let (backend, nodes) = (&partitioned.backends()[*backend], count(*nodes, "pinned node"));
        format!("{backend} did not take {nodes}, {first}{others}: {reason}")
    });
    let rest = groups.len().saturating_sub(MOST_PIN_NOTES);
    let rest = (rest > 0).then(|| format!("pinned nodes were not taken for {}", count(rest, "other reason")));
    notes.chain(rest).collect()
}

/// For each backend and reason, the first node that was refused and the number of such nodes.
fn tally<'p>(
    refusals: impl Iterator<Item = Refusal<'p>>,
) -> BTreeMap<(usize, String), (NodeView<'p>, usize)> {
    let mut groups = BTreeMap::new();
    for refusal in refusals {
        let key = (refusal.backend, refusal.reason.to_string());
        let (_, nodes) = groups.entry(key).or_insert((refusal.node, 0));
        *nodes += 1;
    }
    groups
}
