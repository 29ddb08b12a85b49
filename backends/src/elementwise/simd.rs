//! The functions, on vectors. Everything is inlined into a caller that enables the instruction set.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, SQRT_2};

use rten_simd::ops::{BitOps, FloatOps, IntOps, NumOps};
use rten_simd::{Isa, Simd, SimdUnaryOp};
use rten_vecmath as math;

use super::block::{self, Block, Size};
use super::function::Function;

/// Memory that is needed soon. Slow functions fetch it as they go, since cheap steps would only wait for it.
pub(super) type Ahead = [*const f32; 2];

/// Writes `function` of the first two blocks to the third.
///
/// # Safety
/// All three must have `size` and dense rows, except that one element may repeat along each row of the second. The
/// third may be the same as an operand, but not otherwise overlap it.
#[inline(always)]
pub(super) unsafe fn apply<I: Isa>(isa: I, function: Function, blocks: [Block; 3], size: Size, ahead: Ahead) {
    let ops = isa.f32();
    let (zero, one) = (ops.zero(), ops.one());
    macro_rules! map {
        (slow |$x:ident| $body:expr) => {
            map!(true, Some(ahead), |$x, _y| $body)
        };
        (|$x:ident, _| $body:expr) => {
            map!(true, None, |$x, _y| $body)
        };
        (|$x:ident, $y:ident| $body:expr) => {
            map!(None, |$x, $y| $body)
        };
        ($repeats:literal, $ahead:expr, |$x:ident, $y:ident| $body:expr) => {
            // SAFETY: the caller's promise.
            unsafe {
                map::<I, $repeats>(
                    isa,
                    blocks,
                    size,
                    $ahead,
                    #[inline(always)]
                    |$x, $y| $body,
                )
            }
        };
        ($ahead:expr, |$x:ident, $y:ident| $body:expr) => {
            if blocks[1].column_stride == 0 {
                map!(true, $ahead, |$x, $y| $body)
            } else {
                map!(false, $ahead, |$x, $y| $body)
            }
        };
    }
    match function {
        Function::Add => map!(|x, y| ops.add(x, y)),
        Function::Sub => map!(|x, y| ops.sub(x, y)),
        Function::Mul => map!(|x, y| ops.mul(x, y)),
        Function::Div => map!(|x, y| ops.div(x, y)),
        Function::Min => map!(|x, y| ops.select(ops.select(y, x, ops.gt(x, y)), y, ops.eq(y, y))),
        Function::Max => map!(|x, y| greater(isa, x, y)),
        Function::AtLeast => map!(|x, y| ops.select(y, x, ops.gt(y, x))),
        Function::AtMost => map!(|x, y| ops.select(y, x, ops.gt(x, y))),
        Function::Above => map!(|x, y| ops.select(x, zero, ops.gt(x, y))),
        Function::Leaky => map!(|x, y| ops.select(x, ops.mul(x, y), ops.ge(x, zero))),
        Function::Elu => {
            map!(|x, y| ops.select(x, ops.mul(y, ops.sub(math::Exp::apply(isa, x), one)), ops.ge(x, zero)))
        }
        Function::DecayFrom => map!(Some(ahead), |x, y| decay(isa, ops.sub(x, y))),
        Function::UnlessNan => map!(|x, y| ops.select(x, y, ops.eq(x, x))),
        Function::If => map!(|x, y| ops.and(x, y)),
        Function::Unless => map!(|x, y| ops.and(x, ops.not(y))),
        Function::Merge => map!(|x, y| ops.or(x, y)),
        Function::IsNan => map!(|x, _| ops.select(zero, ops.not(zero), ops.eq(x, x))),
        // SAFETY: the caller's promise.
        Function::Copy => unsafe { copy(isa, blocks[0], blocks[2], size) },
        Function::Reciprocal => map!(|x, _| ops.div(one, x)),
        Function::Abs => map!(|x, _| ops.abs(x)),
        Function::Neg => map!(|x, _| ops.neg(x)),
        Function::Sign => map!(|x, _| {
            let unsigned = ops.select(one, ops.abs(x), ops.gt(ops.abs(x), zero));
            ops.select(ops.neg(one), unsigned, ops.gt(zero, x))
        }),
        Function::Floor => map!(|x, _| each_lane(isa, x, f32::floor)),
        Function::Ceil => map!(|x, _| each_lane(isa, x, f32::ceil)),
        Function::Round => map!(|x, _| ops.round_ties_even(x)),
        Function::Sqrt => map!(|x, _| each_lane(isa, x, f32::sqrt)),
        Function::HalfPower => map!(|x, _| {
            let is_lowest = ops.eq(x, ops.splat(f32::NEG_INFINITY));
            ops.abs(ops.select(x, each_lane(isa, x, f32::sqrt), is_lowest))
        }),
        Function::Exp => map!(slow | x | math::Exp::apply(isa, x)),
        Function::Log => map!(slow | x | math::Ln::apply(isa, x)),
        Function::Sin => map!(slow | x | keep_zero(isa, x, math::Sin::apply(isa, x))),
        Function::Cos => map!(slow | x | math::Cos::apply(isa, x)),
        Function::Tanh => map!(slow | x | tanh(isa, x)),
        Function::Atan => map!(slow | x | atan(isa, x)),
        Function::Erf => map!(slow | x | erf(isa, x)),
        Function::Gelu => map!(
            slow | x | {
                let half = ops.splat(0.5);
                ops.mul(x, ops.mul_add(erf(isa, ops.mul(x, ops.splat(FRAC_1_SQRT_2))), half, half))
            }
        ),
        Function::Sigmoid => map!(
            slow | x | {
                let odds = decay(isa, ops.or(x, ops.splat(-0.0)));
                ops.div(ops.select(one, odds, ops.gt(x, zero)), ops.add(one, odds))
            }
        ),
        Function::Softplus => map!(slow | x | math::Softplus {}.eval(isa, x)),
        Function::Scalar(function) => {
            let [x, y, to] = blocks;
            for row in 0..size.rows {
                for column in 0..size.columns {
                    // SAFETY: the caller's promise.
                    unsafe { *to.at(row, column) = function.apply(*x.at(row, column), *y.at(row, column)) };
                }
            }
        }
    }
}

/// # Safety
/// Both blocks must have `size`, and be either the same or apart.
#[inline(always)]
pub(super) unsafe fn copy<I: Isa>(isa: I, from: Block, to: Block, size: Size) {
    let is_wide = size.columns >= isa.f32().len();
    // SAFETY: the caller's promise.
    unsafe {
        match (from.column_stride, to.column_stride) {
            (1, 1) if is_wide => map::<I, true>(isa, [from, from, to], size, None, |x, _| x),
            (0, 1) if is_wide => map::<I, true>(isa, [to, from, to], size, None, |_, y| y),
            _ => block::copy(from, to, size),
        }
    }
}

/// # Safety
/// As for [`apply`]. With `Y_REPEATS`, only the first element of each row of `y` is read.
#[inline(always)]
unsafe fn map<I: Isa, const Y_REPEATS: bool>(
    isa: I,
    [x, y, to]: [Block; 3],
    Size { rows, columns }: Size,
    ahead: Option<Ahead>,
    function: impl Fn(I::F32, I::F32) -> I::F32,
) {
    let ops = isa.f32();
    // SAFETY: whole vectors lie within a row, and the mask covers a row that is shorter than one.
    unsafe {
        let Some(last) = columns.checked_sub(ops.len()) else {
            let mask = ops.first_n_mask(columns);
            for row in 0..rows {
                let y =
                    if Y_REPEATS { ops.splat(*y.at(row, 0)) } else { ops.load_ptr_mask(y.at(row, 0), mask) };
                ops.store_ptr_mask(function(ops.load_ptr_mask(x.at(row, 0), mask), y), to.at(row, 0), mask);
            }
            return;
        };
        for row in 0..rows {
            let [x, y, to] = [x.at(row, 0), y.at(row, 0), to.at(row, 0)];
            let repeated = ops.splat(*y);
            macro_rules! result {
                ($at:expr) => {
                    function(
                        ops.load_ptr(x.add($at)),
                        if Y_REPEATS { repeated } else { ops.load_ptr(y.add($at)) },
                    )
                };
            }
            // Masks are slow, so the last vector overlaps the one before. It is read before anything is overwritten.
            let ending = result!(last);
            let mut at = 0;
            while at + ops.len() < last {
                for memory in ahead.iter().flatten() {
                    ops.prefetch(memory.wrapping_add(row * columns + at));
                }
                // Two at a time, so that each fills the other's waits.
                let first = result!(at);
                let second = result!(at + ops.len());
                ops.store_ptr(first, to.add(at));
                ops.store_ptr(second, to.add(at + ops.len()));
                at += 2 * ops.len();
            }
            if at < last {
                ops.store_ptr(result!(at), to.add(at));
            }
            ops.store_ptr(ending, to.add(last));
        }
    }
}

/// The greater, or NaN if either is.
#[inline(always)]
pub(super) fn greater<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    let ops = isa.f32();
    ops.select(ops.select(y, x, ops.gt(y, x)), y, ops.eq(y, y))
}

/// `exp(x)` as `2^n exp(r)`. Since `x` is not positive, it needs half the work of the library's.
#[inline(always)]
fn decay<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    // Adding this rounds to a whole number, and leaves the bits of that power of two's exponent at the low end.
    const SHIFTER: f32 = (3 << 22) as f32 + 127.0;
    const BELOW_NORMAL: f32 = -87.6;
    let ops = isa.f32();
    let shifted = ops.mul_add(x, ops.splat(LOG2_E), ops.splat(SHIFTER));
    let power: I::F32 = isa.i32().shift_left::<23>(shifted.reinterpret_cast()).reinterpret_cast();
    let rest = ops.mul_add(ops.sub(shifted, ops.splat(SHIFTER)), ops.splat(-LN_2), x);
    let fit = [0.00829021, 0.041898496, 0.16667642, 0.49999145, 0.9999997, 1.0];
    ops.select(ops.zero(), ops.mul(polynomial(isa, fit, rest), power), ops.gt(ops.splat(BELOW_NORMAL), x))
}

/// Unlike the library's, it keeps its relative accuracy near zero, and needs no exponential.
#[inline(always)]
fn erf<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let above = [2.0500838e-6, 2.8488378e-4, 3.7656531e-3, 5.2748837e-2, 0.19040728, FRAC_2_SQRT_PI];
    let below = [3.8091734e-5, 1.1625447e-3, 1.4969288e-2, 0.11410945, 0.5020768, 1.0];
    saturating(isa, x, above, below, 3.92)
}

#[inline(always)]
fn tanh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let above = [1.3384144e-8, 2.0635716e-5, 3.4974513e-3, 0.13382682, 1.0];
    let below = [7.790189e-7, 3.288507e-4, 2.5884336e-2, 0.46716005, 1.0];
    saturating(isa, x, above, below, 9.01)
}

/// An odd function that rounds to 1 beyond `limit`. Up to there, it is `x` times a minimax ratio of polynomials in
/// `x * x`.
#[inline(always)]
fn saturating<I: Isa, const N: usize>(
    isa: I,
    x: I::F32,
    above: [f32; N],
    below: [f32; N],
    limit: f32,
) -> I::F32 {
    let ops = isa.f32();
    let square = ops.mul(x, x);
    let ratio = ops.div(polynomial(isa, above, square), polynomial(isa, below, square));
    let size = ops.mul(ops.abs(x), ratio);
    let is_one = ops.gt(ops.abs(x), ops.splat(limit));
    // A NaN fails both comparisons, and so goes through.
    let size = ops.select(ops.one(), ops.select(ops.one(), size, ops.gt(size, ops.one())), is_one);
    ops.or(size, ops.and(x, ops.splat(-0.0)))
}

/// Turns the angle by a multiple of 45 degrees, into the range where a fitted polynomial holds.
#[inline(always)]
fn atan<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let (size, one) = (ops.abs(x), ops.one());
    let (is_middle, is_steep) =
        (ops.gt(size, ops.splat(SQRT_2 - 1.0)), ops.gt(size, ops.splat(SQRT_2 + 1.0)));
    let rise = ops.select(ops.neg(one), ops.select(ops.sub(size, one), size, is_middle), is_steep);
    let run = ops.select(size, ops.select(ops.add(size, one), one, is_middle), is_steep);
    let turn =
        ops.select(ops.splat(FRAC_PI_2), ops.select(ops.splat(FRAC_PI_4), ops.zero(), is_middle), is_steep);
    let slope = ops.div(rise, run);
    let fit = [-0.06069958, 0.10590265, -0.14243, 0.19998439, -0.33333313, 1.0];
    let angle = ops.mul_add(slope, polynomial(isa, fit, ops.mul(slope, slope)), turn);
    ops.or(angle, ops.and(x, ops.splat(-0.0)))
}

/// The highest power comes first.
#[inline(always)]
fn polynomial<I: Isa, const N: usize>(isa: I, coefficients: [f32; N], x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let mut sum = ops.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = ops.mul_add(sum, x, ops.splat(coefficient));
    }
    sum
}

/// For functions that the compiler turns into one vector instruction.
#[inline(always)]
fn each_lane<I: Isa>(isa: I, x: I::F32, function: impl Fn(f32) -> f32) -> I::F32 {
    let mut lanes = x.to_array();
    for lane in 0..isa.f32().len() {
        lanes[lane] = function(lanes[lane]);
    }
    isa.f32().load(lanes.as_ref())
}

/// An odd function of a zero is that zero, sign included.
#[inline(always)]
fn keep_zero<I: Isa>(isa: I, x: I::F32, result: I::F32) -> I::F32 {
    let ops = isa.f32();
    ops.select(x, result, ops.eq(x, ops.zero()))
}
