//! Reducing each row of a block to one number. Everything is inlined into a caller that enables the instruction set.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd};

use super::block::{Block, Size};
use super::function::Reduction;
use super::simd::greater;

/// Independent totals hide the latency of an addition.
const TOTALS: usize = 4;

/// # Safety
/// `x` must have `size` and dense rows, and `to` an element for each row.
#[inline(always)]
pub(super) unsafe fn rows<I: Isa>(isa: I, reduction: Reduction, x: Block, to: Block, size: Size) {
    let ops = isa.f32();
    let neutral = ops.splat(reduction.neutral());
    let count = size.columns as f32;
    macro_rules! each_row {
        (|$total:ident, $x:ident| $add:expr, $merge:expr, $finish:expr) => {
            for row in 0..size.rows {
                // SAFETY: the caller's promise.
                unsafe {
                    let [a, b, c, d] = fold(
                        isa,
                        x.at(row, 0),
                        size.columns,
                        neutral,
                        #[inline(always)]
                        |$total, $x| $add,
                    );
                    *to.at(row, 0) = $finish($merge(isa, $merge(isa, a, b), $merge(isa, c, d)));
                }
            }
        };
    }
    let divisor = if matches!(reduction, Reduction::Mean | Reduction::MeanSquare) { count } else { 1.0 };
    match reduction {
        Reduction::Sum | Reduction::Mean => {
            each_row!(|total, x| ops.add(total, x), add, |lanes| ops.sum(lanes) / divisor)
        }
        Reduction::SumSquare | Reduction::MeanSquare => {
            each_row!(|total, x| ops.mul_add(x, x, total), add, |lanes| ops.sum(lanes) / divisor)
        }
        Reduction::Max => each_row!(|total, x| greater(isa, total, x), greater, |lanes| {
            across(isa, lanes, |x, y| if x > y || x.is_nan() { x } else { y })
        }),
        Reduction::Peak => each_row!(|total, x| ops.max(total, x), max, |lanes| {
            across(isa, lanes, |x, y| if x > y { x } else { y })
        }),
    }
}

/// # Safety
/// `x` must have `len` elements.
#[inline(always)]
unsafe fn fold<I: Isa>(
    isa: I,
    x: *const f32,
    len: usize,
    neutral: I::F32,
    add: impl Fn(I::F32, I::F32) -> I::F32,
) -> [I::F32; TOTALS] {
    let ops = isa.f32();
    let mut totals = [neutral; TOTALS];
    let mut at = 0;
    // SAFETY: whole vectors lie within `len`, and the mask covers the rest.
    unsafe {
        while at + TOTALS * ops.len() <= len {
            for total in &mut totals {
                *total = add(*total, ops.load_ptr(x.add(at)));
                at += ops.len();
            }
        }
        while at + ops.len() <= len {
            totals[0] = add(totals[0], ops.load_ptr(x.add(at)));
            at += ops.len();
        }
        if at < len {
            let mask = ops.first_n_mask(len - at);
            totals[1] = add(totals[1], ops.select(ops.load_ptr_mask(x.add(at), mask), neutral, mask));
        }
    }
    totals
}

/// Combines the lanes of a vector, half with half.
#[inline(always)]
fn across<I: Isa>(isa: I, vector: I::F32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let mut lanes = vector.to_array();
    let mut half = isa.f32().len() / 2;
    while half > 0 {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
        half /= 2;
    }
    lanes[0]
}

#[inline(always)]
fn add<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    isa.f32().add(x, y)
}

#[inline(always)]
fn max<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    isa.f32().max(x, y)
}
