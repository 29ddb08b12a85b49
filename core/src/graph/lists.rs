//! Many short lists in one allocation.

use std::ops::{Index, Range};

use super::Id;

/// A range of a pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// The position of its first item.
    pub start: u32,
    /// The position after its last.
    pub end: u32,
}

impl Span {
    pub(crate) fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    /// Appends `items` to `pool`, and returns where they are.
    pub(crate) fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = pool.len();
        pool.extend(items);
        Self::new(start..pool.len())
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A list of lists.
#[derive(Clone, Debug)]
pub(crate) struct Lists<T> {
    items: Vec<T>,
    bounds: Vec<u32>,
}

impl<T: Copy> Lists<T> {
    pub(crate) fn with_capacity(lists: usize) -> Self {
        let mut bounds = Vec::with_capacity(lists + 1);
        bounds.push(0);
        Self { items: Vec::with_capacity(lists), bounds }
    }

    /// One list for each item.
    pub(crate) fn singletons(items: Vec<T>) -> Self {
        Self { bounds: (0..=items.len() as u32).collect(), items }
    }

    /// Sorts `(list, item)` pairs into `len` lists, keeping their order. Walks the pairs twice.
    pub(crate) fn grouped(len: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut bounds = vec![0u32; len + 2];
        pairs.clone().for_each(|(list, _)| bounds[list + 2] += 1);
        for list in 2..bounds.len() {
            bounds[list] += bounds[list - 1];
        }
        let total = bounds[len + 1] as usize;
        let mut items = pairs.clone().next().map_or_else(Vec::new, |(_, filler)| vec![filler; total]);
        pairs.for_each(|(list, item)| {
            items[bounds[list + 1] as usize] = item;
            bounds[list + 1] += 1;
        });
        bounds.pop();
        Self { items, bounds }
    }

    pub(crate) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub(crate) fn total_len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn push(&mut self, list: impl IntoIterator<Item = T>) {
        list.into_iter().for_each(|item| self.items.push(item));
        self.bounds.push(self.items.len() as u32);
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &[T]> + ExactSizeIterator + Clone {
        self.bounds.windows(2).map(|pair| &self.items[pair[0] as usize..pair[1] as usize])
    }

    /// Each list with the handle of its position.
    pub(crate) fn keyed<I: Id>(&self) -> impl DoubleEndedIterator<Item = (I, &[T])> + Clone {
        self.iter().enumerate().map(|(position, list)| (I::from_index(position), list))
    }
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bounds: vec![0] }
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    #[inline]
    fn index(&self, list: usize) -> &[T] {
        &self.items[self.bounds[list] as usize..self.bounds[list + 1] as usize]
    }
}

impl<I: Id, T> Index<I> for Lists<T> {
    type Output = [T];

    #[inline]
    fn index(&self, list: I) -> &[T] {
        &self[list.index()]
    }
}
