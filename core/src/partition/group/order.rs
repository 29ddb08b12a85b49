//! A list that compares the positions of two atoms in constant time, while atoms move.
//!
//! This is list labelling, the simple answer to the order-maintenance problem of Dietz and Sleator: each item
//! has a number that rises along the list, and a crowded neighbourhood is numbered anew.

use crate::graph::{Id, Table};
use crate::levels::Atom;

/// Atoms in a doubly linked list, between two sentinels.
pub(super) struct Order {
    links: Table<Atom, Link>,
    head: Atom,
    tail: Atom,
}

#[derive(Clone, Copy)]
struct Link {
    label: u64,
    previous: Atom,
    next: Atom,
}

impl Order {
    /// The first `len` atoms, in the order of their numbers.
    pub(super) fn new(len: usize) -> Self {
        let head = Atom::from_index(len);
        let tail = Atom::from_index(len + 1);
        let links = Table::filled(len + 2, Link { label: 0, previous: head, next: tail });
        let mut order = Self { links, head, tail };
        order.links[tail].label = u64::MAX;
        order.insert_after(head, (0..len).map(Atom::from_index));
        order
    }

    /// A number that rises along the list. It changes when atoms are inserted.
    pub(super) fn label(&self, atom: Atom) -> u64 {
        self.links[atom].label
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Atom> {
        let next = |&atom: &Atom| Some(self.links[atom].next).filter(|&next| next != self.tail);
        std::iter::successors(next(&self.head), next)
    }

    pub(super) fn remove(&mut self, atom: Atom) {
        let Link { previous, next, .. } = self.links[atom];
        debug_assert!(self.links[previous].next == atom, "the atom is in the list");
        self.join(previous, next);
    }

    /// Puts `atoms`, which are not in the list, where `old` is.
    pub(super) fn replace(&mut self, old: Atom, atoms: impl IntoIterator<Item = Atom>) {
        self.remove(old);
        self.insert_after(self.links[old].previous, atoms);
    }

    fn insert_after(&mut self, start: Atom, atoms: impl IntoIterator<Item = Atom>) {
        let end = self.links[start].next;
        let mut last = start;
        let mut count = 0;
        for atom in atoms {
            self.join(last, atom);
            last = atom;
            count += 1;
        }
        self.join(last, end);
        self.relabel(start, end, count);
    }

    /// Spreads out the labels of the `count` atoms between `start` and `end`, and of enough neighbours.
    fn relabel(&mut self, mut start: Atom, mut end: Atom, mut count: u64) {
        // Widening the gap until it has quadratic room keeps insertion logarithmic, amortised.
        while self.label(end) - self.label(start) <= count * count {
            if end == self.tail {
                start = self.links[start].previous;
            } else {
                end = self.links[end].next;
            }
            count += 1;
        }
        let step = (self.label(end) - self.label(start)) / (count + 1);
        let mut atom = start;
        for _ in 0..count {
            let Link { label, next, .. } = self.links[atom];
            self.links[next].label = label + step;
            atom = next;
        }
    }

    fn join(&mut self, previous: Atom, next: Atom) {
        self.links[previous].next = next;
        self.links[next].previous = previous;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_keep_rising_when_one_gap_is_crowded() {
        let atoms = || (0..500).map(Atom::from_index);
        for crowded in [0, 250, 499].map(Atom::from_index) {
            let mut order = Order::new(500);
            let mut expected = Vec::from_iter(atoms());
            for atom in atoms().filter(|&atom| atom != crowded) {
                order.remove(atom);
                order.replace(crowded, [atom, crowded]);
                expected.retain(|&other| other != atom);
                expected.insert(expected.iter().position(|&other| other == crowded).unwrap(), atom);
                assert_eq!(Vec::from_iter(order.iter()), expected);
                assert!(expected.is_sorted_by(|&a, &b| order.label(a) < order.label(b)));
            }
        }
    }
}
