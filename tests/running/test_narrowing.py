"""`verify` narrows a wrong partition of 500 nodes to those that show the fault."""

import random
import re
import shlex

import onnx
import pytest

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
