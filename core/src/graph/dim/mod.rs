//! The length of one axis: a number, or an expression over symbols.

mod algebra;
mod bounds;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bounds::Bounds;
use smol_str::SmolStr;

/// The length of one axis of a tensor, or an integer computed from such lengths.
///
/// Arithmetic on references simplifies as it goes. Its result is [`Dim::Unknown`] where an operand is,
/// where a number overflows, and where an expression would pass [`Symbolic::MAX_SIZE`].
///
/// ```
/// use subgraft::graph::Dim;
///
/// let seq = Dim::named("seq");
/// assert_eq!((&(&seq * 6) + 5).floor_div(&3.into()).to_string(), "2*seq + 1");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dim {
    /// The same in every run.
    Fixed(i64),
    /// Known only at run time, but equal wherever it appears.
    Symbolic(Symbolic),
    /// Nothing is known. Two unknown lengths need not be equal.
    Unknown,
}

/// A simplified expression that holds at least one symbol.
#[derive(Clone)]
pub struct Symbolic(Arc<Inner>);

struct Inner {
    expr: Expr,
    size: usize,
    /// Not part of the identity: one copy of an expression may know more than another.
    bounds: Bounds,
}

/// The outermost step of a [`Symbolic`]. Symbols are never negative.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Expr {
    /// A symbol that the model names.
    Named(SmolStr),
    /// A symbol that inference made, for a length that has no name or depends on data. Written `$3`.
    Fresh(u32),
    /// An operation, folded from the left over two or more operands, none of them unknown.
    Apply(Arithmetic, Box<[Dim]>),
}

/// An operation on two integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arithmetic {
    /// `a + b`.
    Add,
    /// `a * b`.
    Mul,
    /// `a / b`, rounded down. `a` may be negative.
    FloorDiv,
    /// The smaller.
    Min,
    /// The larger.
    Max,
    /// `b` if `a` is 1, and otherwise `a`. Unlike `Max`, it gives 0 for 0 and 1.
    Broadcast,
    /// `b` if `a` is 0, and otherwise `a`, as in the target of a `Reshape`.
    Or,
}

impl Dim {
    /// The symbolic length called `name`.
    pub fn named(name: &str) -> Self {
        Self::symbol(Expr::Named(name.into()))
    }

    pub(crate) fn fresh(number: u32) -> Self {
        Self::symbol(Expr::Fresh(number))
    }

    fn symbol(expr: Expr) -> Self {
        Self::Symbolic(Symbolic(Arc::new(Inner { expr, size: 1, bounds: Bounds::LENGTH })))
    }

    /// The expression as it is given, with no simplification.
    pub(crate) fn apply(operation: Arithmetic, operands: Vec<Self>) -> Self {
        if let [only] = &operands[..] {
            return only.clone();
        }
        let size = operands.iter().fold(1, |size, operand| match operand {
            Self::Fixed(_) => size + 1,
            Self::Symbolic(symbolic) => size + symbolic.0.size,
            Self::Unknown => size + Symbolic::MAX_SIZE,
        });
        match operands.iter().map(Self::bounds).reduce(|a, b| a.apply(operation, b)) {
            Some(bounds) if size <= Symbolic::MAX_SIZE => {
                let expr = Expr::Apply(operation, operands.into());
                Self::Symbolic(Symbolic(Arc::new(Inner { expr, size, bounds })))
            }
            _ => Self::Unknown,
        }
    }

    /// The length, if it is the same in every run.
    #[inline]
    pub fn fixed(&self) -> Option<i64> {
        match self {
            Self::Fixed(length) => Some(*length),
            _ => None,
        }
    }

    /// The outermost step, if this is symbolic.
    pub fn expr(&self) -> Option<&Expr> {
        if let Self::Symbolic(symbolic) = self { Some(symbolic.expr()) } else { None }
    }

    /// Whether `test` holds for any symbol in the expression.
    pub(crate) fn any_symbol(&self, test: &mut impl FnMut(&Symbolic) -> bool) -> bool {
        let Self::Symbolic(symbolic) = self else { return false };
        match symbolic.expr() {
            Expr::Apply(_, operands) => operands.iter().any(|operand| operand.any_symbol(test)),
            _ => test(symbolic),
        }
    }

    /// The number that this stands for, given each symbol's. It saturates, and division by zero gives 0.
    pub fn evaluate(&self, symbol: &impl Fn(&Symbolic) -> Option<i64>) -> Option<i64> {
        let Self::Symbolic(symbolic) = self else { return self.fixed() };
        let Expr::Apply(operation, operands) = symbolic.expr() else { return symbol(symbolic) };
        let numbers = operands.iter().map(|operand| operand.evaluate(symbol));
        numbers.reduce(|a, b| Some(operation.saturating(a?, b?)))?
    }

    /// The same expression, known not to be negative because a tensor has it as a length.
    pub(crate) fn as_length(&self) -> Self {
        match self {
            Self::Fixed(..0) => Self::Unknown,
            Self::Symbolic(Symbolic(inner)) if inner.bounds.least < 0 => {
                let bounds = Bounds { least: 0, most: inner.bounds.most.max(0) };
                Self::Symbolic(Symbolic(Arc::new(Inner { expr: inner.expr.clone(), bounds, ..**inner })))
            }
            _ => self.clone(),
        }
    }

    /// Whether two equal lists know the same of each expression in them, at any depth.
    #[inline]
    pub(super) fn have_same_bounds(ours: &[Self], theirs: &[Self]) -> bool {
        ours.iter().zip(theirs).all(|(a, b)| match (a.expr(), b.expr()) {
            (Some(Expr::Apply(_, ours)), Some(Expr::Apply(_, theirs)))
                if !std::ptr::eq(&**ours, &**theirs) =>
            {
                a.bounds() == b.bounds() && Self::have_same_bounds(ours, theirs)
            }
            _ => true,
        })
    }

    /// A number that this is never below; `i64::MIN` if none is known.
    #[inline]
    pub(crate) fn least(&self) -> i64 {
        self.bounds().least
    }

    /// A number that this is never above; `i64::MAX` if none is known.
    pub(crate) fn most(&self) -> i64 {
        self.bounds().most
    }

    /// Numbers that this is never below and never above, while no symbol passes `longest`.
    pub(crate) fn range_within(&self, longest: i64) -> (i64, i64) {
        let Bounds { least, most } = self.bounds_within(longest);
        (least, most)
    }

    fn bounds_within(&self, longest: i64) -> Bounds {
        match self.expr() {
            None => self.bounds(),
            Some(Expr::Apply(operation, operands)) => {
                let bounds = operands.iter().map(|operand| operand.bounds_within(longest));
                bounds.reduce(|a, b| a.apply(*operation, b)).unwrap_or(Bounds::ANY)
            }
            Some(_) => Bounds { least: 0, most: longest },
        }
    }

    #[inline]
    fn bounds(&self) -> Bounds {
        match self {
            &Self::Fixed(number) => Bounds { least: number, most: number },
            Self::Symbolic(symbolic) => symbolic.0.bounds,
            Self::Unknown => Bounds::ANY,
        }
    }

    /// The operands, if the outermost step is `operation`, and otherwise the whole.
    fn parts(&self, operation: Arithmetic) -> &[Self] {
        match self.expr() {
            Some(Expr::Apply(outermost, operands)) if *outermost == operation => operands,
            _ => std::slice::from_ref(self),
        }
    }
}

impl Symbolic {
    /// The most operations, symbols and numbers that one expression holds.
    pub const MAX_SIZE: usize = 64;

    /// The outermost step.
    pub fn expr(&self) -> &Expr {
        &self.0.expr
    }

    /// The name, if this is just a named symbol.
    pub fn name(&self) -> Option<&str> {
        if let Expr::Named(name) = self.expr() { Some(name) } else { None }
    }
}

impl Arithmetic {
    fn saturating(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.saturating_add(b),
            Self::Mul => a.saturating_mul(b),
            Self::FloorDiv if b == 0 => 0,
            Self::FloorDiv => a.saturating_div(b) - i64::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Broadcast if a == 1 => b,
            Self::Or if a == 0 => b,
            Self::Broadcast | Self::Or => a,
        }
    }
}

impl PartialEq for Symbolic {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.expr() == other.expr()
    }
}

impl Eq for Symbolic {}

impl PartialOrd for Symbolic {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Symbolic {
    fn cmp(&self, other: &Self) -> Ordering {
        self.expr().cmp(other.expr())
    }
}

impl Hash for Symbolic {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr().hash(state);
    }
}

impl From<i64> for Dim {
    fn from(length: i64) -> Self {
        Self::Fixed(length)
    }
}

impl fmt::Debug for Symbolic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl fmt::Display for Symbolic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operation, operands) = match self.expr() {
            Expr::Named(name) => return f.write_str(name),
            Expr::Fresh(number) => return write!(f, "${number}"),
            Expr::Apply(operation, operands) => (operation, operands),
        };
        let (open, separator, close) = match operation {
            Arithmetic::Add => ("", " + ", ""),
            Arithmetic::Mul => ("", "*", ""),
            Arithmetic::FloorDiv => ("div(", ", ", ")"),
            Arithmetic::Min => ("min(", ", ", ")"),
            Arithmetic::Max => ("max(", ", ", ")"),
            Arithmetic::Broadcast => ("broadcast(", ", ", ")"),
            Arithmetic::Or => ("or(", ", ", ")"),
        };
        let operands: Vec<_> = operands.iter().map(Dim::to_string).collect();
        write!(f, "{open}{}{close}", operands.join(separator).replace(" + -", " - "))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => length.fmt(f),
            Self::Symbolic(symbolic) => symbolic.fmt(f),
            Self::Unknown => f.write_str("?"),
        }
    }
}
