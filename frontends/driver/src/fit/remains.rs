//! Saying what fitting changed, and what it left on the host.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use subgraft::adapter::Rewritten;
use subgraft::infer::Sizes;
use subgraft::report::find_cut;
use subgraft::{Graph, NodeView, ValueView};

use super::standing::Trial;
use crate::shapes::cut_lines;

/// A node that is left on the host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remnant {
    /// Its name.
    pub name: String,
    /// Its operator.
    pub op: String,
    /// What is known of why.
    pub reason: String,
}

impl fmt::Display for Remnant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({}): {}", self.name.escape_debug(), self.op.escape_debug(), self.reason)
    }
}

pub(super) fn list(trial: &Trial) -> Vec<Remnant> {
    let graph = trial.model.graph();
    let outer = trial.on_host.iter().map(|&node| graph.node(node));
    let inner = graph.with_bodies().skip(1).flat_map(Graph::nodes);
    let inner = inner.filter(|&node| trial.beliefs.verdicts.get(node) == Some(false));
    let describe = |node: NodeView<'_>| Remnant {
        name: node.name().into(),
        op: node.op().to_string(),
        reason: reason(node),
    };
    let made = trial.beliefs.verdicts.strangers.iter().cloned();
    let made = made.map(|(name, op)| Remnant { name, op, reason: "ONNX Runtime's optimiser made it".into() });
    outer.chain(inner).map(describe).chain(made).collect()
}

fn reason(node: NodeView<'_>) -> String {
    let operands: Vec<_> =
        node.reads().map(|value| value.ty().to_string().escape_debug().to_string()).collect();
    if !node.reads().all(is_static) {
        "the shape of an operand is not static".into()
    } else if !node.results().all(is_static) {
        "the shape of its result depends on data".into()
    } else {
        format!("refused on {}", operands.join(", "))
    }
}

fn is_static(value: ValueView<'_>) -> bool {
    value.ty().is_static()
}

pub(super) fn first_dynamic(graph: &Graph, sizes: &Sizes) -> Option<String> {
    if let Some(input) = graph.inputs().find(|&input| !is_static(input)) {
        return Some(format!("the input {input} is dynamic; give it a size with --inputs or --dim"));
    }
    Some(cut_lines(&find_cut(graph, sizes)?).join("\n"))
}

/// For each operator, how many of its nodes were rewritten, most first.
pub(super) fn tally(steps: &[Rewritten]) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    for step in steps {
        for rewrite in &step.rewrites {
            *counts.entry(step.model.graph().node(rewrite.node).op().to_string()).or_insert(0) += 1;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, nodes)| Reverse(nodes));
    counts
}
