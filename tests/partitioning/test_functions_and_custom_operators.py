"""Nodes that a model's functions hide, and operators that inference does not know."""

import json

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import judge, models

NESTED = """g (float[2] x) => (float[2] y) { a = local.Outer(x) b = local.Other(a) y = local.Outer(b) }
    <domain: "local", opset_import: ["" : 20, "local" : 1]>
    Outer (x) => (y) { s = Sin(x) y = local.Inner<by = 0.5>(s) }
    <domain: "local", opset_import: ["" : 20]>
    Inner <by> (x) => (y) { n = Neg(x) y = LeakyRelu<alpha: float = @by>(n) }
    <domain: "local", opset_import: ["" : 20]>
    Other (x) => (y) { y = Cos(x) }"""


@pytest.mark.parametrize(
    ("ops", "settings", "expected"),
    [
        (["Neg", "LeakyRelu"], {}, "Sin * Other Sin *"),
        (["local:Inner"], {}, "Sin * Other Sin *"),
        (["local:Outer", "Neg"], {}, "* Other *"),
        (["Cos"], {}, "Outer * Outer"),
        (["Neg", "LeakyRelu"], {"exclude": ["a"]}, "Outer Other Sin *"),
        (["Cos"], {"exclude": ["after:name:b"]}, "Outer Other Outer"),
        (["Cos"], {"exclude": ["after:op:local:Other"]}, "Outer Other Outer"),
        (["Tan"], {}, "Outer Other Outer"),
    ],
)
def test_a_call_is_opened_only_for_nodes_that_a_backend_wants(ops, settings, expected):
    model = models.from_text(NESTED, {"local": 1})
    result = sg.partition(model, sg.Ops(*ops), **settings).model
    onnx.checker.check_model(result, full_check=True)
    names = ["*" if node.domain == "subgraft.ops" else node.op_type for node in result.graph.node]
    assert " ".join(names) == expected
    feeds = {"x": np.float32([1, -2])}
    np.testing.assert_allclose(*(judge.session(each).run(None, feeds) for each in (result, model)), rtol=1e-6)


def test_nodes_from_functions_are_verified(subgraft, tmp_path):
    onnx.save(models.from_text(NESTED, {"local": 1}), tmp_path / "m.onnx")
    printed = subgraft("verify", tmp_path / "m.onnx", "--backend", "elementwise", "--exclude=b").stdout
    assert "0 wrong" in printed and not printed.startswith("1 call")


@pytest.mark.parametrize(
    ("given", "stated", "flags", "partitions"),
    [
        ("4", "4", [], 1),
        ("n", "n", [], 0),
        ("n", "n", ["--dim=n=4", "--fix-dims"], 1),
        ("n", "1", [], 0),
    ],
)
def test_an_unknown_operator_has_its_stated_type(subgraft, tmp_path, given, stated, flags, partitions):
    graph = f"g (float[{given}] x) => (float[{given}] y) <float[{stated}] u> {{ u = acme.F(x) y = Neg(u) }}"
    onnx.save(models.from_text(graph, {"acme": 1}), tmp_path / "m.onnx")
    (tmp_path / "npu.json").write_text('{"name": "npu", "ops": ["Neg"], "defaults": {"static_shape": true}}')
    report = subgraft("explain", "m.onnx", "--backend", "npu.json", *flags, "--json", cwd=tmp_path).stdout
    assert len(json.loads(report)["partitions"]) == partitions
