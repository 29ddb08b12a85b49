//! The functions that operators are made of.

use serde::{Deserialize, Serialize};

/// A function of two numbers, `x` and `y`. Those of one number ignore `y`.
///
/// Compiled models hold these names, so a new meaning needs a new name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Function {
    Add,
    Sub,
    Mul,
    Div,
    /// The lesser, or NaN if either is.
    Min,
    /// The greater, or NaN if either is.
    Max,
    /// `y` if `x < y`, else `x`.
    AtLeast,
    /// `y` if `x > y`, else `x`.
    AtMost,
    /// `x` if `x > y`, else 0.
    Above,
    /// `x` if `x >= 0`, else `x * y`.
    Leaky,
    /// `x` if `x >= 0`, else `y * (exp(x) - 1)`.
    Elu,
    /// `exp(x - y)` for `x <= y`, and 0 where that is not a normal number.
    DecayFrom,
    /// `y` if `x` is NaN, else `x`.
    UnlessNan,
    /// `x` where the mask `y` is set, else no bits. A mask has all bits set or none.
    If,
    /// `x` where the mask `y` is clear, else no bits.
    Unless,
    /// The bits of both.
    Merge,
    /// A mask.
    IsNan,
    Copy,
    Reciprocal,
    Abs,
    Neg,
    Sign,
    Floor,
    Ceil,
    Round,
    Sqrt,
    /// `pow(x, 0.5)`, which differs from a square root at -0 and at minus infinity.
    HalfPower,
    Exp,
    Log,
    Sin,
    Cos,
    Atan,
    Tanh,
    Erf,
    Gelu,
    Sigmoid,
    Softplus,
    Scalar(ScalarFunction),
}

/// A function that has no vector form.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum ScalarFunction {
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atanh,
    Cosh,
    Pow,
    Sinh,
    Tan,
}

/// A function of a row of numbers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Reduction {
    Sum,
    Mean,
    SumSquare,
    MeanSquare,
    /// The greatest, or NaN if any is.
    Max,
    /// The greatest, or anything if any is NaN.
    Peak,
}

impl Reduction {
    /// The result for an empty row.
    pub(super) fn neutral(self) -> f32 {
        if matches!(self, Self::Max | Self::Peak) { f32::NEG_INFINITY } else { 0.0 }
    }
}

impl Function {
    pub(super) fn is_unary(self) -> bool {
        use Function::*;
        let is_arithmetic = matches!(self, Add | Sub | Mul | Div | DecayFrom | Scalar(ScalarFunction::Pow));
        let is_choice = matches!(self, Min | Max | AtLeast | AtMost | Above | Leaky | Elu | UnlessNan);
        !(is_arithmetic || is_choice || matches!(self, If | Unless | Merge))
    }

    /// Roughly how many additions take as long.
    pub(super) fn cost(self) -> usize {
        use Function::*;
        match self {
            Scalar(_) => 128,
            Elu | Exp | DecayFrom | Gelu | Log | Sin | Cos | Atan | Tanh | Erf | Sigmoid | Softplus => 8,
            Div | Reciprocal | Sqrt | HalfPower => 3,
            _ => 1,
        }
    }
}

impl ScalarFunction {
    pub(super) fn apply(self, x: f32, y: f32) -> f32 {
        match self {
            Self::Acos => x.acos(),
            // In `f32`, the standard library's inverse hyperbolic functions overflow or lose digits.
            Self::Acosh => f64::from(x).acosh() as f32,
            Self::Asin => x.asin(),
            Self::Asinh => f64::from(x).asinh() as f32,
            Self::Atanh => f64::from(x).atanh() as f32,
            Self::Cosh => x.cosh(),
            Self::Pow => x.powf(y),
            Self::Sinh => x.sinh(),
            Self::Tan => x.tan(),
        }
    }
}
