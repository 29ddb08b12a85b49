//! Judging each rewrite of bridging on the values that its node gets in the reference run.

mod jumps;

use subgraft::graph::{Extract, ValueId, ValueView};
use subgraft::{Model, Rewrite};

use super::judge::has;
use super::reference::{Reference, Setup};
use super::{Fault, Finding, Outcome};
use crate::Error;
use jumps::Blame;

/// `bridged` is `original` with the `rewrites` made, and nothing fused.
pub(super) fn judge(
    original: &Model,
    bridged: &Model,
    rewrites: &[Rewrite],
    setup: Setup<'_>,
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
        Reference::new(original, setup, all_wanted.filter(|&value| has(original.graph(), value)))?;

    let mut findings = Vec::new();
    let mut fault = None;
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
        let outcomes = reference.try_out(&extract, results.iter().map(|&value| (value, setup.tolerance)))?;
        let outcome = outcomes.into_iter().fold(Outcome::Agrees(0.0), Outcome::worse);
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
        fault = judge_jumps(original, bridged, &rounded, &mut findings, setup)?;
    }
    Ok((findings, fault))
}

/// Fails a rewrite whose rounding, though small, changes an integer, a truth value or a shape further on.
fn judge_jumps(
    original: &Model,
    bridged: &Model,
    rounded: &Blame,
    findings: &mut [Finding],
    setup: Setup<'_>,
) -> Result<Option<Fault>, Error> {
    let (jumps, nodes) = jumps::find(original.graph(), bridged, rounded);
    if jumps.is_empty() {
        return Ok(None);
    }
    let results: Vec<_> = jumps.iter().map(|jump| jump.value).collect();
    let extract = bridged.extract(&nodes, &results);
    let wanted = [&extract.inputs[..], &results].concat();
    let mut reference = Reference::new(original, setup, wanted.iter().copied())?;
    reference.compute(&wanted)?;

    let outcomes =
        reference.try_out(&extract, jumps.iter().map(|jump| (jump.value, Some(jump.tolerance))))?;
    let wrong = jumps.iter().zip(outcomes).find(|(_, outcome)| outcome.is_wrong());
    let Some((jump, outcome)) = wrong else { return Ok(None) };
    let finding = &mut findings[jump.rewrite];
    finding.outcome = outcome;
    reference.fault(finding.subject.clone(), extract).map(Some)
}

/// The value of which `value` is a copy, made for a unit; otherwise itself.
fn uncopied(value: ValueView<'_>) -> ValueId {
    let twins = value.producer().into_iter().flat_map(|node| node.results().zip(node.original().results()));
    twins.into_iter().find(|&(own, _)| own == value).map_or(value, |(_, original)| original).id()
}
