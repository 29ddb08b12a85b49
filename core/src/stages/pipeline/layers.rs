//! Finding repeated layers, so that cuts fall between them.
//!
//! Names are no guide, and nor are operators: the first layer often computes masks and shapes for all. But
//! the shapes of the weight matrices repeat exactly. So layers are a periodic run in the list of those.

use std::cmp::Reverse;
use std::ops::Range;

/// The most matrices in one layer. This keeps the search linear.
const LONGEST_PERIOD: usize = 64;
/// How many times dearer a cut is inside a layer.
const INSIDE: i128 = 4;

/// A link that reads weight matrices.
pub(super) struct Mark<'g> {
    pub(super) link: usize,
    pub(super) shapes: Vec<&'g [i64]>,
}

/// Raises the `costs` of the cuts that are inside a repeated layer.
pub(super) fn favor_boundaries(marks: &[Mark<'_>], costs: &mut [i128]) {
    let mut is_in_layer = vec![false; marks.len()];
    for (run, period) in runs(marks) {
        // A run may hold part of a layer at each end. The true layers are those with the least between them.
        let spare = run.len() % period;
        let starts = run.start..=run.start + spare;
        let start =
            starts.min_by_key(|start| costs[boundary(marks, start + period, costs)]).unwrap_or(run.start);
        let layers = start..start + run.len() - spare;
        if is_in_layer[layers.clone()].contains(&true) {
            continue;
        }
        is_in_layer[layers.clone()].fill(true);
        for mark in layers.skip(1) {
            let spared = (mark - start).is_multiple_of(period).then(|| boundary(marks, mark, costs));
            for cut in gap(marks, mark).filter(|&cut| Some(cut) != spared) {
                costs[cut] *= INSIDE;
            }
        }
    }
}

/// The ranges of marks that hold two periods or more, each with its period. The longest come first.
fn runs(marks: &[Mark<'_>]) -> Vec<(Range<usize>, usize)> {
    let mut runs = Vec::new();
    for period in 1..=LONGEST_PERIOD {
        let mut start = 0;
        for end in period..=marks.len() {
            if marks.get(end).is_none_or(|mark| mark.shapes != marks[end - period].shapes) {
                runs.extend((end - start >= 2 * period).then_some((start..end, period)));
                start = end + 1 - period;
            }
        }
    }
    runs.sort_by_key(|(run, period)| (Reverse(run.len()), *period));
    runs
}

/// The cuts between `mark` and the one before it.
fn gap(marks: &[Mark<'_>], mark: usize) -> Range<usize> {
    marks[mark - 1].link + 1..marks[mark].link + 1
}

/// The cheapest cut before `mark`. Of equals it is the last, since a layer ends with its activation or norm.
fn boundary(marks: &[Mark<'_>], mark: usize, costs: &[i128]) -> usize {
    gap(marks, mark).rev().min_by_key(|&cut| costs[cut]).unwrap_or(marks[mark].link)
}
