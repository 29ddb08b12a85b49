"""The graphs of cases.toml, through the command and ONNX Runtime."""

import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest

import judge
from models import from_text

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())


def all_feeds(graph):
    """Random numbers, with each condition both ways, and each default both kept and replaced."""
    random, defaults = np.random.default_rng(0), {tensor.name for tensor in graph.initializer}
    choices = []
    for value in graph.input:
        tensor = value.type.tensor_type
        if tensor.elem_type == onnx.TensorProto.BOOL:
            arrays = [np.array(True), np.array(False)]
        else:
            arrays = [random.uniform(-1, 1, [dim.dim_value for dim in tensor.shape.dim]).astype(np.float32)]
        choices.append([(value.name, array) for array in arrays] + [None] * (value.name in defaults))
    return [dict(filter(None, chosen)) for chosen in product(*choices)]


@pytest.mark.parametrize("name", CASES)
def test_case(subgraft, tmp_path, name):
    case, original, result = CASES[name], tmp_path / "in.onnx", tmp_path / "out.onnx"
    model = from_text(case["graph"])
    onnx.save(model, original)
    subgraft("partition", original, "--ops", ",".join(case["ops"]), "-o", result)

    for feeds in all_feeds(model.graph):
        after = judge.judge(original, result, {"ops": case["ops"]}, feeds)
    assert sorted([len(call.input), len(call.output)] for call in judge.partitions(after)) == case["ports"]
    assert after.graph.initializer == model.graph.initializer
    assert not any(node.op_type == "Constant" for f in after.functions for node in judge.descend(f.node))
