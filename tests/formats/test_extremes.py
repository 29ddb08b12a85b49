"""Input at and past the limits of docs/limits.md, under a cap on memory and on processor time."""

import json
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support.models import from_text

LOCAL = '<domain: "local", opset_import: ["": 20, "local": 1]>'
HUGE = 1 << 20


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.fixture
def capped(subgraft, examples):
    def capped(verb, model, *flags, status=0):
        path = Path("in.json" if isinstance(model, str) else "in.onnx")
        path.write_bytes(model.encode() if isinstance(model, str) else model.SerializeToString())
        output = ["-o", f"out{path.suffix}"] if verb == "partition" else []
        done = subgraft(verb, path, "--ops", "Neg,Add", *output, *flags, status=status, preexec_fn=cap)
        return done.stderr if status else done.stdout

    return capped


def calls(depth, leaf="y = Neg(x)", given=""):
    """Each function calls the next twice."""
    text = f"g (float[4] x) => (float[4] y) {{ a = Neg(x) b = local.F0 {given} (a) y = Neg(b) }}"
    passed = "<k: floats = @k>" if given else ""
    for level in range(depth):
        call = f"local.F{level + 1} {passed}"
        text += f"{LOCAL} F{level} <k> (x) => (y) {{ a = {call} (x) y = {call} (a) }}"
    return from_text(f"{text} {LOCAL} F{depth} <k> (x) => (y) {{ {leaf} }}", {"local": 1})


def nested(depth):
    """Built from bytes, since protobuf's own parsers stop sooner."""
    graph = from_text("g (float[4] x, bool c) => (float[4] x) {}").graph
    body = from_text("g () => (y) { y = Neg(x) }").graph.SerializeToString()
    head = helper.make_node("If", ["c"], ["y"]).SerializeToString()
    for _ in range(depth):
        attribute = field(1, b"then_branch") + field(6, body) + b"\xa0\x01\x05"
        body = field(1, head + field(5, attribute)) + field(12, field(1, b"y"))
    return Raw(graph.SerializeToString() + body)


def field(number, payload):
    length, encoded = len(payload), bytes([number << 3 | 2])
    while length >= 128:
        encoded, length = encoded + bytes([length & 127 | 128]), length >> 7
    return encoded + bytes([length]) + payload


class Raw:
    """A model around an encoded graph."""

    def __init__(self, graph):
        self.SerializeToString = lambda: b"\x08\x0a" + field(8, b"\x10\x14") + field(7, graph)


def test_bodies_nest_64_deep(capped):
    capped("partition", nested(64), "--bridge", "--report", "report.json")
    for depth in (65, 5000):
        assert "nested more than 64 deep" in capped("partition", nested(depth), status=1)


def test_types_nest_49_deep(capped):
    def sequence(depth):
        ty = b""
        for _ in range(depth):
            ty = field(4, field(1, ty))
        value = field(1, b"x") + field(2, ty)
        return Raw(field(11, value) + field(12, value))

    capped("partition", sequence(49))
    for depth in (50, 5000):
        assert "recursion limit" in capped("partition", sequence(depth), status=1)


def symbol(depth=0, output=0, width=1):
    """An MXNet symbol with `width` bodies at each level, whose innermost head is that `output` of a node."""
    x = '{"op": "null", "name": "x", "inputs": []}'
    node = (
        '{"arg_nodes": [0], "heads": [[1, %d]], "nodes": [%s, {"name": "y", "inputs": [[0, 0]], "op": %s}]}'
    )
    text = node % (output, x, '"Neg"')
    for _ in range(depth):
        text = node % (0, x, f'"_foreach", "subgraphs": [{",".join([text] * width)}]')
    return text


def test_symbols_nest_16_deep(capped):
    capped("explain", symbol(16), "--exclude", "op:_foreach")
    assert "more than 16 deep" in capped("partition", symbol(17), status=1)
    assert "recursion limit" in capped("partition", symbol(2000), status=1)


def test_unused_outputs_are_counted_over_all_of_a_symbols_bodies(capped):
    capped("explain", symbol(1, HUGE))
    assert "too high" in capped("explain", symbol(1, HUGE, width=1000), status=1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("deep.json", "[" * 100_000),
        ("deep.json", '{"a":' * 100_000),
        ("deep.toml", "a = " + "[" * 100_000),
        ("deep.toml", "a = " + "{a = " * 100_000),
        ("deep.toml", "a." * 100_000 + "a = 1"),
        ("deep.toml", "[" + "a." * 100_000 + "a]"),
    ],
    ids=range(6),
)
def test_deep_capability_files(capped, name, text):
    Path(name).write_text(text)
    assert "recurs" in capped("partition", calls(0), "--backend", name, status=1)


LONG_LIST = f"[{','.join(['1.0'] * 200_000)}]"
TREES = {
    "plain": {},
    "operands": {"leaf": f"y = Sum({','.join('x' * 50_000)})"},
    "attribute": {"leaf": f"y = Constant <value_floats = {LONG_LIST}> ()"},
    "passed attribute": {"given": f"<k = {LONG_LIST}>"},
}


@pytest.mark.parametrize("name", TREES)
def test_a_tree_of_calls_is_partitioned_without_being_expanded(capped, name):
    capped("partition", model := calls(30, **TREES[name]), "--bridge")
    assert list(onnx.load("out.onnx").functions[:31]) == list(model.functions)


@pytest.mark.parametrize("verb", ["lower", "run", "verify"])
def test_calls_that_no_runtime_could_inline_are_refused(capped, verb):
    for depth in (21, 100):
        assert "would add more than 4194304 nodes" in capped(verb, calls(depth), status=1)
    assert "functions are recursive" in capped(verb, calls(2, "y = local.F1(x)"), status=1)


@pytest.mark.parametrize("name", ["operands", "attribute", "passed attribute", "tensor"])
def test_long_lists_count_toward_the_limit_on_inlining(capped, name):
    tensor = {"leaf": f"y = Constant <value = float[200000] {{{LONG_LIST[1:-1]}}}> ()"}
    assert "would add more than" in capped("lower", calls(14, **TREES.get(name, tensor)), status=1)


def test_calls_within_the_limit_are_lowered_and_unused_functions_do_not_count(capped):
    capped("lower", calls(18))
    model = calls(100, "y = local.F100(x)")
    model.graph.node[1].CopyFrom(helper.make_node("Relu", ["a"], ["b"]))
    capped("lower", model)


@pytest.mark.parametrize("model", [calls(100), calls(2, "y = local.F1(x)")], ids=["tree", "recursive"])
def test_split_copies_functions_as_they_are(subgraft, examples, model):
    model.graph.value_info.append(helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [4]))
    onnx.save(model, "in.onnx")
    subgraft("split", "in.onnx", "--ops", "Neg", "-o", "out", preexec_fn=cap)
    stages = json.loads(Path("out/manifest.json").read_text())["stages"]
    assert list(onnx.load(f"out/{stages[1]['file']}").functions) == list(model.functions)


def with_weight(kind, dims):
    body = "a = Add(x, w) b = Sub(a, w) y = Neg(b)"
    if kind == "computed":
        body = f"k = ConstantOfShape(s) w = Expand(k, s) {body}"
    model = from_text(
        f"g (float[1] x) => (float[?, ?] y) <int64[2] s = {{{dims[0]}, {dims[1]}}}> {{ {body} }}"
    )
    one, index = helper.make_tensor("w", 1, [1], [1]), helper.make_tensor("index", 7, [1], [0])
    if kind == "sparse":
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(one, index, dims))
    elif kind == "dense":
        one.dims[:] = dims
        model.graph.initializer.append(one)
    return model


@pytest.mark.parametrize("dims", [[HUGE, HUGE], [1 << 62, 1 << 62], [-5, 3]], ids=str)
@pytest.mark.parametrize("kind", ["dense", "sparse", "computed"])
def test_a_declared_size_costs_nothing_until_the_model_runs(capped, kind, dims):
    model = with_weight(kind, dims)
    capped("partition", model, "--bridge", "--backend", "elementwise", "--report", "report.json")
    assert Path("out.onnx").stat().st_size < 2000
    message = capped("verify", model, status=1)
    assert dims[0] < 0 or "would take more than 256 GiB" in message


@pytest.mark.parametrize("size", [1 << 40, (1 << 63) - 1])
def test_a_huge_dim_is_planned_for_but_not_generated(capped, size):
    model, flags = onnx.load("residual.onnx"), ["--dim", f"batch={size}"]
    capped("partition", model, *flags, "--fix-dims", "--bridge", "--report", "report.json")
    assert "more than 4 GiB" in capped("verify", model, *flags, status=1)


@pytest.mark.parametrize("inputs", ["string[100000000] x", "float[600000000] x, float[500000000] z"])
def test_generated_inputs_are_limited_in_bytes_and_together(capped, inputs):
    message = capped("verify", from_text(f"g ({inputs}) => (y) {{ y = Identity(x) }}"), status=1)
    assert "input `x`" in message and "more than 4 GiB" in message


def npy(shape, length=None):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return (
        b"\x93NUMPY\x02\x00" + struct.pack("<I", length or len(header)) + header + np.ones(4, "f4").tobytes()
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (npy((HUGE, HUGE)), "cut short"),
        (npy((1 << 62, 1 << 62)), "shape is too large"),
        (npy((4,), length=(1 << 32) - 1), "longer than 10000 bytes"),
        (npy("(" * 2000 + "4," + ")" * 2000), "nested"),
    ],
    ids=range(4),
)
def test_the_header_of_an_array_is_not_trusted(capped, data, cause):
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("x.npy", data)
    assert cause in capped("run", calls(0), "--inputs", "in.npz", status=1)
