"""Shared flags, limits, patterns and units, counted in the written model and run in ONNX Runtime."""

import json
import math
import re

import numpy as np
import onnx
import pytest

from tests.support import ROOT, judge
from tests.support.models import from_text

RESIDUAL = ROOT / "examples/residual.onnx"
IMAGE = {"image": np.random.default_rng(0).standard_normal((2, 3, 16, 16), np.float32)}
ALL = ["Conv", "Relu", "Add", "BatchNormalization"]
ROWS = {"x": np.linspace(-2, 2, 8, dtype=np.float32).reshape(2, 4)}
QDQ = """
g (float[2, 4] x) => (int8[2, 4] y) <float s = {0.05}, int8 z = {0}> {
  q = QuantizeLinear(x, s, z)
  shared = DequantizeLinear(q, s, z)
  a = Sigmoid(shared)  aq = QuantizeLinear(a, s, z)
  b = Tanh(shared)  bq = QuantizeLinear(b, s, z)
  host = Max(aq, bq)
  back = DequantizeLinear(host, s, z)
  c = Add(back, shared)  y = QuantizeLinear(c, s, z)
}"""
Q, DQ = "QuantizeLinear", "DequantizeLinear"


@pytest.fixture
def partition(subgraft, tmp_path):
    """Partitions for a backend `npu`, and requires that the outputs stay the same."""

    def run(*flags, graph=None, feeds=IMAGE, ops=ALL, **keys):
        source, out, file = RESIDUAL, tmp_path / "out.onnx", tmp_path / "npu.json"
        if graph:
            onnx.save(from_text(graph), source := tmp_path / "in.onnx")
        file.write_text(json.dumps({"name": "npu", "ops": ops, **keys}))
        run.summary = subgraft("partition", source, "--backend", file, "-o", out, *flags).stdout
        onnx.checker.check_model(out, full_check=True)
        judge.require_same_outputs(source, out, feeds)
        judge.require_exact_ports(model := onnx.load(out))
        return model

    return run


def contents(model, field="op_type"):
    return [sorted(getattr(node, field) for node in function.node) for function in model.functions]


def taken(model, backend="npu"):
    return {node.name for f in model.functions if f.domain == f"subgraft.{backend}" for node in f.node}


def variables(model, names):
    return set(names) - {tensor.name for tensor in model.graph.initializer}


def sizes(batch):
    """The bytes of each value of the residual model."""
    model = onnx.load(RESIDUAL)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = batch
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    shapes = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in values}
    shapes |= {tensor.name: tensor.dims for tensor in graph.initializer}
    return {name: 4 * math.prod(shape) for name, shape in shapes.items()}


def test_dim_sizes_the_boundary_and_leaves_the_model_dynamic(partition):
    model = partition("--dim", "batch=5", ops=["Conv", "Relu"])
    ports = [variables(model, [*call.input, *call.output]) for call in judge.partitions(model)]
    assert f" {sum(sizes(5)[name] for names in ports for name in names)} boundary bytes" in partition.summary
    assert judge.signature(model) == judge.signature(onnx.load(RESIDUAL))


def test_fix_dims_makes_inputs_and_outputs_static(partition):
    assert not partition("--dim", "batch=2", defaults={"static_shape": True}).functions
    model = partition("--dim", "batch=2", "--fix-dims", defaults={"static_shape": True})
    assert len(taken(model)) == 8
    values = [*model.graph.input, *model.graph.output]
    shapes = [[dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in values]
    assert shapes == [[2, 3, 16, 16], [2, 8, 16, 16]]


def test_connected_by_flag_or_key(partition):
    assert contents(partition(ops=["Conv"], grouping="merged")) == [["Conv"], ["Conv", "Conv"]]
    assert contents(partition("--connected", ops=["Conv"])) == [["Conv"]] * 3
    assert contents(partition(ops=["Conv"], grouping="connected")) == [["Conv"]] * 3


@pytest.mark.parametrize("most", [1, 2, 3, 7])
def test_max_nodes(partition, most):
    for model in (partition("--max-nodes", most), partition("--max-nodes", 8, limits={"max_nodes": most})):
        assert max(map(len, contents(model))) <= most and len(taken(model)) == 8


def test_min_nodes(partition):
    ops = ["Conv", "Relu"]
    for model in (partition("--min-nodes", 2, ops=ops), partition(ops=ops, limits={"min_nodes": 2})):
        assert [len(nodes) for nodes in contents(model)] == [4]


def test_max_ports(partition):
    model = partition("--exclude", "join", limits={"max_outputs": 1})
    assert {len(call.output) for call in judge.partitions(model)} == {1} and len(taken(model)) == 7
    model = partition(ops=["Add", "Relu"], limits={"max_inputs": 1})
    assert {len(variables(model, call.input)) for call in judge.partitions(model)} == {1}


def test_max_memory(partition):
    model, size = partition(limits={"max_memory": "26 KiB"}), sizes(1)
    assert len(model.functions) > 1 and len(taken(model)) == 8
    for function in model.functions:
        for step in range(len(function.node)):
            made = {name for node in function.node[: step + 1] for name in node.output}
            wanted = {*function.output, *function.node[step].output, *judge.names_read(function.node[step:])}
            assert sum(size[name] for name in {*function.input} | (made & wanted)) <= 26 * 1024


def test_max_partitions_keeps_the_most_arithmetic(partition):
    assert taken(partition("--connected", ops=["Conv"], limits={"max_partitions": 1})) == {"main_conv"}


def test_no_ops_and_static_boundary(partition):
    assert "join_relu" not in taken(model := partition(ops=["Conv", "Relu"], limits={"no_ops": ["Relu"]}))
    assert all("Conv" in nodes for nodes in contents(model)) and model.functions
    assert not partition(limits={"static_boundary": True}).functions
    assert partition("--dim", "batch=2", "--fix-dims", limits={"static_boundary": True}).functions


def test_gain(partition):
    rates = {"host_ops_per_second": 1e9, "backend_ops_per_second": 1e12, "transfer_bytes_per_second": "1 TB"}
    # The convolutions take about 111, 295 and 33 microseconds on the host.
    model = partition("--connected", ops=["Conv"], limits={"gain": {**rates, "launch_seconds": 45e-6}})
    assert taken(model) == {"stem_conv", "main_conv"}


def test_patterns(partition):
    steps = ["Conv", {"ops": "BatchNormalization", "optional": True}, "Relu"]
    model = partition(patterns=[{"name": "conv", "steps": steps}])
    assert contents(model, "name") == [["stem_conv", "stem_norm", "stem_relu"], ["main_conv", "main_relu"]]


@pytest.mark.parametrize(
    ("flags", "npu", "other"),
    [
        ("--exclude after:stem_conv", {"stem_conv"}, set()),
        ("--exclude after:op:Conv", {"stem_conv"}, set()),
        (
            "--exclude * --pin main_*=npu --pin op:Relu=ops",
            {"main_conv"},
            {"stem_relu", "main_relu", "join_relu"},
        ),
        ("--pin op:Relu=ops --exclude * --pin main_*=npu", {"main_conv", "main_relu"}, set()),
    ],
)
def test_the_last_rule_holds(partition, flags, npu, other):
    model = partition("--ops", "Relu", *flags.split())
    assert (taken(model), taken(model, "ops")) == (npu, other)
    assert partition.summary.count("note") == partition.summary.count("note: sizes and shares")


def test_a_pin_does_not_override_a_refusal(partition):
    assert "join" not in taken(partition("--ops", "Relu", "--pin", "join=ops"))
    assert re.search("note: ops did not take 1 pinned node, `join`.*not supported", partition.summary)


@pytest.mark.parametrize("unit", ["quantized", {"leading": [DQ], "core": ["*"], "trailing": [Q]}])
def test_a_shared_dequantize_is_copied_once_for_each_partition(partition, unit):
    ops = [Q, DQ, "Sigmoid", "Tanh", "Add"]
    model = partition("--exclude", "q", graph=QDQ, feeds=ROWS, ops=ops, units=[unit])
    assert contents(model) == [[DQ, Q, Q, "Sigmoid", "Tanh"], ["Add", DQ, DQ, Q]]
    assert DQ not in [node.op_type for node in model.graph.node]


def test_a_unit_with_a_refused_member_stays_whole_on_the_host(partition):
    ops = [Q, DQ, "Sigmoid", "Add"]
    model = partition(
        "--exclude", "q", "--pin", "bq=npu", graph=QDQ, feeds=ROWS, ops=ops, units=["quantized"]
    )
    assert contents(model) == [[DQ, Q, "Sigmoid"], ["Add", DQ, DQ, Q]]
    host = [node.op_type for node in model.graph.node if not node.domain]
    assert sorted(host) == [DQ, "Max", Q, Q, "Tanh"]
    assert "in one unit with `b` (Tanh)" in partition.summary


def test_boundary_types(partition):
    ops = [Q, DQ, "Sigmoid", "Tanh"]
    assert not partition(graph=QDQ, feeds=ROWS, ops=ops[:3], limits={"boundary_types": ["i8"]}).functions
    model = partition(graph=QDQ, feeds=ROWS, ops=[*ops, "Add", "Max"], limits={"boundary_types": ["i8"]})
    (call,) = judge.partitions(model)
    assert variables(model, [*call.input, *call.output]) == {"q", "y"}


def test_a_dequantized_weight_may_count_as_constant(partition):
    graph = """
    g (float[2, 4] x) => (float[2, 4] y) <int8[4] w = {1, 2, 3, 4}, float s = {0.5}> {
      weight = DequantizeLinear(w, s)  scaled = Mul(x, weight)  y = Mul(x, scaled)
    }"""
    for constant, expected in ((True, []), ("or_dequantized", [["Mul"]])):
        ops = {"Mul": {"input": {"1": {"constant": constant}}}}
        assert contents(partition(graph=graph, feeds=ROWS, ops=ops)) == expected
