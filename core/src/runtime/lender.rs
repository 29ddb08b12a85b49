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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_is_not_lent_can_be_read() {
        let (mut whole, scratch) = ([0, 1, 2, 3, 4, 5, 6, 7], Bump::new());
        let mut lender = Lender::new(&mut whole, 4, &scratch);
        let parts = [0..1, 3..4, 2..2, 4..6].map(|range| lender.lend(range));
        assert_eq!(parts, [&[0][..], &[3], &[], &[4, 5]]);
        let rest = [1..3, 2..3, 5..5, 6..8].map(|range| lender.read(range));
        assert_eq!(rest, [&[1, 2][..], &[2], &[], &[6, 7]]);
    }

    #[test]
    #[should_panic = "what is read is not lent"]
    fn a_read_never_overlaps_a_write() {
        let (mut whole, scratch) = ([0; 4], Bump::new());
        let mut lender = Lender::new(&mut whole, 1, &scratch);
        lender.lend(2..3);
        lender.read(1..3);
    }
}
