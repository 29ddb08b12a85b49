"""`compile --provider` with Qualcomm's real provider. Stock ONNX Runtime judges what is written."""

import numpy as np
import onnx
import pytest

from tests.deploying.test_fit import FOURIER, NORM, SELECTION, WINDOWS, save
from tests.support import qnn
from tests.support.sessions import load

CHAIN = """g (float[n, 4] x) => (float[n, 4] y) {
    a = MatMul(x, w) ["kept"] b = Relu(a) c = MatMul(b, w) d = Tanh(c) y = Add(d, a) }"""
CALLS = """g (float[n, 4] x) => (float[n, 4] y) { ["f"] a = local.F(x) ["g"] y = local.F(a) }
    <domain: "local", opset_import: ["" : 20]> F (p) => (r) { q = Tanh(p) r = Mul(q, p) }"""
QUANTIZED = """g (float[n, 4] x) => (float[n, 4] y) <float s = {0.01}, uint8 z = {128}> {
    p = QuantizeLinear(x, s, z) d = DequantizeLinear(p, s, z) a = Relu(d)
    q = QuantizeLinear(a, s, z) y = DequantizeLinear(q, s, z) }"""


def compile_for_qnn(subgraft, folder, text, *flags):
    """The compiled model, which gives the original's numbers in stock ONNX Runtime and in `run`."""
    model, inputs = save(folder, text)
    compiled = folder / "out.onnx"
    subgraft("compile", model, *qnn.FLAGS, "--inputs", inputs, "--strict", *flags, "-o", compiled)
    onnx.checker.check_model(compiled, full_check=True)
    expected = load(model).run(None, dict(np.load(inputs)))[0]
    np.testing.assert_allclose(qnn.run(compiled, inputs), expected, atol=0.02)
    subgraft("run", compiled, *qnn.FLAGS, "--inputs", inputs, "-o", folder / "out.npz")
    np.testing.assert_allclose(np.load(folder / "out.npz")["y"], expected, atol=0.02)
    return compiled


def test_a_whole_model_becomes_one_node_with_no_weights(subgraft, tmp_path):
    graph = onnx.load(compile_for_qnn(subgraft, tmp_path, CHAIN)).graph
    assert [node.op_type for node in graph.node] == ["EPContext"]
    assert not graph.initializer


@pytest.mark.parametrize(
    ("flags", "answer"),
    [
        (["--exclude", "op:Relu"], {"partitions": 2, "host": ["Relu"]}),
        (["--max-nodes", "2"], {"partitions": 3, "host": []}),
    ],
)
def test_rules_and_limits_hold_in_stock_onnx_runtime(subgraft, tmp_path, flags, answer):
    assert qnn.ask(compile_for_qnn(subgraft, tmp_path, CHAIN, *flags)) == answer


@pytest.mark.parametrize("text", [WINDOWS, FOURIER], ids=["windows", "fourier"])
def test_a_bridged_model_takes_in_what_a_runtime_would_fold(subgraft, tmp_path, text):
    compiled = compile_for_qnn(subgraft, tmp_path, text, "--bridge")
    assert [node.op_type for node in onnx.load(compiled).graph.node] == ["EPContext"]


def test_values_with_no_name_of_their_own_may_cross_between_contexts(subgraft, tmp_path):
    compiled = compile_for_qnn(subgraft, tmp_path, CALLS, "--max-nodes", "1")
    assert qnn.ask(compiled) == {"partitions": 4, "host": []}


def test_a_static_model_may_declare_a_dynamic_output(subgraft, tmp_path):
    model, _ = save(tmp_path, CHAIN.replace("float[n, 4] x", "float[2, 4] x"))
    subgraft("compile", model, *qnn.FLAGS, "-o", tmp_path / "out.onnx")
    assert qnn.ask(tmp_path / "out.onnx") == {"partitions": 1, "host": []}


def test_what_the_provider_refuses_stays_on_the_host(subgraft, tmp_path):
    answer = qnn.ask(compile_for_qnn(subgraft, tmp_path, SELECTION))
    assert answer == {"partitions": 1, "host": ["Compress", "Relu"]}


def test_values_between_a_context_and_the_quantizers_that_it_leaves_have_types(subgraft, tmp_path):
    graph = onnx.load(compile_for_qnn(subgraft, tmp_path, QUANTIZED)).graph
    context = next(node for node in graph.node if node.op_type == "EPContext")
    assert set(context.output) <= {value.name for value in graph.value_info}


def test_a_model_of_which_nothing_compiles_is_sent_to_fit(subgraft, tmp_path):
    model, inputs = save(tmp_path, NORM)
    said = subgraft("compile", model, *qnn.FLAGS, "--inputs", inputs, "-o", tmp_path / "out.onnx", status=1)
    assert "compiles none of its partitions" in said.stderr and "try `fit`" in said.stderr


def test_contexts_run_beside_the_kernels_of_another_backend_and_compile_again(subgraft, tmp_path):
    model, inputs = save(tmp_path, CHAIN)
    flags = [*qnn.FLAGS, "--backend", "elementwise", "--inputs", inputs, "--strict"]
    subgraft("compile", model, *flags, "--pin", "op:Relu=elementwise", "-o", tmp_path / "once.onnx")
    subgraft("compile", tmp_path / "once.onnx", *flags, "-o", tmp_path / "twice.onnx")
    subgraft("run", tmp_path / "twice.onnx", *flags, "-o", tmp_path / "out.npz")
    expected = load(model).run(None, dict(np.load(inputs)))[0]
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], expected, atol=0.02)


def test_verify_says_why_it_cannot_judge_a_providers_contexts(subgraft, tmp_path):
    compiled = compile_for_qnn(subgraft, tmp_path, CHAIN)
    assert "lacks the original nodes" in subgraft("verify", compiled, *qnn.FLAGS, status=1).stderr
