"""The conv_fusion backend, held to ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from tests.support import judge, models

WEIGHTS = {"w": (4, 4, 3, 3), "grouped": (4, 2, 3, 3), "deep": (4, 1, 3, 3), "point": (4, 4, 1, 1)}
WEIGHTS |= {"row": (4, 1, 1), **dict.fromkeys(["b", "scale", "shift", "mean", "var"], (4,))}
CONV = "c = Conv<pads = [1, 1, 1, 1]>(x, w, b)"
NORM = "n = BatchNormalization(c, scale, shift, mean, var)"
BOUNDS = "lo = Constant<value_float = -0.5>() hi = Constant<value = float {0.25}>()"


def fuse(subgraft, source, directory, feeds):
    """Require the same outputs, optimised or not, and no unread weights that were not there before."""
    result = directory / "fused.onnx"
    subgraft("partition", source, "--backend", "conv_fusion", "-o", result)
    onnx.checker.check_model(result)
    runs = [run(path, feeds) for path in (source, result) for run in (judge.run, run_optimised)]
    for wanted, optimised, *outputs in zip(*runs, strict=True):
        # Some models, such as vocoders, magnify any rounding. ONNX Runtime's own optimiser shows how much.
        slack = 1e-4 * np.abs(wanted).max() + 2 * np.abs(optimised - wanted).max()
        for output in outputs:
            np.testing.assert_allclose(output, wanted, rtol=1e-3, atol=slack)
    before, after = (onnx.load(path, load_external_data=False) for path in (source, result))
    assert unread(after.graph) <= unread(before.graph)
    assert [value.name for value in judge.signature(before)[0]] == [
        value.name for value in after.graph.input if value.name not in stored(after)
    ]
    return after


def run_optimised(path, feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)


def stored(model):
    return {tensor.name for tensor in model.graph.initializer if model.ir_version < 4}


def unread(graph):
    return {tensor.name for tensor in graph.initializer} - judge.names_read(graph.node)


@pytest.fixture
def small(subgraft, tmp_path):
    """Fuses a few nodes over `x` and `z`, which may read any of WEIGHTS."""

    def run(nodes, opset=20, x="float[2, 4, 6, 6]", z="float[2, 4, 6, 6]", overridable=(), **shapes):
        rank = ",".join("?" * (x.count(",") + 1))
        text = f"g ({x} x, {z} z) => ({x.split('[')[0]}[{rank}] y) {{ {nodes} }}"
        model, random = models.from_text(text, {"": opset}), np.random.default_rng(0)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
        feeds = {}
        for value in model.graph.input:
            shape = [dim.dim_value or 2 for dim in value.type.tensor_type.shape.dim]
            feeds[value.name] = random.normal(size=shape).astype(dtype)
        for name, shape in (WEIGHTS | shapes).items():
            weight = random.uniform(0.5 if name == "var" else -1, 1, shape).astype(dtype)
            if name in judge.names_read(model.graph.node):
                model.graph.initializer.append(numpy_helper.from_array(weight, name))
            if name in overridable:
                model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, shape))
                feeds[name] = weight * 2
        onnx.save(model, tmp_path / "small.onnx")
        return fuse(subgraft, tmp_path / "small.onnx", tmp_path, feeds)

    return run


def operators(model):
    return " ".join(node.op_type for node in judge.descend(model.graph.node))


def test_networks_keep_their_outputs(subgraft, network, tmp_path):
    result = fuse(subgraft, network, tmp_path, models.inputs_of(network))
    if network.stem == "resnet50":
        census = judge.census(result)
        assert census["com.microsoft:FusedConv"] == 53
        assert not {"Conv", "BatchNormalization", "Sum", "Relu"} & census.keys()


@pytest.mark.parametrize(
    "activation",
    [
        "Relu(s)",
        "Sigmoid(s)",
        "Tanh(s)",
        "LeakyRelu(s)",
        "LeakyRelu<alpha = 0.3>(s)",
        "HardSigmoid(s)",
        "HardSigmoid<alpha = 0.1, beta = 0.3>(s)",
        "Clip(s)",
    ],
)
def test_the_whole_chain_becomes_one_node(small, activation):
    assert operators(small(f"{CONV} {NORM} s = Add(z, n) y = {activation}")) == "FusedConv"


@pytest.mark.parametrize(
    ("nodes", "options"),
    [
        (f"{BOUNDS} {CONV} y = Clip(c, lo, hi)", {}),
        (f"{BOUNDS} {CONV} y = Clip(c, hi, lo)", {}),
        (f"hi = Constant<value_float = 0.25>() {CONV} y = Clip(c, , hi)", {}),
        (f"{CONV} y = Clip<min = -0.5>(c)", {"opset": 9}),
        (f"{CONV} y = BatchNormalization<epsilon = 0.5>(c, scale, shift, mean, var)", {"opset": 7}),
        (f'c = Conv<auto_pad = "SAME_LOWER", group = 2>(x, grouped) {NORM} y = Sum(n, z)', {}),
        ("c = Conv<pads = [1, 1, 1, 1], group = 4>(x, deep) y = Add(c, z)", {}),
        ("c = Conv(x, point) y = Add(c, z)", {}),
        ("c = Conv<pads = [2, 2, 2, 2], dilations = [2, 2], strides = [2, 1]>(x, w) y = Relu(c)", {}),
        (f"{CONV} s = Add(c, z) y = Relu(s)", {"overridable": ["w", "b"]}),
    ],
)
def test_variants_become_one_node(small, nodes, options):
    assert operators(small(nodes, **options)) == "FusedConv"


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
@pytest.mark.parametrize("group", [1, 4])
@pytest.mark.parametrize("batch", [1, 3])
def test_any_number_of_axes(small, axes, group, batch):
    shape = f"float[{batch}, 4{', 7' * axes}]"
    nodes = f"c = Conv<pads = {[1, 1] * axes}, group = {group}>(x, w) {NORM} s = Add(n, z) y = Relu(s)"
    assert operators(small(nodes, x=shape, z=shape, w=(4, 4 // group, *[3] * axes))) == "FusedConv"


def test_the_residual_is_last_where_it_is_also_the_input(small):
    (node,) = small("c = Conv(x, point) s = Add(x, c) y = Relu(s)", x="float[N, 4, 6, 6]").graph.node
    assert node.input == ["x", "point", "", "x"]


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        (f"{CONV} {NORM} s = Add(n, row) y = Relu(s)", {}, "FusedConv Add Relu"),
        (f"{CONV} {NORM} y = Add(n, z)", {"z": "float[1, 4, 6, 6]"}, "FusedConv Add"),
        (f"{CONV} y = Add(c, z)", {"x": "float[1, 4, 6, 6]"}, "Conv Add"),
        (f"{CONV} y = Add(c, z)", {"x": "float[?, 4, 6, 6]", "z": "float[?, 4, 6, 6]"}, "Conv Add"),
        (f"{CONV} y = Add(c, z)", {"x": "float[N, 4, 6, 6]", "z": "float[N, 4, 6, 6]"}, "Conv Add"),
        (f"{CONV} {NORM} y = Add(n, n)", {}, "FusedConv Add"),
        (f"{CONV} {NORM} y = Sum(n, x, z)", {}, "FusedConv Sum"),
        (f"{CONV} {NORM} y = Add(n, c)", {}, "Conv BatchNormalization Add"),
        (f"{CONV} {NORM} y = Relu(n)", {"overridable": ["w"]}, "Conv BatchNormalization Relu"),
        (f"{CONV} {NORM} y = Relu(n)", {"overridable": ["b"]}, "Conv BatchNormalization Relu"),
        (f"{CONV} {NORM} y = Relu(n)", {"overridable": ["mean"]}, "Conv BatchNormalization Relu"),
        (f"{CONV} y = Clip(c, z)", {"z": "float"}, "Conv Clip"),
        (f"{CONV} y = Relu(c)", {"x": "float16[1, 4, 6, 6]", "z": "float16"}, "Conv Relu"),
        (
            f"{CONV} y, m, v = BatchNormalization<training_mode = 1>(c, scale, shift, mean, var)",
            {},
            "Conv BatchNormalization",
        ),
    ],
)
def test_what_cannot_be_fused_is_left(small, nodes, options, expected):
    assert operators(small(nodes, **options)) == expected


def test_shared_weights_stay_for_their_other_reader(small):
    result = small(f"{CONV} {NORM} y = Conv(n, w)")
    assert operators(result) == "FusedConv Conv"
    assert len(result.graph.initializer) == 3


def test_bodies_are_fused(small):
    taken = f"t () => (float[N, 4, 6, 6] n) {{ {CONV} {NORM} }}"
    other = "e () => (float[N, 4, 6, 6] e) { e = Neg(x) }"
    result = small(
        f"k = Constant<value = bool {{1}}>() y = If<then_branch = {taken}, else_branch = {other}>(k)"
    )
    assert operators(result) == "Constant If FusedConv Neg"


def test_weights_folded_in_nested_bodies_stay_only_for_other_readers(small):
    def choice(result, nodes, taken, other):
        taken = f"t () => (float[N, 4, 6, 6] {taken}) {{ {nodes} }}"
        other = f"e () => (float[N, 4, 6, 6] {result}e) {{ {result}e = {other} }}"
        return f"{result} = If<then_branch = {taken}, else_branch = {other}>(k)"

    inner = choice("i", f"{CONV} {NORM}", "n", "Conv<pads = [1, 1, 1, 1]>(z, w)")
    result = small(f"k = Constant<value = bool {{1}}>() {choice('y', inner, 'i', 'Neg(x)')}")
    assert [tensor.name for tensor in result.graph.initializer] == ["w"]
