//! Rows and columns of elements with even strides, and copying them.

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) start: *mut f32,
    pub(super) row_stride: isize,
    pub(super) column_stride: isize,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) rows: usize,
    pub(super) columns: usize,
}

/// The elements that are moved at once. Every processor has vectors this long, and memory is no faster.
const LANES: usize = 4;
type Lanes = [f32; LANES];
/// From this length on, the system's own copy is faster.
const LONG_ROW: usize = 128;

impl Block {
    #[inline(always)]
    pub(super) fn at(self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_offset(row as isize * self.row_stride + column as isize * self.column_stride)
    }

    #[inline(always)]
    pub(super) fn transposed(self) -> Self {
        Self { start: self.start, row_stride: self.column_stride, column_stride: self.row_stride }
    }
}

/// # Safety
/// Both blocks must have `size`, and be either the same or apart.
pub(super) unsafe fn copy(from: Block, to: Block, Size { rows, columns }: Size) {
    let vector = |at: *mut f32| at.cast::<Lanes>();
    let is_wide = columns >= LANES;
    // SAFETY: the caller's promise.
    unsafe {
        match (from.column_stride, to.column_stride) {
            (1, 1) if columns >= LONG_ROW => {
                for row in 0..rows {
                    from.at(row, 0).copy_to(to.at(row, 0), columns);
                }
            }
            (1, 1) if is_wide => {
                for row in 0..rows {
                    let (from, to) = (from.at(row, 0), to.at(row, 0));
                    cover(columns, |column| *vector(to.add(column)) = *vector(from.add(column)));
                }
            }
            (0, 1) if is_wide => {
                for row in 0..rows {
                    let (lanes, to) = ([*from.at(row, 0); LANES], to.at(row, 0));
                    cover(columns, |column| *vector(to.add(column)) = lanes);
                }
            }
            (_, 1) if is_wide && rows >= LANES && from.row_stride == 1 => {
                cover(columns, |column| {
                    cover(rows, |row| {
                        let square = transpose(std::array::from_fn(|lane| *vector(from.at(row, column + lane))));
                        for (lane, lanes) in square.into_iter().enumerate() {
                            *vector(to.at(row + lane, column)) = lanes;
                        }
                    });
                });
            }
            // Turned, these are the case above, or have the longer side innermost.
            (1, 2..) if is_wide && rows >= LANES && to.row_stride == 1 => {
                copy(from.transposed(), to.transposed(), Size { rows: columns, columns: rows });
            }
            _ if columns < rows && !is_wide => {
                copy(from.transposed(), to.transposed(), Size { rows: columns, columns: rows });
            }
            _ => {
                for row in 0..rows {
                    for column in 0..columns {
                        *to.at(row, column) = *from.at(row, column);
                    }
                }
            }
        }
    }
}

/// Visits the starts of vectors that cover `len` elements. The last may overlap the one before.
#[inline(always)]
fn cover(len: usize, mut visit: impl FnMut(usize)) {
    let mut start = 0;
    while start + LANES < len {
        visit(start);
        start += LANES;
    }
    visit(len - LANES);
}

/// The SIMD crates have no shuffles of `f32`, and the compiler does not find these.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose(square: [Lanes; LANES]) -> [Lanes; LANES] {
    let [mut a, mut b, mut c, mut d] = bytemuck::cast(square);
    // SAFETY: every x86-64 processor has SSE.
    unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
    bytemuck::cast([a, b, c, d])
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn transpose(square: [Lanes; LANES]) -> [Lanes; LANES] {
    std::array::from_fn(|row| square.map(|lanes| lanes[row]))
}
