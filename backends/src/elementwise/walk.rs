//! Reading a tensor as if it were broadcast to a larger shape.

/// Maps positions in the larger shape to positions in the tensor.
pub(super) struct Walk {
    /// At least two, innermost first, with neighbours merged where both repeat or neither does.
    axes: Vec<Axis>,
}

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// 0 if the tensor repeats along the axis.
    stride: usize,
}

impl Walk {
    /// `from` must broadcast to `to`, and `to` must not be empty.
    pub(super) fn new(from: &[i64], to: &[i64]) -> Self {
        let mut axes = Vec::<Axis>::new();
        let mut dense_stride = 1;
        let padded = from.iter().rev().chain(std::iter::repeat(&1));
        for (&len, &own_len) in to.iter().rev().zip(padded).filter(|&(&len, _)| len != 1) {
            let stride = if own_len == 1 { 0 } else { dense_stride };
            match axes.last_mut() {
                Some(inner) if (inner.stride == 0) == (stride == 0) => inner.len *= len as usize,
                _ => axes.push(Axis { len: len as usize, stride }),
            }
            dense_stride *= own_len as usize;
        }
        axes.resize(axes.len().max(2), Axis { len: 1, stride: 0 });
        Self { axes }
    }

    /// The length of the rows within which the tensor is either read in order or one element repeats.
    pub(super) fn row_len(&self) -> usize {
        self.axes[0].len
    }

    /// Whether one element repeats along each row.
    pub(super) fn repeats(&self) -> bool {
        self.axes[0].stride == 0
    }

    /// Where the element at `position` is, and how many positions are left in its row.
    #[inline(always)]
    pub(super) fn locate(&self, position: usize) -> (usize, usize) {
        let (mut offset, mut rest) = (0, position);
        for &Axis { len, stride } in &self.axes {
            offset += rest % len * stride;
            rest /= len;
        }
        (offset, self.row_len() - position % self.row_len())
    }

    /// Calls `visit(done, offset, len)` for each piece of a row in the `count` positions from `start`.
    #[inline(always)]
    pub(super) fn rows(&self, start: usize, count: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let row_len = self.row_len();
        let Axis { len: rows, stride: row_stride } = self.axes[1];
        let mut done = 0;
        while done < count {
            // Rows along the second axis are evenly spaced, which saves a division for each.
            let (mut offset, mut len) = self.locate(start + done);
            let mut row_start = offset - (row_len - len) * self.axes[0].stride;
            for _ in (start + done) / row_len % rows..rows {
                visit(done, offset, len.min(count - done));
                done += len;
                row_start += row_stride;
                offset = row_start;
                len = row_len;
                if done >= count {
                    return;
                }
            }
        }
    }
}
