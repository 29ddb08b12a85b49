//! What inference knows of one operator.

use std::sync::Arc;

use super::SMALL;
use super::site::Site;
use crate::graph::{Dim, ElemType, Fact, Shape, Type};

pub(super) type Dims = Arc<[Dim]>;

/// Gives the axes of one output, or nothing if not even its rank is known.
pub(super) type ShapeRule = fn(Site<'_>) -> Option<Dims>;

/// Gives the elements of one output, which has the given small, static shape.
pub(super) type ElementsRule = fn(Site<'_>, &[usize]) -> Option<Dims>;

/// Where the element type of an output comes from.
#[derive(Clone, Copy)]
pub(super) enum Elem {
    /// The input in this slot.
    Of(usize),
    Is(ElemType),
    /// This attribute or, if the node omits it, the other source.
    Attr(&'static str, &'static Elem),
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
pub(super) const UNKNOWN: Elem = Elem::Is(ElemType::Unknown);

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// The parts are independent, so that an unknown shape does not lose the element type.
    Tensor(Elem, ShapeRule, Option<ElementsRule>),
    /// For outputs that need not be tensors.
    Whole(fn(Site<'_>) -> Option<Fact>),
}

pub(super) fn shaped(elem: Elem, shape: ShapeRule) -> Rule {
    Rule::Tensor(elem, shape, None)
}

pub(super) fn valued(elem: Elem, shape: ShapeRule, elements: ElementsRule) -> Rule {
    Rule::Tensor(elem, shape, Some(elements))
}

impl Elem {
    #[inline]
    fn at(&self, site: Site<'_>) -> Option<ElemType> {
        match *self {
            Self::Of(slot) => Some(site.elem(slot)),
            Self::Is(elem) => Some(elem),
            Self::Attr(name, otherwise) => match site.node.attr(name) {
                Some(code) => code.int().map(ElemType::from_code),
                None => otherwise.at(site),
            },
            Self::Each(sources) => sources.get(site.output).or(sources.last())?.at(site),
            Self::By(rule) => rule(site),
        }
    }
}

impl Rule {
    #[inline]
    pub(super) fn at(&self, site: Site<'_>) -> Fact {
        let (elem, shape, elements) = match self {
            Self::Tensor(elem, shape, elements) => (elem, shape, elements),
            Self::Whole(rule) => return rule(site).unwrap_or_default(),
        };
        let elem = elem.at(site).unwrap_or(ElemType::Unknown);
        let Some(dims) = shape(site) else { return Type::Tensor(elem, Shape::Unranked).into() };
        let elements = elements.and_then(|rule| {
            // Nearly every node reads plain data, and leaves here.
            if site.node.inputs().flatten().all(|input| input.elements().is_none()) && elem != ElemType::I64 {
                return None;
            }
            let lengths = small(&dims)?;
            let elements =
                rule(site, &lengths).filter(|all| all.len() == lengths.iter().product::<usize>())?;
            elements.iter().all(|element| fits(element, elem)).then_some(elements)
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

/// What a length is taken not to pass if the model converts it to 32 bits. It leaves room for a sum.
const LONGEST_NARROW: i64 = 1 << 29;

/// Whether `elem` holds `element` exactly.
fn fits(element: &Dim, elem: ElemType) -> bool {
    let (least, most) = match elem {
        _ if *element == Dim::Unknown => return true,
        ElemType::I64 => return true,
        ElemType::I32 | ElemType::F64 => {
            let (least, most) = element.range_within(LONGEST_NARROW);
            return i32::try_from(least).is_ok() && i32::try_from(most).is_ok();
        }
        ElemType::F32 => (-(1 << 24), 1 << 24),
        ElemType::I8 | ElemType::I16 | ElemType::F16 => (-128, 127),
        ElemType::U8 | ElemType::U16 | ElemType::U32 | ElemType::U64 => (0, 255),
        ElemType::Bool => (0, 1),
        _ => return false,
    };
    least <= element.least() && element.most() <= most
}
