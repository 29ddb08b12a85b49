//! Judging the model's outputs against those of the uncut original, run whole.

use subgraft::Model;
use subgraft::graph::ValueId;
use subgraft::runtime::{Array, Host};

use super::judge::weigh;
use super::random::Randomness;
use super::reference::Reference;
use super::sensitivity::Nudger;
use super::{Fault, Finding, Outcome};
use crate::{Error, Named};

/// A finding for each of the `results` of a whole run. The fault is the whole model, if one is wrong.
pub(super) fn judge(
    original: &Model,
    results: &[Array],
    host: &dyn Host,
    inputs: &[Named],
    tolerance: Option<f64>,
) -> Result<(Vec<Finding>, Option<Fault>), Error> {
    let graph = original.graph();
    let outputs: Vec<_> = graph.outputs().map(ValueId::from).collect();
    let mut reference = Reference::new(original, host, inputs, std::iter::empty())?;
    let nodes = reference.compute(&outputs)?;
    let taint = Randomness::new(original).spread(graph.nodes());

    let mut findings = Vec::new();
    for (output, result) in graph.outputs().zip(results) {
        let outcome = match taint.get(&output.id()) {
            Some(source) => Outcome::Random(source.to_string()),
            None => weigh(output, result, reference.get(output.id())?, tolerance),
        };
        findings.push(Finding { subject: output.name().into(), outcome });
    }

    let is_wrong = |finding: &Finding| finding.outcome.is_wrong();
    if findings.iter().any(is_wrong) {
        Nudger::new(original, &nodes, host, inputs)?.excuse(&mut findings, tolerance)?;
    }
    let Some(wrong) = findings.iter().find(|finding| is_wrong(finding)) else { return Ok((findings, None)) };
    let subject = format!("the output `{}`", wrong.subject.escape_debug());
    let fault = reference.fault(subject, original.extract(&nodes, &outputs))?;
    Ok((findings, Some(fault)))
}
