"""Each of ONNX's node tests stays valid when partitioned, and gives the same outputs in ONNX Runtime."""

import contextlib
import ctypes
import random
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import judge
import subgraft as sg


def to_value(data):
    """Tensors of types that NumPy lacks go in as packed bytes."""
    if data is None or isinstance(data, list):
        return data
    array = numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)
    if array.dtype.type.__module__ == "numpy":
        return array
    tensor = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    assert value.tensor_size_in_bytes() == len(tensor.raw_data)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def outputs(model, data):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)
    feeds = {info.name: to_value(each) for info, each in zip(model.graph.input, data, strict=False)}
    elems = [info.type.tensor_type.elem_type or onnx.TensorProto.FLOAT for info in model.graph.output]
    if all(onnx.helper.tensor_dtype_to_np_dtype(elem).type.__module__ == "numpy" for elem in elems):
        return session.run(None, feeds)
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    feeds = {name: wrap(each) if isinstance(each, np.ndarray) else each for name, each in feeds.items()}
    values = session.run_with_ort_values(None, feeds)
    return [(it.shape(), ctypes.string_at(it.data_ptr(), it.tensor_size_in_bytes())) for it in values]


@pytest.fixture(scope="module")
def originals(node_cases):
    """Each case, with whether it passes the full checker, and its outputs if ONNX Runtime runs it."""
    found = []
    for case in node_cases:
        is_strict, expected = False, None
        with contextlib.suppress(onnx.shape_inference.InferenceError):
            onnx.checker.check_model(case.model, full_check=True)
            is_strict = True
        with contextlib.suppress(Exception):
            expected = outputs(case.model, case.data_sets[0][0])
        found.append((case, is_strict, expected))
    return found


def operators(case, share):
    present = sorted({judge.operator(node) for node in judge.descend(case.model.graph.node)})
    draw = random.Random(case.name).random
    return {op for op in present if draw() < share}


@pytest.mark.parametrize(("share", "bridge"), [(1, False), (0.5, False), (0.5, True)])
def test_round_trip(originals, share, bridge):
    counts, failures = Counter(), []
    for case, is_strict, expected in originals:
        # Bridging needs operators to rewrite to, which the case may not hold.
        supported = operators(case, share) | ({"Reshape", "Mul", "Add", "Slice"} if bridge else set())
        try:
            after = sg.partition(case.model, sg.Ops("Constant", *supported), bridge=bridge).model
            onnx.checker.check_model(after, full_check=is_strict)
            assert judge.signature(after) == judge.signature(case.model)
            is_rewritten = judge.census(after) != judge.census(case.model)
            if not bridge:
                assert not is_rewritten
                judge.require_exact_ports(after)
            if expected is not None:
                np.testing.assert_equal(outputs(after, case.data_sets[0][0]), expected)
        except Exception as error:
            failures.append(f"{case.name}: {str(error)[:300]!r}")
            continue
        partitions = len(judge.partitions(after))
        counts.update(valid=1, strict=is_strict, ran=expected is not None, rewritten=is_rewritten)
        counts.update(fused=partitions > 0, partitions=partitions)
    print(dict(counts))
    assert not failures, "\n".join(failures)
    assert min(counts["ran"], counts["fused"] / share) > len(originals) / 2
