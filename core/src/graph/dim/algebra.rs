//! Arithmetic on lengths. Sums and products are kept as sorted polynomials, so that equal ones compare
//! equal. Every rule holds for symbols of 0 and 1 too.

use std::ops::{Add, Mul, Sub};

use super::Arithmetic::{self, Broadcast, FloorDiv, Max, Min, Or};
use super::Dim::{self, Fixed, Unknown};

/// A coefficient times sorted factors, none of them a number, a sum or a product.
#[derive(Clone)]
struct Term {
    coefficient: i64,
    factors: Vec<Dim>,
}

fn terms(dim: &Dim) -> impl Iterator<Item = Term> {
    dim.parts(Arithmetic::Add).iter().map(|term| match term.parts(Arithmetic::Mul) {
        [Fixed(coefficient), factors @ ..] => Term { coefficient: *coefficient, factors: factors.to_vec() },
        factors => Term { coefficient: 1, factors: factors.to_vec() },
    })
}

/// The sum of `terms`, where `None` is a term that overflowed.
fn polynomial(terms: impl IntoIterator<Item = Option<Term>>) -> Dim {
    let Some(mut terms) = terms.into_iter().collect::<Option<Vec<_>>>() else { return Unknown };
    terms.sort_by(|a, b| b.factors.len().cmp(&a.factors.len()).then_with(|| a.factors.cmp(&b.factors)));
    let mut sum = Vec::new();
    for like in terms.chunk_by(|a, b| a.factors == b.factors) {
        let factors = &like[0].factors;
        match like.iter().try_fold(0i64, |total, term| total.checked_add(term.coefficient)) {
            None => return Unknown,
            Some(0) => {}
            Some(coefficient) => {
                let number = (coefficient != 1 || factors.is_empty()).then_some(Fixed(coefficient));
                let operands = number.into_iter().chain(factors.iter().cloned()).collect();
                sum.push(Dim::apply(Arithmetic::Mul, operands));
            }
        }
    }
    if sum.is_empty() { Fixed(0) } else { Dim::apply(Arithmetic::Add, sum) }
}

impl Term {
    fn times(&self, other: &Self) -> Option<Self> {
        let mut factors = [&self.factors[..], &other.factors].concat();
        factors.sort();
        Some(Self { coefficient: self.coefficient.checked_mul(other.coefficient)?, factors })
    }

    /// The quotient, if the division is exact.
    fn over(mut self, divisor: &Self) -> Option<Self> {
        for factor in &divisor.factors {
            self.factors.remove(self.factors.iter().position(|own| own == factor)?);
        }
        let is_exact = self.coefficient.checked_rem(divisor.coefficient)? == 0;
        is_exact.then(|| Self { coefficient: self.coefficient / divisor.coefficient, ..self })
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a.rem_euclid(b)) }
}

impl Add for &Dim {
    type Output = Dim;

    fn add(self, other: Self) -> Dim {
        match (self, other) {
            (Fixed(a), Fixed(b)) => a.checked_add(*b).map_or(Unknown, Fixed),
            (Unknown, _) | (_, Unknown) => Unknown,
            (Fixed(0), dim) | (dim, Fixed(0)) => dim.clone(),
            _ => polynomial(terms(self).chain(terms(other)).map(Some)),
        }
    }
}

impl Sub for &Dim {
    type Output = Dim;

    fn sub(self, other: Self) -> Dim {
        self + &(other * -1)
    }
}

impl Mul for &Dim {
    type Output = Dim;

    fn mul(self, other: Self) -> Dim {
        match (self, other) {
            (Fixed(a), Fixed(b)) => a.checked_mul(*b).map_or(Unknown, Fixed),
            (Fixed(0), _) | (_, Fixed(0)) => Fixed(0),
            (Unknown, _) | (_, Unknown) => Unknown,
            (Fixed(1), dim) | (dim, Fixed(1)) => dim.clone(),
            _ => polynomial(terms(self).flat_map(|a| terms(other).map(move |b| a.times(&b)))),
        }
    }
}

macro_rules! with_numbers {
    ($($operation:ident::$method:ident),*) => {$(
        impl $operation<i64> for &Dim {
            type Output = Dim;

            fn $method(self, number: i64) -> Dim {
                self.$method(&Fixed(number))
            }
        }
    )*};
}

with_numbers!(Add::add, Sub::sub, Mul::mul);

impl Arithmetic {
    /// The simplified result of the operation.
    pub(crate) fn of(self, a: &Dim, b: &Dim) -> Dim {
        match self {
            Self::Add => a + b,
            Self::Mul => a * b,
            FloorDiv => a.floor_div(b),
            Min | Max => extreme(self, a, b),
            Broadcast => broadcast(a, b),
            Or => or(a, b),
        }
    }
}

impl Dim {
    /// The quotient, rounded down, in runs where `divisor` is not zero.
    pub fn floor_div(&self, divisor: &Self) -> Self {
        match (self, divisor) {
            (Unknown, _) | (_, Unknown | Fixed(0)) => Unknown,
            (_, Fixed(1)) => self.clone(),
            (_, Fixed(..0)) => (self * -1).floor_div(&(divisor * -1)),
            (Fixed(a), Fixed(b)) => Fixed(a.div_euclid(*b)),
            (_, Fixed(divisor)) => self.floor_by(*divisor),
            _ => self
                .exact_div(divisor)
                .unwrap_or_else(|| Self::apply(FloorDiv, vec![self.clone(), divisor.clone()])),
        }
    }

    /// The quotient, if `divisor` is a factor whatever the symbols are.
    pub(crate) fn exact_div(&self, divisor: &Self) -> Option<Self> {
        if *self == Unknown || *divisor == Unknown {
            return None;
        }
        let first = terms(divisor).next()?;
        let quotient = polynomial(terms(self).filter_map(|term| term.over(&first)).map(Some));
        (&quotient * divisor == *self).then_some(quotient)
    }

    fn floor_by(&self, divisor: i64) -> Self {
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for term in terms(self) {
            let quotient = term.coefficient.div_euclid(divisor);
            let remainder = term.coefficient.rem_euclid(divisor);
            if remainder != 0 && !term.factors.is_empty() {
                rest.push(term);
                continue;
            }
            rest.push(Term { coefficient: remainder, factors: Vec::new() });
            whole.push(Some(Term { coefficient: quotient, ..term }));
        }
        // The constant need not share the common factor: what it loses cannot reach the next multiple.
        let variable = rest.iter().filter(|term| !term.factors.is_empty());
        let common = variable.fold(divisor, |common, term| gcd(term.coefficient, common));
        let reduced =
            rest.into_iter().map(|term| Some(Term { coefficient: term.coefficient / common, ..term }));
        let (rest, divisor) = (polynomial(reduced), divisor / common);
        let fraction = match rest.parts(Arithmetic::Add) {
            [Fixed(_)] => Fixed(0),
            // A chain of strided convolutions stays one division.
            [first, others @ ..]
                if let [inner, by @ Fixed(1..)] = first.parts(FloorDiv)
                    && others.iter().all(|other| other.fixed().is_some()) =>
            {
                (inner + &(&(&rest - first) * by)).floor_div(&(by * divisor))
            }
            _ => Self::apply(FloorDiv, vec![rest, Fixed(divisor)]),
        };
        &polynomial(whole) + &fraction
    }

    /// Whether this is at most `other` in every run. `false` means only that there is no proof.
    pub(crate) fn is_at_most(&self, other: &Self) -> bool {
        match (self, other) {
            (Unknown, _) | (_, Unknown) => false,
            _ if self.most() <= other.least() => true,
            (Fixed(_), _) | (_, Fixed(_)) => false,
            _ => {
                let is_shared = self.parts(Min).iter().any(|part| other.parts(Max).contains(part));
                self == other || is_shared || (other - self).least() >= 0
            }
        }
    }
}

/// An operation for which order and repeats do not matter.
fn of_set(operation: Arithmetic, mut operands: Vec<Dim>) -> Dim {
    operands.sort();
    operands.dedup();
    Dim::apply(operation, operands)
}

fn extreme(operation: Arithmetic, a: &Dim, b: &Dim) -> Dim {
    let beats = |a: &Dim, b: &Dim| if operation == Min { a.is_at_most(b) } else { b.is_at_most(a) };
    if beats(a, b) {
        return a.clone();
    }
    if beats(b, a) {
        return b.clone();
    }
    let mut kept = a.parts(operation).to_vec();
    for part in b.parts(operation) {
        if !kept.iter().any(|other| beats(other, part)) {
            kept.retain(|other| !beats(part, other));
            kept.push(part.clone());
        }
    }
    of_set(operation, kept)
}

/// The length that two axes broadcast to, in runs where they can.
fn broadcast(a: &Dim, b: &Dim) -> Dim {
    // Where these forms differ from what is inside, either they are 1, or that is 0, or the run fails.
    let yields = |part: &Dim, whole: &Dim| {
        let is_within =
            |inner: &Dim| inner.parts(Broadcast).iter().all(|length| whole.parts(Broadcast).contains(length));
        matches!(part.parts(Min), [Fixed(1..), inner] if is_within(inner))
            || matches!(part.parts(Max), [Fixed(1), inner] if is_within(inner))
            || matches!(part.parts(Or), [inner, _, ..] if is_within(inner))
    };
    match (a, b) {
        _ if a == b => a.clone(),
        (Fixed(1), dim) | (dim, Fixed(1)) => dim.clone(),
        (Fixed(_), Fixed(_)) => Unknown,
        (fixed @ Fixed(_), _) | (_, fixed @ Fixed(_)) => fixed.clone(),
        _ if a.least() > 1 || yields(b, a) => a.clone(),
        _ if b.least() > 1 || yields(a, b) => b.clone(),
        _ => of_set(Broadcast, [a.parts(Broadcast), b.parts(Broadcast)].concat()),
    }
}

fn or(a: &Dim, b: &Dim) -> Dim {
    match (a, b) {
        (Fixed(0), _) => b.clone(),
        (Fixed(_) | Unknown, _) => a.clone(),
        _ if a == b || a.least() > 0 || b.exact_div(a).is_some() => a.clone(),
        _ => {
            // The first operand that is not 0 decides, so a repeat never does.
            let mut operands = a.parts(Or).to_vec();
            operands.extend(b.parts(Or).iter().filter(|part| !a.parts(Or).contains(part)).cloned());
            Dim::apply(Or, operands)
        }
    }
}
