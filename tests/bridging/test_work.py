"""Among results with the fewest partitions, bridging takes the one that offloads the most arithmetic."""

import numpy as np
import pytest

from tests.support import judge, models
from tests.support.bridging import bridged

NUMBERS = np.random.default_rng(0)


def with_weight(text, *shape):
    return models.with_weights(text, 20, w=NUMBERS.standard_normal(shape, "f4"))


def test_a_first_layer_is_lowered_with_the_moves_that_follow_it(subgraft, tmp_path):
    text = "g (float[2, 8] x) => (float[16, 1] y) { a = Gemm(x, w) b = Flatten<axis = 2>(a) y = Relu(b) }"
    result = bridged(subgraft, tmp_path, with_weight(text, 8, 8), "MatMul Reshape Relu")
    assert (result.partitions, result.host) == (1, [])
    result.require_same({"x": NUMBERS.standard_normal((2, 8), "f4")}, 1e-5)


def test_work_on_constants_is_no_burden_to_the_host(subgraft, tmp_path):
    model = models.from_text("g (float[1, 64, 1] x) => (float[1, 64, 2] y) { y = DFT(x) }")
    result = bridged(subgraft, tmp_path, model, "MatMul Reshape Transpose")
    assert result.partitions == 1 and "DFT" not in result.host
    result.require_same({"x": NUMBERS.standard_normal((1, 64, 1), "f4")}, 1e-4)


def test_the_summary_and_the_report_count_no_work_on_constants(subgraft, tmp_path):
    text = "g (float[8, 8] x) => (float[8, 8] y) { e = Exp(w) y = Add(x, e) }"
    result = bridged(subgraft, tmp_path, with_weight(text, 8, 8), "Add")
    for command in (["explain"], ["partition", "-o", result.written]):
        assert "100.0% of the arithmetic" in subgraft(*command, result.original, "--ops", "Add").stdout


def test_a_graph_with_a_disputed_length_is_left_alone(subgraft, tmp_path):
    text = """g (float[1, 4, 2, 2] x) => (float[1, 4, 2, 2] n, float[?, ?, ?, ?] y) {
        a = Neg(x) n = Relu(a)
        p = MaxPool<ceil_mode = 1, kernel_shape = [1, 1], strides = [2, 2]>(x) y = Relu(p) }"""
    result = bridged(subgraft, tmp_path, models.from_text(text), "Mul Relu MaxPool")
    assert result.host == ["Neg"]


@pytest.mark.parametrize("product", ["MatMul(d, v)", 'Einsum<equation = "ij,jk->ik">(x, v)'])
def test_a_lowering_does_not_let_the_optimiser_round_a_product(subgraft, tmp_path, product):
    text = """g (float[8, 64] x) => (float[8, 16] y)
    <float step = {0.11}, uint8 middle = {128}, float fine = {0.01}> {
        q = QuantizeLinear(x, step, middle) d = DequantizeLinear(q, step, middle)
        v = DequantizeLinear(w, fine) y = PRODUCT }"""
    weight = NUMBERS.integers(-99, 99, (64, 16), "i1")
    model = models.with_weights(text.replace("PRODUCT", product), 20, w=weight)
    result = bridged(subgraft, tmp_path, model, "QuantizeLinear Cast Sub Mul MatMul")
    assert result.partitions == 1
    feeds = {"x": NUMBERS.standard_normal((8, 64), "f4")}
    ours, theirs = (judge.session(path).run(None, feeds)[0] for path in (result.written, result.original))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
