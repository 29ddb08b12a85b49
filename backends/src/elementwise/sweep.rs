//! Running the steps of one shape, a tile at a time.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rten_simd::{Isa, SimdOp};
use subgraft::HookError;
use subgraft::runtime::Workers;

use super::function::Function;
use super::pool::spread;
use super::simd::{self, BLOCK, Stream};
use super::walk::Walk;

/// The most elements in a tile: a few registers of this length stay in the first-level cache.
const TILE: usize = 512;
/// Rows of a broadcast operand that are shorter than this are copied side by side, to make longer tiles.
const SHORT_ROW: usize = 96;
/// The registers that come first, into which a step's two operands are broadcast.
const OPERAND_REGISTERS: usize = 2;
/// How many registers the stack has room for.
const STACK_REGISTERS: usize = 32;
/// The work, in additions, that a thread takes at a time.
const SHARE: usize = 1 << 18;

pub(super) struct Sweep {
    len: usize,
    steps: Vec<Step>,
    registers: usize,
    /// No tile crosses a multiple of this.
    row_len: usize,
    /// The elements that a thread takes at a time.
    share: usize,
}

pub(super) struct Step {
    pub(super) function: Function,
    pub(super) operands: [Operand; 2],
    pub(super) result: Place,
}

/// Memory with an element for each position of the sweep, or of the current tile.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Buffer(usize),
    Register(usize),
}

pub(super) enum Operand {
    Dense(Place),
    Literal(f32),
    /// A buffer of one element.
    Single(usize),
    /// A buffer of a smaller shape.
    Broadcast(usize, Walk),
}

/// The start of a tensor. It is a pointer because an input may be an output too.
#[derive(Clone, Copy)]
pub(super) struct Buffer(pub(super) *mut f32);

// SAFETY: only `Sweep::run` follows the pointer, and it gives each thread positions of its own to write.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

/// A tile, and a cache line more so that registers do not compete for the same cache sets.
#[repr(C, align(64))]
struct Register([f32; TILE + 16]);

impl Sweep {
    pub(super) fn new(len: usize, steps: Vec<Step>, registers: usize) -> Self {
        let rows = steps.iter().flat_map(|step| &step.operands).filter_map(|operand| match operand {
            Operand::Broadcast(_, walk) if walk.row_len() >= SHORT_ROW => Some(walk.row_len()),
            _ => None,
        });
        let row_len = rows.min().unwrap_or(len);
        let cost: usize = steps.iter().map(|step| step.function.cost()).sum();
        let share = SHARE.div_ceil(cost).next_multiple_of(row_len.min(TILE));
        Self { len, steps, registers: OPERAND_REGISTERS + registers, row_len, share }
    }

    /// # Safety
    /// Each buffer must have the shape that the sweep was made for, and be the caller's to read, or to
    /// write if it is a result. A result may overlap only a buffer of its shape that nothing reads later.
    pub(super) unsafe fn run(
        &self,
        buffers: &[Buffer],
        workers: &dyn Workers,
        most_threads: usize,
    ) -> Result<(), HookError> {
        let threads = most_threads.min(self.len / self.share);
        if threads < 2 {
            Share { sweep: self, buffers, range: 0..self.len }.dispatch();
            return Ok(());
        }
        let next = AtomicUsize::new(0);
        spread(workers, threads, &|| {
            while let Some(start) =
                Some(next.fetch_add(self.share, Ordering::Relaxed)).filter(|&it| it < self.len)
            {
                Share { sweep: self, buffers, range: start..self.len.min(start + self.share) }.dispatch();
            }
        })
    }
}

/// A range of a sweep's positions, with buffers that are as [`Sweep::run`] requires.
struct Share<'a> {
    sweep: &'a Sweep,
    buffers: &'a [Buffer],
    range: Range<usize>,
}

impl SimdOp for Share<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { sweep, buffers, range } = self;
        let mut stack = MaybeUninit::<[Register; STACK_REGISTERS]>::uninit();
        let mut heap = Vec::<Register>::new();
        let registers = if sweep.registers <= STACK_REGISTERS {
            stack.as_mut_ptr().cast()
        } else {
            heap.reserve_exact(sweep.registers);
            heap.as_mut_ptr()
        };
        let (mut start, mut row_end) = (range.start, (range.start + 1).next_multiple_of(sweep.row_len));
        while start < range.end {
            let tile = Tile { buffers, registers, start, len: TILE.min(row_end.min(range.end) - start) };
            for Step { function, operands: [x, y], result } in &sweep.steps {
                // SAFETY: the tile lies within the sweep, and a register is written before it is read.
                unsafe {
                    let (x, y) = (tile.read(isa, x, 0), tile.read(isa, y, 1));
                    simd::apply(isa, *function, x, y, tile.address(*result), tile.len);
                }
            }
            start += tile.len;
            if start == row_end {
                row_end += sweep.row_len;
            }
        }
    }
}

struct Tile<'a> {
    buffers: &'a [Buffer],
    registers: *mut Register,
    start: usize,
    len: usize,
}

impl Tile<'_> {
    #[inline(always)]
    fn address(&self, place: Place) -> *mut f32 {
        match place {
            Place::Buffer(buffer) => self.buffers[buffer].0.wrapping_add(self.start),
            Place::Register(register) => self.registers.wrapping_add(OPERAND_REGISTERS + register).cast(),
        }
    }

    /// The tile's part of `operand`, which may be put in the register `spare`.
    ///
    /// # Safety
    /// `operand` must belong to the sweep that the tile is part of.
    #[inline(always)]
    unsafe fn read<I: Isa>(&self, isa: I, operand: &Operand, spare: usize) -> Stream {
        let spare: *mut f32 = self.registers.wrapping_add(spare).cast();
        // SAFETY: a walk stays within its buffer, and a register holds a tile, or a block.
        unsafe {
            let value = match *operand {
                Operand::Dense(place) => return Stream::dense(self.address(place)),
                Operand::Literal(value) => value,
                Operand::Single(buffer) => *self.buffers[buffer].0,
                Operand::Broadcast(buffer, ref walk) => {
                    let (source, (offset, left)) = (self.buffers[buffer].0, walk.locate(self.start));
                    if left < self.len {
                        walk.rows(
                            self.start,
                            self.len,
                            #[inline(always)]
                            |done, offset, len| match walk.repeats() {
                                true => simd::fill(isa, *source.add(offset), spare.add(done), len),
                                false => simd::copy(isa, source.add(offset), spare.add(done), len),
                            },
                        );
                        return Stream::dense(spare);
                    } else if !walk.repeats() {
                        return Stream::dense(source.add(offset));
                    }
                    *source.add(offset)
                }
            };
            simd::fill(isa, value, spare, BLOCK);
            Stream::repeated(spare)
        }
    }
}
