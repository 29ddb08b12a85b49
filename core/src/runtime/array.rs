//! The data that flows through a running program.

use super::{Opaque, RunError, Storage};
use crate::graph::{ElemType, Element, Tensor, Type};

/// A tensor that owns its elements, or an [`Opaque`] value. The default has not been written.
#[derive(Clone, Debug, Default)]
pub struct Array {
    elem: ElemType,
    dims: Vec<i64>,
    storage: Storage,
    opaque: Option<Opaque>,
}

/// A borrowed [`Array`]: dense, row-major, and aligned for its element type.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("ArrayView({})", self.ty())]
pub struct ArrayView<'a> {
    pub(super) elem: ElemType,
    pub(super) dims: &'a [i64],
    pub(super) bytes: &'a [u8],
    pub(super) opaque: Option<&'a Opaque>,
}

/// The bytes of a tensor, if its type and shape allow one.
pub fn byte_len(elem: ElemType, dims: &[i64]) -> Result<usize, RunError> {
    elem.byte_len(dims)
        .and_then(|len| len.try_into().ok())
        .ok_or_else(|| RunError::Layout(format!("{} has no size", describe(elem, dims))))
}

pub(super) fn describe(elem: ElemType, dims: &[i64]) -> Type {
    Type::tensor(elem, dims.iter().copied())
}

fn alignment(elem: ElemType) -> usize {
    elem.bits().map_or(1, |bits| (bits as usize).div_ceil(8).min(8))
}

impl Array {
    /// A copy of `elements`, in row-major order.
    pub fn new<T: Element>(dims: &[i64], elements: &[T]) -> Result<Self, RunError> {
        ArrayView::new(T::TYPE, dims, bytemuck::cast_slice(elements))?.to_array()
    }

    /// The contents of a constant. Mapped data is borrowed, if it is aligned.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self, RunError> {
        let bytes = tensor
            .bytes()
            .ok_or_else(|| RunError::Layout(format!("a constant {} has no dense data", tensor.ty())))?;
        let storage = Storage::borrowed(bytes.clone(), alignment(tensor.elem()))?;
        Ok(Self { elem: tensor.elem(), dims: tensor.dims().to_vec(), storage, opaque: None })
    }

    /// Borrows the contents, if they have been written.
    pub fn view(&self) -> Result<ArrayView<'_>, RunError> {
        let opaque = self.opaque.as_ref();
        let bytes = if opaque.is_some() { &[] } else { self.storage.read()? };
        Ok(ArrayView { elem: self.elem, dims: &self.dims, bytes, opaque })
    }

    /// Gives the array a type and shape, and returns its bytes to fill.
    pub fn write(&mut self, elem: ElemType, dims: &[i64]) -> Result<&mut [u8], RunError> {
        let len = byte_len(elem, dims)?;
        (self.elem, self.opaque) = (elem, None);
        dims.clone_into(&mut self.dims);
        self.storage.write(len)
    }

    pub(super) fn discard(&mut self) {
        self.opaque = None;
        self.storage.discard();
    }
}

impl From<Opaque> for Array {
    fn from(opaque: Opaque) -> Self {
        Self { opaque: Some(opaque), ..Self::default() }
    }
}

impl<'a> From<&'a Opaque> for ArrayView<'a> {
    fn from(opaque: &'a Opaque) -> Self {
        Self { elem: ElemType::Unknown, dims: &[], bytes: &[], opaque: Some(opaque) }
    }
}

impl<'a> ArrayView<'a> {
    /// A view of `bytes`, which must have the length and alignment that `elem` and `dims` call for.
    pub fn new(elem: ElemType, dims: &'a [i64], bytes: &'a [u8]) -> Result<Self, RunError> {
        if byte_len(elem, dims)? != bytes.len()
            || !(bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(alignment(elem)))
        {
            let ty = describe(elem, dims);
            return Err(RunError::Layout(format!(
                "{} bytes are of the wrong length or alignment for {ty}",
                bytes.len()
            )));
        }
        Ok(Self { elem, dims, bytes, opaque: None })
    }

    /// The element type.
    pub fn elem(self) -> ElemType {
        self.elem
    }

    /// The length of each axis.
    pub fn dims(self) -> &'a [i64] {
        self.dims
    }

    /// The type, with its fixed shape.
    pub fn ty(self) -> Type {
        if self.opaque.is_some() { Type::Opaque } else { describe(self.elem, self.dims) }
    }

    /// The elements, as bytes.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The elements, if they are of type `T`.
    pub fn elements<T: Element>(self) -> Result<&'a [T], RunError> {
        match self.bytes {
            _ if self.elem != T::TYPE => {
                Err(RunError::Layout(format!("expected {}, not {}", T::TYPE, self.ty())))
            }
            [] => Ok(&[]),
            bytes => Ok(bytemuck::cast_slice(bytes)),
        }
    }

    /// The value, if it is not a tensor with elements of fixed size.
    pub fn opaque(self) -> Option<&'a Opaque> {
        self.opaque
    }

    /// A copy that owns its elements.
    pub fn to_array(self) -> Result<Array, RunError> {
        let mut array = Array::default();
        super::Output::from(&mut array).copy_from(self)?;
        Ok(array)
    }
}
