//! Judging each rewrite of bridging on the values that its node gets in the reference run.

mod jumps;

use subgraft::graph::{Extract, ValueId, ValueView};
use subgraft::runtime::{Host, RunError};
use subgraft::{Model, Rewrite};

use super::judge::{has, weigh};
use super::reference::Reference;
use super::{Fault, Finding, Outcome};
use crate::{Error, Named};
use jumps::Blame;

/// `bridged` is `original` with the `rewrites` made, and nothing fused.
pub(super) fn judge(
    [original, bridged]: [&Model; 2],
    rewrites: &[Rewrite],
    host: &dyn Host,
    inputs: &[Named],
    tolerance: Option<f64>,
) -> Result<(Vec<Finding>, Option<Fault>), Error> {
    let graph = bridged.graph();
    let replacement = |rewrite: &Rewrite| {
        let is_replaced =
            |value: &ValueView<'_>| value.producer().is_some_and(|node| node.id() != rewrite.node);
        let results: Vec<_> =
            graph.node(rewrite.node).results().filter(is_replaced).map(ValueView::id).collect();
        let mut extract = bridged.extract(&rewrite.replacements, &results);
        extract.inputs.iter_mut().for_each(|value| *value = uncopied(graph.value(*value)));
        (rewrite.node, extract, results)
    };
    let wanted = |extract: &Extract, results: &[ValueId]| [&extract.inputs, results].concat();
    let replacements: Vec<_> = rewrites.iter().map(replacement).collect();
    let all_wanted = replacements.iter().flat_map(|(_, extract, results)| wanted(extract, results));
    let mut reference =
        Reference::new(original, host, inputs, all_wanted.filter(|&value| has(original.graph(), value)))?;

    let (mut findings, mut fault) = (Vec::new(), None);
    // For each result that is close but not equal, the position of its rewrite's finding.
    let mut rounded = Blame::new();
    for (node, extract, results) in replacements {
        let wanted = wanted(&extract, &results);
        // The original has no values for a later backend's rewrite of a node that bridging itself added.
        if !wanted.iter().all(|&value| has(original.graph(), value)) {
            continue;
        }
        reference.compute(&wanted)?;
        let subject = format!("the rewrite of {}", graph.node(node));
        let outcome = match reference.try_out(extract.clone()) {
            Err(cause) => Outcome::Failed(cause.to_string()),
            Ok(arrays) => {
                results.iter().zip(&arrays).try_fold(Outcome::Agrees(0.0), |worst, (&value, array)| {
                    Ok::<_, RunError>(worst.worse(weigh(
                        graph.value(value),
                        array,
                        reference.get(value)?,
                        tolerance,
                    )))
                })?
            }
        };
        if outcome.is_wrong() && fault.is_none() {
            fault = Some(reference.fault(subject.clone(), extract)?);
        }
        if matches!(outcome, Outcome::Agrees(error) if error > 0.0) {
            rounded.extend(results.iter().map(|&value| (value, findings.len())));
        }
        reference.release(wanted);
        findings.push(Finding { subject, outcome });
    }
    drop(reference);

    if fault.is_none() && !rounded.is_empty() {
        fault = judge_jumps([original, bridged], &rounded, &mut findings, host, inputs)?;
    }
    Ok((findings, fault))
}

/// Fails a rewrite whose rounding, though small, changes an integer, a truth value or a shape further on.
fn judge_jumps(
    [original, bridged]: [&Model; 2],
    rounded: &Blame,
    findings: &mut [Finding],
    host: &dyn Host,
    inputs: &[Named],
) -> Result<Option<Fault>, Error> {
    let (jumps, nodes) = jumps::find(original.graph(), bridged, rounded);
    let Some(first) = jumps.first() else { return Ok(None) };
    let results: Vec<_> = jumps.iter().map(|jump| jump.value).collect();
    let extract = bridged.extract(&nodes, &results);
    let wanted = [&extract.inputs[..], &results].concat();
    let mut reference = Reference::new(original, host, inputs, wanted.iter().copied())?;
    reference.compute(&wanted)?;

    let mut wrong = None;
    match reference.try_out(extract.clone()) {
        Err(cause) => wrong = Some((first.rewrite, Outcome::Failed(cause.to_string()))),
        Ok(arrays) => {
            for (jump, array) in jumps.iter().zip(&arrays) {
                let value = original.graph().value(jump.value);
                let outcome = weigh(value, array, reference.get(jump.value)?, Some(jump.tolerance));
                if outcome.is_wrong() {
                    wrong = Some((jump.rewrite, outcome));
                    break;
                }
            }
        }
    }
    let Some((rewrite, outcome)) = wrong else { return Ok(None) };
    findings[rewrite].outcome = outcome;
    reference.fault(findings[rewrite].subject.clone(), extract).map(Some)
}

/// The value of which `value` is a copy, made for a unit; otherwise itself.
fn uncopied(value: ValueView<'_>) -> ValueId {
    let twins = value.producer().into_iter().flat_map(|node| node.results().zip(node.original().results()));
    twins.into_iter().find(|&(own, _)| own == value).map_or(value, |(_, original)| original).id()
}
