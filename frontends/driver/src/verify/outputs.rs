//! Judging the model's outputs against those of the uncut original, run whole.

use subgraft::Model;
use subgraft::graph::ValueId;
use subgraft::runtime::Array;

use super::random::Randomness;
use super::reference::{Reference, Setup};
use super::{Fault, Finding, Outcome, sensitivity};
use crate::Error;

/// A finding for each of the `results` of a whole run. The fault is the whole model, if one is wrong.
pub(super) fn judge(
    original: &Model,
    results: &[Array],
    setup: Setup<'_>,
) -> Result<(Vec<Finding>, Option<Fault>), Error> {
    let graph = original.graph();
    let outputs: Vec<_> = graph.outputs().map(ValueId::from).collect();
    let mut reference = Reference::new(original, setup, std::iter::empty())?;
    let nodes = reference.compute(&outputs)?;
    let taint = Randomness::new(original).spread(graph.nodes());

    let mut findings = Vec::new();
    for (output, result) in graph.outputs().zip(results) {
        let outcome = match taint.get(&output.id()) {
            Some(source) => Outcome::Random(source.to_string()),
            None => reference.weigh(output.id(), result, setup.tolerance)?,
        };
        findings.push(Finding { subject: output.name().into(), outcome });
    }

    let is_wrong = |finding: &Finding| finding.outcome.is_wrong();
    if findings.iter().any(is_wrong) {
        sensitivity::excuse(original, &nodes, &mut findings, setup)?;
    }
    let Some(wrong) = findings.iter().find(|finding| is_wrong(finding)) else { return Ok((findings, None)) };
    let subject = format!("the output `{}`", wrong.subject.escape_debug());
    let fault = reference.fault(subject, original.extract(&nodes, &outputs))?;
    Ok((findings, Some(fault)))
}
