//! The types of values. What is not known is a case of its own.

use std::sync::Arc;

use super::{Dim, ElemType};

/// What a value holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Type {
    /// Nothing is known, not even whether it is a tensor.
    #[default]
    Unknown,
    /// A tensor.
    Tensor(ElemType, Shape),
    /// Any number of values of one type.
    Sequence(Arc<Type>),
    /// One value, or none.
    Optional(Arc<Type>),
    /// A kind that the graph does not model, such as a map.
    Opaque,
}

/// The axes of a tensor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Shape {
    /// Not even the number of axes is known.
    #[default]
    Unranked,
    /// One length for each axis.
    Ranked(Arc<[Dim]>),
}

impl Type {
    /// A tensor of known rank.
    pub fn tensor<D: Into<Dim>>(elem: ElemType, dims: impl IntoIterator<Item = D>) -> Self {
        Self::Tensor(elem, Shape::Ranked(dims.into_iter().map(Into::into).collect()))
    }

    /// The element type, which is [`ElemType::Unknown`] for all but tensors.
    pub fn elem(&self) -> ElemType {
        match self {
            Self::Tensor(elem, _) => *elem,
            _ => ElemType::Unknown,
        }
    }

    /// The axes, if this is a tensor of known rank.
    pub fn dims(&self) -> Option<&[Dim]> {
        match self {
            Self::Tensor(_, Shape::Ranked(dims)) => Some(dims),
            _ => None,
        }
    }

    /// The number of axes, if this is a tensor of known rank.
    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// Whether this is a tensor with the same shape in every run.
    pub fn is_static(&self) -> bool {
        self.dims().is_some_and(|dims| dims.iter().all(|dim| dim.fixed().is_some()))
    }

    /// The length of each axis, if this [is static](Self::is_static).
    pub fn static_dims(&self) -> Option<Vec<i64>> {
        self.dims()?.iter().map(Dim::fixed).collect()
    }

    /// Whether enough is known for an input or output of a model: a tensor needs its element type and rank.
    pub(crate) fn is_declarable(&self) -> bool {
        self.innermost().elem() != ElemType::Unknown && !matches!(self, Self::Tensor(_, Shape::Unranked))
    }

    /// The type inside any sequences and optionals.
    #[inline]
    pub(crate) fn innermost(&self) -> &Self {
        let mut ty = self;
        while let Self::Sequence(item) | Self::Optional(item) = ty {
            ty = item;
        }
        ty
    }

    /// The axes of the [innermost](Self::innermost) tensor, or none.
    #[inline]
    pub(crate) fn lengths(&self) -> &[Dim] {
        self.innermost().dims().unwrap_or_default()
    }

    pub(crate) fn map_dims(&self, change: &mut impl FnMut(&Dim) -> Dim) -> Self {
        self.map_shape(|dims| Shape::Ranked(dims.iter().map(change).collect()))
    }

    /// The type with each symbolic length unknown.
    #[doc(hidden)]
    pub fn only_fixed(&self) -> Self {
        self.map_dims(&mut |dim| dim.fixed().map_or(Dim::Unknown, Dim::Fixed))
    }

    pub(crate) fn without_shape(&self) -> Self {
        self.map_shape(|_| Shape::Unranked)
    }

    fn map_shape(&self, change: impl FnOnce(&[Dim]) -> Shape) -> Self {
        match self {
            Self::Tensor(elem, Shape::Ranked(dims)) => Self::Tensor(*elem, change(dims)),
            Self::Sequence(item) => Self::Sequence(item.map_shape(change).into()),
            Self::Optional(item) => Self::Optional(item.map_shape(change).into()),
            _ => self.clone(),
        }
    }

    /// What is known of a value that has one of two types, which must agree in their elements.
    pub(crate) fn join(&self, other: &Self) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Sequence(a), Self::Sequence(b)) => Self::Sequence(a.join(b).into()),
            (Self::Optional(a), Self::Optional(b)) => Self::Optional(a.join(b).into()),
            (Self::Optional(a), b) | (b, Self::Optional(a)) => Self::Optional(a.join(b).into()),
            (Self::Tensor(a, _), Self::Tensor(b, _)) => {
                let common = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::Unknown };
                let shapes = self.dims().zip(other.dims()).filter(|(a, b)| a.len() == b.len());
                let dims = shapes.map(|(a, b)| a.iter().zip(b).map(common).collect());
                Self::Tensor(*a.max(b), dims.map_or(Shape::Unranked, Shape::Ranked))
            }
            _ => Self::Unknown,
        }
    }

    /// Whether no value can have both types.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) | (Self::Opaque, Self::Opaque) => false,
            (Self::Sequence(a), Self::Sequence(b)) | (Self::Optional(a), Self::Optional(b)) => {
                a.contradicts(b)
            }
            (Self::Tensor(a, _), Self::Tensor(b, _)) => {
                let elems_differ = a != b && ![a, b].contains(&&ElemType::Unknown);
                let differ = |(a, b): (&Dim, &Dim)| a.fixed().zip(b.fixed()).is_some_and(|(a, b)| a != b);
                let shapes = self.dims().zip(other.dims());
                elems_differ || shapes.is_some_and(|(a, b)| a.len() != b.len() || a.iter().zip(b).any(differ))
            }
            _ => true,
        }
    }
}
