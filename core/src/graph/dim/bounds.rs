//! Interval arithmetic, which decides the comparisons that simplification needs.

use super::Arithmetic;

/// The range of an expression. The ends of `i64` stand for no bound.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub(super) least: i64,
    pub(super) most: i64,
}

impl Bounds {
    pub(super) const ANY: Self = Self { least: i64::MIN, most: i64::MAX };
    pub(super) const LENGTH: Self = Self { least: 0, most: i64::MAX };

    pub(super) fn apply(self, operation: Arithmetic, other: Self) -> Self {
        let (a, b) = (self, other);
        match operation {
            Arithmetic::Add => {
                let add =
                    |a: i64, b: i64, open| if a == open || b == open { open } else { a.saturating_add(b) };
                Self { least: add(a.least, b.least, i64::MIN), most: add(a.most, b.most, i64::MAX) }
            }
            Arithmetic::Mul => a.corners(b, |a, b| match a.saturating_mul(b) {
                // Negating the open upper end must give the open lower end.
                product if product == -i64::MAX => i64::MIN,
                product => product,
            }),
            Arithmetic::FloorDiv if b.least < 0 => Self::ANY,
            Arithmetic::FloorDiv => {
                let divide =
                    |a, b: i64| if [i64::MIN, i64::MAX].contains(&a) { a } else { a.div_euclid(b.max(1)) };
                a.corners(b, divide)
            }
            Arithmetic::Min => Self { least: a.least.min(b.least), most: a.most.min(b.most) },
            Arithmetic::Max => Self { least: a.least.max(b.least), most: a.most.max(b.most) },
            Arithmetic::Or if a.least >= 0 => Self { least: b.least.min(1), most: a.most.max(b.most) },
            Arithmetic::Broadcast | Arithmetic::Or => {
                Self { least: a.least.min(b.least), most: a.most.max(b.most) }
            }
        }
    }

    fn corners(self, other: Self, operation: impl Fn(i64, i64) -> i64) -> Self {
        let [a, b] =
            [self.least, self.most].map(|end| [operation(end, other.least), operation(end, other.most)]);
        Self { least: a[0].min(a[1]).min(b[0]).min(b[1]), most: a[0].max(a[1]).max(b[0]).max(b[1]) }
    }
}
