"""Bridging changes no integer, truth value or shape, and keeps every error."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import subgraft as sg
from tests.support import judge
from tests.support.bridging import bridge
from tests.support.rule_cases import ints
from tests.support.sessions import REFUSALS, load

MULTIPLES = np.arange(7, 7 * 17, 7, dtype=np.float32)
NORM = "ReduceMean Sub Mul Add Sqrt Div"
TRAINED = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)


def parse(text, opset=20, **weights):
    imports = f'"" : {opset}, "local" : 1, "com.microsoft" : 1'
    text = text.replace("FUNCTION", f'<domain: "local", opset_import: [{imports}]>')
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    return model


def divided(rest, divisor=7, **weights):
    """`d` is a quotient between two supported nodes. `rest` computes `y` from `q`, which equals it."""
    body, _, functions = rest.partition("|")
    text = f"g (float[16] x) => (y) {{ a = Abs(x) d = Div(a, k) q = Abs(d) {body} }} {functions}"
    return parse(text, k=np.float32(divisor), three=np.float32(3), yes=True, twice=np.int64(2), **weights)


def operators(model):
    """The operators of a model, in its bodies and functions too."""
    waiting = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    found = []
    while waiting:
        node = waiting.pop()
        found.append(node.op_type)
        waiting += [inner for attribute in node.attribute for inner in attribute.g.node]
    return found


JUMPS = [
    "y = Ceil(q)",
    "y = Greater(q, three)",
    "s = Sub(q, three) y = NonZero(s)",
    "s = Sub(q, three) y = Cast<to = 9>(s)",
    "s = Sub(q, three) t = Sigmoid(s) y = Round(t)",
    "s = Sub(three, q) r = Sqrt(s) y = IsNaN(r)",
    "s = Sub(three, q) y = Reciprocal(s)",
    "m = MatMul(q, eye) y = Ceil(m)",
    "z = Sub(eye, eye) m = Gemm(z, trained, q) y = Ceil(m)",
    "i = Gather(q, twice) s = Sub(i, three) n = ReduceL2(s) y = Div(three, n)",
    "i = Gather(q, twice) y = Range(three, i, three)",
    "y = If(yes) <then_branch = t () => (r) { r = Ceil(q) }, else_branch = e () => (s) { s = Neg(q) }>",
    "p = If(yes) <then_branch = t () => (r) { r = Abs(q) }, else_branch = e () => (s) { s = Neg(q) }>"
    "y = Ceil(p)",
    "y = Loop(twice, yes, q) <body = b (int64 i, bool c, float[16] v) => (bool e, float[16] w) {"
    "e = Identity(c) w = Ceil(v) }>",
    "y = local.Outer(q) | FUNCTION Outer (p) => (r) { r = local.Up(p) }"
    "FUNCTION Up (p) => (r) { r = Ceil(p) }",
    "p = local.Same(q) y = Ceil(p) | FUNCTION Same (p) => (r) { r = Identity(p) }",
]


@pytest.mark.parametrize("rest", JUMPS)
def test_rounding_reaches_no_jump(subgraft, tmp_path, rest):
    model = divided(rest, eye=np.eye(16, dtype=np.float32), trained=TRAINED)
    result = bridge(subgraft, tmp_path, model, ["Abs", "Mul"])
    assert operators(result).count("Div") == operators(model).count("Div")
    np.testing.assert_equal(*(load(each).run(None, {"x": MULTIPLES}) for each in (result, model)))


@pytest.mark.parametrize(
    ("rest", "divisor"),
    [
        ("y = Ceil(q)", 8),
        ("y = Softmax(q)", 7),
        ("s = Softmax(q) bad = IsNaN(s) y = Where(bad, three, s)", 7),
        ("m = MatMul(q, trained) y = ArgMax(m)", 7),
        ("s = Mul(q, q) m = ReduceMean(s) e = Add(m, three) r = Sqrt(e) y = Div(q, r)", 7),
        ("y = local.Up(q, x) | FUNCTION Up (p, o) => (r) { c = Ceil(o) r = Add(p, c) }", 7),
        (
            "y = If(yes) <then_branch = t () => (r) { r = Sin(q) },"
            "else_branch = e () => (s) { s = Ceil(x) }>",
            7,
        ),
    ],
)
def test_rounding_that_changes_no_answer_is_allowed(subgraft, tmp_path, rest, divisor):
    model = divided(rest, divisor, trained=TRAINED)
    result = bridge(subgraft, tmp_path, model, ["Abs", "Mul"])
    assert operators(result).count("Div") == operators(model).count("Div") - 1


BRANCH = """p = If(yes) <then_branch = t () => (r) { a = Abs(x) d = Div(a, k) r = Abs(d) },
    else_branch = e () => (s) { s = Neg(x) }>"""
LOOP = """p = Loop(twice, yes, x) <body = b (int64 i, bool c, float[16] v) => (bool e, float[16] w) {
    e = Identity(c) f = STEP(v) a = Abs(f) d = Div(a, k) w = Abs(d) }>"""
CALL = "a = Abs(x) c = local.F(a, k) y = Abs(c) } FUNCTION F (p, o) => (r) { d = Div(p, o) r = STEP(d)"


@pytest.mark.parametrize("step", ["Ceil", "Abs"])
@pytest.mark.parametrize("body", [f"{BRANCH} y = STEP(p)", f"{LOOP} y = Neg(p)", CALL])
def test_bodies_and_functions_know_what_their_results_decide(subgraft, tmp_path, body, step):
    text = f"g (float[16] x) => (y) {{ {body.replace('STEP', step)} }}"
    model = parse(text, k=np.float32(7), yes=True, twice=np.int64(2))
    result = bridge(subgraft, tmp_path, model, ["Abs", "Mul", "Ceil"])
    assert ("Mul" in operators(result)) == (step == "Abs")


@pytest.mark.parametrize(
    ("body", "ops", "x", "expected"),
    [
        ("d = ReduceSum(a) y = Cast<to = 7>(d)", "Cast Mul ReduceMean", np.arange(49) < 27, [27]),
        (
            "b = Cast<to = 9>(a) f = Cast<to = 1>(b) d = ReduceSum(f) y = Abs(d)",
            "Cast Mul ReduceMean",
            np.arange(49) < 27,
            [27],
        ),
        (
            "s = Shape(a) f = Cast<to = 1>(s) d = Div(f, k) c = Ceil(d) y = Cast<to = 7>(c)",
            "Shape Cast Mul Ceil",
            np.ones(21),
            [3],
        ),
        ("t = Tanh(a) y = Cast<to = 9>(t)", "Sigmoid Mul Add Cast", [1e-9], [True]),
        ("n = Neg(a) r = Relu(n) y = Reciprocal(r)", "Neg Max Reciprocal", [0], [-np.inf]),
    ],
)
def test_exact_answers(subgraft, tmp_path, body, ops, x, expected):
    model = parse(f"g (float[{len(x)}] x) => (y) {{ a = Abs(x) {body} }}", k=np.float32(7))
    result = bridge(subgraft, tmp_path, model, ["Abs", *ops.split()])
    assert load(result).run(None, {"x": np.float32(x)})[0].tolist() == expected


@pytest.mark.parametrize("norm", ["n = ReduceL2(a)", "p = Mul(a, a) s = ReduceSum(p) n = Pow(s, half)"])
def test_a_norm_that_divides_is_lowered(subgraft, tmp_path, norm):
    model = parse(f"g (float[3] x) => (y) {{ a = Abs(x) {norm} y = Div(a, n) }}", half=np.float32(0.5))
    result = bridge(subgraft, tmp_path, model, ["Abs", "Mul", "ReduceMean", "Sqrt", "Pow", "Div"])
    assert len(judge.partitions(result)) == 1
    for x in np.float32([[0, 0, 0], [1, -2, 3]]):
        np.testing.assert_allclose(*(load(each).run(None, {"x": x})[0] for each in (result, model)), 1e-6)


def test_a_quantizer_keeps_its_divisions(subgraft, tmp_path):
    model = parse("g (float[4] x) => (y) { a = Abs(x) q, s, z = DynamicQuantizeLinear(a) y = Abs(q) }")
    ops = ["Abs", "ReduceMax", "Relu", "Mul", "Add", "Sub", "Div", "Round", "Clip", "Cast"]
    result = bridge(subgraft, tmp_path, model, ops)
    assert operators(result).count("Div") >= 2 and "DynamicQuantizeLinear" not in operators(result)


def fenced(shapes, body, opset=20, **weights):
    """`body` computes `b` from `a`, and perhaps from a second input `z`."""
    inputs = ", ".join(f"float[{shape}] {name}" for name, shape in zip("xz", shapes.split(";"), strict=False))
    return parse(f"g ({inputs}) => (y) {{ a = Abs(x) {body} y = Abs(b) }}", opset, **weights)


THREE = np.float32([1, 2, 3])
COUNT = "s = Shape(z) n = Squeeze(s) i = Range(zero, n, one) b = Gather(a, i)"
SKIP = "b = com.microsoft.SkipLayerNormalization(a, z, w)"
# The shapes of the inputs, the nodes, the backend's operators, sizes that work, and sizes that are refused.
ERRORS = [
    ("n", "b = Gather(a, run)", "Slice", [(4,)], [(3,)]),
    ("m, n", "b = Gather<axis = 1>(a, tail)", "Slice", [(2, 2)], [(0, 1)]),
    ("n", "b = Gather(a, one)", "Slice Reshape", [(2,)], [(1,)]),
    ("4, 2; n", COUNT, "Slice", [(4, 2), (4,)], [(4, 2), (6,)]),
    ("n, m", "b = Squeeze(a, first)", "Reshape", [(1, 3)], [(2, 3)]),
    ("n", "b, c = Split(a, run)", "Slice Reshape", [(5,)], [(6,)]),
    ("n", "b, c = Split(a, run)", "Slice", [(5,)], [(4,)]),
    ("n", "b, c, d = Split<num_outputs = 3>(a)", "Slice", [(4,)], [(1,)]),
    ("3; n", "s = Shape(z) b = Expand(a, s)", "Tile Mul", [(3,), (1,)], [(3,), (2,)]),
    ("n", 'b = Pad<mode = "edge">(a, pads)', "Slice Concat Reshape", [(1,)], [(0,)]),
    ("n", 'b = Pad<mode = "reflect">(a, pads)', "Slice Concat Reshape", [(2,)], [(1,)]),
    ("2, 2, n", "b = GlobalMaxPool(a)", "ReduceMax Add", [(2, 2, 1)], [(2, 2, 0)]),
    ("2, n", "b = BatchNormalization(a, w, w, w, w)", "Mul Add Reshape", [(2, 3)], [(2, 1)]),
    ("2, n, 2", "b = InstanceNormalization(a, w, w)", f"{NORM} Reshape", [(2, 3, 2)], [(2, 1, 2)]),
    ("2, n", "b = LayerNormalization(a, w)", f"{NORM} Reshape", [(2, 3)], [(2, 1)]),
    ("2, n", "b = com.microsoft.BiasGelu(a, w)", "Add Gelu Reshape", [(2, 3)], [(2, 1)]),
    ("2, 2; 2, n", "b = Gemm(a, z, w)", "MatMul Add Reshape", [(2, 2), (2, 3)], [(2, 2), (2, 1)]),
    ("2, n, 3; b, m, 3", SKIP, NORM, [(2, 2, 3), (1, 2, 3)], [(2, 2, 3), (2, 1, 3)]),
]
WEIGHTS = {"w": THREE, "run": ints(2, 3), "tail": ints(-2, -1), "first": ints(0), "pads": ints(0, 1)}


@pytest.mark.parametrize(("shapes", "body", "ops", "good", "bad"), ERRORS)
def test_a_lowering_keeps_errors(subgraft, tmp_path, shapes, body, ops, good, bad):
    model = fenced(shapes, body, zero=np.int64(0), one=np.int64(1), **WEIGHTS)
    result = bridge(subgraft, tmp_path, model, ["Abs", *ops.split()])
    assert len(judge.partitions(result)) == 1
    require_same_fate(model, result, good, bad)


def require_same_fate(model, result, good, bad):
    random = np.random.default_rng(0)
    good, bad = (
        {name: random.random(shape, np.float32) for name, shape in zip("xz", shapes, strict=False)}
        for shapes in (good, bad)
    )
    got, wanted = (load(each).run(None, good)[0] for each in (result, model))
    np.testing.assert_allclose(got, wanted, atol=1e-4, strict=True)
    for each in (model, result):
        with pytest.raises(REFUSALS):
            load(each).run(None, bad)


@pytest.mark.parametrize("use", ["s = Shape(r) c = ConstantOfShape(s) b = Add(a, c)", "b = CastLike(a, r)"])
def test_a_node_that_is_read_only_for_its_shape_or_type_still_fails(subgraft, tmp_path, use):
    model = fenced("3; n", f"p = Abs(z) r = Reshape(p, run) {use}", **WEIGHTS)
    result = bridge(subgraft, tmp_path, model, ["Abs", "Add", "Cast"])
    require_same_fate(model, result, [(3,), (6,)], [(3,), (5,)])


def test_layer_normalization_of_huge_and_of_constant_rows(subgraft, tmp_path):
    model = fenced("n, 7", "b = LayerNormalization(a, w)", w=np.ones(7, np.float32))
    result = bridge(subgraft, tmp_path, model, ["Abs", *NORM.split()])
    assert "LayerNormalization" not in operators(result)
    rows = np.float32([[3e38] * 7, np.linspace(1e38, 3e38, 7), [1e6 + 0.1] * 7, [1234.567] * 7, range(7)])
    np.testing.assert_allclose(*(load(each).run(None, {"x": rows})[0] for each in (result, model)), atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 4, 3), (4, 3), (4,)])
def test_gemm_of_any_rank(subgraft, tmp_path, shape):
    weights = np.arange(20, dtype=np.float32).reshape(4, 5)
    model = fenced(",".join(map(str, shape)), "b = Gemm<transA = 1>(a, w)", 29, w=weights)
    result = bridge(subgraft, tmp_path, model, ["Abs", "MatMul", "Transpose"])
    assert "Gemm" not in operators(result)
    feeds = {"x": np.arange(np.prod(shape), dtype=np.float32).reshape(shape)}
    np.testing.assert_equal(*(ReferenceEvaluator(each).run(None, feeds) for each in (result, model)))


class Inverting(sg.SubgraphProperty):
    """Divides by 7 through a product, whatever follows."""

    name = "inverting"

    def supports(self, node):
        return node.op in ("Abs", "Mul")

    def lowering(self, node):
        return "g (a, b) => (y) <f32 k = {0.14285715}> { y = Mul(a, k) }" if node.op == "Div" else None


@pytest.mark.parametrize(
    ("rest", "is_right"),
    [
        ("c = Ceil(q) y = Sin(c)", False),
        ("g = Greater(q, three) y = Where(g, q, three)", False),
        ("y = Sin(q)", True),
        ("y = Less(q, x)", True),
    ],
)
def test_verify_fails_a_rewrite_that_changes_an_integer(tmp_path, rest, is_right):
    found = sg.verify(divided(rest), Inverting(), {"x": MULTIPLES}, bridge=True, faults=tmp_path)
    assert bool(found) == is_right
    assert [finding.subject for finding in found.wrong] == ([] if is_right else ["the rewrite of `d` (Div)"])
