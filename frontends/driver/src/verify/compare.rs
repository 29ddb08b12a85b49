//! How far an array is from the reference's.

use half::{bf16, f16};
use subgraft::HookError;
use subgraft::graph::ElemType;
use subgraft::runtime::{Array, ArrayView, Strings, items};

use crate::words::describe;

/// The largest [error](Difference::error) that passes by default, for floats of 32 bits or more. Those of
/// 16 bits get eight steps of their own precision. All other types must be equal.
pub const TOLERANCE: f64 = 3e-4;

/// Fast approximations, such as of the sigmoid's tails, bound only their absolute error.
const LEAST_SCALE: f64 = 0.01;

/// A cut rounds in many places, and a nudge of the inputs in one. So it may move an output this much more.
const SENSITIVITY_MARGIN: f64 = 16.0;

/// How an array differs from the reference's by more than the tolerance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The largest `|got - expected| / (|expected| + scale)` of any element. `scale` is the lower quartile
    /// of the reference's finite magnitudes other than zero, and at least 0.01. The error is infinite for
    /// another type or shape, for unequal integers, and for a NaN or infinity that the other side lacks.
    pub error: f64,
    /// Where it differs most, and how, in words.
    pub detail: String,
    /// For an output of the model, the error that a change of the inputs' last bits gives in the original,
    /// if that is about as large. The difference is then no fault.
    pub sensitivity: Option<f64>,
    /// The share of the elements that differ. It is infinite for another type or shape.
    share: f64,
}

/// The largest error, if it is within the tolerance.
type Comparison = Result<f64, Difference>;

pub(crate) fn compare(
    got: &Array,
    expected: &Array,
    tolerance: Option<f64>,
) -> Result<Comparison, HookError> {
    arrays(got, expected, &|default| tolerance.unwrap_or(default))
}

/// The error of `moved`, if it is about as far from `unmoved` as `difference` says, in about as many elements.
pub(super) fn movement_like(
    difference: &Difference,
    moved: &Array,
    unmoved: &Array,
    tolerance: Option<f64>,
) -> Option<f64> {
    let finer = |default| tolerance.unwrap_or(default) / SENSITIVITY_MARGIN;
    let movement = arrays(moved, unmoved, &finer).ok()?.err()?;
    let is_as_far = movement.error * SENSITIVITY_MARGIN >= difference.error;
    let is_as_wide = movement.share * SENSITIVITY_MARGIN >= difference.share;
    (is_as_far && is_as_wide).then_some(movement.error)
}

/// The largest error that passes, given the default of a float type.
type Tolerance<'a> = &'a dyn Fn(f64) -> f64;

fn arrays(got: &Array, expected: &Array, tolerance: Tolerance<'_>) -> Result<Comparison, HookError> {
    let (got, expected) = (got.view()?, expected.view()?);
    if describe(got) != describe(expected) {
        return Ok(unlike(format!("it is {}, not {}", describe(got), describe(expected))));
    }
    let Some((got, expected)) = got.opaque().zip(expected.opaque()) else {
        return Ok(tensors(got, expected, tolerance));
    };
    if let Some((got, expected)) = got.downcast_ref::<Strings>().zip(expected.downcast_ref::<Strings>()) {
        let unequal = got.elements.iter().zip(&expected.elements).find(|(got, expected)| got != expected);
        return Ok(
            unequal.map_or(Ok(0.0), |(got, expected)| unlike(format!("it has {got:?}, not {expected:?}")))
        );
    }
    let (got, expected) = (items(got)?, items(expected)?);
    if got.len() != expected.len() {
        return Ok(unlike(format!("it has {} items, not {}", got.len(), expected.len())));
    }
    let mut worst = Ok(0.0);
    for (got, expected) in got.iter().zip(&expected) {
        let item = arrays(got, expected, tolerance)?;
        worst = worst.and_then(|worst: f64| Ok(worst.max(item?)));
    }
    Ok(worst)
}

fn unlike(detail: String) -> Comparison {
    Err(Difference { error: f64::INFINITY, detail, sensitivity: None, share: f64::INFINITY })
}

fn tensors(got: ArrayView<'_>, expected: ArrayView<'_>, tolerance: Tolerance<'_>) -> Comparison {
    if got.bytes() == expected.bytes() {
        return Ok(0.0);
    }
    let wide = tolerance(TOLERANCE);
    let narrow = |epsilon: f64| tolerance(8.0 * epsilon);
    match got.elem() {
        ElemType::F32 | ElemType::Complex64 => floats(got, expected, wide, |x| f32::from_ne_bytes(x).into()),
        ElemType::F64 | ElemType::Complex128 => floats(got, expected, wide, f64::from_ne_bytes),
        ElemType::F16 => floats(got, expected, narrow(f16::EPSILON.into()), |x| f16::from_ne_bytes(x).into()),
        ElemType::BF16 => {
            floats(got, expected, narrow(bf16::EPSILON.into()), |x| bf16::from_ne_bytes(x).into())
        }
        _ => exactly(got, expected),
    }
}

fn exactly(got: ArrayView<'_>, expected: ArrayView<'_>) -> Comparison {
    let width = got.elem().bits().unwrap_or(8) as usize;
    let count = got.dims().iter().product::<i64>() as usize;
    let bytes = got.bytes().iter().zip(expected.bytes()).enumerate();
    let first_unequal_bit = |(at, (a, b)): (usize, (&u8, &u8))| at * 8 + (a ^ b).trailing_zeros() as usize;
    let bits = bytes.filter(|(_, (a, b))| a != b).map(first_unequal_bit);
    // What follows the last element of a packed type is padding.
    let mut unequal: Vec<_> = bits.map(|bit| bit / width).filter(|&element| element < count).collect();
    unequal.dedup();
    let Some(&first) = unequal.first() else { return Ok(0.0) };
    Err(Difference {
        error: f64::INFINITY,
        detail: format!("element {:?} is not equal", coordinates(first, got.dims())),
        sensitivity: None,
        share: unequal.len() as f64 / count as f64,
    })
}

fn floats<const N: usize>(
    got: ArrayView<'_>,
    expected: ArrayView<'_>,
    tolerance: f64,
    decode: fn([u8; N]) -> f64,
) -> Comparison {
    let [gots, expecteds] =
        [got, expected].map(|array| array.bytes().as_chunks().0.iter().copied().map(decode));
    let scale = scale(expecteds.clone());
    let pairs = gots.zip(expecteds).enumerate().map(|(at, (a, b))| (error(a, b, scale), at, a, b));
    let beyond = pairs.clone().filter(|&(error, ..)| error > tolerance).count();
    let count = pairs.len();
    match pairs.reduce(|worst, pair| if pair.0 > worst.0 { pair } else { worst }) {
        Some((error, at, a, b)) if beyond > 0 => {
            let at = coordinates(at * N * 8 / got.elem().bits().unwrap_or(8) as usize, got.dims());
            let detail = format!(
                "element {at:?} is {a:.6e}, not {b:.6e}; {beyond} of {count} are beyond the tolerance"
            );
            Err(Difference { error, detail, sensitivity: None, share: beyond as f64 / count as f64 })
        }
        worst => Ok(worst.map_or(0.0, |(error, ..)| error)),
    }
}

/// The size of the terms whose cancellation leaves an element near zero. A mean would let the huge numbers
/// of an attention mask excuse every error.
fn scale(expected: impl Iterator<Item = f64>) -> f64 {
    let mut sizes: Vec<_> = expected.map(|x| x.abs() as f32).filter(|x| x.is_normal()).collect();
    let quartile = sizes.len() / 4;
    let typical = (!sizes.is_empty()).then(|| *sizes.select_nth_unstable_by(quartile, f32::total_cmp).1);
    f64::from(typical.unwrap_or(0.0)).max(LEAST_SCALE)
}

fn error(got: f64, expected: f64, scale: f64) -> f64 {
    if got == expected || (got.is_nan() && expected.is_nan()) {
        0.0
    } else if got.is_finite() && expected.is_finite() {
        (got - expected).abs() / (expected.abs() + scale)
    } else {
        f64::INFINITY
    }
}

fn coordinates(mut position: usize, dims: &[i64]) -> Vec<usize> {
    let mut coordinates = vec![0; dims.len()];
    for (coordinate, &dim) in coordinates.iter_mut().zip(dims).rev() {
        (*coordinate, position) = (position % dim as usize, position / dim as usize);
    }
    coordinates
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(got: &[f32], expected: &[f32]) -> bool {
        let array = |elements: &[f32]| Array::new(&[elements.len() as i64], elements).unwrap();
        compare(&array(got), &array(expected), None).unwrap().is_ok()
    }

    #[test]
    fn rounding_passes_and_mistakes_do_not() {
        let (nan, inf, mask) = (f32::NAN, f32::INFINITY, f32::MIN);
        assert!(agree(&[-nan, inf, -0.0, 1.00001], &[nan, inf, 0.0, 1.0]));
        assert!(agree(&[1e4, 2e4, 3e4, 4e4, 0.1], &[1e4, 2e4, 3e4, 4e4, 0.0]), "cancellation");
        assert!(!agree(&[1.001], &[1.0]));
        assert!(!agree(&[nan], &[1.0]) && !agree(&[1.0], &[nan]));
        assert!(!agree(&[-inf], &[inf]) && !agree(&[f32::MAX], &[inf]));
        assert!(!agree(&[mask, mask, 2.0], &[mask, mask, 1.0]), "a mask excuses nothing");
        assert!(!agree(&[1.0], &[1.0, 1.0]));
    }

    #[test]
    fn integers_must_be_equal() {
        let array = |last: i64| Array::new(&[2, 2], &[1, 2, 3, last]).unwrap();
        let difference = compare(&array(1 << 60), &array((1 << 60) + 1), Some(1.0)).unwrap().unwrap_err();
        assert_eq!(difference.detail, "element [1, 1] is not equal");
    }
}
