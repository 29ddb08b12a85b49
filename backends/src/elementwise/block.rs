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

/// The elements that are copied at once, and the side of a transposed square. Every processor has vectors this long.
const LANES: usize = 4;
type Lanes = [f32; LANES];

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

/// Copies blocks whose rows are short or not dense.
///
/// # Safety
/// Both blocks must have `size`, and be either the same or apart.
pub(super) unsafe fn copy(mut from: Block, mut to: Block, Size { mut rows, mut columns }: Size) {
    if columns >= LANES && to.column_stride == 1 && matches!(from.column_stride, 0 | 1) {
        // SAFETY: the caller's promise.
        return unsafe { copy_short_rows(from, to, Size { rows, columns }) };
    }
    let has_squares = rows.min(columns) >= LANES;
    let transposes = |from: Block, to: Block| has_squares && from.row_stride == 1 && to.column_stride == 1;
    // Turned, the blocks may transpose, or have their longer side innermost.
    if !transposes(from, to) && (transposes(to, from) || columns < rows) {
        (from, to) = (from.transposed(), to.transposed());
        std::mem::swap(&mut rows, &mut columns);
    }
    // SAFETY: the caller's promise.
    unsafe {
        if !transposes(from, to) {
            for row in 0..rows {
                for column in 0..columns {
                    *to.at(row, column) = *from.at(row, column);
                }
            }
        } else if from.column_stride > to.row_stride {
            // Lines that are far apart evict each other from the cache, so those are finished first.
            for column in cover(columns) {
                for row in cover(rows) {
                    copy_square(from, to, row, column);
                }
            }
        } else {
            for row in cover(rows) {
                for column in cover(columns) {
                    copy_square(from, to, row, column);
                }
            }
        }
    }
}

/// # Safety
/// As for [`copy`]. Rows must have at least [`LANES`] elements. Those of `to` must be dense, and those of
/// `from` dense or of one repeated element.
#[inline(always)]
unsafe fn copy_short_rows(from: Block, to: Block, Size { rows, columns }: Size) {
    for column in cover(columns) {
        for row in 0..rows {
            let source = from.at(row, column);
            // SAFETY: the caller's promise.
            unsafe {
                let lanes = if from.column_stride == 0 { [*source; LANES] } else { *source.cast::<Lanes>() };
                *to.at(row, column).cast::<Lanes>() = lanes;
            }
        }
    }
}

/// The starts of vectors that cover `len` elements. The last may overlap the one before.
#[inline(always)]
fn cover(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(LANES)).map(move |vector| (vector * LANES).min(len - LANES))
}

/// # Safety
/// Both blocks must hold the square, `from` with dense columns and `to` with dense rows.
#[inline(always)]
unsafe fn copy_square(from: Block, to: Block, row: usize, column: usize) {
    let from = Block { row_stride: 1, ..from };
    let to = Block { column_stride: 1, ..to };
    // SAFETY: the caller's promise.
    unsafe {
        let square = transpose(std::array::from_fn(|lane| *from.at(row, column + lane).cast::<Lanes>()));
        for (lane, lanes) in square.into_iter().enumerate() {
            *to.at(row + lane, column).cast::<Lanes>() = lanes;
        }
    }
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
