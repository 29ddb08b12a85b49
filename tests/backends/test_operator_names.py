"""Operator names: the built-in list, and what happens to names outside it."""

import onnx
import pytest

from tests.support.judge import partitions
from tests.support.models import from_text

VENDOR = """
g (float[4] x) => (float[4] y) {
  a = com.microsoft.Gelu(x) b = com.microsoft.QuickGelu(a) c = Homegrown(b) y = Relu(c)
}"""


@pytest.fixture
def partition(subgraft, tmp_path):
    onnx.save(from_text(VENDOR, {"com.microsoft": 1}), tmp_path / "in.onnx")
    return lambda *ops, status=0: subgraft(
        "partition", "in.onnx", "-o", "out.onnx", "--ops", *ops, status=status, cwd=tmp_path
    )


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("conv", "Conv"),
        ("RELU", "Relu"),
        ("Rleu", "Relu"),
        ("Conv2d", "Conv"),
        ("max_pool", "MaxPool"),
        ("BatchNorm", "BatchNormalization"),
        ("LayerNorm", "LayerNormalization"),
        ("Sofmax", "Softmax"),
        ("ZipMap", "ai.onnx.ml:ZipMap"),
        ("ai.onnx.ml:Zipmap", "ai.onnx.ml:ZipMap"),
        ("QuickGelu", "com.microsoft:QuickGelu"),
        ("com.microsoft:gelu", "com.microsoft:Gelu"),
        ("com.microsoft.Gelu", "com.microsoft:Gelu"),
        ("com.microsoft::Gelu", "com.microsoft:Gelu"),
    ],
)
def test_did_you_mean(partition, tmp_path, written, meant):
    assert (
        partition(written, status=2).stderr
        == f"error: unknown operator `{written}`; did you mean `{meant}`?\n"
    )
    assert not (tmp_path / "out.onnx").exists()


def test_every_mistake_is_reported_at_once(partition):
    lines = partition("conv,Add,Frobnicate,Conv Relu,com.microsoft:", status=2).stderr.splitlines()
    hints = ["did you mean `Conv`", "with its domain", "with commas", "`com.microsoft:`"]
    assert all(hint in line for hint, line in zip(hints, lines, strict=True))


@pytest.mark.parametrize(
    ("words", "taken"),
    [
        (["com.microsoft:Gelu"], ["Gelu"]),
        (["Gelu"], []),
        (["ai.onnx:Relu"], ["Relu"]),
        (["Homegrown"], ["Homegrown"]),
        (["SimplifiedLayerNormalization,org.example:Unused"], []),
        (["Homegrown, Relu"], ["Homegrown", "Relu"]),
        (["Homegrown,", "Add,", "Relu"], ["Homegrown", "Relu"]),
        (["Homegrown,Relu,Relu,"], ["Homegrown", "Relu"]),
        (["Homegrown", "--ops", "Relu"], ["Homegrown", "Relu"]),
    ],
)
def test_accepted_spellings(partition, tmp_path, words, taken):
    partition(*words)
    result = onnx.load(tmp_path / "out.onnx")
    assert [node.op_type for function in result.functions for node in function.node] == taken
    assert len(partitions(result)) == bool(taken)
