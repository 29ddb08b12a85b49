"""The execution provider, in stock ONNX Runtime."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.linalg import norm

from subgraft import provider
from tests.support import ROOT, judge, models
from tests.support.c_example import EXAMPLE, SUMS
from tests.support.command import compile_c
from tests.support.models import noise
from tests.support.tally import BROKEN, TALLY, one_commit, tally

GREEDY = ROOT / "tests/plugins/greedy.c"
WAVE = """g (float[n, 3] x) => (float[n, 3] y, float[n, 3] a) <float[3] w = {1, -2, 3}> {
    a = Mul(x, w) b = Sin(a) c = LeakyRelu<alpha = 0.25>(b) y = Add(c, x) }"""


def open_session(model, *backends, **choices):
    options = provider.add_to(onnxruntime.SessionOptions(), *backends, **choices)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def groups(session):
    assigned = (it for it in session.get_provider_graph_assignment_info() if it.ep_name == provider.NAME)
    return sorted(sorted(node.op_type for node in group.get_nodes()) for group in assigned)


def claimed(text, feeds, *backends, **choices):
    """The provider's groups, once the outputs are seen to be plain ONNX Runtime's."""
    model = models.from_text(text).SerializeToString()
    session, plain = open_session(model, *backends, **choices), onnxruntime.InferenceSession(model)
    for ours, theirs in zip(session.run(None, feeds), plain.run(None, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)
    return groups(session)


@pytest.mark.parametrize("rows", [0, 5, 100_000])
def test_a_region_becomes_one_node(rows):
    assert claimed(WAVE, {"x": noise(rows, 3)}) == [["Add", "LeakyRelu", "Mul", "Sin"]]


def test_runs_may_overlap():
    session = open_session(models.from_text(WAVE).SerializeToString())
    feeds = [{"x": noise(rows * 5000, 3)} for rows in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda feed: session.run(None, feed), feeds))
    np.testing.assert_equal(together, [session.run(None, feed) for feed in feeds])


@pytest.mark.parametrize("flag", [False, True])
def test_bodies_are_claimed_with_their_captures(flag):
    text = """g (float[3] x, bool c) => (float[3] y) <float[3] w = {1, -2, 3}> {
        a = Abs(x) b = Exp(a)
        y = If(c) <then_branch = t () => (float[3] r) { s = Mul(b, w) r = Cos(s) },
                   else_branch = e () => (float[3] r) { s = Sub(a, w) r = Sin(s) }> }"""
    found = claimed(text, {"x": noise(3), "c": np.array(flag)})
    assert found == [["Abs", "Exp"], ["Cos", "Mul"], ["Sin", "Sub"]]


def test_omitted_operands_and_results():
    text = """g (float[2, 3] x) => (float[2, 3] y) <float[3] w = {1, -2, 3}, float top = {0.5}> {
        n, "", deviation = LayerNormalization(x, w) a = Clip(n, "", top) y = Mul(a, deviation) }"""
    assert "Clip" in claimed(text, {"x": noise(2, 3)}, claim="all")[-1]


def test_a_text_attribute_arrives_whole():
    text = 'g (float[3] x) => (float[3] y) { y = Gelu<approximate = "tanh">(x) }'
    assert claimed(text, {"x": noise(3)}, claim="all") == [["Gelu"]]


def test_a_default_can_be_overridden():
    text = "g (float[3] x, float[3] w) => (float[3] y) <float[3] w = {1, 2, 3}> { a = Mul(x, w) y = Sin(a) }"
    for feeds in ({"x": noise(3)}, {"x": noise(3), "w": noise(3)}):
        assert claimed(text, feeds) == [["Mul", "Sin"]]


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(x, x)",
        "c = Conv(x, x) a = Add(c, x) y = Relu(a)",
        "a = Mul(x, k) b = Transpose<perm = [0, 1, 3, 2]>(x) m = MatMul(a, b) y = Div(m, k)",
        "c = Conv(x, x) t = Transpose<perm = [0, 2, 3, 1]>(c) y = MatMul(t, t)",
        "c = Conv(x, x) d = Div(c, k) e = Erf(d) a = Add(e, k) y = Mul(a, c)",
        "a = Flatten(x) b = Relu(a) s = Shape(x) y = Reshape(b, s)",
        "q = QuantizeLinear(x, k) d = DequantizeLinear(q, k) s = Softmax(d) r = QuantizeLinear(s, k)"
        " y = DequantizeLinear(r, k)",
    ],
)
def test_what_onnx_runtime_does_well_is_left_unless_all_is_claimed(body):
    head = "g (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) <float k = {2}>"
    text = f"{head} {{ {body} }}"
    feeds = {"x": noise(1, 1, 2, 2)}
    assert claimed(text, feeds) == []
    assert claimed(text, feeds, claim="all") != []


def test_all_between_two_products_is_one_kernel():
    text = """g (float[n, 4] x, float[4, 4] m) => (float[] y)
        <float[4] w = {1, -2, 3, 4}, int64[3] s = {-1, 2, 2}> {
        p = MatMul(x, m) a = Sub(p, x) b = LayerNormalization(a, w) c = Reshape(b, s)
        t = Transpose<perm = [1, 0, 2]>(c) j = Concat<axis = 2>(t, t) g = Gelu(j) y = MatMul(g, m) }"""
    found = claimed(text, {"x": noise(5, 4), "m": noise(4, 4)})
    assert found == [["Concat", "Gelu", "LayerNormalization", "Reshape", "Sub", "Transpose"]]


def test_a_reshape_that_would_need_a_copy_is_left():
    text = (
        "g (float[4, 2, 2] x) => (float[] y, float[] z) { a = Sin(x) y = Cos(a) f = Flatten(y) z = Det(f) }"
    )
    assert claimed(text, {"x": noise(4, 2, 2)}) == [["Cos", "Sin"]]


@pytest.mark.parametrize(
    ("flags", "claim", "takes_all"),
    [([], None, True), ([], "gainful", False), (["-DYIELDS"], None, False), (["-DYIELDS"], "all", True)],
)
def test_each_backend_states_its_own_claim(flags, claim, takes_all, tmp_path):
    model = models.from_text("g (float[3] x) => (float[3] y) { y = Add(x, x) }").SerializeToString()
    session = open_session(model, compile_c(GREEDY, tmp_path, *flags), claim=claim)
    assert groups(session) == ([["Add"]] if takes_all else [])


def test_a_backend_that_supports_every_node_gets_one_partition(network, tmp_path):
    session = open_session(network, compile_c(GREEDY, tmp_path))
    if not any(node.op_type in ("If", "Loop", "Scan") for node in onnx.load(network).graph.node):
        assert len(session.get_provider_graph_assignment_info()) == 1
    assert groups(session)


@pytest.mark.parametrize("way", ["attribute", "entry", "option"])
def test_backends_learn_the_number_of_threads(way, tmp_path, capfd):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = {"attribute": 3, "entry": 0, "option": 2}[way]
    provider.add_to(options, compile_c(GREEDY, tmp_path), options={"threads": 3} if way == "option" else {})
    if way == "entry":
        options.add_session_config_entry("session.intra_op_num_threads", "3")
    onnxruntime.InferenceSession(models.from_text(WAVE).SerializeToString(), options, enable_fallback=False)
    assert "threads=3" in capfd.readouterr().err


def test_the_c_plugin_runs_before_another_backend(tmp_path):
    plugin, feeds = compile_c(EXAMPLE, tmp_path), {"x": noise(4, 1, 3), "y": noise(2, 1)}
    assert claimed(SUMS, feeds, plugin, claim="all") == [["Add"], ["Add"], ["Add", "Relu"]]
    assert claimed(SUMS, feeds, plugin, "elementwise", claim="gainful") == [["Add", "Add"], ["Add", "Relu"]]


@pytest.mark.parametrize("other", ["z = Sin(n)", "r = Relu(n) z = Sin(r)"])
def test_a_unit_that_shares_its_leader_stays_and_the_rest_is_taken(other, tmp_path):
    text = f"""g (float[4] x) => (float[4] y, float[4] w) {{
        n = Neg(x) a = Relu(n) y = Cos(a) {other} m = Neg(z) w = Relu(m) }}"""
    plugin = compile_c(ROOT / "tests/plugins/unit.c", tmp_path)
    assert ["Neg", "Relu"] in claimed(text, {"x": noise(4)}, plugin)


def test_side_effects_happen_once(tmp_path, capfd):
    plugin = compile_c(TALLY, tmp_path)
    found = claimed(BROKEN, {"x": noise(4)}, plugin, claim="all", options={"mode": "any"})
    assert found == [["Relu"], ["Relu"]]
    assert tally(capfd.readouterr().err) == one_commit(2, compiles=True)


def test_a_backend_without_kernels_is_reported(capfd):
    assert claimed(SUMS, {"x": noise(4, 1, 3), "y": noise(2, 1)}, "coreml") == []
    assert "the backend has no kernel" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("backend", "choices", "message"),
    [
        ("elementwize", {}, "elementwize"),
        ("elementwise", {"claim": "some"}, "`gainful` or `all`"),
        ("elementwise", {"options": {"threads": 0}}, "a whole number from 1"),
        ("elementwise", {"options": {"threads": True}}, 'not "true"'),
        ("elementwise", {"options": {"treads": 1}}, "no backend reads the option"),
    ],
)
def test_a_mistake_stops_the_session(backend, choices, message):
    with pytest.raises(Exception, match=message):
        open_session(models.from_text(WAVE).SerializeToString(), backend, **choices)


@pytest.mark.parametrize("fault", ["style", "no_selector"])
def test_a_fault_in_grouping_stops_the_session(fault, tmp_path):
    plugin = compile_c(ROOT / "tests/plugins/bad.c", tmp_path, f'-DFAULT="{fault}"')
    with pytest.raises(Exception, match="in grouping"):
        open_session(models.from_text(WAVE).SerializeToString(), plugin)


def test_a_model_in_the_ort_format_runs_every_group(tmp_path):
    text = """g (float[3, 3] x, bool c) => (float[3, 3] y) {
        a = Sin(x) b = Cos(a) p = MatMul(b, b) d = Abs(p) e = Sqrt(d)
        y = If(c) <then_branch = t () => (float[3, 3] r) { s = Mul(e, x) r = Cos(s) },
                   else_branch = f () => (float[3, 3] r) { r = MatMul(e, x) }> }"""
    feeds = {"x": noise(3, 3), "c": np.array(True)}
    saving = onnxruntime.SessionOptions()
    saving.optimized_model_filepath = str(tmp_path / "model.ort")
    plain = onnxruntime.InferenceSession(models.from_text(text).SerializeToString(), saving)

    # ONNX Runtime records no assignments for this format, so its profile has to tell.
    options = provider.add_to(onnxruntime.SessionOptions())
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = onnxruntime.InferenceSession(tmp_path / "model.ort", options, enable_fallback=False)
    np.testing.assert_allclose(session.run(None, feeds), plain.run(None, feeds), atol=1e-5)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["args"].get("provider") for event in events].count(provider.NAME) == 3


def test_a_kernel_error_fails_only_that_run():
    text = "g (float[n] x, float[m] w) => (float[n] y) { a = Mul(x, w) y = Sin(a) }"
    session = open_session(models.from_text(text).SerializeToString())
    with pytest.raises(Exception, match="do not broadcast"):
        session.run(None, {"x": noise(2), "w": noise(3)})
    assert session.run(None, {"x": noise(2), "w": noise(2)})[0].shape == (2,)


def test_real_networks_keep_their_outputs_and_fusions(network, tmp_path):
    def run(options, feeds):
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        session = onnxruntime.InferenceSession(network, options, enable_fallback=False)
        outputs = session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
        return outputs, Counter(event["args"]["op_name"] for event in events if event["cat"] == "Node")

    feeds = models.inputs_of(network)
    theirs, before = run(onnxruntime.SessionOptions(), feeds)
    ours, after = run(provider.add_to(onnxruntime.SessionOptions()), feeds)
    # An operator that only now appears is what a broken fusion leaves behind, unless it is a
    # new fusion: once Gelu is ours, its last scale may go into the product that follows.
    gelus_taken = sum(count for op, count in (before - after).items() if op.endswith("Gelu"))
    unexpected = after - before - Counter(FusedMatMul=gelus_taken)
    assert [op for op in unexpected if not op.startswith(provider.NAME)] == []

    # Some models amplify rounding, so an output may move as far as the inputs' last bit moves it,
    # or about as far as ONNX Runtime's own optimisations do.
    nudged = {name: np.nextafter(it, it + 1) if it.dtype.kind == "f" else it for name, it in feeds.items()}
    moved, _ = run(onnxruntime.SessionOptions(), nudged)
    # Where a model quantizes as it runs, a last bit can move a whole tensor's scale.
    tolerance = 0.2 if any(op.startswith("DynamicQuantize") for op in before) else 1e-5
    for output, expected, *others in zip(ours, theirs, moved, judge.run(network, feeds), strict=True):
        assert norm(output - expected) <= max(
            tolerance * norm(expected), *(2 * norm(it - expected) for it in others)
        )


@pytest.mark.parametrize("elem", ["int2", "uint2", "float8e8m0"])
def test_types_that_onnx_runtime_numbers_differently(elem, tmp_path, capfd):
    """Only a node that the backend supports is reported to lack a kernel."""
    (tmp_path / "npu.toml").write_text(f'name = "npu"\nops.Cast.input.0.types = ["{elem}"]')
    model = models.from_text(f"g ({elem}[4] x) => (float[4] y) {{ y = Cast<to = 1>(x) }}", {"": 25})
    model.ir_version = 13
    open_session(model.SerializeToString(), tmp_path / "npu.toml")
    assert "the backend has no kernel" in capfd.readouterr().err
