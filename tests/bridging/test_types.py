"""`f16` computed in `f32`, and `i64` in `i32`."""

import random

import numpy as np
import onnx
import onnx.reference
import pytest

from tests.support import models
from tests.support.bridging import bridged

FLOAT_OPS = ["Abs", "Add", "Concat", "Conv", "Floor", "MatMul", "Mul", "Relu", "Softmax", "Tanh", "Transpose"]
INTEGER_OPS = ["Abs", "Add", "Cast", "Clip", "Div", "Gather", "Less", "Max", "Mul", "Neg", "Slice", "Sub"]
NARROW = {"types": ["f32", "i32", "bool"]}
NO_I64 = {"defaults": {"inputs": NARROW, "outputs": NARROW}, "ops": [*INTEGER_OPS, "Mod", "Relu", "Where"]}


def only_f32(casts):
    ops = {op: {} for op in FLOAT_OPS} | ({"Cast": {"types": "any"}} if casts else {})
    return {"defaults": {"types": ["f32"]}, "ops": ops}


@pytest.mark.parametrize("casts", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_a_region_of_f16_casts_only_at_its_edge(subgraft, tmp_path, seed, casts):
    choose, numbers = random.Random(seed), np.random.default_rng(seed)
    steps = ["Relu({0})", "Tanh({0})", "Softmax({0})", "Add({0}, {1})", "Mul({0}, {1})", "MatMul({0}, w)"]
    lines = [
        f"v{i + 1} = " + choose.choice(steps).format(f"v{i}", f"v{choose.randint(0, i)}") for i in range(9)
    ]
    text = f"g (float16[n, 4] v0) => (float16[n, 4] y) {{ {' '.join(lines)} y = MatMul(v9, w) }}"
    model = models.with_weights(text, w=numbers.normal(0, 0.5, (4, 4)).astype("f2"))
    result = bridged(subgraft, tmp_path, model, only_f32(casts), "--dim", "n=64")
    assert (result.partitions, result.host) == (1, [] if casts else ["Cast", "Cast"])
    assert result.census["Cast"] == 2
    for rows in (0, 1, 5):
        feeds = {"v0": numbers.normal(0, 1, (rows, 4)).astype("f2")}
        result.require_same(feeds, 1e-2)
    result.require_verified(feeds)


def test_f16_is_still_rounded_before_a_jump(subgraft, tmp_path):
    text = "g (float16[n] x, float16[n] z) => (float16[n] y) { s = Add(x, z) y = Floor(s) }"
    result = bridged(subgraft, tmp_path, models.from_text(text), only_f32(casts=True))
    assert (result.partitions, result.host) == (1, [])
    feeds = {"x": np.float16([1000]), "z": np.float16([0.9])}
    assert onnx.reference.ReferenceEvaluator(onnx.load(result.written)).run(None, feeds)[0] == 1001


def integers(steps):
    """The steps stand between two supported nodes. `i` is an `i64` that is made of truth values."""
    return models.from_text(f"""g (float[n] x, float[8] table, int64[n] given) => (float[?] y)
        <int64 three = {{3}}, int64 huge = {{3000000000}}, int64 large = {{2000000000}}, float zero = {{0}},
         int64[1] one = {{1}}, int64[1] end = {{9223372036854775807}}, int64[1] back = {{-1}},
         int64[1] far = {{3000000000}}, int64[1] before = {{-3000000000}}, int64 least = {{-2147483648}}> {{
        r = Relu(x) t = Relu(table) b = Less(zero, r) i = Cast<to = 7>(b) {steps} y = Relu(f) }}""")


@pytest.mark.parametrize(
    ("steps", "is_whole"),
    [
        ("m = Mul(i, three) s = Sub(m, i) n = Neg(s) f = Gather(t, n)", True),
        ("m = Mul(i, large) d = Div(m, three) f = Cast<to = 1>(d)", True),
        ("f = Slice(r, one, end)", False),
        ("f = Slice(t, one, end)", True),
        ("f = Slice(t, one, before, back, back)", True),
        ("f = Slice(t, one, far, back, back)", False),
        ("f = Gather(t, given)", True),
        ("m = Mul(i, least) d = Mod(m, three) f = Cast<to = 1>(d)", False),
        ("m = Mul(i, large) d = Mod(m, three) f = Cast<to = 1>(d)", True),
        ("m = Mul(i, huge) f = Cast<to = 1>(m)", False),
        ("m = Mul(i, large) s = Add(m, m) f = Cast<to = 1>(s)", False),
        ("s = Add(i, given) f = Cast<to = 1>(s)", False),
    ],
)
def test_i64_is_narrowed_only_where_it_fits(subgraft, tmp_path, steps, is_whole):
    result = bridged(subgraft, tmp_path, integers(steps), NO_I64)
    assert (result.partitions == 1) == is_whole
    table = np.arange(8, dtype="f4")
    for given in [[], [-8], [7, 2**32], [2**40, 0, -(2**32)], [3, -1, 7]]:
        x = np.float32([1, -1, 2][: len(given)])
        feeds = {"x": x, "table": table, "given": np.array(given, "i8")}
        result.require_same(feeds)
    if is_whole:
        result.require_verified(feeds)


@pytest.mark.parametrize("step", ["Slice(r, one, end, one)", "Gather<axis = 1>(r, given)"])
def test_only_the_indexed_axis_must_be_fixed(subgraft, tmp_path, step):
    model = models.from_text(f"""g (float[n, 4] x, int64[1] given) => (float[n, ?] y)
        <int64[1] one = {{1}}, int64[1] end = {{9223372036854775807}}> {{
        r = Relu(x) f = {step} y = Relu(f) }}""")
    result = bridged(subgraft, tmp_path, model, NO_I64)
    assert result.partitions == 1
    for rows, index in [(0, 1), (1, -4), (3, 3), (3, 2**32)]:
        result.require_same({"x": np.float32(range(4 * rows)).reshape(rows, 4), "given": np.int64([index])})


def test_a_sequence_keeps_its_type(subgraft, tmp_path):
    model = models.from_text("""g (float16[4] x) => (seq(float16[4]) y) {
        r = Relu(x) y = SequenceConstruct(r) }""")
    ops = {"Relu": {}, "SequenceConstruct": {"inputs": {"types": ["f32"]}}, "Cast": {}}
    assert bridged(subgraft, tmp_path, model, {"ops": ops}).host == ["SequenceConstruct"]


def test_a_result_in_f32_is_judged_by_the_f16_that_it_was_computed_in(subgraft, tmp_path):
    text = """g (float[n, 4] x) => (float16[n, 4] y) {
        h = Cast<to = 10>(x) p = MatMul(h, w) t = Transpose(p) f = Cast<to = 1>(t) u = Transpose(f)
        r = Relu(u) y = Cast<to = 10>(r) }"""
    numbers = np.random.default_rng(0)
    model = models.with_weights(text, w=numbers.normal(0, 1, (4, 4)).astype("f2"))
    result = bridged(subgraft, tmp_path, model, only_f32(casts=False))
    assert (result.partitions, result.host) == (1, ["Cast"])
    result.require_verified({"x": numbers.normal(0, 1, (16, 4)).astype("f4")})


def test_verify_holds_an_f32_output_of_an_f16_region_to_16_bits(subgraft, tmp_path):
    text = (
        """g (float16[n] x) => (float[n] y) { a = Tanh(x) b = Mul(a, x) c = Add(b, a) y = Cast<to = 1>(c) }"""
    )
    result = bridged(subgraft, tmp_path, models.from_text(text), only_f32(casts=True))
    assert (result.partitions, result.host) == (1, [])
    result.require_verified({"x": np.random.default_rng(0).random(99).astype("f2")})
