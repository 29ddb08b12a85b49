//! Conditions on the lengths of an operand's axes.

use std::fmt::{self, Display};

use subgraft::adapter::Cause;
use subgraft::graph::{Dim, NodeView, ValueView};

use super::conditions::Say;
use super::document::Item;
use super::item::{Range, Result};

/// The lengths that an axis may have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lengths {
    range: Range,
    /// Whether a length that is known only at run time passes.
    or_dynamic: bool,
}

/// Some axes of an operand must equal the same axes of another.
#[derive(Debug)]
pub(super) struct SameDims {
    is_output: bool,
    slot: usize,
    /// The axes, as `Shape` names them: the end is left out, and negative ones count from the back.
    start: i64,
    end: i64,
}

impl Lengths {
    pub(super) fn read(item: &Item) -> Result<Self> {
        if !item.is_table() {
            return Ok(Self { range: item.range()?, or_dynamic: false });
        }
        let fields = item.fields(&["min", "max", "or_dynamic"])?;
        Ok(Self { range: fields.range()?, or_dynamic: fields.or_default("or_dynamic", Item::flag)? })
    }

    pub(super) fn fault_of_every_axis(self, dims: Option<&[Dim]>, say: Say<'_>) -> Option<String> {
        match dims {
            Some(dims) => dims.iter().enumerate().find_map(|(axis, dim)| self.fault(axis as i64, dim, say)),
            None if self.admits(&Dim::Unknown) => None,
            None => say(
                Some(Cause::DynamicShape),
                format_args!("has no known shape (needs lengths of {})", self.range),
            ),
        }
    }

    /// Lines `last` up with the end of `dims`. As in broadcasting, a missing axis has length 1.
    pub(super) fn fault_of_last_axes(last: &[Self], dims: Option<&[Dim]>, say: Say<'_>) -> Option<String> {
        let (present, missing) = match dims {
            Some(dims) => (dims, Dim::Fixed(1)),
            None => (&[][..], Dim::Unknown),
        };
        let from_the_back = present.iter().rev().chain(std::iter::repeat(&missing));
        let mut axes = last.iter().rev().zip(from_the_back).zip(1_i64..);
        axes.find_map(|((lengths, dim), place)| lengths.fault(-place, dim, say))
    }

    fn admits(self, dim: &Dim) -> bool {
        match dim.fixed() {
            Some(length) => self.range.admits(length.try_into().ok()),
            None => self.or_dynamic || self.range.admits(None),
        }
    }

    fn fault(self, axis: i64, dim: &Dim, say: Say<'_>) -> Option<String> {
        let range = self.range;
        match dim.fixed() {
            _ if self.admits(dim) => None,
            Some(length) => say(None, format_args!("has length {length} on axis {axis} (needs {range})")),
            None => say(
                Some(Cause::DynamicShape),
                format_args!("has no fixed length on axis {axis} (needs {range})"),
            ),
        }
    }
}

impl SameDims {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let fields = item.fields(&["input", "output", "start", "end"])?;
        let (is_output, slot) = match (fields.get("input"), fields.get("output")) {
            (Some(slot), None) => (false, slot),
            (None, Some(slot)) => (true, slot),
            _ => return Err(item.mistake("expected one of the keys `input` and `output`")),
        };
        let start = fields.or_default("start", Item::int)?;
        let end = fields.read("end", Item::int)?.unwrap_or(i64::MAX);
        // Otherwise the order of the two depends on the rank.
        let count_from_one_end = (start < 0) == (end < 0);
        if end == 0 || (count_from_one_end && start >= end) {
            return Err(item.mistake(format_args!("there is no axis from {start} and before {end}")));
        }
        Ok(Self { is_output, slot: slot.count()?, start, end })
    }

    pub(super) fn holds(&self, node: NodeView<'_>, value: ValueView<'_>) -> bool {
        let other = if self.is_output { node.output(self.slot) } else { node.input(self.slot) };
        // A value has its own lengths, even if nothing is known of them.
        let Some(other) = other.filter(|other| other.id() != value.id()) else { return true };
        let Some((ours, theirs)) = value.ty().dims().zip(other.ty().dims()) else { return false };
        let ours = self.axes_of(ours);
        ours == self.axes_of(theirs) && !ours.contains(&Dim::Unknown)
    }

    fn axes_of<'a>(&self, dims: &'a [Dim]) -> &'a [Dim] {
        let rank = dims.len() as i64;
        let index = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        dims.get(index(self.start)..index(self.end)).unwrap_or_default()
    }
}

impl Display for SameDims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.is_output { "output" } else { "input" }, self.slot)?;
        match (self.start, self.end) {
            (0, i64::MAX) => Ok(()),
            (0, end) => write!(f, " before axis {end}"),
            (start, i64::MAX) => write!(f, " from axis {start}"),
            (start, end) => write!(f, " from axis {start} and before axis {end}"),
        }
    }
}
