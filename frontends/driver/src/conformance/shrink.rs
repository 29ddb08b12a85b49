//! From a failing case to one from which nothing can be taken.

use super::case::{Case, Fill, Value, resolve};

/// Takes the first simpler case that `still_fails`, until there is none.
pub(super) fn shrink<E>(
    mut case: Case,
    mut still_fails: impl FnMut(&Case) -> Result<bool, E>,
) -> Result<Case, E> {
    'simpler: loop {
        for candidate in simpler(&case) {
            if still_fails(&candidate)? {
                case = candidate;
                continue 'simpler;
            }
        }
        return Ok(case);
    }
}

/// The boldest come first, since each step in shrinking a hang costs a whole timeout.
fn simpler(case: &Case) -> Vec<Case> {
    let (shapes, nodes) = (case.shapes(), 0..case.nodes.len());
    let mut cases = Vec::new();
    cases.extend(nodes.clone().filter_map(|only| keeping(case, &shapes, |node| node == only)));
    cases.extend(nodes.filter_map(|gone| keeping(case, &shapes, |node| node != gone)));
    for position in 0..case.outputs.len() {
        let mut fewer = case.clone();
        fewer.outputs.remove(position);
        fewer.keep_alive();
        cases.extend((fewer.outputs.len() < case.outputs.len()).then_some(fewer));
    }
    for (position, &run) in case.runs.iter().enumerate() {
        let fixed = reshaped(case, |dims| {
            for length in dims {
                *length = resolve(*length, run);
            }
        });
        cases.push(Case { runs: vec![run], ..fixed });
        let mut fewer = case.clone();
        fewer.runs.remove(position);
        cases.extend((!fewer.runs.is_empty()).then_some(fewer));
    }
    cases.extend(smaller(case));
    cases.retain(|candidate| candidate != case);
    cases
}

/// The case with no node of these `operators`, if the rest can stand alone.
pub(super) fn without(case: &Case, operators: &[String]) -> Option<Case> {
    keeping(case, &case.shapes(), |node| !operators.contains(&case.nodes[node].op))
}

/// The case with only some nodes. Inputs stand for the results of the others, if their shapes are known.
fn keeping(case: &Case, shapes: &[Option<Vec<i64>>], keep: impl Fn(usize) -> bool) -> Option<Case> {
    let nodes = case.nodes.iter().enumerate();
    let mut rest = case.clone();
    rest.nodes =
        nodes.clone().filter(|&(position, _)| keep(position)).map(|(_, node)| node.clone()).collect();
    for &result in nodes.filter(|&(position, _)| !keep(position)).flat_map(|(_, node)| &node.results) {
        rest.outputs.retain(|&output| output != result);
        if rest.is_read(result) {
            rest.values[result] = Value::Input(shapes[result].clone()?, Fill::Signed);
        }
    }
    rest.keep_alive();
    (!rest.nodes.is_empty()).then_some(rest)
}

/// Equal lengths and ranks change together, which keeps most graphs valid.
fn smaller(case: &Case) -> Vec<Case> {
    let (mut lengths, mut rank) = (Vec::new(), 0);
    reshaped(case, |dims| {
        lengths.extend(dims.iter().copied().filter(|&length| length > 1));
        rank = rank.max(dims.len());
    });
    lengths.sort_unstable();
    lengths.dedup();
    let mut cases = Vec::new();
    for kept in 0..rank {
        cases.push(reshaped(case, |dims| drop(dims.drain(..dims.len().saturating_sub(kept)))));
    }
    for &long in lengths.iter().rev() {
        for short in [1, 2, long / 2, long - 1] {
            cases.push(reshaped(case, |dims| {
                for length in dims.iter_mut().filter(|length| **length == long) {
                    *length = short;
                }
            }));
        }
    }
    cases.dedup();
    cases
}

fn reshaped(case: &Case, mut change: impl FnMut(&mut Vec<i64>)) -> Case {
    let mut changed = case.clone();
    for (position, value) in changed.values.iter_mut().enumerate() {
        if let Value::Input(dims, _) | Value::Constant(dims, _) = value
            && case.is_read(position)
        {
            change(dims);
        }
    }
    changed
}
