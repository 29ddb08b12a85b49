"""The OpenVINO plugin, with the real library."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

from subgraft import provider
from tests.support import ROOT, command, judge, models, openvino

RESIDUAL = ROOT / "examples/residual.onnx"
RANDOM = np.random.default_rng(0)


def floats(*dims):
    return RANDOM.standard_normal(dims, np.float32)


@pytest.fixture(scope="module")
def plugin():
    return openvino.build_plugin()


@pytest.fixture
def backend(plugin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ["--backend", plugin, "--option", f"library={openvino.library()}"]


def open_session(model, plugin):
    options = provider.add_to(onnxruntime.SessionOptions(), plugin, options={"library": openvino.library()})
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def run(subgraft, model, backend, feeds):
    np.savez("in.npz", **feeds)
    subgraft("run", model, *backend, "--strict", "--inputs", "in.npz", "-o", "out.npz")
    return list(np.load("out.npz").values())


def compile_model(subgraft, model, backend):
    """Writes `model.onnx` and `compiled.onnx`, and returns the operators of the second."""
    onnx.save(model, "model.onnx")
    subgraft("compile", "model.onnx", *backend, "--strict", "-o", "compiled.onnx")
    return [node.op_type for node in onnx.load("compiled.onnx").graph.node]


def require_close(outputs, expected):
    for got, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_a_compiled_model_needs_no_weights_and_runs_through_both_doors(subgraft, plugin, backend):
    assert compile_model(subgraft, onnx.load(RESIDUAL), backend) == ["EPContext"]
    assert not onnx.load("compiled.onnx").graph.initializer
    feeds = {"image": floats(1, 3, 16, 16)}
    expected = judge.run(RESIDUAL, feeds)
    require_close(run(subgraft, "compiled.onnx", [*backend, "--threads=1"], feeds), expected)
    require_close(open_session("compiled.onnx", plugin).run(None, feeds), expected)


def test_threads_share_a_kernel_at_different_sizes(subgraft, plugin, backend):
    graph = """g (float[n, 8] x) => (float[n, 8] y, float[8] z) {
        y = MatMul(x, w)  z = Einsum<equation="ij->j">(y) }"""
    weight = floats(8, 8)
    model = models.with_weights(graph, w=weight)
    assert compile_model(subgraft, model, backend) == ["EPContext"]
    session = open_session("compiled.onnx", plugin)
    inputs = [floats(1 + turn % 7, 8) for turn in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs), strict=True):
            require_close(outputs, [x @ weight, (x @ weight).sum(0)])


def test_a_cache_may_start_empty(subgraft, plugin, backend):
    graph = """g (float[1, n, 4] past, float[1, 1, 4] x) => (float[1, m, 4] y) {
        new = Relu(x)  all = Concat<axis=1>(past, new)  y = Softmax<axis=1>(all) }"""
    assert compile_model(subgraft, models.from_text(graph), backend) == ["EPContext"]
    session = open_session("compiled.onnx", plugin)
    for length in (0, 3, 0):
        feeds = {"past": floats(1, length, 4), "x": floats(1, 1, 4)}
        require_close(session.run(None, feeds), judge.run("model.onnx", feeds))


def test_a_partition_that_pools_declines_an_empty_batch(subgraft, backend):
    graph = "g (float[n, 1, 2, 2] x) => (y) { y = MaxPool<kernel_shape=[2, 2]>(x) }"
    compile_model(subgraft, models.from_text(graph), backend)
    np.savez("in.npz", x=floats(0, 1, 2, 2))
    declined = subgraft("run", "compiled.onnx", *backend, "--threads=1", "--inputs=in.npz", status=1)
    assert "an input is empty" in declined.stderr


def test_a_search_may_find_nothing(subgraft, backend):
    graph = """g (float[6] x) => (float[n] y) {
        kept = Greater(x, limit)  found = NonZero(kept)  at = Transpose(found)  y = GatherND(x, at) }"""
    assert compile_model(subgraft, models.with_weights(graph, limit=np.float32(9)), backend) == ["EPContext"]
    (y,) = run(subgraft, "compiled.onnx", backend, {"x": floats(6)})
    assert y.shape == (0,)


# Each computes `b` from `a`, which is f32[2, 3, 4, 4].
LEFT_TO_THE_HOST = {
    "Det": ("b = Det(a)", {}),
    "Conv": ("b = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(a, w)", {"w": floats(1, 3, 1, 1)}),
    "Gather": ("e = Gather(a, none) b = Concat<axis=0>(e, a)", {"none": np.zeros(0, np.int64)}),
    "Split": ("b, rest = Split<axis=1, num_outputs=2>(a)", {}),
    "Tile": ("b = Tile(a, repeats)", {"repeats": [2, 2, 2, 2]}),
    "MaxPool": ("b = MaxPool<kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1>(a)", {}),
    "Resize": ('b = Resize<mode="linear", antialias=1>(a, , , sizes)', {"sizes": [2, 3, 2, 2]}),
}


@pytest.mark.parametrize("operator", LEFT_TO_THE_HOST)
def test_what_openvino_lacks_or_gets_wrong_stays_on_the_host(subgraft, backend, operator):
    node, weights = LEFT_TO_THE_HOST[operator]
    model = models.with_weights(
        f"g (float[2, 3, 4, 4] x) => (y) {{ a = Relu(x) {node} y = Neg(b) }}", **weights
    )
    first, *on_host, last = compile_model(subgraft, model, backend)
    assert (first, on_host[0], last) == ("EPContext", operator, "EPContext")
    feeds = {"x": floats(2, 3, 4, 4)}
    require_close(run(subgraft, "compiled.onnx", backend, feeds), judge.run("model.onnx", feeds))


def test_it_passes_the_check(subgraft, backend):
    assert "openvino passed" in subgraft("check-backend", *backend[1:], "--graphs", 20).stdout


def test_a_compiled_model_keeps_to_its_precision(subgraft, backend):
    compile_model(subgraft, onnx.load(RESIDUAL), backend)
    np.savez("in.npz", image=floats(1, 3, 16, 16))
    refused = subgraft(
        "run", "compiled.onnx", *backend, "--option=precision=bf16", "--inputs=in.npz", status=1
    )
    assert "precision=bf16" in refused.stderr


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("library=./absent.so", "`./absent.so` does not open"),
        (f"library={command.onnxruntime_library()}", "is another library"),
        ("device=ABACUS", "ABACUS"),
        ("precision=f8", "f32, f16 or bf16"),
        ("threads=many", "`threads`"),
    ],
    ids=["absent", "foreign", "device", "precision", "threads"],
)
def test_a_bad_option_is_named(subgraft, backend, option, words):
    flags = backend[:2] if option.startswith("library") else backend
    assert words in subgraft("explain", RESIDUAL, *flags, "--option", option, status=1).stderr


def test_an_integer_that_it_would_cut_short_is_an_error(subgraft, backend):
    onnx.save(models.from_text("g (int64[2] x) => (int64[2] y) { y = Add(x, x) }"), "model.onnx")
    assert run(subgraft, "model.onnx", backend, {"x": np.int64([3, -4])})[0].tolist() == [6, -8]
    with pytest.raises(AssertionError, match="beyond 32 bits"):
        run(subgraft, "model.onnx", backend, {"x": np.int64([3, 1 << 40])})


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("width", [32, 1024])
def test_kernels_are_as_private_as_their_weights(subgraft, plugin, backend, tmp_path, width, is_external):
    text = f"g (float[1, {width}] x) => (float[1, {width}] y) {{ y = MatMul(x, w) }}"
    model = models.with_weights(text, w=floats(width, width) / width)
    onnx.save(model, "model.onnx", save_as_external_data=is_external, location="weights")
    (tmp_path / ("weights" if is_external else "model.onnx")).chmod(0o600)
    subgraft("compile", "model.onnx", *backend, "-o", "compiled.onnx")

    assert (tmp_path / "compiled.onnx.data").exists() == (width == 1024)
    assert all(file.stat().st_mode & 0o077 == 0 for file in tmp_path.glob("compiled.onnx*"))
    feeds = {"x": floats(1, width)}
    expected = judge.run(tmp_path / "model.onnx", feeds)
    require_close(run(subgraft, "compiled.onnx", backend, feeds), expected)
    require_close(open_session("compiled.onnx", plugin).run(None, feeds), expected)
