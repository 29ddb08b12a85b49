//! The functions, on vectors. Everything is inlined into a caller that enables the instruction set.

use std::f32::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, SQRT_2};

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, Simd, SimdUnaryOp};
use rten_vecmath as math;

use super::function::Function;

/// The elements that one turn of a loop handles: a multiple of every vector's length.
pub(super) const BLOCK: usize = 64;

/// The elements of an operand.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    next: *const f32,
    /// How far apart its blocks are.
    stride: usize,
}

impl Stream {
    pub(super) fn dense(start: *const f32) -> Self {
        Self { next: start, stride: BLOCK }
    }

    /// One block, over and over.
    pub(super) fn repeated(block: *const f32) -> Self {
        Self { next: block, stride: 0 }
    }
}

/// Writes `function` of `len` elements of `x` and `y` to `to`.
///
/// # Safety
/// All three must have `len` elements. `to` may be the same as an operand, but not otherwise overlap it.
#[inline(always)]
pub(super) unsafe fn apply<I: Isa>(
    isa: I,
    function: Function,
    x: Stream,
    y: Stream,
    to: *mut f32,
    len: usize,
) {
    let ops = isa.f32();
    let (zero, one) = (ops.zero(), ops.one());
    macro_rules! map {
        (|$x:ident, $y:pat_param| $body:expr) => {
            // SAFETY: the caller's promise.
            unsafe {
                map(
                    isa,
                    x,
                    y,
                    to,
                    len,
                    #[inline(always)]
                    |$x, $y| $body,
                )
            }
        };
    }
    match function {
        Function::Add => map!(|x, y| ops.add(x, y)),
        Function::Sub => map!(|x, y| ops.sub(x, y)),
        Function::Mul => map!(|x, y| ops.mul(x, y)),
        Function::Div => map!(|x, y| ops.div(x, y)),
        Function::Min => map!(|x, y| ops.select(ops.select(y, x, ops.gt(x, y)), y, ops.eq(y, y))),
        Function::Max => map!(|x, y| ops.select(ops.select(y, x, ops.gt(y, x)), y, ops.eq(y, y))),
        Function::AtLeast => map!(|x, y| ops.select(y, x, ops.gt(y, x))),
        Function::AtMost => map!(|x, y| ops.select(y, x, ops.gt(x, y))),
        Function::Above => map!(|x, y| ops.select(x, zero, ops.gt(x, y))),
        Function::Leaky => map!(|x, y| ops.select(x, ops.mul(x, y), ops.ge(x, zero))),
        Function::Elu => {
            map!(|x, y| ops.select(x, ops.mul(y, ops.sub(math::Exp::apply(isa, x), one)), ops.ge(x, zero)))
        }
        Function::Copy => map!(|x, _| x),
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
        Function::Exp => map!(|x, _| math::Exp::apply(isa, x)),
        Function::Log => map!(|x, _| math::Ln::apply(isa, x)),
        Function::Sin => map!(|x, _| keep_zero(isa, x, math::Sin::apply(isa, x))),
        Function::Cos => map!(|x, _| math::Cos::apply(isa, x)),
        Function::Tanh => map!(|x, _| keep_zero(isa, x, math::Tanh::apply(isa, x))),
        Function::Atan => map!(|x, _| atan(isa, x)),
        Function::Erf => map!(|x, _| erf(isa, x)),
        Function::Sigmoid => map!(|x, _| math::Sigmoid {}.eval(isa, x)),
        Function::Softplus => map!(|x, _| math::Softplus {}.eval(isa, x)),
        Function::Scalar(function) => {
            for index in 0..len {
                let at = |stream: Stream| index / BLOCK * stream.stride + index % BLOCK;
                // SAFETY: the caller's promise.
                unsafe { *to.add(index) = function.apply(*x.next.add(at(x)), *y.next.add(at(y))) };
            }
        }
    }
}

/// # Safety
/// As for [`apply`].
#[inline(always)]
unsafe fn map<I: Isa>(
    isa: I,
    mut x: Stream,
    mut y: Stream,
    mut to: *mut f32,
    len: usize,
    function: impl Fn(I::F32, I::F32) -> I::F32,
) {
    let ops = isa.f32();
    // SAFETY: whole blocks lie within `len`, and the mask covers the rest.
    unsafe {
        for _ in 0..len / BLOCK {
            for vector in 0..BLOCK / ops.len() {
                let at = vector * ops.len();
                ops.store_ptr(
                    function(ops.load_ptr(x.next.add(at)), ops.load_ptr(y.next.add(at))),
                    to.add(at),
                );
            }
            (x.next, y.next, to) = (x.next.add(x.stride), y.next.add(y.stride), to.add(BLOCK));
        }
        let mut at = 0;
        while at < len % BLOCK {
            let mask = ops.first_n_mask(ops.len().min(len % BLOCK - at));
            let (x, y) = (ops.load_ptr_mask(x.next.add(at), mask), ops.load_ptr_mask(y.next.add(at), mask));
            ops.store_ptr_mask(function(x, y), to.add(at), mask);
            at += ops.len();
        }
    }
}

/// # Safety
/// `to` must have room for `len` elements, rounded up to whole vectors.
#[inline(always)]
pub(super) unsafe fn fill<I: Isa>(isa: I, value: f32, to: *mut f32, len: usize) {
    let ops = isa.f32();
    for vector in 0..len.div_ceil(ops.len()) {
        // SAFETY: the caller's promise.
        unsafe { ops.store_ptr(ops.splat(value), to.add(vector * ops.len())) };
    }
}

/// # Safety
/// `from` must have `len` elements, and `to` be as for [`fill`].
#[inline(always)]
pub(super) unsafe fn copy<I: Isa>(isa: I, from: *const f32, to: *mut f32, len: usize) {
    let ops = isa.f32();
    for vector in 0..len.div_ceil(ops.len()) {
        let at = vector * ops.len();
        let mask = ops.first_n_mask(ops.len().min(len - at));
        // SAFETY: the caller's promise.
        unsafe { ops.store_ptr(ops.load_ptr_mask(from.add(at), mask), to.add(at)) };
    }
}

/// A minimax fit of `erf(x) / x` by a ratio of polynomials in `x * x`. Unlike the library's, it keeps its
/// relative accuracy near zero, and needs no exponential.
#[inline(always)]
fn erf<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    const ROUNDS_TO_ONE: f32 = 3.92;
    let ops = isa.f32();
    let square = ops.mul(x, x);
    let above = [2.0500838e-6, 2.8488378e-4, 3.7656531e-3, 5.2748837e-2, 0.19040728, FRAC_2_SQRT_PI];
    let below = [3.8091734e-5, 1.1625447e-3, 1.4969288e-2, 0.11410945, 0.5020768, 1.0];
    let ratio = ops.div(polynomial(isa, above, square), polynomial(isa, below, square));
    let size = ops.min(ops.mul(ops.abs(x), ratio), ops.one());
    let size = ops.select(ops.one(), size, ops.gt(ops.abs(x), ops.splat(ROUNDS_TO_ONE)));
    ops.select(ops.or(size, ops.and(x, ops.splat(-0.0))), x, ops.eq(x, x))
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
fn polynomial<I: Isa>(isa: I, coefficients: [f32; 6], x: I::F32) -> I::F32 {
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
