"""No result rests on a length that may be untrue: a shared name, wrapped arithmetic or a disputed size."""

import itertools
import json

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import command, judge, models, stages
from tests.support.sessions import REFUSALS, exposed, load

MOST = 2**63 - 1


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, opset=20):
    onnx.save(models.from_text(text, {"": opset}), "model.onnx")


def ones(*shape):
    return np.ones(shape, np.float32)


def outcome(path, feeds):
    """The outputs as the nodes compute them, or None for an error."""
    session = load(path)
    try:
        return session.run(None, feeds)
    except REFUSALS:
        return None


def bridge(subgraft, ops):
    """Writes out.onnx, and returns the number of its partitions."""
    subgraft("partition", "model.onnx", "--ops", ops, "--bridge", "-o", "out.onnx")
    return len(judge.partitions(onnx.load("out.onnx")))


def require_same(got, wanted):
    assert (got is None) == (wanted is None), "only one of the two fails"
    for ours, theirs in zip(got or [], wanted or [], strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def require_run(subgraft, feeds, *flags):
    np.savez("in.npz", **feeds)
    subgraft("run", "model.onnx", *flags, "--inputs", "in.npz", "-o", "out.npz")
    require_same(list(np.load("out.npz").values()), outcome("model.onnx", feeds))


def save_arithmetic(nodes, opset=20):
    """A model in which `nodes` compute `r` from the lengths `p` of `x` and `q` of `z`."""
    constants = {"zero": 0, "one": 1, "two": 2, "three": 3, "open": -1, "most": MOST, "large": 2**62 - 1}
    listed = ", ".join(f"int64[1] {name} = {{{number}}}" for name, number in constants.items())
    save(
        f"""g (float[b, n] x, float[b, n] z) => (double[?] y, float[?, ?] u, float[?, ?] v) <{listed}> {{
            u = Softsign(x) v = Softsign(z) us = Shape(u) vs = Shape(v)
            p = Gather(us, one) q = Gather(vs, one)
            {nodes} wide = Cast<to = 11>(r) y = Neg(wide) }}""",
        opset,
    )


@pytest.mark.parametrize(
    "nodes",
    ["r = Identity(vs)", "r = Sub(p, q)", "r = Equal(us, vs)", "r = Max(p, q)", "r = Less(p, q)"],
)
def test_inputs_of_one_name_keep_their_own_lengths(subgraft, nodes):
    save_arithmetic(nodes)
    assert bridge(subgraft, "Softsign,Neg") == 1
    for feeds in {"x": ones(1, 1), "z": ones(2, 5)}, {"x": ones(3, 4), "z": ones(1, 1)}:
        require_same(outcome("out.onnx", feeds), outcome("model.onnx", feeds))
        require_run(subgraft, feeds, "--ops", "Softsign,Neg", "--bridge")


def test_axes_of_one_input_keep_their_own_lengths(subgraft):
    save("g (float[n, n] x) => (int64[2] y, float[n, n] a) { a = Softsign(x) s = Shape(a) y = Neg(s) }")
    assert bridge(subgraft, "Softsign,Neg") == 1
    assert outcome("out.onnx", {"x": ones(2, 3)})[0].tolist() == [-2, -3]
    subgraft("partition", "model.onnx", "--ops", "Neg", "--dim", "n=4", "--fix-dims", "-o", "out.onnx")
    (given,) = onnx.load("out.onnx").graph.input
    assert [dim.dim_value for dim in given.type.tensor_type.shape.dim] == [4, 4]


@pytest.mark.parametrize("has_value_info", [False, True])
def test_a_stage_gives_no_name_to_two_lengths(subgraft, tmp_path, has_value_info):
    """ONNX Runtime would lend the memory of one tower to the other."""
    tower = "{0}1 = Cos({0}) {0}2 = Sin({0}1) {0}3 = Tan({0}2) {0}4 = Sin({0}3) {0}5 = Tan({0}4)"
    save(f"""g (float[n, 4] x, float[n, 4] z) => (float[?, 4] x5, float[?, 4] z5) {{
        {tower.format("x")} {tower.format("z")} }}""")
    if has_value_info:
        onnx.shape_inference.infer_shapes_path("model.onnx")
    subgraft("split", "model.onnx", "--ops", "Sin,Tan", "-o", "stages")
    first, second = stages.judge_split(
        tmp_path / "model.onnx", tmp_path / "stages", {"x": ones(2, 4), "z": ones(2, 4)}
    )
    assert sorted(first.graph.input, key=str) == sorted(onnx.load("model.onnx").graph.input, key=str)
    assert sorted(port.type.tensor_type.shape.dim[0].dim_param for port in second.graph.input) == ["n", "n_1"]
    session = onnxruntime.InferenceSession(second.SerializeToString())
    for rows in (1, 9), (9, 1):
        results = session.run(["x5", "z5"], {"x1": ones(rows[0], 4), "z1": ones(rows[1], 4)})
        assert tuple(map(len, results)) == rows
        np.savez("in.npz", x=ones(rows[0], 4), z=ones(rows[1], 4))
        subgraft("run", "model.onnx", "--ops", "Cos", "--inputs", "in.npz", "-o", "out.npz")
        assert tuple(map(len, np.load("out.npz").values())) == rows


def scaled(scale):
    return f's = Constant<value_floats = [1.0, {scale}]>() t = Resize(u, "", s) r = Shape(t)'


ARITHMETIC = [
    "t = Slice(u, zero, most, one, most) r = Shape(t)",
    "t = Slice(u, zero, most, one, large) r = Shape(t)",
    "e = Constant<value_ints = [2147483648]>() t = Slice(u, zero, e, one) r = Shape(t)",
    "e = Constant<value_ints = [2147483647]>() t = Slice(u, zero, e, one) r = Shape(t)",
    "e = Constant<value_ints = [-2147483648]>() t = Slice(u, e, most, one) r = Shape(t)",
    "t = Mul(p, large) r = Div(t, large)",
    "t = Mul(p, large) r = Less(t, zero)",
    "t = Mul(p, p) w = Mul(t, t) r = Div(w, two)",
    "t = Sub(three, p) r = Mod(t, large)",
    "t = Sub(three, p) w = Sub(open, q) r = Mod(t, w)",
    *(f"t = Cast<to = {to}>(p) r = Cast<to = 7>(t)" for to in (1, 2, 3, 5, 6, 9, 12)),
    "t = Cast<to = 6>(p) w = Add(t, t) r = Less(w, t)",
    "t = Cast<to = 1>(zero) w = Neg(t) i = Reciprocal(w) f = Cast<to = 1>(p) r = Less(i, f)",
    "r = Div(p, p)",
    "r = Mod(q, q)",
    "t = Mul(p, q) w = Div(t, q) r = Add(w, one)",
    "t = Add(u, v) r = Shape(t)",
    "t = Add(u, v) w = Relu(t) r = Shape<end = 1>(w)",
    "t = MatMul(u, v) r = Shape(t)",
    "t = Gather<axis = 1>(u, three) r = Shape(t)",
    "t = Expand(us, q) r = Add(t, one)",
    "t = Concat<axis = 0>(zero, open) w = Reshape<allowzero = 1>(u, t) r = Shape(w)",
    *map(scaled, [3.0, 0.7, 0.5]),
]


@pytest.mark.parametrize("nodes", ARITHMETIC)
def test_hoists_keep_values_and_errors(subgraft, nodes):
    """An empty tensor can have any length at no cost."""
    save_arithmetic(nodes)
    assert bridge(subgraft, "Softsign,Neg,Reciprocal") >= 1
    for p, q in itertools.product([0, 1, 3, 10, 300, 2**24 + 3, 2**30 + 1, 2**33 + 5], [0, 2]):
        feeds = {"x": ones(int(p < 1000), p), "z": ones(1, q)}
        require_same(outcome("out.onnx", feeds), outcome("model.onnx", feeds))


NARROW_LAYER = """s# = Shape(IN) n# = Cast<to = 6>(s#) b# = Gather(n#, first) l# = Gather(n#, second)
    p# = Mul(b#, l#) j# = Concat<axis = 0>(p#, width) k# = Cast<to = 7>(j#) f# = Reshape(IN, k#)
    m# = Softsign(f#) t# = Concat<axis = 0>(b#, l#, width) u# = Cast<to = 7>(t#)
    r# = Reshape(m#, u#) OUT = Add(IN, r#)"""


@pytest.mark.parametrize("opset", [9, 20])
def test_targets_that_pass_through_32_bits_break_no_partition(subgraft, opset):
    """Each layer spells a product as exports from TensorFlow do."""
    names = ["a", *(f"h{n}" for n in range(19)), "y"]
    layers = [
        NARROW_LAYER.replace("#", str(n)).replace("IN", before).replace("OUT", after)
        for n, (before, after) in enumerate(itertools.pairwise(names))
    ]
    constants = "int64[1] first = {0}, int64[1] second = {1}, int32[1] width = {2}"
    save(
        f"g (float[b, n, 2] x) => (float[?, ?, 2] y) <{constants}> {{ a = Abs(x) {' '.join(layers)} }}", opset
    )
    assert bridge(subgraft, "Abs,Softsign,Reshape,Add") == 1
    for shape in (2, 3, 2), (1, 1, 2), (0, 3, 2), (3, 0, 2), (0, 2**32 + 1, 2):
        require_same(outcome("out.onnx", {"x": ones(*shape)}), outcome("model.onnx", {"x": ones(*shape)}))


def test_lengths_are_computed_from_any_target(subgraft):
    save("""g (float[a, b] x, int64[3] t) => (int64[3] y, float[?, ?, ?] r) {
        u = Abs(x) r = Reshape(u, t) s = Shape(r) y = Neg(s) }""")
    assert bridge(subgraft, "Abs,Reshape,Neg") == 1
    for shape, target in itertools.product(
        [(2, 3), (0, 3), (2, 0)], itertools.product(range(-2, 4), repeat=3)
    ):
        feeds = {"x": ones(*shape), "t": np.int64(target)}
        require_same(outcome("out.onnx", feeds), outcome("model.onnx", feeds))


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Slice(u, zero, most, one, most) r = Shape(t)",
        "t = Sub(three, p) r = Mod(t, two)",
        "t = Cast<to = 6>(p) r = Add(t, t)",
        scaled(0.7),
    ],
)
def test_exact_arithmetic_is_still_hoisted(subgraft, nodes):
    save_arithmetic(nodes)
    model = onnx.load("model.onnx")
    if "Shape(t)" in nodes:
        # Otherwise `t` might take an error with it.
        model.graph.output.append(onnx.helper.make_tensor_value_info("t", 1, [None, None]))
    onnx.save(model, "model.onnx")
    assert bridge(subgraft, "Softsign,Neg,Slice,Resize") == 1
    for p in 1, 10, 2**24 + 3:
        feeds = {"x": ones(int(p < 1000), p), "z": ones(1, 2)}
        require_same(outcome("out.onnx", feeds), outcome("model.onnx", feeds))


def test_a_reshape_to_a_wrong_target_fails_in_a_run(subgraft):
    save("g (float[6] x, int64[1] s) => (float[?] y) { a = Reshape(x, s) y = Neg(a) }")
    np.savez("in.npz", x=ones(6), s=np.array([5]))
    assert (
        "cannot be reshaped"
        in subgraft("run", "model.onnx", "--ops", "Neg", "--inputs", "in.npz", status=1).stderr
    )


def test_a_loop_of_no_iterations_runs(subgraft):
    body = "g (int64 i, bool c) => (bool d, float[?] e) { d = Identity(c) e = Range(zero, k, one) }"
    save(f"""g (float[3] x, int64 m) => (int64[2] y) <float zero = {{0}}, float one = {{1}}> {{
        n = Size(x) k = Cast<to = 1>(n) all = Loop<body = {body}>(m, "") s = Shape(all) y = Neg(s) }}""")
    for count in 0, 2:
        require_run(
            subgraft, {"x": ones(3), "m": np.array(count)}, "--ops", "Neg,Cast", "--bridge", "--no-optimize"
        )


POOL = "MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>"


@pytest.mark.parametrize(
    ("elem", "nodes"),
    [
        ("float16", f"p = {POOL}(a)"),
        ("float", 's = Constant<value_floats = [1.0, 1.0, 1.4]>() p = Resize(a, "", s)'),
    ],
)
def test_a_disputed_length_is_not_stated(subgraft, tmp_path, elem, nodes):
    save(f"g ({elem}[1, 1, n] x) => ({elem}[1, 1, k] y) {{ a = Relu(x) {nodes} y = Neg(p) }}", 17)
    feeds = {"x": ones(1, 1, 5).astype(np.float16 if elem == "float16" else np.float32)}
    flags = ["--ops", "MaxPool,Resize", "--dim", "n=5", "--fix-dims"]
    subgraft("partition", "model.onnx", *flags, "-o", "out.onnx")
    onnx.checker.check_model("out.onnx", full_check=True)
    subgraft("split", "model.onnx", *flags, "-o", "stages")
    stages.judge_split(tmp_path / "model.onnx", tmp_path / "stages", feeds)
    require_run(subgraft, feeds, *flags)


def test_a_stage_does_not_lead_onnx_into_a_dispute(subgraft, tmp_path):
    """Only Subgraft knows that `a` is 5 long. Told so, ONNX would find 4 windows, and refuse the Add."""
    save(
        f"""g (float[1, 1, 5] x) => (float[?, ?, ?] y) <float[3] w = {{1, 2, 3}}> {{
            s = Shape(x) t = Abs(s) a = Reshape(x, t) p = {POOL}(a) y = Add(p, w) }}""",
        17,
    )
    subgraft("split", "model.onnx", "--ops", "MaxPool,Add", "-o", "stages")
    for entry in stages.manifest_of(tmp_path / "stages")["stages"]:
        onnx.checker.check_model(tmp_path / "stages" / entry["file"], full_check=True)
    require_run(subgraft, {"x": ones(1, 1, 5)}, "--ops", "MaxPool,Add")


def static_nodes():
    paddings = ["pads = [0, 0]", "pads = [1, 1]", 'auto_pad = "SAME_UPPER"', 'auto_pad = "VALID"']
    paddings += ['auto_pad = "SAME_LOWER", pads = [0, 0]']
    for padding, stride, kernel in itertools.product(paddings, [1, 2, 4], [2, 3]):
        window = f"kernel_shape = [{kernel}], {padding}, strides = [{stride}]"
        for ceil in 0, 1:
            yield f"y = MaxPool<{window}, ceil_mode = {ceil}>(x)"
        weights = f"w = Constant<value = float[1, 1, {kernel}] {{{', '.join('1' * kernel)}}}>()"
        for extra in 0, 1:
            yield f"{weights} y = ConvTranspose<{window}, output_padding = [{extra}]>(x, w)"
    for scale in 0.7, 1.4, 2.1, 1 / 3:
        yield f's = Constant<value_floats = [1.0, 1.0, {scale}]>() y = Resize(x, "", s)'
    column = "w = Constant<value = float[2, 1, 1] {1, 2}>()"
    yield f'{column} y = Einsum<equation = "ijk,ijk->ijk">(x, w)'
    yield f"{column} y = PRelu(x, w)"


def test_a_number_is_stated_only_if_onnx_and_the_kernel_agree(tmp_path):
    cases = []
    for nodes, opset, length in itertools.product(static_nodes(), [17, 22], [1, 2, 5, 6, 10]):
        model = models.from_text(f"g (float[1, 1, {length}] x) => (y) {{ {nodes} }}", {"": opset})
        try:
            (result,) = exposed(model).run(["y"], {"x": ones(1, 1, length)})
        except REFUSALS:
            continue
        (output,) = onnx.shape_inference.infer_shapes(model).graph.output
        theirs = [
            dim.dim_value if dim.HasField("dim_value") else None for dim in output.type.tensor_type.shape.dim
        ]
        onnx.save(model, str(len(cases)))
        cases.append((f"{nodes} on {length} at opset {opset}", result.shape, theirs))
    lines = command.build(example="print_types")(*range(len(cases))).stdout.splitlines()
    wrong, stated = [], 0
    for (label, real, theirs), line in zip(cases, lines, strict=True):
        ours = json.loads(line)["y"]["dims"]
        stated += isinstance(ours[-1], int)
        for own, *others in itertools.zip_longest(ours, real, theirs):
            if isinstance(own, int) and set(others) - {own, None}:
                wrong.append(f"{label}: {ours}, but {real} in the kernel and {theirs} for ONNX")
    assert not wrong, "\n".join(wrong)
    assert stated > len(cases) / 2 > 300
