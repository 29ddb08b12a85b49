//! Lending parts of one slice for writing, while all the rest can be read.

use std::ops::Range;

use bumpalo::Bump;
use bumpalo::collections::Vec;

/// Cuts what an instruction writes out of a slice, from front to back.
pub(super) struct Lender<'a, T> {
    /// What lies before each part that has been lent.
    gaps: Vec<'a, Gap<'a, T>>,
    /// What lies after the last such part, and where that is in the whole.
    rest: &'a mut [T],
    rest_start: usize,
}

/// Items that are not being written.
pub(super) struct Gap<'a, T> {
    /// Where they are in the whole.
    start: usize,
    items: &'a [T],
}

impl<'a, T> Lender<'a, T> {
    /// Takes room for `parts` gaps from `scratch`.
    pub(super) fn new(whole: &'a mut [T], parts: usize, scratch: &'a Bump) -> Self {
        Self { gaps: Vec::with_capacity_in(parts, scratch), rest: whole, rest_start: 0 }
    }

    /// The items in `range`, to write.
    pub(super) fn lend(&mut self, range: Range<usize>) -> &'a mut [T] {
        // An empty buffer may be placed anywhere, even inside another.
        if range.is_empty() {
            return &mut [];
        }
        assert!(self.rest_start <= range.start, "parts are lent in order, and do not overlap");
        let (before, rest) = std::mem::take(&mut self.rest).split_at_mut(range.start - self.rest_start);
        let (part, after) = rest.split_at_mut(range.len());
        self.gaps.push(Gap { start: self.rest_start, items: before });
        self.rest = after;
        self.rest_start = range.end;
        part
    }

    /// The items in `range`, to read.
    pub(super) fn read(&self, range: Range<usize>) -> &[T] {
        if range.is_empty() {
            return &[];
        }
        let gap = if self.rest_start <= range.start {
            &Gap { start: self.rest_start, items: self.rest }
        } else {
            &self.gaps[self.gaps.partition_point(|gap| gap.start <= range.start) - 1]
        };
        gap.items.get(range.start - gap.start..range.end - gap.start).expect("what is read is not lent")
    }
}
