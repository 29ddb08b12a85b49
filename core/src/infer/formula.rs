//! What inference knows of one operator.

use std::sync::Arc;

use super::SMALL;
use super::site::Site;
use crate::graph::{Dim, ElemType, Fact, Shape, Type};

pub(super) type Dims = Arc<[Dim]>;

/// Gives the axes of one output, or nothing if not even its rank is known.
pub(super) type ShapeFormula = fn(Site<'_>) -> Option<Dims>;

/// Gives the elements of one output, which has the given small, static shape.
pub(super) type ElementsFormula = fn(Site<'_>, &[usize]) -> Option<Dims>;

/// Where the element type of an output comes from.
#[derive(Clone, Copy)]
pub(super) enum Elem {
    /// The input in this slot.
    Of(usize),
    Is(ElemType),
    /// The attribute of this name.
    Attr(&'static str),
    /// One source for each output. The last also serves those after it.
    Each(&'static [Elem]),
    By(fn(Site<'_>) -> Option<ElemType>),
}

pub(super) const SAME: Elem = Elem::Of(0);
pub(super) const BOOL: Elem = Elem::Is(ElemType::Bool);
pub(super) const F32: Elem = Elem::Is(ElemType::F32);
pub(super) const I32: Elem = Elem::Is(ElemType::I32);
pub(super) const I64: Elem = Elem::Is(ElemType::I64);
pub(super) const U8: Elem = Elem::Is(ElemType::U8);

#[derive(Clone, Copy)]
pub(super) enum Formula {
    /// The parts are independent, so that an unknown shape does not lose the element type.
    Tensor(Elem, ShapeFormula, Option<ElementsFormula>),
    /// For outputs that need not be tensors.
    Whole(fn(Site<'_>) -> Option<Fact>),
}

pub(super) fn shaped(elem: Elem, shape: ShapeFormula) -> Formula {
    Formula::Tensor(elem, shape, None)
}

pub(super) fn valued(elem: Elem, shape: ShapeFormula, elements: ElementsFormula) -> Formula {
    Formula::Tensor(elem, shape, Some(elements))
}

impl Elem {
    #[inline]
    fn at(&self, site: Site<'_>) -> Option<ElemType> {
        match *self {
            Self::Of(slot) => Some(site.elem(slot)),
            Self::Is(elem) => Some(elem),
            Self::Attr(name) => site.int(name).map(ElemType::from_code),
            Self::Each(sources) => sources.get(site.output).or(sources.last())?.at(site),
            Self::By(formula) => formula(site),
        }
    }
}

impl Formula {
    #[inline]
    pub(super) fn at(&self, site: Site<'_>) -> Fact {
        let (elem, shape, elements) = match self {
            Self::Tensor(elem, shape, elements) => (elem, shape, elements),
            Self::Whole(formula) => return formula(site).unwrap_or_default(),
        };
        let elem = elem.at(site).unwrap_or(ElemType::Unknown);
        let Some(dims) = shape(site) else { return Type::Tensor(elem, Shape::Unranked).into() };
        let elements = elements.and_then(|formula| {
            // Nearly every node reads plain data, and leaves here.
            if site.node.inputs().flatten().all(|input| input.elements().is_none()) && elem != ElemType::I64 {
                return None;
            }
            let lengths = small(&dims)?;
            let elements =
                formula(site, &lengths).filter(|all| all.len() == lengths.iter().product::<usize>())?;
            stored(elements, elem)
        });
        Fact { ty: Type::Tensor(elem, Shape::Ranked(dims)), elements }
    }
}

/// The lengths of a static shape with few elements.
pub(super) fn small(dims: &[Dim]) -> Option<Vec<usize>> {
    let length = |dim: &Dim| usize::try_from(dim.fixed()?).ok();
    let count = dims.iter().try_fold(1usize, |count, dim| count.checked_mul(length(dim)?.max(1)))?;
    if count <= SMALL { dims.iter().map(length).collect() } else { None }
}

/// What remains known of `elements` in a tensor of `elem`, which may wrap or round them.
fn stored(elements: Dims, elem: ElemType) -> Option<Dims> {
    let (least, most) = match elem {
        ElemType::I64 => (i64::MIN, i64::MAX),
        ElemType::I32 | ElemType::F64 => (i32::MIN.into(), i32::MAX.into()),
        ElemType::F32 => (-(1 << 24), 1 << 24),
        ElemType::I8 | ElemType::I16 | ElemType::F16 => (-128, 127),
        ElemType::U8 | ElemType::U16 | ElemType::U32 | ElemType::U64 => (0, 255),
        ElemType::Bool => (0, 1),
        _ => return None,
    };
    let fits = |element: &Dim| least <= element.least() && element.most() <= most && element.fits_64_bits();
    if elements.iter().all(fits) {
        return Some(elements);
    }
    // An unknown element is still an integer, which times 0 is 0. An unknown float may be infinite.
    let kept = elements.iter().map(|element| if fits(element) { element.clone() } else { Dim::Unknown });
    (!is_float(elem)).then(|| kept.collect())
}

/// Whether `elem` is one of the floats whose elements are tracked, while they are small whole numbers.
pub(crate) fn is_float(elem: ElemType) -> bool {
    matches!(elem, ElemType::F16 | ElemType::F32 | ElemType::F64)
}
