"""What a default session of ONNX Runtime loads, it also loads after a cut."""

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import contrib_cases, judge, models


def wholly_partitioned(model):
    present = {judge.operator(node) for node in judge.descend(model.graph.node)}
    return sg.partition(model, sg.Ops("Constant", *present)).model


def test_node_cases_load(node_cases):
    loading = [case for case in node_cases if judge.loads(case.model)]
    assert len(loading) > 0.75 * len(node_cases)
    assert [case.name for case in loading if not judge.loads(wholly_partitioned(case.model))] == []


def test_onnx_runtimes_own_operators_load():
    loading, as_functions = set(), set()
    for model in filter(judge.loads, [*contrib_cases.written(), *contrib_cases.guessed()]):
        op, result = judge.operator(model.graph.node[0]), wholly_partitioned(model)
        assert judge.loads(result), op
        loading.add(op)
        as_functions.update([op] if result.functions else [])
    print(f"{len(loading)} operators load, {len(as_functions)} of them in functions")
    assert len(loading) > 80
    assert {"com.microsoft:MatMulNBits", "com.microsoft:GroupQueryAttention"} <= as_functions


@pytest.mark.parametrize("ty", ["float8e4m3fn[2]", "optional(float[2])", "seq(float[2])", "bfloat16[2]"])
def test_a_call_of_the_models_own_function_loads_with_any_type(ty):
    function = '<domain: "my", opset_import: ["": 20]> Same (a) => (b) { b = Identity(a) }'
    model = models.from_text(f"g ({ty} x) => ({ty} y) {{ y = my.Same(x) }} {function}", {"my": 1})
    assert judge.loads(model) and judge.loads(wholly_partitioned(model))


def test_only_the_partition_that_would_not_load_is_flat():
    graph = """g (float[1,2,2,2] x) => (float[1,2,2,2] y) {
        a = MeanVarianceNormalization(x) b = Sin(a) y = Neg(b)
    }"""
    result = sg.partition(models.from_text(graph, {"": 13}), sg.Ops("MeanVarianceNormalization", "Neg"))
    assert [node.op_type for node in result.model.graph.node] == [
        "MeanVarianceNormalization",
        "Sin",
        "partition_1",
    ]
    assert "written flat, as that of `a` (MeanVarianceNormalization)" in repr(result)


def test_a_normalization_of_f16_loads(subgraft, tmp_path):
    graph = "g (float16[2,3] x) => (float16[2,3] y) { y = MeanVarianceNormalization<axes = [1]>(x) }"
    path = tmp_path / "m.onnx"
    onnx.save(models.from_text(graph, {"": 21}), path)
    feeds = {"x": np.float16([[1, 2, 3], [0, 4, 5]])}
    expected = judge.session(path).run(None, feeds)
    subgraft("partition", path, "--ops", "MeanVarianceNormalization", "-o", path)
    np.testing.assert_equal(judge.session(path).run(None, feeds), expected)


QUANTIZED = """g (float[1,1,2,4] x) => (float[?,?,?,?] y)
    <float s = {0.125}, int8 z = {3}, int64[4] k = {1, 1, 4, 2}, int64[1] one = {1}> {
    q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) t = %s
    r = QuantizeLinear(t, s, z) y = DequantizeLinear(r, s, z)
}"""
LATE_SHAPE = """g (float[4] x) => (float[?] y, int64[1] z) <float[1] k = {1.5}> {
    a = Softplus(x) v = Sigmoid(a) s = Shape(v) f = Cast<to = 1>(s) c = Greater(f, k)
    r = If(c) <then_branch = t () => (float[?] p) { p = Neg(a) },
               else_branch = e () => (float[?] q) { q = Exp(v) }>
    y = Abs(r) z = Shape(v)
}"""
NESTED = """g (float[1,4] x) => (int64[?] y) <int64[1] one = {1}, int64[1] zero = {0}, float k = {1.5}> {
    s = Shape(x) i = Gather(s, one) f = Cast<to = 1>(i) c = Greater(f, k)
    y = If(c) <
        then_branch = t () => (int64[?] u) {
            s2 = Shape(x) i2 = Gather(s2, zero) f2 = Cast<to = 1>(i2) c2 = Greater(f2, k)
            u = If(c2) <
                then_branch = tt () => (int64[?] p) { p = Cast<to = 7>(f) },
                else_branch = te () => (int64[?] q) { q = Neg(s2) }>
        },
        else_branch = e () => (int64[?] v) { v = Identity(s) }>
}"""
OPTIMISER_FAULTS = {
    "transpose": (QUANTIZED % "Transpose(d)", "DequantizeLinear,Transpose"),
    "reshape": (QUANTIZED % "Reshape(d, k)", "DequantizeLinear,Reshape"),
    "pool": (QUANTIZED % "MaxPool<kernel_shape = [1, 2]>(d)", "DequantizeLinear,MaxPool"),
    "late shape": (LATE_SHAPE, "Abs"),
    "late shape in a partition": (LATE_SHAPE, "Softplus,Sigmoid,Abs"),
    "nested": (NESTED, "Shape"),
}


@pytest.mark.parametrize(("graph", "ops"), OPTIMISER_FAULTS.values(), ids=OPTIMISER_FAULTS)
def test_a_cut_exposes_no_fault_of_the_optimiser(subgraft, tmp_path, monkeypatch, graph, ops):
    monkeypatch.chdir(tmp_path)
    model = models.from_text(graph, {"": 21})
    onnx.save(model, "m.onnx")
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    feeds = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    np.savez("in.npz", **feeds)
    expected = judge.session(model).run(None, feeds)

    for flags in ([], ["--flat"]):
        subgraft("partition", "m.onnx", "--ops", ops, *flags, "-o", "out.onnx")
        onnx.checker.check_model("out.onnx", full_check=True)
        np.testing.assert_equal(judge.session("out.onnx").run(None, feeds), expected)

    subgraft("run", "m.onnx", "--ops", ops, "--inputs", "in.npz", "-o", "out.npz")
    np.testing.assert_equal(list(np.load("out.npz").values()), expected)

    subgraft("split", "m.onnx", "--ops", ops, "-o", "stages")
    np.testing.assert_equal(judge.run_stages(tmp_path / "stages", feeds), expected)


def test_the_usual_branch_on_a_length_needs_no_guard():
    graph = """g (float[1,4] x) => (float[?] y) <int64[1] zero = {0}, int64[1] one = {1}> {
        a = Relu(x) s = Shape(a) n = Gather(s, zero) c = Equal(n, one)
        r = If(c) <then_branch = t () => (float[?] p) { p = Squeeze(a, zero) },
                   else_branch = e () => (float[?] q) { q = ReduceSum<keepdims = 0>(a, zero) }>
        y = Relu(r)
    }"""
    model = models.from_text(graph)
    result = sg.partition(model, sg.Ops("Relu")).model
    assert judge.census(result) == judge.census(model) and len(result.functions) == 2
    assert judge.loads(result)


@pytest.mark.parametrize("op", ["LeakyRelu<alpha = 1e-9>", "Swish<alpha = 1e5>"])
def test_functions_do_not_make_an_attribute_round(op):
    graph = f"g (float16[3] x) => (float16[3] y) {{ a = Neg(x) y = {op}(a) }}"
    model, feeds = models.from_text(graph, {"": 24}), {"x": np.float16([np.inf, 0, 1])}
    result = sg.partition(model, sg.Ops("Neg")).model
    np.testing.assert_equal(judge.session(result).run(None, feeds), judge.session(model).run(None, feeds))
