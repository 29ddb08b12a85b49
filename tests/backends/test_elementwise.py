"""The elementwise backend against ONNX Runtime, on ordinary and awkward numbers."""

import numpy as np
import onnx
import pytest

from tests.support import judge

LIMITS = np.finfo(np.float32)
EDGES = [0, 1e-42, LIMITS.tiny, 1e-20, 0.5, 1, 1.5, 2, 2.5, 3, 20, 88, 100, 47999, 123456.7, 1e9, 1e30]
AWKWARD = np.float32([np.nan, *(sign * x for x in [*EDGES, LIMITS.max, np.inf] for sign in (1.0, -1.0))])
ORDINARY = np.random.default_rng(0).normal(size=(3, 50)) * [[0.5], [5], [5000]]
NUMBERS = np.concatenate([AWKWARD, ORDINARY.ravel()], dtype=np.float32)

EXACT = [
    *(f"{name}(x)" for name in ["Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Sqrt", "Reciprocal"]),
    *(f"{name}(x)" for name in ["Relu", "LeakyRelu", "ThresholdedRelu", "Clip", "Sum", "Max"]),
    *(f"{name}(x, y)" for name in ["Add", "Sub", "Mul", "Div"]),
    *(f"{name}(x, y, two)" for name in ["Sum", "Mean"]),
    "LeakyRelu <alpha = -3.0> (x)",
    "ThresholdedRelu <alpha = -0.5> (x)",
    "Clip(x, minus_one, two)",
    "Clip(x, two, minus_one)",
    "Clip(x, , two)",
    "Clip(x, half)",
    "Pow(x, two)",
    "Pow(x, two_in_three_axes)",
    "PRelu(x, half)",
    "PRelu(x, minus_one)",
]
CLOSE = [
    *(f"{name}(x)" for name in ["Exp", "Log", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Erf"]),
    *(f"{name}(x)" for name in ["Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh", "Sigmoid", "Softplus"]),
    *(f"{name}(x)" for name in ["Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Mish", "Gelu", "Swish"]),
    *(
        f"Pow(x, {name})"
        for name in ["y", "half", "minus_one", "one", "three", "four", "tenth", "whole_three"]
    ),
    *(f"{name}(x, y)" for name in ["Min", "Max"]),
    *(f"{name}(x, y, two)" for name in ["Min", "Max"]),
    "Softsign(x)",
    'Gelu <approximate = "tanh"> (x)',
    "Elu <alpha = 0.3> (x)",
    "Celu <alpha = 2.0> (x)",
    "Celu <alpha = -2.0> (x)",
    "Selu <alpha = 2.0, gamma = 3.0> (x)",
    "Swish <alpha = 1.7> (x)",
    "HardSigmoid <alpha = 0.5, beta = 0.1> (x)",
]
OLDER = ["Clip <min = -1.0, max = 2.0> (x)", "Clip(x)", "Selu(x)", "Pow(x, y)", "Mean(x, y)", "Relu(x)"]
CONSTANTS = """float half = {0.5}, float one = {1}, float two = {2}, float three = {3}, float four = {4},
    float minus_one = {-1}, float tenth = {0.1}, int64 whole_three = {3},
    float[1, 1, 1] two_in_three_axes = {2}"""


def both(subgraft, directory, node, opset):
    """Our result and ONNX Runtime's, for every pair of numbers."""
    model, inputs, outputs = (directory / name for name in ("model.onnx", "in.npz", "out.npz"))
    text = f"""<ir_version: 10, opset_import: ["": {opset}]>
        g (float[N, 1] x, float[M] y) => (float[] z) <{CONSTANTS}> {{ z = {node} }}"""
    onnx.save(onnx.parser.parse_model(text), model)
    feeds = {"x": NUMBERS[:, None], "y": NUMBERS}
    np.savez(inputs, **feeds)
    # With no library to fall back on, the backend must take the node.
    subgraft("run", model, "--backend=elementwise", "--inputs", inputs, "-o", outputs, "--onnxruntime=none")
    return np.load(outputs)["z"], judge.run(model, feeds)[0]


@pytest.mark.parametrize("node", EXACT)
def test_exact_to_the_sign_of_zero(subgraft, tmp_path, node):
    ours, theirs = both(subgraft, tmp_path, node, 24)
    np.testing.assert_array_equal(ours, theirs, strict=True)
    np.testing.assert_array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]))


@pytest.mark.parametrize(("node", "opset"), [*((node, 24) for node in CLOSE), *((node, 8) for node in OLDER)])
def test_close(subgraft, tmp_path, node, opset):
    ours, theirs = both(subgraft, tmp_path, node, opset)
    np.testing.assert_allclose(ours, theirs, rtol=2e-6, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "node", ["Sin(x)", "Tan(x)", "Atan(x)", "Tanh(x)", "Erf(x)", "Pow(x, half)", "Gelu(x)"]
)
def test_approximations_keep_the_sign_of_zero(subgraft, tmp_path, node):
    ours, theirs = (np.signbit(z[NUMBERS == 0]) for z in both(subgraft, tmp_path, node, 24))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "reader", ["ReduceSum(p, last)", "ReduceMean(p, last)", "LayerNormalization(p, gain)"]
)
def test_a_square_that_is_also_an_output_leaves_its_operand_to_a_reduction(subgraft, tmp_path, reader):
    model, inputs, outputs = (tmp_path / name for name in ("model.onnx", "in.npz", "out.npz"))
    text = f"""<ir_version: 10, opset_import: ["": 20]> g (float[2, 2] a) => (float[] p, float[] s)
        <float two = {{2}}, int64[1] last = {{-1}}, float[2] gain = {{1, 2}}> {{
        x = MatMul(a, a) p = Pow(x, two) s = {reader} }}"""
    onnx.save(onnx.parser.parse_model(text), model)
    feeds = {"a": np.float32([[1, 2], [3, 4]])}
    np.savez(inputs, **feeds)
    subgraft("run", model, "--backend=elementwise", "--inputs", inputs, "-o", outputs)
    for ours, theirs in zip(np.load(outputs).values(), judge.run(model, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
