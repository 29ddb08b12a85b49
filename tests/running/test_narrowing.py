"""`verify` narrows a wrong partition of 500 nodes to those that show the fault."""

import random
import re
import shlex

import numpy as np
import onnx
import onnxruntime
import pytest

import subgraft as sg
from tests.support import ROOT, command, models

CHAINS = ROOT / "tests/plugins/chains.c"
LENGTH = 500


@pytest.fixture
def narrow(subgraft, tmp_path):
    def narrow(planted, flaws, *flags):
        """The message and the saved results, for a chain of `Neg` with some operators `planted`."""
        nodes = " ".join(f"v{at + 1} = {planted.get(at + 1, 'Neg')}(v{at})" for at in range(LENGTH))
        graph = f"g (float[n, 8] v0) => (float[n, 8] v{LENGTH}) {{ {nodes} }}"
        onnx.save(models.from_text(graph), tmp_path / "m.onnx")
        library = command.compile_c(CHAINS, tmp_path, *flaws)
        words = ["verify", "m.onnx", *flags, "--backend", library, "--faults", "my faults"]
        message = subgraft(*words, status=1, cwd=tmp_path).stderr
        line = re.search(r"to reproduce it: subgraft (.*)", message)[1]
        assert " 1 wrong" in subgraft(*shlex.split(line), status=1, cwd=tmp_path).stdout
        saved = onnx.load(tmp_path / "my faults/fault-1/partition.onnx")
        onnx.checker.check_model(saved, full_check=True)
        return message, [node.output[0] for node in saved.graph.node]

    return narrow


@pytest.mark.parametrize("at", [1, *random.Random(0).sample(range(2, LENGTH), 2), LENGTH])
@pytest.mark.parametrize("flaw", ["-DWRONG='A'", "-DFAILS='A'"])
def test_the_first_wrong_node_is_found_in_few_compilations(narrow, flaw, at):
    message, saved = narrow({at: "Abs", LENGTH: "Abs"}, [flaw])
    assert saved == [f"v{at}"] and f"the first wrong node is `v{at}` (Abs)\n" in message
    assert message.count("compiling") <= 22


def test_a_wrong_fusion_keeps_both_nodes(narrow):
    message, saved = narrow({300: "Relu"}, ["-DPAIR"])
    assert saved == ["v299", "v300"] and "the first wrong node is `v300` (Relu); it takes 2 nodes" in message


@pytest.mark.parametrize("at", [3, 300])
def test_the_node_is_named_even_if_small_pieces_are_refused(narrow, at):
    message, saved = narrow({at: "Abs"}, ["-DWRONG='A'", "-DFEWEST=12"])
    assert len(saved) == 12 and f"the first wrong node is `v{at}` (Abs)" in message
    assert message.count("compiling") <= 60


def test_the_users_rules_and_other_backends_do_not_hide_the_fault(narrow):
    flags = ["--ops", "Abs,Neg", "--pin", "after:v9=chains", "--exclude", "v400", "--min-nodes", 5]
    assert narrow({200: "Abs"}, ["-DWRONG='A'"], *flags)[1] == ["v200"]


class Spoiler(sg.SubgraphProperty):
    """Runs any subgraph in ONNX Runtime, but takes `Abs` for `Neg`."""

    name = "spoiler"

    def supports(self, node):
        return True

    def compile(self, subgraph):
        model = subgraph.to_onnx()
        for node in model.graph.node:
            node.op_type = node.op_type.replace("Abs", "Neg")
        session = onnxruntime.InferenceSession(model.SerializeToString())
        names = [None if value.is_constant else value.name for value in subgraph.inputs]
        return lambda *operands: session.run(None, {k: v for k, v in zip(names, operands, strict=True) if k})


class WithUnits(Spoiler):
    def grouping(self):
        core = sg.Pattern("core", [sg.Step("core", ["Abs", "Identity"])])
        return sg.Grouping(units=[sg.Unit(core, ["DequantizeLinear"], ["QuantizeLinear"])])

    def limits(self):
        return sg.Limits(boundary_types=["i8"])


class WithReview(Spoiler):
    def review(self, subgraph):
        ports = [value for value in [*subgraph.inputs, *subgraph.outputs] if not value.is_constant]
        return None if all(port.dtype == "i8" for port in ports) else sg.Refuse("floats cannot cross")


class WithMinimum(Spoiler):
    def limits(self):
        return sg.Limits(min_nodes=5)


@pytest.mark.parametrize("at", [0, 17, 29])
@pytest.mark.parametrize(("backend", "size"), [(WithUnits, 3), (WithReview, 3), (WithMinimum, 5)])
def test_a_piece_is_the_least_that_the_backend_takes(backend, size, at):
    layer = "d{0} = DequantizeLinear(q{0}, s, z) r{0} = {2}(d{0}) q{1} = QuantizeLinear(r{0}, s, z)"
    nodes = " ".join(layer.format(i, i + 1, "Abs" if i == at else "Identity") for i in range(30))
    graph = f"g (int8[n] q0) => (int8[n] q30) <float s = {{0.5}}, int8 z = {{0}}> {{ {nodes} }}"
    narrowed = sg.verify(models.from_text(graph), backend, {"q0": np.int8([1, 2])}).narrowed
    assert f"it takes {size} nodes" in narrowed and f"`r{at}` (Abs)" in narrowed
