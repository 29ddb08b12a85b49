//! Where to cut a chain. A division is its bounds: 0, each cut, and the chain's length.

use std::collections::{BinaryHeap, VecDeque};

use super::chain::{Chain, Room, UNDECLARABLE};

/// How many stages a cut may move from its place in the even division. This keeps the search linear.
const REACH: usize = 4;

/// The fewest stages that hold the chain with at most `bytes` in each.
pub(super) fn fewest(chain: &Chain, bytes: u64) -> usize {
    greedy(&chain.starts(Room { load: u128::MAX, share: 0, bytes })).len() - 1
}

/// Divides the chain into `stages` ranges, which is from [`fewest`] to the number of links.
pub(super) fn choose(chain: &Chain, stages: usize, bytes: u64) -> Vec<usize> {
    let tightest = |load| greedy(&chain.starts(Room { load, share: load, bytes }));
    let mut low = 0;
    let mut share = chain.total_load();
    while low < share {
        let middle = low.midpoint(share);
        if tightest(middle).len() <= stages + 1 { share = middle } else { low = middle + 1 }
    }
    let even = subdivide(&tightest(share), stages);

    // Balance gives way, step by step, where it allows no division or only ones that cannot be written.
    let slack = share + share / 10;
    let mut choices = [(share / 2, slack), (0, slack), (0, share * 2), (0, u128::MAX)].into_iter();
    let cheapest_within = |(least, load)| {
        let too_light = chain.strict_starts(Room { load: least, share, bytes: u64::MAX });
        cheapest(chain, &even, &chain.starts(Room { load, share, bytes }), &too_light)
    };
    choices.find_map(cheapest_within).unwrap_or(even)
}

/// The fewest ranges that `starts` allows.
fn greedy(starts: &[usize]) -> Vec<usize> {
    let earlier = |&end: &usize| (end > 0).then(|| starts[end]);
    let mut bounds: Vec<_> = std::iter::successors(Some(starts.len() - 1), earlier).collect();
    bounds.reverse();
    bounds
}

/// Halves the longest ranges until there are `stages`.
fn subdivide(bounds: &[usize], stages: usize) -> Vec<usize> {
    let mut ranges: BinaryHeap<_> = bounds.windows(2).map(|pair| (pair[1] - pair[0], pair[1])).collect();
    while ranges.len() < stages
        && let Some((length, end)) = ranges.pop()
    {
        ranges.extend([(length / 2, end), (length - length / 2, end - length / 2)]);
    }
    let mut bounds: Vec<_> = ranges.into_iter().map(|(_, end)| end).chain([0]).collect();
    bounds.sort_unstable();
    bounds
}

/// The cheapest way to a bound: its cost, how far its cuts are from the even ones, and the bound before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Way {
    cost: i128,
    drift: usize,
    from: usize,
}

/// The cheapest division near `even` in which a range that ends at `end` starts within
/// `earliest[end]..too_late[end]`. Both rise with `end`, so a queue of ever dearer starts leads with the best.
fn cheapest(chain: &Chain, even: &[usize], earliest: &[usize], too_late: &[usize]) -> Option<Vec<usize>> {
    let stages = even.len() - 1;
    let mut layers = vec![vec![(0, Way { cost: 0, drift: 0, from: 0 })]];
    for stage in 1..=stages {
        let first = if stage == stages { chain.len() } else { even[stage.saturating_sub(REACH)] + 1 };
        let mut waiting = layers[stage - 1].iter().peekable();
        let mut queue = VecDeque::<Way>::new();
        let mut layer = Vec::new();
        for end in first..=even[stages.min(stage + REACH)] {
            while let Some(&(from, way)) = waiting.next_if(|(start, _)| *start < too_late[end]) {
                let way = Way { from, ..way };
                while queue.pop_back_if(|dearer| *dearer > way).is_some() {}
                queue.push_back(way);
            }
            while queue.pop_front_if(|way| way.from < earliest[end]).is_some() {}
            if let Some(&Way { cost, drift, from }) = queue.front()
                && chain.costs[end] < UNDECLARABLE
            {
                let cost = cost + chain.costs[end];
                let drift = drift + end.abs_diff(even[stage]);
                layer.push((end, Way { cost, drift, from }));
            }
        }
        layers.push(layer);
    }
    let mut bounds = vec![chain.len()];
    for layer in layers[1..].iter().rev() {
        let found = layer.binary_search_by_key(bounds.last()?, |&(end, _)| end).ok()?;
        bounds.push(layer[found].1.from);
    }
    bounds.reverse();
    Some(bounds)
}
