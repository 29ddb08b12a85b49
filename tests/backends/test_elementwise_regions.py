"""The elementwise backend's reductions and moves of data, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

from subgraft import provider
from tests.support import models
from tests.support.models import noise
from tests.support.regions import Region

ROW_OPERATORS = [
    *(f"{name}(x)" for name in ["Softmax", "LogSoftmax"]),
    *(f"Reduce{name}(x, last)" for name in ["Sum", "Mean", "SumSquare", "L2"]),
    "LayerNormalization(x, w, w)",
    "RMSNormalization(x, w)",
]


def open_session(model, threads=None):
    """An unoptimised session. Given `threads`, the backend must take every node."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = threads or 1, 4
    if threads:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        provider.add_to(options, claim="all")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)


def check(model, *runs):
    ours, theirs = open_session(model, threads=1), open_session(model)
    for feeds in runs:
        for actual, expected in zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True):
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * scale, strict=True)


def over_rows(node):
    text = f"g (float[r, c] x, float[c] w) => (float[] y) <int64[1] last = {{-1}}> {{ y = {node} }}"
    return models.from_text(text, {"": 23})


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_random_regions(first_seed):
    for seed in range(first_seed, first_seed + 100):
        region = Region(seed)
        model = region.model(is_static=seed % 2 == 0)
        try:
            check(model, region.feeds, region.feeds)
            alone, shared = (open_session(model, threads).run(None, region.feeds) for threads in (1, 3))
            np.testing.assert_equal(shared, alone)
        except Exception as error:
            error.add_note(f"seed {seed}: {onnx.printer.to_text(model.graph)}")
            raise


@pytest.mark.parametrize("node", [*ROW_OPERATORS, "ReduceMax(x, last)"])
def test_rows_of_any_length(node):
    shapes = [(0, 5), *((5, width) for width in range(1, 70)), (700, 9), (3, 2049), (2, 100_003)]
    if node.startswith(("Reduce", "Softmax")):
        shapes.append((3, 0))
    check(over_rows(node), *({"x": noise(*shape), "w": noise(shape[1])} for shape in shapes))


@pytest.mark.parametrize("node", ROW_OPERATORS)
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_a_number_that_is_not_finite_stays_in_its_row(node, odd):
    x = noise(45, 43)
    np.fill_diagonal(x, odd)
    x[43] = odd
    check(over_rows(node), {"x": x, "w": noise(43)})


def test_the_maximum_of_a_row_passes_a_nan_on():
    x = noise(44, 43)
    np.fill_diagonal(x, np.nan)
    (y,) = open_session(over_rows("ReduceMax(x, last)"), 1).run(None, {"x": x, "w": noise(43)})
    np.testing.assert_equal(y, x.max(-1, keepdims=True))


@pytest.mark.parametrize("width", [7, 768, 100_000])
def test_a_large_mean_does_not_swamp_the_variance(width):
    x = noise(4, width) + 10_000
    session = open_session(over_rows("LayerNormalization(x, w)"), 1)
    (y,) = session.run(None, {"x": x, "w": np.ones(width, np.float32)})
    exact = x.astype(np.float64)
    np.testing.assert_allclose(y, (exact - exact.mean(-1)[:, None]) / exact.std(-1)[:, None], atol=0.02)


def test_softmax_keeps_its_relative_accuracy_far_from_the_peak():
    x = np.linspace(920, 1000, 5000, dtype=np.float32)[None]
    (y,) = open_session(over_rows("Softmax(x)"), 1).run(None, {"x": x, "w": x[0]})
    weights = np.exp(x.astype(np.float64) - 1000)
    np.testing.assert_allclose(y, weights / weights.sum(), rtol=1e-6)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "a = Slice<starts = [1], ends = [9], axes = [1]>(x) y = Softmax(a)"),
        (9, "a = Pad<pads = [0, 1, 0, 0, 0, 2], value = 3.0>(x) y = ReduceSum<axes = [1, 2]>(a)"),
        (11, "a, b = Split<axis = -1>(x) c = Mul(a, b) d = Unsqueeze<axes = [0, -1]>(c) y = Squeeze(d)"),
        (11, "a = Transpose(x) b = Flatten<axis = 2>(a) y = ReduceMean<keepdims = 0>(b)"),
        (18, "a, b, y = Split<axis = 2, num_outputs = 3>(x)"),
        (18, "y = InstanceNormalization(x, w, w)"),
        (18, "n, m, d = LayerNormalization<axis = 1>(x, x) a = Add(n, m) y = Mul(a, d)"),
        (18, "a = Log(x) b = IsNaN(a) y = Where(b, x, a)"),
        (18, "a = Log(x) b = IsNaN(a) c = Neg(x) y = Where(b, x, c)"),
    ],
)
def test_other_spellings(opset, body):
    text = f"g (float[2, 3, 8] x, float[3] w) => (float[] y) {{ {body} }}"
    check(models.from_text(text, {"": opset}), {"x": noise(2, 3, 8), "w": noise(3)})


def test_a_shape_may_change_while_the_shapes_of_the_inputs_do_not():
    text = "g (float[12] x, int64[2] s) => (float[] y) { a = Reshape(x, s) y = Softmax(a) }"
    check(models.from_text(text), *({"x": noise(12), "s": np.int64(s)} for s in ([3, 4], [2, -1], [3, 4])))


@pytest.mark.parametrize(
    ("node", "integers", "cause"),
    [
        ("Reshape(x, s)", [5, -1], "cannot become"),
        ("Reshape(x, s)", [-1, -1], "cannot become"),
        ("Expand(x, s)", [2, 2], "do not broadcast"),
        ("Expand(x, s)", [2**40, 2**40, 1, 1], "too large"),
        ("Squeeze(x, s)", [0], "not all of length 1"),
        ("Unsqueeze(x, s)", [1, 1], "not distinct"),
        ("Unsqueeze(x, s)", [7], "no axis or index 7"),
        ("Slice(x, s, s, s, s)", [0], "a step other than 0"),
        ("Pad(x, s)", [1, 1], "do not fit"),
        ("Split(x, s)", [2], "cannot be split"),
    ],
)
def test_integers_that_do_not_fit_are_an_error(node, integers, cause):
    session = open_session(
        models.from_text(f"g (float[3, 4] x, int64[n] s) => (float[] y) {{ y = {node} }}"), 1
    )
    with pytest.raises(Exception, match=cause):
        session.run(None, {"x": noise(3, 4), "s": np.int64(integers)})


def check_or_fail_alike(model, runs):
    ours, theirs = open_session(model, threads=1), open_session(model)
    for feeds in runs:
        try:
            expected = theirs.run(None, feeds)
        except Exception:
            with pytest.raises(Exception, match=r"not suit|not fit|cannot be split"):
                ours.run(None, feeds)
            continue
        for actual, wanted in zip(ours.run(None, feeds), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "node",
    [
        "LayerNormalization(x, w)",
        "LayerNormalization(x, x, w)",
        "RMSNormalization(x, w)",
        "InstanceNormalization(x, w, w)",
        "Clip(x, w)",
        "Clip(x, , w)",
    ],
)
@pytest.mark.parametrize("shape", [(), (1,), (2,), (3,), (1, 1), (2, 1), (2, 3), (2, 1, 3), (1, 1, 1, 3)])
def test_an_operand_may_not_enlarge_a_result(node, shape):
    declared = f"float{list(shape)}" if shape else "float"
    model = models.from_text(f"g (float[a, b, c] x, {declared} w) => (float[] y) {{ y = {node} }}", {"": 23})
    check_or_fail_alike(model, ({"x": noise(*x), "w": noise(*shape)} for x in [(1, 2, 3), (2, 1, 3)]))


@pytest.mark.parametrize(("opset", "count"), [(11, ""), (13, ""), (18, "<num_outputs = 4>")])
def test_a_split_of_any_length(opset, count):
    text = (
        f"g (float[n] x) => (float[] a, float[] b, float[] c, float[] d) {{ a, b, c, d = Split{count}(x) }}"
    )
    check_or_fail_alike(models.from_text(text, {"": opset}), ({"x": noise(length)} for length in range(13)))


def test_a_pad_may_crop_more_than_there_is():
    text = "g (float[2, 3] x, int64[4] p) => (float[] y) <float v = {7}> { y = Pad(x, p, v) }"
    all_pads = itertools.product([-3, -1, 0, 4], [-5, -3, 0, 1, 4], repeat=2)
    check_or_fail_alike(models.from_text(text), ({"x": noise(2, 3), "p": np.int64(p)} for p in all_pads))
