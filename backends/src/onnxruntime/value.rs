//! Passing arrays to ONNX Runtime and back. `ort`'s own values have their element type fixed at compile time.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use ort::AsPointer;
use ort::memory::{Allocator, MemoryInfo};
use ort::sys::{ONNXTensorElementDataType as Code, OrtValue};
use subgraft::HookError;
use subgraft::adapter::{Container, Contents};
use subgraft::graph::{ElemType, Shape, Type};
use subgraft::runtime::{Array, ArrayView, Opaque, Output, Strings};

/// Calls a function of the C API, and turns its status into a `Result`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        ort::Error::result_from_status((ort::api().$function)($($argument),*))
    };
}
pub(super) use call;

/// The type that a model declares to accept `array`, whatever its shape.
pub(super) fn type_of(array: ArrayView<'_>) -> Result<Type, HookError> {
    Ok(match array.opaque() {
        None => Type::Tensor(array.elem(), Shape::Unranked),
        Some(opaque) if opaque.is::<Strings>() => Type::Tensor(ElemType::String, Shape::Unranked),
        Some(opaque) => container(opaque)?.ty.clone(),
    })
}

/// A sequence, map or empty optional, which stays in ONNX Runtime's memory between calls.
pub(super) struct Held {
    pub(super) value: Value,
    ty: Type,
}

impl Contents for Held {
    fn items(&self) -> Result<Vec<Array>, HookError> {
        let (value, mut count, allocator) = (&self.value, 0, Allocator::default());
        if value.is_present()? {
            // SAFETY: the value is alive.
            unsafe { call!(GetValueCount(value.0, &mut count)) }?;
        }
        let item = |index| {
            let (mut item, mut array) = (Value::NONE, Array::default());
            // SAFETY: the value and the allocator are alive.
            unsafe { call!(GetValue(value.0, index, allocator.ptr().cast_mut(), &mut item.0)) }?;
            item.deliver(&Type::Opaque, &mut Output::from(&mut array))?;
            Ok(array)
        };
        (0..count.try_into()?).map(item).collect()
    }
}

pub(super) fn container(opaque: &Opaque) -> Result<&Held, HookError> {
    Ok(Container::contents(opaque)
        .ok_or("ONNX Runtime cannot read a value that is private to another backend")?)
}

/// An owned `OrtValue`, or none.
#[repr(transparent)]
pub(super) struct Value(pub(super) *mut OrtValue);

// SAFETY: a value belongs to no thread.
unsafe impl Send for Value {}
// SAFETY: once shared, it is only read.
unsafe impl Sync for Value {}

impl Drop for Value {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and releasing null does nothing.
        unsafe { (ort::api().ReleaseValue)(self.0) }
    }
}

impl Value {
    pub(super) const NONE: Self = Self(ptr::null_mut());

    /// A tensor over memory of the caller's.
    ///
    /// # Safety
    /// `bytes` must stay valid while the value is used, and be writable if it is used as an output.
    pub(super) unsafe fn over(
        memory: &MemoryInfo<'_>,
        elem: ElemType,
        dims: &[i64],
        bytes: *mut [u8],
    ) -> Result<Self, HookError> {
        let (mut value, code) = (Self::NONE, code(elem)?);
        let (data, len, shape, rank) = (bytes.cast(), bytes.len(), dims.as_ptr(), dims.len());
        // SAFETY: the shape is copied, and the length is checked against it.
        unsafe {
            call!(CreateTensorWithDataAsOrtValue(memory.ptr(), data, len, shape, rank, code, &mut value.0))
        }?;
        Ok(value)
    }

    pub(super) fn copy_of(array: ArrayView<'_>) -> Result<Self, HookError> {
        let (value, bytes) = (Self::allocate(array.elem(), array.dims())?, array.bytes());
        if !bytes.is_empty() {
            // SAFETY: the new tensor has the array's type and shape, and so its size.
            unsafe { value.data()?.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(value)
    }

    pub(super) fn of_strings(strings: &Strings) -> Result<Self, HookError> {
        let value = Self::allocate(ElemType::String, &strings.dims)?;
        let texts =
            strings.elements.iter().map(|text| CString::new(&**text)).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: the texts are copied, and their number is checked against the shape.
        unsafe { call!(FillStringTensor(value.0, pointers.as_ptr(), pointers.len())) }?;
        Ok(value)
    }

    /// Makes this the result of `output`. A container remembers `ty`, which it cannot tell if it is empty.
    pub(super) fn deliver(self, ty: &Type, output: &mut Output<'_>) -> Result<(), HookError> {
        let mut is_tensor = 0;
        // SAFETY: the value is alive.
        unsafe { call!(IsTensor(self.0, &mut is_tensor)) }?;
        if is_tensor == 0 || !self.is_present()? {
            return Ok(output.write_opaque(Container::wrap(Held { value: self, ty: ty.clone() }))?);
        }
        let (elem, dims) = self.layout()?;
        if elem == ElemType::String {
            let count = dims.iter().product::<i64>().try_into()?;
            let elements = (0..count).map(|index| self.string(index)).collect::<Result<_, _>>()?;
            return Ok(output.write_opaque(Arc::new(Strings { dims, elements }))?);
        }
        let bytes = output.write_bytes(elem, &dims)?;
        if !bytes.is_empty() {
            // SAFETY: the output has the tensor's type and shape, and so its size.
            unsafe { self.data()?.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        }
        Ok(())
    }

    fn allocate(elem: ElemType, dims: &[i64]) -> Result<Self, HookError> {
        let (mut value, code) = (Self::NONE, code(elem)?);
        let allocator = Allocator::default().ptr().cast_mut();
        // SAFETY: the default allocator lives as long as the library, and the shape is copied.
        unsafe { call!(CreateTensorAsOrtValue(allocator, dims.as_ptr(), dims.len(), code, &mut value.0)) }?;
        Ok(value)
    }

    pub(super) fn is_present(&self) -> ort::Result<bool> {
        let mut is_present = 0;
        // SAFETY: the value is alive.
        unsafe { call!(HasValue(self.0, &mut is_present)) }.map(|()| is_present != 0)
    }

    fn data(&self) -> ort::Result<*mut u8> {
        let mut data = ptr::null_mut();
        // SAFETY: the value is alive.
        unsafe { call!(GetTensorMutableData(self.0, &mut data)) }.map(|()| data.cast())
    }

    fn layout(&self) -> ort::Result<(ElemType, Vec<i64>)> {
        // The code is read as a number, since a newer library may know more of them than `ort` does.
        let (mut info, mut code, mut rank, mut dims) = (ptr::null_mut(), 0i32, 0, Vec::new());
        // SAFETY: `info` is alive until it is released here, and `dims` has room for the rank.
        unsafe {
            call!(GetTensorTypeAndShape(self.0, &mut info))?;
            let read = call!(GetTensorElementType(info, (&raw mut code).cast()))
                .and_then(|()| call!(GetDimensionsCount(info, &mut rank)))
                .and_then(|()| {
                    dims.resize(rank, 0);
                    call!(GetDimensions(info, dims.as_mut_ptr(), rank))
                });
            (ort::api().ReleaseTensorTypeAndShapeInfo)(info);
            read.map(|()| (elem(code), dims))
        }
    }

    fn string(&self, index: usize) -> Result<String, HookError> {
        let mut len = 0;
        // SAFETY: the value is alive.
        unsafe { call!(GetStringTensorElementLength(self.0, index, &mut len)) }?;
        let mut bytes = vec![0u8; len];
        // SAFETY: `bytes` has room for the element.
        unsafe { call!(GetStringTensorElement(self.0, len, index, bytes.as_mut_ptr().cast())) }?;
        Ok(String::from_utf8(bytes)?)
    }
}

/// The last of the element types that ONNX Runtime numbers as ONNX does.
const LAST_ALIKE: ElemType = ElemType::F4E2M1;
const RENUMBERED: [(ElemType, Code); 3] = [
    (ElemType::U2, Code::ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2),
    (ElemType::I2, Code::ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2),
    (ElemType::F8E8M0, Code::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0),
];

fn code(elem: ElemType) -> Result<Code, HookError> {
    if elem <= LAST_ALIKE {
        // SAFETY: `Code` is an `i32` with a variant for each number up to that one.
        return Ok(unsafe { std::mem::transmute::<i32, Code>(elem.code()) });
    }
    let found = RENUMBERED.iter().find(|&&(ours, _)| ours == elem);
    Ok(found.ok_or_else(|| format!("ONNX Runtime takes no tensors of {elem}"))?.1)
}

/// The element type that ONNX Runtime's C interface numbers `code`.
pub fn elem(code: i32) -> ElemType {
    if code <= LAST_ALIKE.code() {
        return ElemType::from_code(code.into());
    }
    RENUMBERED.iter().find(|&&(_, theirs)| theirs as i32 == code).map_or(ElemType::Unknown, |&(ours, _)| ours)
}
