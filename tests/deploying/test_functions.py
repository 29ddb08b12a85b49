"""A provider sees no functions, so their calls are inlined before it is asked."""

import json

import numpy as np
import onnx
import pytest

from tests.support import qnn
from tests.support.sessions import load

BRANCH = """If(k) <then_branch = t () => (float[2, 4] p) { p = %s },
    else_branch = e () => (float[2, 4] q) { q = Neg(a) }>"""

# Each with the nodes of the main graph, the functions, and the names of those that stay.
CASES = {
    "nested": (
        "t = l.G(x) y = l.G(t)",
        ["F (a) => (b) { b = Tanh(a) }", "G (b) => (a) { x = l.F(b) a = Add(x, b) }"],
        [],
    ),
    "attributes": (
        "t = l.F<slope = 0.5>(x) y = l.G<gain = 3.0>(t)",
        [
            """F <slope, scale: float = 2.0> (a) => (b) {
                s = Constant<value_float: float = @scale>()
                r = LeakyRelu<alpha: float = @slope>(a) b = Mul(r, s) }""",
            "G <gain> (a) => (b) { b = l.F<scale: float = @gain>(a) }",
        ],
        [],
    ),
    "omitted": (
        'top = Constant<value_float = 0.5>() y, unused = l.F(x, "", top)',
        ["F (a, low, high) => (b, c) { c = Clip(a, low, high) b = Neg(c) }"],
        [],
    ),
    "names_in_a_body": (
        "p = Abs(x) t = l.F(x, k) q = Tanh(x) u = l.F(q, k) y = Sum(p, t, u)",
        [f"F (a, k) => (b) {{ b = {BRANCH % 'Relu(a)'} }}"],
        [],
    ),
    "call_in_a_body": (
        f"a = Abs(x) y = {BRANCH % 'l.F(a)'}",
        ["F (q) => (p) { a = Tanh(q) p = Neg(a) }"],
        [],
    ),
    "reference_in_a_body": (
        "y = l.F<slope = 0.5>(x, k)",
        [f"F <slope> (a, k) => (b) {{ b = {BRANCH % 'LeakyRelu<alpha: float = @slope>(a)'} }}"],
        ["F"],
    ),
}


def save(path, nodes, functions):
    imports = 'opset_import: ["": 18, "l": 1]'
    text = f"<ir_version: 10, {imports}> g (float[2, 4] x, bool k) => (float[2, 4] y) {{ {nodes} }}"
    text += "".join(f'\n<domain: "l", {imports}> {function}' for function in functions)
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize("case", CASES)
def test_the_result_is_flat_and_the_same(subgraft, tmp_path, case):
    nodes, functions, kept = CASES[case]
    model, fitted = save(tmp_path / "in.onnx", nodes, functions), tmp_path / "out.onnx"
    subgraft("fit", model, *qnn.FLAGS, "-o", fitted)
    onnx.checker.check_model(fitted, full_check=True)
    assert [function.name for function in onnx.load(fitted).functions] == kept
    for k in (True, False):
        inputs = {"x": np.linspace(-2, 2, 8, dtype="f4").reshape(2, 4), "k": np.array(k)}
        np.testing.assert_allclose(*(load(path).run(None, inputs)[0] for path in (fitted, model)), rtol=1e-6)


def test_verdicts_reach_into_a_call(subgraft, tmp_path):
    function = "F (a) => (d) { b = Tanh(a) c = Acosh(b) d = Tanh(c) }"
    model = save(tmp_path / "in.onnx", "y = l.F(x)", [function])
    report = json.loads(subgraft("explain", model, *qnn.FLAGS, "--json").stdout)
    assert len(report["partitions"]) == qnn.ask(model, qnn.OWN_NAME)["partitions"] == 2


def test_recursion_is_refused(subgraft, tmp_path):
    model = save(tmp_path / "in.onnx", "y = l.F(x)", ["F (a) => (b) { b = l.F(a) }"])
    assert "recursive" in subgraft("fit", model, *qnn.FLAGS, "-o", tmp_path / "out.onnx", status=1).stderr
