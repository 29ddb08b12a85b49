//! Running the steps of a sweep, a tile at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rten_simd::{Isa, SimdOp};
use subgraft::HookError;
use subgraft::runtime::Workers;

use super::block::{Block, Size};
use super::flow::Action;
use super::layout::{Axis, Layout};
use super::pool::spread;
use super::simd::Ahead;
use super::sweep::{Grid, Place, Step, Sweep};
use super::{reduce, simd};

/// The start of a tensor. It is a pointer because an input may be an output too.
#[derive(Clone, Copy)]
pub(super) struct Buffer(pub(super) *mut f32);

// SAFETY: only `Sweep::run` follows the pointer, and it gives each thread positions of its own to write.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Sweep {
    /// How many threads have enough to do, out of `most`.
    pub(super) fn threads(&self, most: usize) -> usize {
        (self.grid.tile_count() / self.share).clamp(1, most)
    }

    /// # Safety
    /// Each buffer must have the shape that the sweep was made for, and be the caller's to read, or to write if it
    /// is a result. `registers` must have room for those of [`threads`](Self::threads) threads.
    pub(super) unsafe fn run(
        &self,
        buffers: &[Buffer],
        registers: &Buffer,
        workers: &dyn Workers,
        most_threads: usize,
    ) -> Result<(), HookError> {
        let count = self.grid.tile_count();
        let threads = self.threads(most_threads);
        if threads == 1 {
            Share { sweep: self, buffers, registers: registers.0, tiles: 0..count }.dispatch();
            return Ok(());
        }
        let arrivals = AtomicUsize::new(0);
        let taken = AtomicUsize::new(0);
        spread(workers, threads, &|| {
            let thread = arrivals.fetch_add(1, Ordering::Relaxed);
            if thread >= threads {
                return;
            }
            let registers = { registers }.0.wrapping_add(thread * self.registers_len);
            // Shares start large and shrink, so that each thread has long runs of memory and all end together.
            let share =
                |start: usize| start..count.min(start + self.share.max((count - start) / (2 * threads)));
            let take = |start| (start < count).then(|| share(start).end);
            while let Ok(start) = taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
                Share { sweep: self, buffers, registers, tiles: share(start) }.dispatch();
            }
        })
    }
}

impl Grid {
    /// How many tiles a page is high, and how many wide.
    fn tiles_of_page(&self) -> (usize, usize) {
        (self.page_rows.div_ceil(self.tile_rows), self.width.div_ceil(self.tile_columns))
    }

    fn tile_count(&self) -> usize {
        let (down, across) = self.tiles_of_page();
        self.pages * down * across
    }
}

/// Some of a sweep's tiles, with memory that is as [`Sweep::run`] requires.
struct Share<'a> {
    sweep: &'a Sweep,
    buffers: &'a [Buffer],
    registers: *mut f32,
    tiles: Range<usize>,
}

impl SimdOp for Share<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { sweep, buffers, registers, tiles } = self;
        let Grid { width, page_rows, tile_rows, tile_columns, .. } = sweep.grid;
        let (down, across) = sweep.grid.tiles_of_page();
        for index in tiles {
            let column = index % across * tile_columns;
            let row_in_page = index / across % down * tile_rows;
            let row = index / across / down * page_rows + row_in_page;
            let size = Size {
                rows: tile_rows.min(page_rows - row_in_page),
                columns: tile_columns.min(width - column),
            };
            let tile = Tile { buffers, registers, width, row, column, size };
            let ahead =
                sweep.streams.as_ref().map_or([registers.cast_const(); 2], |streams| tile.ahead(streams));
            for step in &sweep.steps {
                // SAFETY: the tile lies within the sweep.
                unsafe { tile.run(isa, step, ahead) };
            }
        }
    }
}

struct Tile<'a> {
    buffers: &'a [Buffer],
    registers: *mut f32,
    /// That of the sweep's rows.
    width: usize,
    row: usize,
    column: usize,
    size: Size,
}

impl Tile<'_> {
    /// # Safety
    /// `step` must belong to the sweep that the tile is part of.
    #[inline(always)]
    unsafe fn run<I: Isa>(&self, isa: I, Step { action, operands: [x, y], result }: &Step, ahead: Ahead) {
        let mut blocks = [self.block(x), self.block(y), self.block(result)];
        let mut size = self.size;
        // SAFETY: each layout lies within its tensor, and the sweep has given each step the strides that it needs.
        unsafe {
            let function = match (*action, x, result) {
                (_, Place::Scattered { layout, .. }, _) => {
                    return self.exchange(isa, layout, blocks[0], blocks[2], true);
                }
                (_, _, Place::Scattered { layout, .. }) => {
                    return self.exchange(isa, layout, blocks[2], blocks[0], false);
                }
                (Action::Reduce(reduction), ..) => {
                    return reduce::rows(isa, reduction, blocks[0], blocks[2], size);
                }
                (Action::MapRows(function), ..) => {
                    blocks = [blocks[0].transposed(), blocks[1].transposed(), blocks[2].transposed()];
                    size = Size { rows: 1, columns: size.rows };
                    function
                }
                (Action::Map(function), ..) => function,
            };
            if blocks.iter().all(|block| block.row_stride == block.column_stride * size.columns as isize) {
                size = Size { rows: 1, columns: size.rows * size.columns };
            }
            simd::apply(isa, function, blocks, size, ahead);
        }
    }

    /// Where the next tile most likely starts in `read`, and where this one does in `written`.
    #[inline(always)]
    fn ahead(&self, [read, written]: &[Place; 2]) -> Ahead {
        [self.block(read).start.wrapping_add(self.size.rows * self.size.columns), self.block(written).start]
    }

    /// The tile's part of `place`. Of scattered memory, it is only the start of the buffer.
    #[inline(always)]
    fn block(&self, place: &Place) -> Block {
        let (start, row_stride, column_stride) = match *place {
            Place::Register { at, per_row: true } => (self.registers.wrapping_add(at), 1, 0),
            Place::Register { at, per_row: false } => {
                (self.registers.wrapping_add(at), self.size.columns as isize, 1)
            }
            Place::Block { buffer, ref rows, row_stride, column_stride } => {
                let offset = rows.locate(self.row) + self.column as isize * column_stride;
                (self.buffers[buffer].0.wrapping_offset(offset), row_stride, column_stride)
            }
            Place::Scattered { buffer, .. } => (self.buffers[buffer].0, 0, 0),
        };
        Block { start, row_stride, column_stride }
    }

    /// Copies the tile from scattered `memory` to `register`, or back, in pieces that are blocks.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn exchange<I: Isa>(
        &self,
        isa: I,
        layout: &Layout,
        memory: Block,
        register: Block,
        is_read: bool,
    ) {
        // A layout with fewer axes is a block anywhere.
        let [Axis { len: run, stride: column_stride }, Axis { len: runs, stride: row_stride }, ..] =
            layout.axes[..]
        else {
            unreachable!("scattered memory has two axes")
        };
        let Size { rows, columns } = self.size;
        let (spans, span_len) = if columns == self.width { (1, rows * columns) } else { (rows, columns) };
        let mut next = register.start;
        for span in 0..spans {
            let mut position = (self.row + span) * self.width + self.column;
            let end = position + span_len;
            while position < end {
                let columns = (run - position % run).min(end - position);
                let rows = if columns == run {
                    (runs - position / run % runs).min((end - position) / run)
                } else {
                    1
                };
                let start = memory.start.wrapping_offset(layout.locate(position));
                let packed = Block { start: next, row_stride: columns as isize, column_stride: 1 };
                let piece = Block { start, row_stride, column_stride };
                let (from, to) = if is_read { (piece, packed) } else { (packed, piece) };
                // SAFETY: the piece lies within the tile.
                unsafe { simd::copy(isa, from, to, Size { rows, columns }) };
                position += rows * columns;
                next = next.wrapping_add(rows * columns);
            }
        }
    }
}
