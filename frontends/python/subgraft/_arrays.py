"""NumPy's arrays as ONNX lays them out. `arrays.rs` is the other half."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper


def encode(value: ArrayLike) -> tuple[int, tuple[int, ...], bytes] | tuple[tuple[int, ...], list[str]]:
    array = np.asarray(value)
    if array.dtype.kind in "OSTU":
        items = array.ravel().tolist()
        if not all(isinstance(item, str | bytes) for item in items):
            raise TypeError("an array must hold numbers, bools or strings")
        return array.shape, [item.decode() if isinstance(item, bytes) else item for item in items]
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1 and array.itemsize <= 8:
        return helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.tobytes()
    tensor = numpy_helper.from_array(array)
    return tensor.data_type, array.shape, tensor.raw_data


def decode(code: int, shape: list[int], data: bytearray) -> NDArray[Any]:
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.isbuiltin == 1:
        return np.frombuffer(data, dtype).reshape(shape)
    # The types that NumPy lacks may be packed, several to a byte.
    return numpy_helper.to_array(TensorProto(data_type=code, dims=shape, raw_data=bytes(data))).copy()


def decode_strings(shape: list[int], items: list[str]) -> NDArray[np.object_]:
    return np.array(items, dtype=object).reshape(shape)
