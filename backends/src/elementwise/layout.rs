//! Where the elements of a value lie in memory.

use smallvec::SmallVec;

/// Maps a position in row-major order to an offset in a tensor.
///
/// It knows no shape, so reshaping never changes it. Its axes are as few as can be, so equal maps compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub(super) offset: isize,
    pub(super) axes: Axes,
}

/// The innermost comes first.
pub(super) type Axes = SmallVec<[Axis; 3]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub(super) len: usize,
    /// 0 if one element repeats along the axis.
    pub(super) stride: isize,
}

impl Layout {
    pub(super) fn new(offset: isize, innermost_first: impl IntoIterator<Item = Axis>) -> Self {
        let mut axes = Axes::new();
        for axis in innermost_first.into_iter().filter(|axis| axis.len != 1) {
            match axes.last_mut() {
                Some(inner) if inner.stride * inner.len as isize == axis.stride => inner.len *= axis.len,
                _ => axes.push(axis),
            }
        }
        Self { offset, axes }
    }

    pub(super) fn dense(len: usize) -> Self {
        Self::new(0, [Axis { len, stride: 1 }])
    }

    pub(super) fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The layout that visits each element `times` in a row.
    pub(super) fn repeated(&self, times: usize) -> Self {
        Self::new(self.offset, [Axis { len: times, stride: 0 }].iter().chain(&self.axes).copied())
    }

    /// Whether it is one run of elements, or one element over and over.
    pub(super) fn is_plain(&self) -> bool {
        matches!(self.axes[..], [] | [Axis { stride: 0 | 1, .. }])
    }

    /// The axes that make up each axis of `shape`, unless one of its boundaries falls unevenly inside an axis.
    pub(super) fn split(&self, shape: &[usize]) -> Option<Vec<Axes>> {
        if shape.contains(&0) {
            return Some(shape.iter().map(|&len| Axes::from_elem(Axis { len, stride: 0 }, 1)).collect());
        }
        let mut groups = vec![Axes::new(); shape.len()];
        let mut outer = self.axes.iter();
        let mut rest = Axis { len: 1, stride: 0 };
        for (group, mut wanted) in groups.iter_mut().zip(shape.iter().copied()).rev() {
            while wanted > 1 {
                if rest.len == 1 {
                    rest = *outer.next()?;
                }
                let len = wanted.min(rest.len);
                if !wanted.max(rest.len).is_multiple_of(len) {
                    return None;
                }
                group.push(Axis { len, stride: rest.stride });
                rest = Axis { len: rest.len / len, stride: rest.stride * len as isize };
                wanted /= len;
            }
        }
        Some(groups)
    }

    /// The opposite of [`split`](Self::split).
    pub(super) fn join(offset: isize, groups: &[Axes]) -> Self {
        Self::new(offset, groups.iter().rev().flatten().copied())
    }

    /// The map from offsets back to positions, if this one only reorders the offsets from 0 to its length.
    pub(super) fn inverse(&self) -> Option<Self> {
        let mut pairs = SmallVec::<[_; 8]>::new();
        let mut stride = 1;
        for &axis in &self.axes {
            pairs.push((axis, Axis { len: axis.len, stride }));
            stride *= axis.len as isize;
        }
        pairs.sort_by_key(|(axis, _)| axis.stride);
        let in_order = Self::new(self.offset, pairs.iter().map(|&(axis, _)| axis));
        (in_order == Self::dense(self.len())).then(|| Self::new(0, pairs.iter().map(|&(_, back)| back)))
    }

    #[inline(always)]
    pub(super) fn locate(&self, mut position: usize) -> isize {
        let Some((outermost, inner)) = self.axes.split_last() else { return self.offset };
        let mut offset = self.offset;
        for axis in inner {
            offset += (position % axis.len) as isize * axis.stride;
            position /= axis.len;
        }
        offset + position as isize * outermost.stride
    }

    /// Whether every offset is below `len`. The layout must not be empty.
    pub(super) fn lies_within(&self, len: usize) -> bool {
        let spans = self.axes.iter().map(|axis| (axis.len - 1) as isize * axis.stride);
        let lowest = self.offset + spans.clone().map(|span| span.min(0)).sum::<isize>();
        let highest = self.offset + spans.map(|span| span.max(0)).sum::<isize>();
        lowest >= 0 && highest < len as isize
    }
}
