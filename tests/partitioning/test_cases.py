"""The graphs of cases.toml, through the command and ONNX Runtime."""

import onnx
import pytest

from tests.support import judge
from tests.support.cases import CASES
from tests.support.models import all_feeds, from_text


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
