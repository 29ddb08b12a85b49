//! Whether 64-bit integers can compute an expression without overflow.

use super::{Arithmetic, Dim, Expr};

/// What a length, or a product of distinct lengths, is taken not to pass. No memory holds so many elements.
const LARGEST_PRODUCT: f64 = (1u64 << 40) as f64;

/// Says that no step of a computation passes `constant + multiple * LARGEST_PRODUCT`, in either direction.
#[derive(Clone, Copy)]
struct Magnitude {
    constant: f64,
    multiple: f64,
}

impl Dim {
    /// Whether no step of computing this overflows, so that a model's wrapping arithmetic agrees with it.
    pub(crate) fn fits_64_bits(&self) -> bool {
        let is_within = |it: Magnitude| it.constant + it.multiple * LARGEST_PRODUCT < i64::MAX as f64;
        self.fixed().is_some() || Magnitude::of(self).is_some_and(is_within)
    }
}

impl Magnitude {
    fn of(dim: &Dim) -> Option<Self> {
        let (operation, operands) = match dim.expr() {
            None => return Some(Self { constant: (dim.fixed()? as f64).abs(), multiple: 0.0 }),
            Some(Expr::Apply(operation, operands)) => (*operation, operands),
            Some(_) => return Some(Self { constant: 0.0, multiple: 1.0 }),
        };
        // A power of a length counts no tensor's elements, so nothing bounds it. Factors are sorted.
        if operation == Arithmetic::Mul && operands.windows(2).any(|pair| pair[0] == pair[1]) {
            return None;
        }
        operands.iter().map(Self::of).reduce(|a, b| Some(a?.apply(operation, b?)))?
    }

    fn apply(self, operation: Arithmetic, other: Self) -> Self {
        let (a, b) = (self, other);
        match operation {
            Arithmetic::Add => Self { constant: a.constant + b.constant, multiple: a.multiple + b.multiple },
            Arithmetic::Mul => Self {
                constant: a.constant * b.constant,
                multiple: a.multiple * (b.constant + b.multiple) + a.constant * b.multiple,
            },
            // A quotient is no larger than its dividend, and the other operations pick an operand.
            Arithmetic::FloorDiv if b.multiple == 0.0 => a,
            _ => Self { constant: a.constant.max(b.constant), multiple: a.multiple.max(b.multiple) },
        }
    }
}
