"""The command on MXNet symbols. MXNet itself judges the results in tests/peers/test_mxnet.py."""

import json
from pathlib import Path

import pytest

import subgraft as package

NODES = [
    {"op": "null", "name": "x", "inputs": []},
    {"op": "Activation", "name": "act", "attrs": {"act_type": "relu"}, "inputs": [[0, 0]]},
    {"op": "Concat", "name": "join", "attrs": {"dim": "1", "num_args": "2"}, "inputs": [[1, 0], [1, 0]]},
]


@pytest.fixture(autouse=True)
def symbol(examples):
    text = json.dumps({"nodes": NODES, "arg_nodes": [0], "heads": [[2, 0]]})
    Path("net.json").write_text(text, encoding="utf-8-sig")


def operators():
    return [node["op"] for node in json.loads(Path("out.json").read_text())["nodes"]]


def test_operators_go_by_their_mxnet_names(subgraft):
    subgraft("partition", "net.json", "--ops", "Convolution,Activation", "-o", "out.json")
    assert operators() == ["null", "_CachedOp", "Concat"]
    told = subgraft("explain", "net.json", "--ops", "Activation", "--node", "join", "--html", "page.html")
    assert "not supported" in told.stdout


@pytest.mark.parametrize(("wanted", "result"), [("relu", "_CachedOp"), ("tanh", "Activation")])
def test_conditions_see_attributes(subgraft, wanted, result):
    Path("act.toml").write_text(f'name = "act"\nops.Activation.attributes.act_type = "{wanted}"')
    subgraft("partition", "net.json", "--backend", "act.toml", "-o", "out.json")
    assert operators()[1] == result


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("partition net.json --ops concat -o out.json", "did you mean `Concat`?"),
        ("partition net.json --ops Concat -o out.onnx", "keeps its format"),
        ("partition residual.onnx --ops Relu -o out.json", "keeps its format"),
        ("partition net.json --ops Concat --bridge -o out.json", "bridging needs an ONNX model"),
        ("partition net.json --ops Concat --flat -o out.json", "--flat needs an ONNX model"),
        ("explain net.json --backend coreml", "`coreml` needs an ONNX model"),
        ("split net.json --ops Concat -o out", "needs an ONNX model"),
        ("lower net.json --ops Concat", "needs an ONNX model"),
        ("verify net.json --ops Concat", "needs an ONNX model"),
    ],
)
def test_refusals(subgraft, line, message):
    assert message in subgraft(*line.split(), status=2).stderr
    assert not list(Path().glob("out*"))


def test_python_refuses_a_flat_symbol():
    with pytest.raises(package.UsageError, match="flat=True needs an ONNX model"):
        package.partition("net.json", package.Ops("Concat"), flat=True)
