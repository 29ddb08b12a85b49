"""Whatever an ONNX model holds comes through partitioning, valid and with the same results."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.judge import descend, judge, partitions, require_same_outputs, run

X = np.array([-1, 2, -3, 4], np.float32)
FEEDS = {"x": X}
BRANCH_FEEDS = {"x": X, "c": np.array(True)}
PLAIN = "g (float[4] x) => (float[4] y) <float[4] w = {1, 2, 3, 4}> { a = Mul(x, w) b = Relu(a) y = Sin(b) }"


def parse(text, ir=10, imports='"": 20'):
    return onnx.parser.parse_model(f"<ir_version: {ir}, opset_import: [{imports}]> {text}")


@pytest.fixture
def partition(subgraft, tmp_path):
    def apply(model, ops, feeds=None):
        """Without feeds, the result is only loaded."""
        original, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
        original.write_bytes(model.SerializeToString())
        subgraft("partition", original, "--ops", ops, "-o", result)
        if feeds is None:
            return onnx.load(result)
        onnx.checker.check_model(result, full_check=True)
        return judge(original, result, {"ops": ops.split(",")}, feeds)

    return apply


def annotated():
    """A model with every kind of note, and in each record a field from the future."""
    model = onnx.shape_inference.infer_shapes(parse(PLAIN))
    graph = model.graph
    graph.node[1].op_type = "LeakyRelu"
    graph.node[1].attribute.append(helper.make_attribute("alpha", 0.5))
    graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(key="S", value="w")
    values = [*graph.input, *graph.output, *graph.value_info]
    for record in [model, graph, *graph.node, *graph.initializer, *values, *graph.node[1].attribute]:
        record.doc_string = "notes"
        if hasattr(record, "metadata_props"):
            record.metadata_props.add(key="key", value="value")
        record.MergeFromString(b"\xfa\x3f\x06future")
    return model


def test_a_model_with_nothing_to_offload_is_unchanged(partition):
    assert partition(annotated(), "Conv") == annotated()


def test_partitioning_moves_nodes_and_changes_nothing_else(partition):
    before = annotated()
    after = partition(before, "Mul,LeakyRelu", FEEDS)
    (function,) = after.functions
    assert list(function.node) == before.graph.node[:2]
    assert list(function.opset_import) == list(before.opset_import)
    assert after.opset_import.pop() == helper.make_opsetid("subgraft.ops", 1)
    del after.functions[:], after.graph.node[0], before.graph.node[:2]
    assert after == before


def old_model():
    return parse(
        """g (float[4] x, float[4] w, bool c) => (float[4] y) <float[4] w = {1, 2, 3, 4}> {
            a = Mul(x, w)
            y = If(c) <then_branch = t (float[4] k) => (float[4] p) <float[4] k = {5, 6, 7, 8}>
                           { p = Add(a, k) },
                       else_branch = e () => (float[4] q) { q = Neg(a) }>
        }""",
        ir=3,
        imports='"": 9',
    )


@pytest.mark.parametrize("ops", ["Mul", "Add", "Mul,If,Add,Neg"])
def test_raising_ir_3_keeps_initializers_constant(partition, ops):
    after = partition(old_model(), ops, BRANCH_FEEDS)
    assert after.ir_version == 8
    assert [value.name for value in after.graph.input] == ["x", "c"]


def test_ir_3_stays_without_partitions(partition):
    assert partition(old_model(), "Conv") == old_model()


@pytest.mark.parametrize("ops", ["Relu,Add", "Relu,Add,If,Neg"])
def test_an_outer_value_may_move_ahead_of_a_body_that_reuses_its_name(partition, tmp_path, ops):
    model = parse("""g (float[4] x, bool c) => (float[4] t, float[4] y) {
        a = Relu(x)
        y = If(c) <then_branch = b () => (float[4] t) { t = Neg(a) },
                   else_branch = e () => (float[4] t) { t = Neg(x) }>
        t = Add(a, a)
    }""")
    after = partition(model, ops)
    assert len(partitions(after)) == 1
    onnx.checker.check_model(after, full_check=True)
    np.testing.assert_equal(run(tmp_path / "out.onnx", BRANCH_FEEDS), [[0, 4, 0, 8], [0, -2, 0, -4]])


@pytest.mark.parametrize("ops", ["Mul", "Loop,If,Mul,Identity,Neg"])
def test_captures_at_depth(partition, ops):
    model = parse("""g (float[4] x, bool c) => (float[4] y) <int64 n = {3}> {
        a = Sin(x)
        y = Loop(n, c, x) <body = b (int64 i, bool go, float[4] s) => (bool more, float[4] r) {
            more = Identity(go)
            r = If(go) <then_branch = t () => (float[4] p) { p = Mul(s, a) },
                        else_branch = e () => (float[4] q) { q = Neg(s) }>
        }>
    }""")
    assert len(partitions(partition(model, ops, BRANCH_FEEDS))) == 1


def test_sequences_and_optionals_cross_ports(partition):
    model = parse("""g (float[4] x) => (float[4] y) <int64 i = {1}> {
        s = SequenceConstruct(x, x) e = SequenceAt(s, i) o = Optional(e) y = OptionalGetElement(o)
    }""")
    assert len(partitions(partition(model, "SequenceConstruct,Optional", FEEDS))) == 2
    assert len(partitions(partition(model, "SequenceAt,OptionalGetElement", FEEDS))) == 2


def test_a_function_imports_only_what_it_needs(partition):
    text = "g (float[4] x) => (float[4] y) <float[4] a> { a = com.microsoft.Gelu(x) y = Sin(a) }"
    model = parse(text, imports='"": 20, "com.microsoft": 1, "ai.onnx.ml": 3')
    (function,) = partition(model, "com.microsoft:Gelu", FEEDS).functions
    assert [opset.domain for opset in function.opset_import] == ["com.microsoft"]


def test_the_standard_domain_may_be_spelled_out(partition):
    assert partitions(partition(parse(PLAIN, imports='"ai.onnx": 20'), "Relu", FEEDS))


def test_overloads_are_different_operators(partition):
    model = parse(
        """g (float[4] x) => (float[4] y) { a = local.F(x) b = local.F:other(a) y = Relu(b) }
        <domain: "local", opset_import: ["": 20]> F (p) => (q) { q = Neg(p) }
        <domain: "local", overload: "other", opset_import: ["": 20]> F (p) => (q) { q = Sin(p) }""",
        imports='"": 20, "local": 1',
    )
    after = partition(model, "local:F", FEEDS)
    assert after.functions[:2] == model.functions[:]
    assert [node.overload for node in after.functions[2].node] == [""]


def test_partitioning_again_reuses_no_name(partition, tmp_path):
    model = parse(PLAIN)
    model.graph.node[2].name = "partition_0"
    after = partition(partition(model, "Mul", FEEDS), "Relu")
    assert [node.name for node in after.graph.node] == ["partition_1", "partition_2", "partition_0"]
    onnx.checker.check_model(after, full_check=True)
    require_same_outputs(tmp_path / "in.onnx", tmp_path / "out.onnx", FEEDS)


def test_a_sparse_initializer_feeds_a_partition(partition, tmp_path):
    model = parse("g (float[4] x) => (float[4] y) { y = Mul(x, w) }")
    values, indices = numpy_helper.from_array(X[:2], "w"), numpy_helper.from_array(np.array([0, 3]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    assert partition(model, "Mul").graph.sparse_initializer == model.graph.sparse_initializer
    judge(tmp_path / "in.onnx", tmp_path / "out.onnx", {"ops": ["Mul"]}, FEEDS)


def test_values_that_training_reads_stay_in_the_graph(partition):
    model = parse(PLAIN)
    step = model.training_info.add()
    step.algorithm.CopyFrom(onnx.parser.parse_graph("step () => (float[4] new) { new = Sub(w, a) }"))
    step.update_binding.add(key="w", value="new")
    after = partition(model, "Mul,Relu")
    assert (after.training_info, after.graph.output) == (model.training_info, model.graph.output)
    assert set(after.graph.node[0].output) == {"a", "b"}


@pytest.mark.parametrize("binding", ["update_binding", "initialization_binding"])
def test_weights_that_training_changes_are_not_constants(subgraft, binding, tmp_path):
    model, capability = parse(PLAIN), tmp_path / "npu.toml"
    getattr(model.training_info.add(), binding).add(key="w", value="new")
    onnx.save(model, tmp_path / "in.onnx")
    capability.write_text('name = "npu"\nops.Relu = {}\nops.Mul.input.1.constant = true')
    subgraft("partition", tmp_path / "in.onnx", "--backend", capability, "-o", tmp_path / "out.onnx")
    after = onnx.load(tmp_path / "out.onnx")
    assert "Mul" in [node.op_type for node in after.graph.node]
    assert (after.graph.input, after.graph.initializer) == (model.graph.input, model.graph.initializer)


def test_values_of_kinds_that_the_graph_does_not_model_are_kept(partition):
    model = parse(PLAIN)
    model.graph.input.append(onnx.parser.parse_graph("g (map(int64, float) m) => () {}").input[0])
    model.graph.initializer.append(helper.make_tensor("s", TensorProto.STRING, [1], [b"\xff"]))
    after = partition(model, "Relu")
    assert (after.graph.input, after.graph.initializer) == (model.graph.input, model.graph.initializer)


@pytest.mark.parametrize("imports", ['"": 11, "": 20', '"ai.onnx": 11, "": 20'])
def test_the_last_import_of_a_domain_holds(partition, imports):
    model = parse("g (float[4] x) => (float[4] y) { y = Gelu(x) }", imports=imports)
    assert partitions(partition(model, "Gelu", FEEDS))


def test_the_checker_and_the_partition_see_one_version_of_a_domain(partition):
    model = parse("g (float[4] x) => (float[4] y) { y = LeakyRelu(x) }", imports='"": 20, "ai.onnx": 11')
    after = partition(model, "LeakyRelu", FEEDS)
    assert [opset.version for opset in after.opset_import if opset.domain in ("", "ai.onnx")] == [11]


@pytest.mark.parametrize("op", ["Affine", "ParametricSoftplus", "Scale", "ScaledTanh"])
def test_the_results_of_an_experimental_operator_get_types(partition, op):
    attributes = "scale = 2.0" if op == "Scale" else "alpha = 2.0, beta = 1.0"
    text = f"g (float[4] x) => (float[4] y) {{ a = {op}<{attributes}>(x) y = Neg(a) }}"
    onnx.checker.check_model(partition(parse(text, imports='"": 9'), op, FEEDS), full_check=True)


def test_a_node_may_spell_the_standard_domain_out(partition):
    model = parse(PLAIN)
    model.graph.node[1].domain = "ai.onnx"
    assert partitions(partition(model, "Relu", FEEDS))


@pytest.mark.parametrize("op", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_onnx_runtime_s_own_normalizations_run_in_a_function(partition, tmp_path, op):
    after = partition(parse(f"g (float[4] x) => (float[4] y) {{ y = {op}(x, x) }}", imports='"": 12'), op)
    assert after.functions[0].node[0].attribute == [helper.make_attribute("stash_type", 1)]
    require_same_outputs(tmp_path / "in.onnx", tmp_path / "out.onnx", FEEDS)


@pytest.mark.parametrize("ops", ["com.microsoft:Gelu", "com.microsoft:Gelu,Neg"])
def test_the_results_of_a_foreign_operator_get_types(partition, ops):
    text = "g (float[4] x) => (float[4] y) { a = com.microsoft.Gelu(x) b = Neg(a) y = Abs(b) }"
    after = partition(parse(text, imports='"": 20, "com.microsoft": 1'), ops, FEEDS)
    assert [value.name for value in after.graph.value_info] == list(after.graph.node[0].output)


def test_a_sharding_follows_its_renamed_value(partition):
    model = parse("""g (float[4] x, bool c) => (float[4] t, float[4] y) {
        y = If(c) <then_branch = b () => (float[4] t) { t = Neg(x) },
                   else_branch = e () => (float[4] u) { u = Neg(x) }>
        t = Abs(x)
    }""")
    devices = model.graph.node[0].attribute[0].g.node[0].device_configurations.add(configuration_id="pair")
    devices.sharding_spec.add(tensor_name="t", device=[0, 1])
    (node,) = (node for node in descend(partition(model, "Abs").graph.node) if node.device_configurations)
    assert node.output != ["t"]
    devices.sharding_spec[0].tensor_name = node.output[0]
    assert node.device_configurations == [devices]
