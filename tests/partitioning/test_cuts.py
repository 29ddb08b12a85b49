"""`split` at named values, the names of axes, and where a pipeline's cuts fall."""

import random

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import judge, models, random_models
from tests.support.sessions import results
from tests.support.stages import judge_split, manifest_of

SKIP = """g (float[n, 4] x, float[n, 4] time) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}> {
    t = Sin(time) skip = Mul(x, w) late = Cos(t) [join] a = Add(skip, t) mid = Relu(a)
    left, right = Split<axis = 1, num_outputs = 2>(mid) b = Concat<axis = 1>(right, left)
    c = Add(b, late) y = Add(c, skip) }"""
FEEDS = {"x": np.float32([[1, -2, 3, -4]]), "time": np.float32([[4, 3, 2, 1]])}


@pytest.fixture
def split(subgraft, tmp_path):
    def split(model, *flags, feeds=FEEDS):
        onnx.save(model, tmp_path / "in.onnx")
        subgraft("split", tmp_path / "in.onnx", *flags, "-o", tmp_path / "out")
        return judge_split(tmp_path / "in.onnx", tmp_path / "out", feeds)

    return split


def names(values):
    return [value.name for value in values]


def axes(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def test_a_stage_holds_only_what_its_cut_needs(split):
    stages = split(models.from_text(SKIP), "--cut", "a,mid,x", "--cut", "b,skip")
    assert list(map(results, stages)) == [
        ["t", "skip", "a", "mid"],
        ["left", "right", "b"],
        ["late", "c", "y"],
    ]
    assert [names(stage.graph.output) for stage in stages] == [["t", "skip", "a", "mid"], ["b"], ["y"]]


def test_a_name_may_hold_commas(split):
    model = models.from_text("""g (float[1, 4] x, float[1, 4] time) => (float[1, 4] y) {
        a = Neg(x) "a,b" = Abs(time) b = Sin(x) y = Sum(a, "a,b", b) }""")
    assert results(split(model, "--cut", "a,b")[0]) == ["a,b"]
    assert results(split(model, "--cut", "b,a,b")[0]) == ["a,b", "b"]


def test_what_a_body_captures_crosses(split):
    model = models.from_text("""g (float[1, 4] x, float[1, 4] time) => (float[1, 4] y) <bool c = {1}> {
        a = Neg(x) b = Abs(time)
        i = If(c) <then_branch = t () => (float[1, 4] p) { p = Sin(a) },
                   else_branch = e () => (float[1, 4] q) { q = Cos(b) }>
        y = Relu(i) }""")
    assert list(map(results, split(model, "--cut", "a", "--cut", "i"))) == [["a"], ["b", "i"], ["y"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cut skpi", "no value `skpi`; did you mean `skip`"),
        ("--cut mid,join", "no value `join`; did you mean `a`"),
        ("--cut mid,", "no value ``"),
        ("--cut b --cut mid", "running order"),
        ("--cut mid --cut mid", "running order"),
        ("--cut x", "stage before would be empty"),
        ("--cut w", "stage before would be empty"),
        ("--cut y", "last stage would be empty"),
        ("--from mid", "also depends on `x`"),
        ("--from w,x --to skip", "holds the constants"),
        ("--from left,mid --to b", "another result"),
        ("--cut mid --stages 2", "cannot be used with"),
        ("--cut mid --to y", "cannot be used with"),
        ("--cut mid --ops Add", "cannot be used with"),
        ("--from mid --ops Add", "cannot be used with"),
        ("--cut mid --balance arithmetic", "cannot be used with"),
        ("--balance arithmetic", "--stages"),
    ],
)
def test_a_bad_cut_says_why_and_writes_nothing(subgraft, tmp_path, flags, message):
    onnx.save(models.from_text(SKIP), tmp_path / "in.onnx")
    assert message in subgraft("split", "in.onnx", *flags.split(), "-o", "out", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_an_end_that_is_left_out_is_the_model_s(tmp_path):
    def ends(**given):
        manifest = sg.split(models.from_text(SKIP), folder=tmp_path, **given).manifest
        return manifest["inputs"], manifest["outputs"]

    assert ends(to_values="late") == (["time"], ["late"])
    assert ends(from_values=["skip", "c", "t"]) == (["skip", "c", "t"], ["y"])


def random_graph(draw):
    values, lines = ["x", "time"], []
    for index in range(12):
        operands = ", ".join(draw.sample([*values[-4:], "w"], 2))
        lines.append(f"v{index} = {draw.choice(['Add', 'Sub', 'Max'])}({operands})")
        values.append(f"v{index}")
    header = "g (float[n, 4] x, float[n, 4] time) => (float[n, 4] v11) <float[4] w = {1, 2, 3, 4}>"
    return models.from_text(f"{header} {{ {' '.join(lines)} }}"), values


def test_a_piece_is_what_onnx_extracts(tmp_path):
    whole, theirs, compared = tmp_path / "in.onnx", tmp_path / "theirs.onnx", 0
    for seed in range(100):
        draw = random.Random(seed)
        model, values = random_graph(draw)
        onnx.save(model, whole)
        inputs, outputs = draw.sample(values[:9], draw.randint(3, 7)), draw.sample(values[9:], 2)
        request = {"folder": tmp_path / "out", "from_values": inputs, "to_values": outputs}
        try:
            onnx.utils.extract_model(whole, theirs, inputs, outputs)
        except onnx.checker.ValidationError:
            with pytest.raises(sg.UsageError, match="also depends on"):
                sg.split(whole, **request)
            continue
        (ours,) = sg.split(whole, **request).files
        graphs = [onnx.load(path).graph for path in (ours, theirs)]
        parts = [(g.node[:], names(g.input), names(g.output), names(g.initializer)) for g in graphs]
        assert parts[0] == parts[1], f"seed {seed}"
        feeds = {name: np.float32([[draw.random() for _ in range(4)]]) for name in inputs}
        judge.require_same_outputs(theirs, ours, feeds)
        compared += 1
    assert 30 < compared < 100


def test_random_cuts_run_as_the_whole_and_names_of_axes_hold(tmp_path):
    compared = 0
    for seed in range(60):
        model, feeds = random_models.make(seed)
        values = results(model)
        chosen = sorted(random.Random(seed).sample(values, 2), key=values.index)
        if not judge.loads(model):
            continue
        try:
            files = sg.split(model, folder=tmp_path, cuts=chosen).files
        except sg.UsageError as error:
            assert "would be empty" in str(error) or "running order" in str(error)
            continue
        known, lengths = dict(feeds), {}
        for path in files:
            graph = onnx.load(path).graph
            given = {name: known[name] for name in names(graph.input)}
            known.update(zip(names(graph.output), judge.run(path, given), strict=True))
            # The model itself calls two lengths `N`, so that name holds only in a stage, and not for inputs.
            lengths.pop("N", None)
            for port in (port for port in [*graph.input, *graph.output] if port.name not in feeds):
                for axis, length in zip(axes(port), np.shape(known[port.name]), strict=False):
                    declared = lengths.setdefault(axis, length) if isinstance(axis, str) else axis
                    assert declared == length, f"seed {seed}: {port.name}"
        onnx.save(model, tmp_path / "in.onnx")
        expected = judge.run(tmp_path / "in.onnx", feeds)
        np.testing.assert_equal([known[name] for name in manifest_of(tmp_path)["outputs"]], expected)
        compared += 1
    assert compared > 30


def test_axes_share_a_name_only_if_they_are_equal(split, subgraft, tmp_path):
    model = models.from_text("""g (float[dim_1, 4] x, float[dim_1, 4] time)
        => (float[?, ?] y, float[?, 4] z) {
        i = NonZero(x) j = NonZero(time) a = Cast<to = 1>(i) b = Neg(a) c = Cast<to = 1>(j)
        p = Neg(x) q = Neg(time) y = Concat<axis = 1>(a, b, c) z = Concat<axis = 0>(p, q) }""")
    feeds = {"x": np.ones((1, 4), np.float32), "time": np.ones((3, 4), np.float32)}
    first, second = split(model, "--cut", "a,b,c,p,q", feeds=feeds)
    declared = {value.name: axes(value) for value in second.graph.input}
    assert declared == {value.name: axes(value) for value in first.graph.output}
    assert list(declared.values()) == [[2, "dim_2"], [2, "dim_2"], [2, "dim_3"], ["dim_1", 4], ["dim_1_1", 4]]

    sizes = [f"--dim={name}=5" for name in ("dim_1", "dim_1_1", "dim_2", "dim_3")]
    subgraft(
        "partition", "out/stage_1.onnx", "--ops=Concat", *sizes, "--fix-dims", "-o", "f.onnx", cwd=tmp_path
    )
    assert list(map(axes, onnx.load(tmp_path / "f.onnx").graph.output)) == [[2, 15], [10, 4]]


def test_a_shape_that_crosses_is_named_and_a_piece_computes_its_own(subgraft, tmp_path):
    model = models.from_text("""g (float[n, 4] x) => (float[?, ?] y) {
        shape = Shape(x) mid = ConstantOfShape(shape) y = Reshape(mid, shape) }""")
    onnx.save(model, tmp_path / "in.onnx")
    printed = subgraft("split", "in.onnx", "--cut=mid", "-o", "out", cwd=tmp_path)
    assert "`shape` (i64[2]) passes on a shape" in printed.stdout + printed.stderr
    subgraft("split", "in.onnx", "--from=mid,x", "-o", "out", cwd=tmp_path)
    fix = ["--ops=Reshape", "--dim=n=5", "--fix-dims"]
    subgraft("split", "out/stage_0.onnx", *fix, "-o", "fixed", cwd=tmp_path)
    assert axes(onnx.load(tmp_path / "fixed/stage_1_ops.onnx").graph.output[0]) == [5, 4]


def quantized_blocks():
    """The dequantizer at the start of each block leads two groups."""
    block = """d# = DequantizeLinear(q#, s) u# = DequantizeLinear(w, s) a# = MatMul(d#, u#) r# = Relu(a#)
        aq# = QuantizeLinear(r#, s) ad# = DequantizeLinear(aq#, s) c# = Add(ad#, d#)"""
    blocks = " ".join(f"{block.replace('#', str(n))} q{n + 1} = QuantizeLinear(c{n}, s)" for n in range(3))
    body = f"q0 = QuantizeLinear(x, s) {blocks} y = DequantizeLinear(q3, s)"
    text = f"g (float[1, 4] x) => (float[1, 4] y) {{ {body} }}"
    return models.with_weights(text, 20, s=np.float32(0.1), w=np.eye(4, dtype=np.uint8))


@pytest.mark.parametrize(
    "flags", [*(["--stages", count] for count in range(2, 9)), ["--cut", "aq1"]], ids=str
)
def test_only_integers_cross_between_quantized_groups(split, flags):
    stages = split(quantized_blocks(), *flags, feeds={"x": FEEDS["x"]})
    crossing = {value.type.tensor_type.elem_type for stage in stages[1:] for value in stage.graph.input}
    assert crossing == {onnx.TensorProto.UINT8}


def test_a_dynamically_quantized_product_stays_whole(split):
    product = "k# = Mul(scale, s) i# = MatMulInteger(q, w, zero) f# = Cast<to = 1>(i#) y# = Mul(f#, k#)"
    text = f"""g (float[1, 4] x) => (float[1, 4] y1, float[1, 4] y2) {{
        q, scale, zero = DynamicQuantizeLinear(x)
        {product.replace("#", "1")} {product.replace("#", "2")} }}"""
    model = models.with_weights(text, 20, s=np.float32(0.1), w=np.eye(4, dtype=np.uint8))
    stages = split(model, "--stages", 2, feeds={"x": FEEDS["x"]})
    assert [(names(stage.graph.input), len(stage.graph.node)) for stage in stages] == [(["x"], 5)] * 2


def test_cuts_favour_the_boundaries_of_layers(split):
    """As many bytes cross in the middle of a layer, and the heavy head makes that the more even place."""
    layer = (
        """a# = MatMul(v#, A#) m# = Add(a#, v#) u# = MatMul(m#, U#) d# = MatMul(u#, D#) s# = Add(d#, m#)"""
    )
    layers = " ".join(f"{layer.replace('#', str(n))} v{n + 1} = Tanh(s{n})" for n in range(12))
    shapes = {"A": (16, 16), "U": (16, 8), "D": (8, 16)}
    weights = {f"{name}{n}": np.ones(shape, np.float32) for name, shape in shapes.items() for n in range(12)}
    text = f"g (float[1, 16] v0) => (float[1, 32] y) {{ {layers} y = MatMul(v12, head) }}"
    model = models.with_weights(text, 20, head=np.ones((16, 32), np.float32), **weights)
    first, _ = split(model, "--stages", 2, feeds={"v0": np.ones((1, 16), np.float32)})
    assert names(first.graph.output) in (["v6"], ["v7"])


def test_arithmetic_is_balanced_apart_from_weights(tmp_path):
    """The first two products have the rows, and the last two the weights."""
    text = """g (float[256, 8] x) => (float[1, 64] y) {
        a = MatMul(x, small) b = MatMul(a, other) m = ReduceMax(b, zero)
        c = MatMul(m, wide) y = MatMul(c, big) }"""
    shapes = {"small": (8, 8), "other": (8, 8), "wide": (8, 64), "big": (64, 64)}
    weights = {name: np.ones(it, np.float32) for name, it in shapes.items()}
    model = models.with_weights(text, 20, zero=[0], **weights)
    for balance, crossing in (("weights", "c"), ("arithmetic", "a")):
        manifest = sg.split(model, folder=tmp_path, stages=2, balance=balance).manifest
        assert manifest["stages"][0]["outputs"] == [crossing]


def test_arithmetic_inside_functions_counts(split):
    text = """g (float[64, 64] x) => (float[64, 64] y) {
        a = local.Square(x) b = local.Square(a) c = Neg(b) d = Abs(c) e = Neg(d) y = Abs(e) }
        <domain: "local", opset_import: ["" : 20]> Square (x) => (y) { y = MatMul(x, x) }"""
    feeds = {"x": np.ones((64, 64), np.float32)}
    first, _ = split(models.from_text(text, {"local": 1}), "--stages=2", "--balance=arithmetic", feeds=feeds)
    assert names(first.graph.output) == ["a"]
