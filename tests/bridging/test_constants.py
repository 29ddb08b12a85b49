"""Whatever depends only on constants is a constant."""

import json
import resource

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support import models
from tests.support.bridging import bridged
from tests.support.rule_cases import ints
from tests.support.sessions import load

CONSTANT = {"constant": True}
HEAD = {"ops": {"Gather": {}, "Relu": {}, "Transpose": {}, "MatMul": {"input": {"1": CONSTANT}}}}
#: It takes the `Expand` of a probe only if that reads a constant.
PROBING = {"ops": {"BitwiseAnd": {}, "Identity": {}, "Expand": {"input": {"0": CONSTANT}}}}
FEEDS = {"ones": np.int64([1])}
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 6e-8, 65520, 2.5, -0.5]


class Probes:
    """A model of computed constants, each read between two supported nodes."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.lines, self.weights, self.outputs = [], {}, []

    def numbers(self, shape, dtype):
        if np.dtype(dtype).kind != "f":
            return self.random.integers(-(2**62), 2**62, shape).astype(dtype)
        plain = self.random.normal(0, 100, shape)
        with np.errstate(over="ignore"):
            return np.where(
                self.random.random(shape) < 0.2, self.random.choice(SPECIAL, shape), plain
            ).astype(dtype)

    def op(self, op, *operands, results=1):
        """An operand is a result's name or an array. Gives the name of the last result."""
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"w{len(self.weights)}")
            if not isinstance(operand, str):
                self.weights[names[-1]] = operand
        made = [f"v{len(self.lines)}_{slot}" for slot in range(results)]
        self.lines.append(f"{', '.join(made)} = {op}({', '.join(names)})")
        return made[-1]

    def probe(self, op, *operands, results=1):
        value = self.op(op, *operands, results=results)
        self.outputs.append(self.op("Identity", self.op("Expand", value, "target")))
        return value

    def model(self):
        steps = " ".join(self.lines)
        text = (
            f"g (int64[1] ones) => ({', '.join(self.outputs)}) {{ target = BitwiseAnd(ones, ones) {steps} }}"
        )
        model = models.with_weights(text, **self.weights)
        for output, array in zip(model.graph.output, load(model).run(None, FEEDS), strict=True):
            elem = helper.np_dtype_to_tensor_dtype(array.dtype)
            output.type.CopyFrom(helper.make_tensor_type_proto(elem, [None] * array.ndim))
        return model

    def require_folded(self, subgraft, folder):
        result = bridged(subgraft, folder, self.model(), PROBING)
        assert (result.partitions, result.host) == (1, [])
        before, after = (load(path).run(None, FEEDS) for path in (result.original, result.written))
        for name, ours, theirs in zip(self.outputs, after, before, strict=True):
            np.testing.assert_array_equal(ours, theirs, name, strict=True)
            if ours.dtype.kind == "f":
                assert np.array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0])), name
        result.require_verified(FEEDS)


def move(probes, x, like):
    """A random change of layout, and an array of its shape and type."""
    random, rank = probes.random, like.ndim
    axis = int(random.integers(rank))
    length = like.shape[axis]
    match random.integers(10):
        case 0:
            order = random.permutation(rank).tolist()
            return probes.probe(f"Transpose<perm = {order}>", x), like.transpose(order)
        case 1 if length:
            start, end = random.integers(-length, length + 2, 2)
            step = random.choice([1, 2, -1, -3])
            cut = probes.probe("Slice", x, ints(start), ints(end), ints(axis - rank), ints(step))
            return cut, like[(slice(None),) * axis + (slice(start, end, step),)]
        case 2:
            other = probes.numbers(
                (*like.shape[:axis], random.integers(3), *like.shape[axis + 1 :]), like.dtype
            )
            return probes.probe(f"Concat<axis = {axis}>", x, other, x), np.concatenate(
                [like, other, like], axis
            )
        case 3 if length:
            indices = random.integers(-length, length, (2, 3))
            return probes.probe(f"Gather<axis = {axis}>", x, indices), like.take(indices, axis)
        case 4:
            wide = np.expand_dims(like, axis)
            target = ints(2, *[3 if i == axis else 1 for i in range(rank + 1)])
            expanded = probes.probe("Expand", probes.probe("Unsqueeze", x, ints(axis)), target)
            return expanded, np.broadcast_to(wide, np.broadcast_shapes(wide.shape, tuple(target)))
        case 5 if rank < 5:
            repeats = random.integers(1, 3, rank)
            return probes.probe("Tile", x, repeats), np.tile(like, repeats)
        case 6:
            first = random.integers(length + 1)
            part = probes.probe(f"Split<axis = {axis}>", x, ints(first, length - first), results=2)
            return part, np.split(like, [first], axis)[1]
        case 7 if like.size:
            pads = random.integers(2, size=(2, rank))
            return probes.probe("Pad", x, pads.ravel(), probes.numbers((), like.dtype)), np.pad(like, pads.T)
        case 8 if like.size:
            return probes.probe("Reshape", x, ints(-1, length)), like.reshape(-1, length)
    rows, columns = (int(np.prod(part)) for part in (like.shape[:axis], like.shape[axis:]))
    return probes.probe(f"Flatten<axis = {axis}>", x), like.reshape(rows, columns)


@pytest.mark.parametrize("seed", range(8))
def test_moved_constants(subgraft, tmp_path, seed):
    probes = Probes(seed)
    for shape in [(0, 3), (1,), (1, 1), (2, 3), (3, 4, 5), (7, 33), (2, 1100)]:
        x = like = probes.numbers(shape, probes.random.choice(["f2", "f4", "f8", "i4", "i8", "u1"]))
        for _ in range(3 if like.size > 1000 else 5):
            x, like = move(probes, x, like)
    probes.require_folded(subgraft, tmp_path)


@pytest.mark.parametrize("size", [0, 1, 9, 300])
def test_computed_constants(subgraft, tmp_path, size):
    probes = Probes(size)
    for dtype in ["f2", "f4", "f8", "i4", "i8"]:
        a, b = probes.numbers((3, size), dtype), probes.numbers((3, 1), dtype)
        is_float = dtype[0] == "f"
        for op in [
            "Add",
            "Sub",
            "Mul",
            "Div",
            "Less",
            "GreaterOrEqual",
            "Equal",
            *([] if is_float else ["Mod"]),
        ]:
            probes.probe(op, a, b)
        for op in ["Abs", "Neg", *(["Ceil", "Floor", "Round", "Sqrt", "Reciprocal", "IsNaN"] * is_float)]:
            probes.probe(op, a)
        a[a == 0], b[b == 0] = 0, 0
        probes.probe("Max", a, b, a[0])
        probes.probe("Min", a, b)
        above = probes.op("Greater", a, b)
        probes.probe(
            "Where", probes.probe("Xor", above, probes.op("Not", probes.op("LessOrEqual", b, a[0]))), a, b
        )
    probes.require_folded(subgraft, tmp_path)


@pytest.mark.parametrize("size", [1, 300])
def test_casts_reductions_and_made_constants(subgraft, tmp_path, size):
    probes = Probes(size)
    dtypes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
    for source in dtypes:
        for target in dtypes:
            x = probes.numbers(size, source)
            if source[0] == "f" and target[0] in "iu":
                x = probes.random.uniform(-0.9 if target[0] == "u" else -127, 127, size).astype(source)
            if (source, target) != ("f8", "f2"):
                probes.probe(f"Cast<to = {helper.np_dtype_to_tensor_dtype(np.dtype(target))}>", x)
    probes.probe("CastLike", probes.op("Cast<to = 16>", probes.numbers(size, "f4")), np.float32(0))
    block = probes.random.integers(-9, 9, (2, size, 3))
    probes.probe("ReduceMax<keepdims = 0>", block.astype("f4") + 0.25, ints(1))
    probes.probe("ReduceMin", block)
    probes.probe("Clip", block, np.int64(3), np.int64(-2))
    probes.probe("Clip", block.astype("f4") / 2, "", np.float32(1.25))
    probes.probe("ReduceSum", block, ints(-2, 0))
    probes.probe("ReduceProd", block, ints(0, 2))
    for dtype in ["f4", "i4", "i8"]:
        probes.probe("Range", *np.array([size, -7, -3], dtype))
    full = probes.probe("ConstantOfShape<value = float[1] {-0.5}>", ints(2, size, 5))
    probes.probe("Trilu", full, np.int64(1))
    probes.probe("Trilu<upper = 0>", block)
    probes.probe("Squeeze", probes.probe("ConstantOfShape", ints(1, size, 2)), ints(0))
    probes.require_folded(subgraft, tmp_path)


def test_dequantized_weights(subgraft, tmp_path):
    probes = Probes()
    for attributes, shape in [("", ()), ("<axis = 0>", (6,)), ("<axis = 1, block_size = 16>", (6, 3))]:
        for floats in ["f2", "f4"]:
            scale = probes.random.uniform(0, 0.1, shape).astype(floats)
            for dtype in ["i1", "u1", "i2"]:
                x, zero = probes.numbers((6, 40), dtype), probes.numbers(shape, dtype)
                probes.probe(f"DequantizeLinear{attributes}", x, scale, zero)
            nibbles = helper.make_tensor(
                "", onnx.TensorProto.INT4, (6, 40), probes.random.integers(-8, 8, 240)
            )
            probes.probe(f"DequantizeLinear{attributes}", nibbles, scale)
    probes.require_folded(subgraft, tmp_path)


def test_a_long_chain_that_reads_each_result_twice(subgraft, tmp_path):
    probes = Probes()
    x = probes.numbers((9, 9), "i8")
    for _ in range(200):
        x = probes.op("Sub", probes.op("Transpose", x), probes.op("Neg", x))
    probes.probe("Neg", x)
    probes.require_folded(subgraft, tmp_path)


def test_a_chain_of_large_checked_constants_is_given_up(subgraft, tmp_path):
    """Each `Max` needs a look at all that the one before gives."""
    probes = Probes()
    x = probes.op("Expand", np.float32(1), ints(2**20))
    for _ in range(100):
        x = probes.op("Max", probes.op("Neg", probes.op("Neg", probes.op("Abs", x))), np.float32(2))
    probes.probe("Neg", x)
    assert bridged(subgraft, tmp_path, probes.model(), PROBING).partitions == 2


SIX = np.arange(6, dtype="f4").reshape(2, 3) + 0.5


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("Gather", [SIX, ints(2)]),
        ("Reshape", [SIX, ints(4, -1)]),
        ("Reshape", [SIX, ints(-2, 3)]),
        ("Squeeze", [SIX, ints(0)]),
        ("Transpose<perm = [1, 1]>", [SIX]),
        ("Concat<axis = 0>", [SIX, SIX.T]),
        ("Split<axis = 1>", [SIX, ints(2)]),
        ("Expand", [SIX, ints(2, 4)]),
        ("Tile", [SIX[:0], ints(-1, 1)]),
        ("Tile", [SIX[0, 0], ints(2)]),
        ("Reshape", [SIX[:0], ints(3, 0)]),
        ("Split<num_outputs = 2>", [SIX]),
        ("Clip", [np.float32([np.inf]), np.float32(0)]),
        ("Pad", [SIX[0, 0], ints()]),
        ("Add", [SIX, SIX.T]),
        ("Add", [SIX, SIX.astype("f8")]),
        ("Div", [np.arange(99), np.arange(99)]),
        ("Cast<to = 6>", [np.float32([1, np.nan])]),
        ("Cast<to = 2>", [np.float32([1, 256])]),
        ("Cast<to = 10>", [np.float64([0.1])]),
        ("Max", [np.float32([0.0]), np.float32([-0.0])]),
        ("ReduceSum", [SIX]),
        ("Exp", [SIX]),
        ("RandomUniformLike", [SIX]),
        ("ConstantOfShape", [ints(2**20, 2**20)]),
    ],
)
def test_what_fails_or_varies_is_not_folded(subgraft, tmp_path, op, operands):
    weights = {f"w{slot}": operand for slot, operand in enumerate(operands)}
    steps = f"c = {op}({', '.join(weights)}) t = BitwiseAnd(s, s) e = Expand(c, t) y = Identity(e)"
    onnx.save(models.with_weights(f"g (int64[1] s) => (y) {{ {steps} }}", **weights), tmp_path / "in.onnx")
    (tmp_path / "npu.json").write_text(json.dumps({"name": "npu", **PROBING}))
    said = subgraft("partition", "in.onnx", "--backend", "npu.json", "--bridge", "-o", "o.onnx", cwd=tmp_path)
    assert "2 partitions" in said.stdout.splitlines()[0]


@pytest.mark.parametrize("is_group", [False, True])
def test_a_quantized_group_stays_quantized(subgraft, tmp_path, is_group):
    data = "q = QuantizeLinear(r, s) a = DequantizeLinear(q, s)" if is_group else "a = Relu(r)"
    text = f"""g (float[n, 9] x) => (float[n, 8] y) {{
        r = Relu(x) {data} d = DequantizeLinear(w, s) t = Transpose(d) m = MatMul(a, t) y = Relu(m) }}"""
    model = models.with_weights(text, w=np.arange(72, dtype="i1").reshape(8, 9), s=np.float32(0.1))
    result = bridged(subgraft, tmp_path, model, HEAD)
    assert ("MatMul" in result.host) == is_group
    result.require_same({"x": np.ones((2, 9), "f4")}, 1e-6)


def test_an_operand_grows_only_if_the_backend_needs_it_to(subgraft, tmp_path):
    text = """g (bool[n, 1, 1] x) => (float[n, 500, 500] y) {
        c = Not(x) small = Neg(w) large = Expand(w, shape) m = Where(c, small, large) y = Relu(m) }"""
    model = models.with_weights(text, w=np.float32(0.5), shape=ints(500, 500))
    result = bridged(
        subgraft, tmp_path, model, {"ops": {"Not": {}, "Relu": {}, "Where": {"input": {"1": CONSTANT}}}}
    )
    assert (result.partitions, result.host) == (1, ["Expand"])


def test_a_renamed_weight_is_not_copied(subgraft, tmp_path):
    text = """g (float[n, 9] x) => (float[n, 9] y) {
        a = MatMul(x, w) same = Identity(w) b = MatMul(a, same) y = Relu(b) }"""
    result = bridged(subgraft, tmp_path, models.with_weights(text, w=np.ones((9, 9), "f4")), HEAD)
    assert (result.partitions, len(onnx.load(result.written).graph.initializer)) == (1, 1)


def test_integers_that_come_of_fractions_are_constants(subgraft, tmp_path):
    probes = Probes()
    most = probes.op("ReduceMax", np.float32([[1.5, 7.25], [3.5, 2]]), ints(1))
    probes.probe("Cast<to = 7>", probes.op("Reshape", most, ints(-1)))
    probes.require_folded(subgraft, tmp_path)


def test_a_lowering_reads_a_large_computed_constant(subgraft, tmp_path):
    text = """g (float[300, 200] x) => (float[300, 200] y) {
        r = Relu(x) t = Transpose(w) d = Div(r, t) y = Relu(d) }"""
    random = np.random.default_rng(0)
    model = models.with_weights(text, w=(2.0 ** random.integers(-9, 9, (200, 300))).astype("f4"))
    result = bridged(subgraft, tmp_path, model, "Relu Mul")
    assert (result.partitions, result.host) == (1, [])
    result.require_same({"x": random.normal(size=(300, 200)).astype("f4")})


def test_inference_follows_constants_through_fractions(subgraft, tmp_path):
    """The pads round a length up to a multiple of 32, and the scales are joined."""
    text = """g (float[1, 50] x) => (int64[2] y) <float[2] lengths = {50, 20}, float step = {32},
        int64 fifty = {50}, int64[3] zeros = {0, 0, 0}, float[1] one = {1}, float[1] more = {1.5}> {
        most = ReduceMax(lengths) steps = Div(most, step) whole = Ceil(steps) rounded = Mul(whole, step)
        length = Cast<to = 7>(rounded) extra = Sub(length, fifty) pads = Concat<axis = 0>(zeros, extra)
        scales = Concat<axis = 0>(one, more)
        padded = Pad(x, pads) r = Resize(padded, , scales) s = Shape(r) y = Abs(s) }"""
    backend = {"defaults": {"static_shape": True}, "ops": ["Pad", "Resize"]}
    result = bridged(subgraft, tmp_path, models.from_text(text), backend)
    assert not {"Pad", "Resize"} & set(result.host)
    result.require_same({"x": np.ones((1, 50), "f4")})


def tied(rows, columns, dtype):
    elem = {"f4": "float", "f8": "double"}[dtype]
    text = f"""g (int64[n] ids) => ({elem}[n, {rows}] y) {{
        h = Gather(table, ids) t = Transpose(table) m = MatMul(h, t) y = Relu(m) }}"""
    return models.with_weights(
        text, table=(np.arange(rows * columns) % 1021).astype(dtype).reshape(rows, columns)
    )


def test_a_tied_weight_runs_and_verifies(subgraft, tmp_path):
    result = bridged(subgraft, tmp_path, tied(1500, 8, "f4"), HEAD)
    assert (result.partitions, result.host, result.census["Transpose"]) == (1, [], 0)
    for ids in [ints(), ints(3), ints(0, 1499, -2)]:
        result.require_same({"ids": ids})
    result.require_verified({"ids": ids})
    flags = ["--backend", result.backend, "--bridge", "--inputs", "in.npz", "-o", "y.npz"]
    subgraft("run", result.original, *flags, cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "y.npz")["y"], load(result.original).run(None, {"ids": ids})[0])


@pytest.mark.parametrize("is_external", [False, True])
def test_a_weight_is_written_without_being_held(subgraft, tmp_path, is_external):
    def limit_heap():
        resource.setrlimit(resource.RLIMIT_DATA, (40 << 20, 40 << 20))

    model = tied(20_001, 300, "f8")
    table = numpy_helper.to_array(model.graph.initializer[0])
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=is_external, location="in.data")
    (tmp_path / "npu.json").write_text(json.dumps({"name": "npu", **HEAD}))
    flags = ["--backend", "npu.json", "--bridge", "-o", "out.onnx"]
    subgraft("partition", "in.onnx", *flags, cwd=tmp_path, preexec_fn=limit_heap)
    assert ((tmp_path / "out.onnx").stat().st_size < 10_000) == is_external
    _, folded = onnx.load(tmp_path / "out.onnx").graph.initializer
    assert np.array_equal(numpy_helper.to_array(folded), table.T)


def test_a_reshaped_weight_shares_its_data(subgraft, tmp_path):
    text = """g (float[n, 64] x) => (float[n, 64] y) {
        r = Reshape(w, shape) a = MatMul(x, w) b = Relu(a) m = MatMul(b, r) y = Relu(m) }"""
    model = models.with_weights(text, w=np.ones((64, 32), "f4"), shape=ints(32, 64))
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="in.data")
    (tmp_path / "npu.json").write_text(json.dumps({"name": "npu", **HEAD}))
    subgraft("partition", "in.onnx", "--backend", "npu.json", "--bridge", "-o", "out.onnx", cwd=tmp_path)
    weights = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer
    assert [weight.dims for weight in weights] == [[64, 32], [32, 64]]
    assert weights[0].external_data == weights[1].external_data


@pytest.mark.parametrize("opset", [10, 21])
@pytest.mark.parametrize(("length", "stride"), [(1, 1), (7, 2), (8, 2), (9, 5), (10, 5)])
def test_inference_follows_same_padding(subgraft, tmp_path, opset, length, stride):
    """Exporters compute it in floats, from the lengths of the data."""
    clip = "Clip<min = 0.0>(lack)" if opset < 11 else "Clip(lack, zero)"
    text = f"""g (float[n, {length}] x) => (float[?, ?] y) {{
        r = Relu(x) s = Shape(r) l = Gather(s, one) f = Cast<to = 1>(l) q = Div(f, stride) c = Ceil(q)
        covered = Mul(c, stride) reach = Add(covered, overlap) lack = Sub(reach, f) pad = {clip}
        half = Div(pad, two) before = Cast<to = 7>(half) times = Add(before, one)
        repeats = Concat<axis = 0>(one, times) t = Tile(r, repeats) y = Relu(t) }}"""
    numbers = {"stride": stride, "overlap": 3 - stride, "two": 2, "zero": 0}
    model = models.with_weights(
        text, opset, one=ints(1), **{name: np.float32(it) for name, it in numbers.items()}
    )
    result = bridged(subgraft, tmp_path, model, {"ops": {"Relu": {}, "Tile": {"input": {"1": CONSTANT}}}})
    assert (result.partitions, result.host) == (1, [])
    result.require_same({"x": np.ones((2, length), "f4")})


def test_an_excluded_node_is_not_folded(subgraft, tmp_path):
    result = bridged(subgraft, tmp_path, tied(9, 8, "f4"), HEAD, "--exclude", "op:Transpose")
    assert "Transpose" in result.host
