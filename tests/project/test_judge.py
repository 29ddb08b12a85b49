"""The judge condemns the faults that it exists for."""

import numpy as np
import onnx
import pytest

from tests.support import judge
from tests.support.models import from_text

ORIGINAL = "g (float[4] x) => (float[4] y) { u = Erf(x) a = Sub(x, u) y = Add(a, x) }"


def verdict(directory, call, ports, body="a = Sub(x, u) y = Add(a, x)", supported=("Add", "Sub")):
    graph = f"g (float[4] x) => (float[4] y) {{ u = Erf(x) {call.replace('P(', 'subgraft.ops.P(')} }}"
    function = f'<domain: "subgraft.ops", opset_import: ["" : 20]> P {ports} {{ {body} }}'
    onnx.save(from_text(ORIGINAL), directory / "in.onnx")
    onnx.save(from_text(graph + function, {"subgraft.ops": 1}), directory / "out.onnx")
    feeds = {"x": np.arange(4, dtype=np.float32)}
    return judge.judge(directory / "in.onnx", directory / "out.onnx", {"ops": supported}, feeds)


def test_a_right_result_passes(tmp_path):
    assert len(judge.partitions(verdict(tmp_path, "y = P(x, u)", "(x, u) => (y)"))) == 1


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (("y = P(u, x)", "(x, u) => (y)"), "not equal"),
        (("y = P(x, u, x)", "(x, u, z) => (y)", "a = Sub(x, u) y = Add(a, z)"), "repeats a port"),
        (("y, a = P(x, u)", "(x, u) => (y, a)"), "nobody reads"),
        (("y = P(x, u)", "(x, u) => (y)", "a = Sub(x, x) y = Add(a, x)"), "ignores an input"),
        (("y = P(x, u)", "(x, u) => (y)", "y = Sub(x, u)"), "added or lost"),
        (("y = P(x, u)", "(x, u) => (y)", "a = Sub(x, u) y = Add(a, x)", ["Add"]), "unsupported"),
    ],
)
def test_a_wrong_result_fails(tmp_path, fault, complaint):
    with pytest.raises(AssertionError, match=complaint):
        verdict(tmp_path, *fault)
