"""Many nodes that become one, and assignments through masks."""

import random
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support import models
from tests.support.bridging import bridged

ARITHMETIC = "Add Div Mul Sub"


def model_of(steps, opset, shape="n, 4", seed=0, **weights):
    """`steps` make `b` of `a`, between two `Sin`s. Operands like `1.0`, `#1` and `{1, 2}` are constants."""
    constants = {}

    def constant(array):
        constants[f"k{len(constants)}"] = array
        return f"k{len(constants) - 1}"

    choose = random.Random(seed)
    steps = re.sub(r"\{([-\d, ]*)\}", lambda m: constant(np.int64(re.findall(r"-?\d+", m[1]))), steps)
    steps = re.sub(r"#(-?\d+)", lambda m: constant(np.int64(m[1])), steps)
    steps = re.sub(r"(?<=[(,]) ?(-?\d+\.\d*(e-\d+)?)", lambda m: constant(np.float32(m[1])), steps)
    steps = re.sub(
        r"\b(Add|Mul)\((\w+), ?(\w+)\)",
        lambda m: f"{m[1]}({', '.join(choose.sample([m[2], m[3]], 2))})",
        steps,
    )
    result = ", ".join("?" for _ in shape.split(","))
    text = f"g (float[{shape}] x) => (float[{result}] y) {{ a = Sin(x) {steps} y = Sin(b) }}"
    numbers = np.random.default_rng(seed)
    constants |= {name: numbers.uniform(0.5, 1.5, dims).astype("f4") for name, dims in weights.items()}
    return models.with_weights(text, opset, **constants)


def require_same_at_all_sizes(result, shape, tolerance, seed=0):
    numbers = np.random.default_rng(seed)
    for n in (0, 1, 6):
        x = numbers.normal(0, 2, [n if dim == "n" else int(dim) for dim in shape.split(", ")]).astype("f4")
        for changed in (x, np.abs(x) % 3, -(np.abs(x) % 3), np.where(x > 2, np.float32("nan"), x)):
            result.require_same({"x": changed}, tolerance)
    result.require_verified({"x": x})


ERF = "d = Div(a, 1.4142135) e = Erf(d) p = Add(e, 1.0) "
TANH = "t = Mul(c, 0.044715) s = Add(a, t) u = Mul(s, 0.7978846) e = Tanh(u) p = Add(e, 1.0) "
RAMP = "s = Add(a, 3.0) r = Clip(s, 0.0, 6.0) "
MEAN = "ReduceMean <axes = [-1]>"
CENTER = f"m = {MEAN} (a) c = Sub(a, m) q = Pow(c, 2.0) v = {MEAN} (q) p = Add(v, 1.e-5) r = Sqrt(p) "
POWER = "q = Mul(a, a) m = ReduceMean(q, {1}) p = Add(m, 1.e-6) r = Sqrt(p) "
KERAS = "i = Reciprocal(r) f = Mul(i, w) h = Mul(m, f) o = Sub(z, h) s = Mul(a, f) b = Add(s, o)"
ERFC = "n = Neg(a) d = Mul(n, 0.70710677) e = Erf(d) p = Sub(1.0, e) h = Mul(a, 0.5) b = Mul(h, p)"
FACTORED = (
    "k = Mul(a, 0.7978846) t = Mul(a, 0.044715) q = Mul(t, a) s = Add(q, 1.0) u = Mul(k, s) e = Tanh(u) "
    "p = Add(e, 1.0) h = Mul(a, 0.5) b = Mul(h, p)"
)
FUSIONS = [
    ("Gelu", 20, ERF + "m = Mul(a, p) b = Mul(m, 0.5)"),
    ("Gelu", 20, ERF + "m = Mul(p, 0.5) b = Mul(a, m)"),
    ("Gelu", 20, ERFC),
    ("com.microsoft:Gelu", 13, ERF + "m = Div(a, 2.0) b = Mul(m, p)"),
    ("Gelu", 20, "c = Pow(a, 3.0) " + TANH + "m = Mul(p, 0.5) b = Mul(a, m)"),
    ("Gelu", 21, FACTORED),
    ("com.microsoft:FastGelu", 17, "q = Mul(a, a) c = Mul(q, a) " + TANH + "m = Mul(a, p) b = Mul(m, 0.5)"),
    ("HardSwish", 14, RAMP + "m = Mul(a, r) b = Div(m, 6.0)"),
    ("HardSwish", 14, "g = HardSigmoid <alpha = 0.16666667> (a) b = Mul(a, g)"),
    ("HardSigmoid", 13, RAMP + "b = Mul(r, 0.16666667)"),
    ("Swish", 24, "g = Sigmoid(a) b = Mul(a, g)"),
    ("com.microsoft:QuickGelu", 17, "s = Mul(a, 1.702) g = Sigmoid(s) b = Mul(a, g)"),
    ("Mish", 18, "s = Softplus(a) g = Tanh(s) b = Mul(a, g)"),
    ("Softsign", 13, "s = Abs(a) d = Add(s, 1.0) b = Div(a, d)"),
    ("LayerNormalization", 17, CENTER + "u = Div(c, r) s = Mul(u, w) b = Add(s, z)"),
    ("LayerNormalization", 17, CENTER + "again = Sub(a, m) b = Div(again, r)"),
    ("LayerNormalization", 17, CENTER + KERAS),
    ("RMSNormalization", 23, POWER + "i = Reciprocal(r) u = Mul(a, i) b = Mul(u, w)"),
    ("RMSNormalization", 23, POWER + "i = Div(1.0, r) b = Mul(a, i)"),
    ("Div", 13, "s = Add(a, 2.0) i = Reciprocal(s) b = Mul(a, i)"),
]


@pytest.mark.parametrize(("seed", "fusion"), list(enumerate(FUSIONS)))
def test_a_spelling_becomes_its_operator(subgraft, tmp_path, seed, fusion):
    op, opset, steps = fusion
    model = model_of(steps, opset, seed=seed, w=[4], z=[4])
    result = bridged(subgraft, tmp_path, model, f"Sin Add {op}")
    assert (result.partitions, result.host) == (1, [])
    require_same_at_all_sizes(result, "n, 4", 1e-4, seed)


@pytest.mark.parametrize(
    "steps", [CENTER + "b = Div(c, r)", CENTER.replace("Sub(a, m)", "Abs(a)") + "b = Div(c, r)"]
)
def test_an_operator_that_the_opset_lacks_is_not_emitted(subgraft, tmp_path, steps):
    backend = "Sin Abs LayerNormalization RMSNormalization SimplifiedLayerNormalization"
    assert "Sqrt" in bridged(subgraft, tmp_path, model_of(steps, 13), backend).host


def test_a_constant_that_adds_an_axis_is_no_part_of_a_pattern(subgraft, tmp_path):
    steps = "d = Div(a, 1.4142135) e = Erf(d) h = Mul(e, half) p = Add(h, other) m = Mul(a, p) b = Flatten(m)"
    for shapes in ([(), (1, 1, 1)], [(1, 1, 1), ()]):
        model = model_of(steps, 20)
        for name, shape in zip(["half", "other"], shapes, strict=True):
            model.graph.initializer.append(numpy_helper.from_array(np.full(shape, 0.5, "f4"), name))
        assert "Erf" in bridged(subgraft, tmp_path, model, "Sin Gelu Flatten").host


def test_a_normalization_of_channels_moves_them_last(subgraft, tmp_path):
    model = model_of(CENTER.replace("[-1]", "[1]") + "b = Div(c, r)", 17, "n, 4, 3")
    result = bridged(subgraft, tmp_path, model, "Sin Transpose LayerNormalization")
    assert (result.partitions, result.host) == (1, [])
    require_same_at_all_sizes(result, "n, 4, 3", 1e-4)


def test_an_inner_value_that_others_read_stays(subgraft, tmp_path):
    model = model_of(ERF + "m = Mul(a, p) g = Mul(m, 0.5) b = Add(g, d)", 20)
    result = bridged(subgraft, tmp_path, model, f"Sin Gelu {ARITHMETIC}")
    assert (result.partitions, result.census["Div"], result.census["Gelu"]) == (1, 1, 1)
    require_same_at_all_sizes(result, "n, 4", 1e-5)


IMAGE = "n, 2, 4, 4"
PAD = "p = Pad(a, {0, 0, 1, 0, 0, 0, 2, 1}) "
BATCH_NORM = "BatchNormalization(c, v, u, u, v)"
ABSORPTIONS = [
    ("Conv", IMAGE, PAD + "b = Conv <pads = [1, 0, 0, 1], strides = [2, 1]> (p, w)"),
    ("Conv", IMAGE, 'p = Pad(a, {1, 2}, , {-1}) b = Conv <auto_pad = "VALID"> (p, w)'),
    ("AveragePool", IMAGE, PAD + "b = AveragePool <kernel_shape = [3, 3]> (p)"),
    ("Conv", IMAGE, f"c = Conv(a, w) b = {BATCH_NORM}"),
    ("Conv", IMAGE, f"c = Conv(a, w, u) n = {BATCH_NORM} m = Mul(n, column) b = Sub(m, 0.5)"),
    ("Conv", IMAGE, PAD + f"c = Conv(p, w) b = {BATCH_NORM}"),
    # The weights and the factors are themselves computed from constants.
    ("Conv", IMAGE, f"t = Transpose <perm = [0, 2, 3, 1]> (w) c = Conv(a, t) b = {BATCH_NORM}"),
    ("Gemm", "n, 4", "t = Transpose(wide) c = Gemm(a, t) k = Div(u, v) b = Mul(c, k)"),
    ("Gemm", "n, 4", f"c = Gemm <beta = 2.0, alpha = 0.5> (a, tall, u) b = {BATCH_NORM}"),
    ("Gemm", "n, 4", "c = Gemm <transB = 1> (a, wide) m = Div(c, v) b = Add(m, u)"),
    ("Gemm", "n, 4", "t = Transpose(a) b = Gemm <transA = 1> (t, tall)"),
    ("Gemm", "n, 4", "t = Transpose <perm = [1, 0]> (a) b = MatMul(a, t)"),
    ("Greater Where", "n, 4", "c = Greater(a, 0.0) n = Not(c) b = Where(n, a, x)"),
    ("Reshape", IMAGE, "t = Transpose <perm = [0, 2, 3, 1]> (a) b = Transpose <perm = [0, 3, 1, 2]> (t)"),
    ("Mul", "n, 4", "wider = Cast <to = 11> (a) b = Cast <to = 1> (wider)"),
    ("Sub", "n, 4", "n = Neg(a) b = Add(x, n)"),
]
WEIGHTS = {"w": [3, 2, 2, 2], "u": [3], "v": [3], "column": [3, 1, 1], "tall": [4, 3], "wide": [3, 4]}


@pytest.mark.parametrize(("ops", "shape", "steps"), ABSORPTIONS)
def test_a_neighbour_absorbs_a_node(subgraft, tmp_path, ops, shape, steps):
    result = bridged(subgraft, tmp_path, model_of(steps, 18, shape, **WEIGHTS), f"Sin {ops}")
    assert result.partitions == 1
    require_same_at_all_sizes(result, shape, 1e-4)


@pytest.mark.parametrize(
    ("stays", "ops", "shape", "steps"),
    [
        ("Erf", "Gelu Mul", "n, 4", ERF.replace("1.4142135", "1.414") + "m = Mul(a, p) b = Mul(m, 0.5)"),
        ("Erf", "Gelu Mul", "n, 4", ERF + "m = Mul(x, p) b = Mul(m, 0.5)"),
        ("Erf", "Gelu Mul Floor", "n, 4", ERF + "m = Mul(a, p) g = Mul(m, 0.5) b = Floor(g)"),
        ("Erf", "com.microsoft:FastGelu Mul", "n, 4", ERF + "m = Mul(a, p) b = Mul(m, 0.5)"),
        ("Sqrt", "RMSNormalization", "n, 4", POWER.replace("{1}", "{0}") + "b = Div(a, r)"),
        ("Pad", "Conv", IMAGE, "p = Pad(a, {0, 0, 1, 0, 0, 0, 2, 1}, 1.0) b = Conv(p, w)"),
        ("Pad", "Conv", IMAGE, PAD + 'b = Conv <auto_pad = "SAME_UPPER"> (p, w)'),
        ("Pad", "MaxPool", IMAGE, PAD + "b = MaxPool <kernel_shape = [3, 3]> (p)"),
        ("Pad", "AveragePool", IMAGE, PAD + "b = AveragePool <kernel_shape = [2, 2]> (p)"),
        ("Mul", "Conv", IMAGE, "c = Conv(a, w) b = Mul(c, u)"),
        ("Mul", "Conv Add", IMAGE, "c = Conv(a, w) m = Mul(c, column) b = Add(m, c)"),
        ("Cast", "Mul", "n, 4", "whole = Cast <to = 6> (a) b = Cast <to = 1> (whole)"),
    ],
)
def test_what_is_no_identity_stays(subgraft, tmp_path, stays, ops, shape, steps):
    result = bridged(subgraft, tmp_path, model_of(steps, 23, shape, **WEIGHTS), f"Sin {ops}")
    assert stays in result.host
    assert "com.microsoft" not in {imported.domain for imported in onnx.load(result.written).opset_import}


def test_large_weights_that_layers_share_are_not_copied(subgraft, tmp_path):
    steps = "c = Gemm(a, w) m = Mul(c, 2.0) s = Sin(m) d = Gemm(s, w) b = Mul(d, 3.0)"
    result = bridged(subgraft, tmp_path, model_of(steps, 18, "n, 200", w=[200, 200]), "Sin Gemm")
    assert result.host == ["Mul", "Mul"]


def test_a_pinned_node_is_not_absorbed(subgraft, tmp_path):
    model = model_of(ERF + "m = Mul(a, p) b = Mul(m, 0.5)", 20)
    model.graph.node[2].name = "erf"
    assert bridged(subgraft, tmp_path, model, f"Sin Gelu Erf {ARITHMETIC}", "--exclude", "erf").host == [
        "Erf"
    ]


# `b = a; b[mask] = f(a[mask])`, where `f` makes `f` of `g`, as each of PyTorch's exporters writes it.
ROWS = "2, n, 4"
GATHER = """first = Gather <axis = 2> (a, #0) mask = Greater(first, 0.0)
    where = NonZero(mask) at = Transpose(where) g = GatherND(a, at) """
SPREAD = """ column = Unsqueeze(mask, {2}) shape = Shape(a) wide = Expand(column, shape)
    all = NonZero(wide) to = Transpose(all) """
SCATTERS = {
    "script": SPREAD
    + """flat = Reshape(f, {-1}) size = Shape(to) count = Gather(size, {0}) cut = Slice(flat, {0}, count, {0})
    b = ScatterND(a, to, cut)""",
    "dynamo": SPREAD
    + """line = Reshape(mask, {-1}) ones = Cast <to = 7> (line) count = ReduceSum(ones)
    size = Concat <axis = 0> (count, {4}) full = Expand(f, size) flat = Reshape(full, {-1})
    b = ScatterND(a, to, flat)""",
    "rows": " b = ScatterND(a, at, f)",
}
# In a row that is not selected, `index` is far out of range, and `sign` is 0.
INDEX = """head = Slice(g, {0}, {1}, {1}) low = Min(head, 0.0) far = Mul(low, 1000.0) near = Mul(head, 3.0)
    place = Add(far, near) index = Cast <to = 7> (place) """
NUMBERED = """dims = Shape(g) rows = Gather(dims, #0) numbers = Range(#0, rows, #1)
    own = Reshape(numbers, {-1, 1, 1}) """
ROW_WISE = [
    "l = Abs(g) r = Sqrt(l) f = Mul(r, w)",
    "p = MatMul(g, square) s = Softmax(p) f = CumSum(s, #-1)",
    """dims = Shape(g) width = Gather(dims, #1) k = Cast <to = 1> (width)
    m = ReduceMax(g, {1}) d = Sub(g, m) f = Div(d, k)""",
    "p = Pad(g, {0, 1, 0, 0}) f = Slice(p, {0}, {4}, {1})",
    INDEX + "picked = GatherElements <axis = 1> (g, index) f = Add(g, picked)",
    INDEX + "picked = Gather(w, index) f = Add(g, picked)",
    """head = Slice(g, {0}, {1}, {1}) above = Greater(head, 0.0) sign = Cast <to = 7> (above)
    q = Div(#7, sign) k = Cast <to = 1> (q) f = Mul(g, k)""",
    NUMBERED
    + """like = Shape(own) last = Expand({3}, like) points = Concat <axis = -1> (own, last)
    two = Slice(like, {0}, {2}) zeros = ConstantOfShape(two) f = ScatterND(g, points, zeros)""",
    INDEX
    + NUMBERED
    + """its = Unsqueeze(index, {2}) points = Concat <axis = 2> (own, its)
    e = GatherND(g, points) f = Mul(g, e)""",
    """part = Slice(g, {0}, {2}, {1}) turned = Transpose(part) whole = Transpose(g)
    spots = Unsqueeze({3, 1}, {1}) set = ScatterND(whole, spots, turned) f = Transpose(set)""",
    """part = Slice(g, {0}, {1}, {1}) like = Shape(part) last = Expand(#-1, like)
    f = ScatterElements <axis = 1> (g, last, part)""",
    """inner = Less(g, 0.0) found = NonZero(inner) spots = Transpose(found) h = GatherND(g, spots) e = Exp(h)
    f = ScatterND(g, spots, e)""",
]
MOVES = "Concat Gather GatherND Reshape Slice Transpose"
PLAIN = f"Abs Cast Exp Greater MatMul Min Sin Softmax Sqrt Where {ARITHMETIC} {MOVES}"


def masked(f, exporter, shape=ROWS):
    return model_of(GATHER + f + SCATTERS[exporter], 18, shape, w=[4], square=[4, 4])


@pytest.mark.parametrize("exporter", SCATTERS)
@pytest.mark.parametrize("f", ROW_WISE, ids=range(len(ROW_WISE)))
def test_an_assignment_through_a_mask_becomes_a_where(subgraft, tmp_path, f, exporter):
    result = bridged(subgraft, tmp_path, masked(f, exporter), PLAIN)
    assert result.census["NonZero"] == 0
    require_same_at_all_sizes(result, ROWS, 1e-5)


def test_a_backend_of_static_shapes_takes_all_of_it(subgraft, tmp_path):
    backend = {"ops": [*PLAIN.split(), "CumSum"], "defaults": {"static_shape": True}}
    result = bridged(subgraft, tmp_path, masked(ROW_WISE[1], "script"), backend, "--dim", "n=6", "--fix-dims")
    assert (result.partitions, result.host) == (1, [])


def test_an_index_out_of_range_in_a_selected_row_still_fails(subgraft, tmp_path):
    result = bridged(subgraft, tmp_path, masked(ROW_WISE[4].replace("3.0", "9.0"), "script"), PLAIN)
    assert result.census["NonZero"] == 0
    for number in (0.1, 1.5):
        result.require_same({"x": np.full((2, 3, 4), number, "f4")})


def test_the_sign_of_a_zero_is_kept_before_a_pole(subgraft, tmp_path):
    steps = GATHER + "f = Mul(g, -0.0) s = ScatterND(a, at, f) i = Div(1.0, s) b = Tanh(i)"
    result = bridged(subgraft, tmp_path, model_of(steps, 18, ROWS), f"{PLAIN} Tanh Not")
    assert result.census["NonZero"] == 0
    require_same_at_all_sizes(result, ROWS, 0)


@pytest.mark.parametrize(
    "f",
    [
        "f = Softmax <axis = 0> (g)",
        "f = CumSum(g, #0)",
        "m = ReduceMean(g, {0}) f = Sub(g, m)",
        "f = Slice(g, {-1}, {-9223372036854775807}, {0}, {-1})",
        "f = Pad(g, {1, 0, -1, 0})",
        "dims = Shape(g) rows = Gather(dims, #0) k = Cast <to = 1> (rows) f = Div(g, k)",
        NUMBERED + "k = Cast <to = 1> (own) e = Squeeze(k, {2}) f = Add(g, e)",
        NUMBERED
        + """like = Shape(own) last = Expand({1}, like) points = Concat <axis = -1> (own, last)
        two = Slice(like, {0}, {2}) zeros = ConstantOfShape(two) halves = Reshape(g, {-1, 2})
        set = ScatterND(halves, points, zeros) f = Reshape(set, {-1, 4})""",
        "other = Less(first, 0.5) found = NonZero(other) spots = Transpose(found) f = GatherND(a, spots)",
    ],
)
def test_rows_that_depend_on_each_other_stay_selected(subgraft, tmp_path, f):
    assert bridged(subgraft, tmp_path, masked(f, "rows"), PLAIN).census["NonZero"] > 0
