//! What the text and the page both say of proofs, causes and advice.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use subgraft::ReasonKind;
use subgraft::report::{Advice, CauseReport, ShapeAdvice, ShapeTrial};

use super::Report;
use crate::shapes::{assumptions, cut_lines, meaning};
use crate::words::{count, share, shell_word};

/// A cause with more is about the model, and their names add nothing.
const MOST_OPERATORS: usize = 6;

/// The sentences of a report, in the order of its lists, for the page.
#[derive(Serialize)]
pub(super) struct Sentences<'a> {
    premises: Vec<String>,
    /// The partitions that each piece of advice gives, and its condition.
    advice: Vec<(usize, String)>,
    causes: Vec<String>,
    shapes: Vec<String>,
    assumptions: Vec<String>,
    /// By symbol.
    meanings: BTreeMap<&'a str, String>,
}

impl<'a> Sentences<'a> {
    pub(super) fn of(report: &'a Report) -> Self {
        Self {
            premises: (0..report.backends.len()).map(|backend| premises_of_proof(report, backend)).collect(),
            advice: advice(report).iter().map(|it| (it.partitions, condition(report, it))).collect(),
            causes: report.causes.iter().map(|it| cause(report, it)).collect(),
            shapes: shapes(report),
            assumptions: assumptions(&report.lengths),
            meanings: report.lengths.iter().filter_map(|it| Some((&*it.symbol, meaning(it)?))).collect(),
        }
    }
}

/// What a backend's lower bound takes as given.
pub(super) fn premises_of_proof(report: &Report, backend: usize) -> String {
    let mut refusals = report.nodes.iter().flat_map(|node| &node.refusals);
    let is_ruled = refusals.any(|refusal| refusal.backend == backend && refusal.kind == ReasonKind::User);
    let name = &report.backends[backend].name;
    let yours = if is_ruled { " and yours" } else { "" };
    let earlier = if backend > 0 { ", after earlier backends" } else { "" };
    let rewrites = if report.rewrites.is_empty() { "no" } else { "these" };
    format!("for {name}'s rules{yours}{earlier}, with {rewrites} rewrites")
}

/// The advice to show. A saved report may know no causes.
pub(super) fn advice(report: &Report) -> &[Advice] {
    if report.causes.is_empty() { &report.advice } else { &report.remedies }
}

/// Such as `if npu supports Add`, or `if npu took rank 6 in Reshape`.
pub(super) fn condition(report: &Report, Advice { backend, causes, support, .. }: &Advice) -> String {
    let backend = &report.backends[*backend].name;
    if causes.is_empty() || causes == support {
        return format!("if {backend} supports {}", listed(support));
    }
    match &causes[..] {
        [only] if !support.iter().all(|op| only.contains(op)) => {
            format!("if {backend} took {only} in {}", operators(support))
        }
        // With a bare "and", a condition on one operator would read as one on both.
        [_] | [_, _] => format!("if {backend} took {}", causes.join(", and ")),
        _ => format!("if {backend} took all {} of: {}", causes.len(), causes.join("; ")),
    }
}

fn operators(ops: &[String]) -> String {
    if ops.len() > MOST_OPERATORS { count(ops.len(), "operator") } else { listed(ops) }
}

fn listed(ops: &[String]) -> String {
    match ops {
        [_, _, _, _, ..] => format!("{} operators: {}", ops.len(), ops.join(", ")),
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        alone => alone.concat(),
    }
}

/// Such as `rank 6, in Reshape and Transpose`.
pub(super) fn cause(report: &Report, cause: &CauseReport) -> String {
    let mut text = cause.cause.clone();
    if report.backends.len() > 1 {
        text = format!("{}: {text}", report.backends[cause.backend].name);
    }
    if cause.inferred {
        text += " (inferred)";
    }
    if !matches!(&*cause.kind, "operator" | "condition") {
        let ops: BTreeSet<_> = cause.nodes.iter().map(|&node| report.nodes[node].op.clone()).collect();
        text += &format!(", in {}", operators(&Vec::from_iter(ops)));
    }
    text
}

/// How to come by static shapes, if that would help. A line that starts with spaces holds flags to copy.
pub(super) fn shapes(report: &Report) -> Vec<String> {
    let Some(advice) = &report.shapes else { return Vec::new() };
    let is_cause = report.causes.iter().any(|cause| is_about_shapes(report, cause));
    let mut lines = Vec::new();
    if is_cause || advice.trials.iter().any(|trial| is_better(report, trial)) {
        lines.extend(dims_lines(advice));
    }
    lines.extend(advice.cut.iter().filter(|_| is_cause).flat_map(cut_lines));
    lines
}

/// A backend's own words count if it says them of dynamic nodes alone, and takes none.
fn is_about_shapes(report: &Report, cause: &CauseReport) -> bool {
    let is_dynamic = |&node: &usize| report.nodes[node].dynamic;
    let own = report.partitions.iter().filter(|part| part.backend == Some(cause.backend));
    let takes_dynamic = || own.flat_map(|part| &part.nodes).any(is_dynamic);
    match &*cause.kind {
        "stated" => cause.nodes.iter().all(is_dynamic) && !takes_dynamic(),
        kind => kind == "dynamic_shape",
    }
}

fn is_better(report: &Report, trial: &ShapeTrial) -> bool {
    let bridged = report.bridged_partitions.filter(|_| trial.adds_bridge);
    trial.partitions < bridged.unwrap_or(report.partitions.len())
}

fn dims_lines(ShapeAdvice { dims, needs_inputs, trials, .. }: &ShapeAdvice) -> Vec<String> {
    let flag = |(name, size): &(String, u64)| format!("--dim {}", shell_word(&format!("{name}={size}")));
    let mut flags: Vec<_> = dims.iter().map(flag).collect();
    flags.extend(needs_inputs.then(|| "--inputs IN.npz".into()));
    if flags.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![
        "the inputs have dynamic axes; to fix them, at these sizes or your own, add".into(),
        format!("  {} --fix-dims", flags.join(" ")),
    ];
    for trial in trials {
        let how = if trial.adds_bridge { "with --bridge too, that" } else { "that" };
        let partitions = count(trial.partitions, "partition");
        let work = share(trial.offloaded, trial.arithmetic);
        lines.push(format!("{how} gives {partitions}, with {work} of the arithmetic"));
    }
    lines
}
