//! Packing blocks that live for intervals of time into the fewest bytes.
//!
//! This is *dynamic storage allocation*, which is NP-hard. Two heuristics compete: free lists by size, and
//! first-fit from three orders, which are then improved by *squeaky wheel* optimisation: the blocks that came
//! off worst go first in the next attempt. Blocks that are alive together are *rivals*.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::graph::Lists;

/// The most attempts, which the first orders share in turn.
const ATTEMPTS: usize = 72;

/// The most pairs of rivals that all attempts together may visit. There can be quadratically many.
const MAX_PAIRS: usize = 1 << 23;

/// `size` bytes that are alive from the instruction `start` until `end`.
pub(super) struct Block {
    pub(super) size: usize,
    pub(super) start: usize,
    pub(super) end: usize,
}

/// An offset for each block. `floor` is a height that cannot be beaten.
pub(super) fn pack(blocks: &[Block], floor: usize) -> Vec<usize> {
    assert!(blocks.is_sorted_by_key(|block| block.start), "blocks are listed by their start");
    let mut best = reuse_equal_sizes(blocks);
    let later_rivals =
        |index: usize| index + 1..blocks.partition_point(|other| other.start < blocks[index].end);
    let pairs: usize = (0..blocks.len()).map(|index| later_rivals(index).len()).sum();
    if pairs > MAX_PAIRS {
        return best;
    }
    let both_ways =
        (0..blocks.len()).flat_map(|a| later_rivals(a).flat_map(move |b| [(a, b as u32), (b, a as u32)]));
    let rivals = Lists::grouped(blocks.len(), both_ways);
    let mut orders = first_orders(blocks);
    for attempt in 0..ATTEMPTS.min(MAX_PAIRS / pairs.max(1)) {
        if height(blocks, &best) == floor {
            break;
        }
        let order = &mut orders[attempt % orders.len()];
        let offsets = first_fit(blocks, &rivals, order);
        // The sort is stable: blocks that end above the floor move to the front, in their old order.
        order.sort_by_key(|&index| offsets[index] + blocks[index].size <= floor);
        if height(blocks, &offsets) < height(blocks, &best) {
            best = offsets;
        }
    }
    best
}

/// By size, by size times lifetime, and by start. No one of them suits every model.
fn first_orders(blocks: &[Block]) -> [Vec<usize>; 3] {
    let descending = |key: fn(&Block) -> usize| {
        let mut order = Vec::from_iter(0..blocks.len());
        order.sort_by_key(|&index| Reverse(key(&blocks[index])));
        order
    };
    let area = |block: &Block| block.size.saturating_mul(block.end - block.start);
    [descending(|block| block.size), descending(area), Vec::from_iter(0..blocks.len())]
}

pub(super) fn height(blocks: &[Block], offsets: &[usize]) -> usize {
    blocks.iter().zip(offsets).map(|(block, offset)| offset + block.size).max().unwrap_or(0)
}

/// Gives each block, in `order`, the lowest offset that is clear of its rivals.
fn first_fit(blocks: &[Block], rivals: &Lists<u32>, order: &[usize]) -> Vec<usize> {
    let mut offsets = vec![None; blocks.len()];
    let mut taken = Vec::new();
    for &index in order {
        taken.clear();
        for &rival in &rivals[index] {
            if let Some(start) = offsets[rival as usize] {
                taken.push((start, blocks[rival as usize].size));
            }
        }
        taken.sort_unstable();
        let mut offset = 0;
        for &(start, size) in &taken {
            if start >= offset + blocks[index].size {
                break;
            }
            offset = offset.max(start + size);
        }
        offsets[index] = Some(offset);
    }
    offsets.into_iter().flatten().collect()
}

/// Puts each block where a dead one of its size was. This is near-linear however many are alive at once.
fn reuse_equal_sizes(blocks: &[Block]) -> Vec<usize> {
    // The offset of each block that nothing has replaced yet, by its size, end and start.
    let mut placed = BTreeMap::new();
    let mut top = 0;
    let place = |block: &Block| {
        let mut dead = placed.range((block.size, 0, 0)..(block.size, block.start, 0));
        let last_to_die = dead.next_back().map(|(&key, _)| key);
        let offset = last_to_die.and_then(|key| placed.remove(&key)).unwrap_or(top);
        top = top.max(offset + block.size);
        placed.insert((block.size, block.end, block.start), offset);
        offset
    };
    blocks.iter().map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_is_reached_where_the_order_by_size_misses_it() {
        let needs_start = (6, [(3, 0, 4), (1, 1, 6), (2, 2, 7), (2, 5, 10), (2, 6, 7)]);
        let needs_area = (9, [(1, 1, 5), (3, 2, 4), (4, 3, 7), (2, 4, 8), (3, 6, 7)]);
        for (floor, blocks) in [needs_start, needs_area] {
            let blocks = blocks.map(|(size, start, end)| Block { size, start, end });
            assert_eq!(height(&blocks, &pack(&blocks, floor)), floor);
        }
    }
}
