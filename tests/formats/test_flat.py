"""`--flat`: partitions as their own nodes, which tools without functions can read."""

import itertools

import onnx
import pytest

import subgraft as sg
from tests.support import judge, models

CHAIN = (
    "g (float[2] x) => (float[2] y) { a = Neg(x) s = Sin(x) b = Abs(a) c = Sin(b) d = Add(c, s) y = Neg(d) }"
)


def marks(node):
    return {entry.key: entry.value for entry in node.metadata_props}


def placement(nodes):
    """Each node's first result, with its partition and backend."""
    return [(node.output[0], *marks(node).values()) for node in nodes]


def test_networks_have_the_same_partitions_as_with_functions(subgraft, network, tmp_path):
    flags = ["--backend", "conv_fusion", "--backend", "coreml"]
    subgraft("partition", network, *flags, "-o", tmp_path / "functions.onnx")
    subgraft("partition", network, *flags, "--flat", "-o", tmp_path / "flat.onnx")
    original, functions, flat = map(onnx.load, (network, tmp_path / "functions.onnx", tmp_path / "flat.onnx"))
    onnx.checker.check_model(flat)
    assert not flat.functions and judge.signature(flat) == judge.signature(original)
    assert not [each for each in flat.opset_import if each.domain.startswith("subgraft.")]

    runs = itertools.groupby(flat.graph.node, lambda node: tuple(marks(node).values()))
    members = [[list(node.output) for node in nodes] for mark, nodes in runs if mark[1:] == ("coreml",)]
    assert members == [[list(node.output) for node in function.node] for function in functions.functions]
    judge.require_same_outputs(tmp_path / "functions.onnx", tmp_path / "flat.onnx", models.inputs_of(network))


def test_the_version_converter_reads_it():
    flat = sg.partition(models.from_text(CHAIN, {"": 13}), sg.Ops("Neg", "Abs"), flat=True).model
    assert judge.loads(onnx.version_converter.convert_version(flat, 20))


def test_a_new_cut_replaces_the_marks_and_keeps_other_metadata():
    model = models.from_text(CHAIN)
    model.graph.node[0].metadata_props.add(key="source", value="layer 1")
    first = sg.partition(model, sg.Ops("Neg", "Abs"), flat=True).model
    assert placement(first.graph.node) == [
        ("s",),
        ("a", "layer 1", "partition_0", "ops"),
        ("b", "partition_0", "ops"),
        ("c",),
        ("d",),
        ("y", "partition_1", "ops"),
    ]
    assert list(marks(first.graph.node[1])) == ["source", "subgraft.partition", "subgraft.backend"]

    def dsp(node):
        return node.op == "Add"

    second = sg.partition(first, dsp, flat=True).model
    assert [each for each in placement(second.graph.node) if each[1:]] == [
        ("a", "layer 1"),
        ("d", "partition_0", "dsp"),
    ]


def test_partitions_within_bodies_are_flat_too():
    graph = """g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(x) },
                   else_branch = e () => (float[2] q) { q = Sin(x) }>
    }"""
    flat = sg.partition(models.from_text(graph), sg.Ops("Neg"), flat=True).model
    onnx.checker.check_model(flat, full_check=True)
    assert placement(judge.descend(flat.graph.node)) == [("y",), ("p", "partition_0", "ops"), ("q",)]


def test_the_first_node_keeps_the_attributes_of_the_call():
    class Npu(sg.SubgraphProperty):
        name = "npu"

        def supports(self, node):
            return node.op != "Sin"

        def create_subgraph_node(self, subgraph):
            return sg.FusedNode(attributes={"blob": f"part{subgraph.index}.bin"})

    flat = sg.partition(models.from_text(CHAIN), Npu(), flat=True).model
    kept = [
        marks(node)["subgraft.attributes"] for node in flat.graph.node if "subgraft.attributes" in marks(node)
    ]
    assert kept == ['<blob = "part0.bin">', '<blob = "part1.bin">']


@pytest.mark.parametrize(("count", "functions"), [(10_000, 10_000), (10_001, 0)])
def test_more_partitions_than_onnx_allows_functions_are_flat(subgraft, tmp_path, count, functions):
    steps = " ".join(f"a{i} = Neg(v{i}) v{i + 1} = Abs(a{i})" for i in range(count))
    onnx.save(models.from_text(f"g (float v0) => (float v{count}) {{ {steps} }}"), tmp_path / "in.onnx")
    summary = subgraft("partition", "in.onnx", "--ops", "Neg", "-o", "out.onnx", cwd=tmp_path).stdout
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert len(onnx.load(tmp_path / "out.onnx").functions) == functions
    assert ("as with --flat" in summary) == (functions == 0)
