"""Saved cuts and compiled models.

The files in `saved/` are of `GRAPH`. Only `compiled.onnx` is made again, for a new version of `elementwise`.
"""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import judge, models

STORED = Path(__file__).parent / "saved"
GRAPH = """g (float[n] x) => (float[n] y) <int64 axis = {0}> {
    a = Relu(x) b = Neg(a) c = CumSum(b, axis) d = Abs(c) y = Add(d, a)
}"""
X = np.float32([1, -2, 3, 4])
Y = np.float32([2, 1, 7, 12])
ELEMENTWISE = ("--backend", "elementwise")
FORMS = {"functions": ["partition"], "flat": ["partition", "--flat"], "compiled": ["compile"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(models.from_text(GRAPH), "m.onnx")
    np.savez("in.npz", x=X)


def run(subgraft, model, *flags):
    """The calls of backends, and all that is printed, once the result is known to be right."""
    printed = subgraft("run", model, *flags, "--inputs", "in.npz", "--profile", "-o", "out.npz").stdout
    np.testing.assert_array_equal(np.load("out.npz")["y"], Y)
    return re.findall(r"^(?!host)(\w+)#\d+ .* (\d+) nodes?$", printed, re.MULTILINE), printed


def failure(subgraft, model, *flags):
    return subgraft("run", model, *flags, "--inputs", "in.npz", status=1).stderr


def edit(path, change):
    model = onnx.load(path)
    change({node.output[0]: node for node in model.graph.node})
    onnx.save(model, path)


def attribute(node, name):
    return next(each for each in node.attribute if each.name == name)


@pytest.mark.parametrize("name", ["functions", "flat", "compiled"])
def test_stored_files_open_and_run_their_kernels(subgraft, name):
    calls, printed = run(subgraft, STORED / f"{name}.onnx", *ELEMENTWISE, "--strict")
    assert [backend for backend, _ in calls] == ["elementwise"] * 2 and "note" not in printed


@pytest.mark.parametrize("form", FORMS)
def test_the_cut_holds_in_every_command(subgraft, form):
    subgraft(*FORMS[form], "m.onnx", *ELEMENTWISE, "--exclude", "d", "--max-nodes", "1", "-o", "s.onnx")
    both = ("--backend", "onnxruntime", *ELEMENTWISE)
    calls, printed = run(subgraft, "s.onnx", *both, "--strict")
    assert calls == [("elementwise", "1")] * 3 and "note" not in printed
    assert len(json.loads(subgraft("explain", "s.onnx", *both, "--json").stdout)["partitions"]) == 3
    subgraft("split", "s.onnx", *both, "-o", "stages")
    assert len(list(Path("stages").glob("*elementwise.onnx"))) == 3
    np.testing.assert_array_equal(sg.run("s.onnx", "elementwise", {"x": X}, strict=True)["y"], Y)

    verified = subgraft("verify", "s.onnx", *both, status=int(form == "compiled"))
    assert "0 wrong" in verified.stdout or "lacks the original nodes of 3" in verified.stderr


@pytest.mark.parametrize("form", ["functions", "flat"])
def test_a_backend_that_is_not_given_is_named(subgraft, form):
    subgraft(*FORMS[form], "m.onnx", "--ops", "Relu,Neg", "-o", "s.onnx")
    missing = "the backend `ops`, which is not given"
    calls, printed = run(subgraft, "s.onnx", *ELEMENTWISE)
    assert calls == [("ops", "2")] and missing in printed
    assert missing in subgraft("explain", "s.onnx", *ELEMENTWISE).stdout
    assert missing in subgraft("split", "s.onnx", *ELEMENTWISE, "-o", "stages").stdout
    assert missing in failure(subgraft, "s.onnx", *ELEMENTWISE, "--strict")


def test_no_flag_is_silently_ignored(subgraft):
    flat = STORED / "flat.onnx"
    assert "nothing is bridged" in run(subgraft, flat, *ELEMENTWISE, "--bridge")[1]
    assert (
        "leaves `b` (Neg) to the host: it is excluded" in run(subgraft, flat, *ELEMENTWISE, "--exclude=b")[1]
    )
    assert "is cut further" in run(subgraft, flat, *ELEMENTWISE, "--max-nodes=1")[1]
    assert "cut before" in subgraft("partition", flat, *ELEMENTWISE, "-o", "s.onnx").stdout
    assert "excluded" in failure(subgraft, STORED / "compiled.onnx", *ELEMENTWISE, "--exclude=b")


def test_a_cut_that_was_edited_is_handed_on_or_refused(subgraft):
    def mark(target):
        subgraft("partition", "m.onnx", *ELEMENTWISE, "--flat", "-o", "s.onnx")
        edit("s.onnx", lambda nodes: nodes[target].ClearField("metadata_props"))
        edit("s.onnx", lambda nodes: nodes[target].metadata_props.extend(nodes["a"].metadata_props))

    mark("c")
    assert "`partition_0` leaves `c` (CumSum) to the host" in run(subgraft, "s.onnx", *ELEMENTWISE)[1]
    assert "CumSum" in failure(subgraft, "s.onnx", *ELEMENTWISE, "--strict")
    mark("y")
    assert "`partition_0` cannot run as one" in failure(subgraft, "s.onnx", *ELEMENTWISE)


@pytest.mark.parametrize("flags", [[], ["--flat"]])
def test_fused_operators_stay_with_their_backend(subgraft, examples, flags):
    backends = ["--backend", "conv_fusion", "--backend", "coreml"]
    subgraft(
        "partition",
        "residual.onnx",
        *backends,
        "--exclude=join",
        *flags,
        "--report",
        "first.json",
        "-o",
        "s.onnx",
    )
    second = json.loads(subgraft("explain", "s.onnx", *backends, "--json").stdout)
    first = json.loads(Path("first.json").read_text())
    counts = [[each["partitions"] for each in report["backends"]] for report in (first, second)]
    assert counts[0] == counts[1] and "saved_cut_notes" not in second


def test_guards_give_a_partition_no_port_and_are_written_again(subgraft):
    graph = """g (float[2, 3] x) => (float[3, 2] y) <float s = {0.5}, int8 z = {0}> {
        m = Mul(x, x) n = Neg(m) q = QuantizeLinear(n, s, z) d = DequantizeLinear(q, s, z)
        t = Transpose(d) y = Mul(t, s)
    }"""
    onnx.save(models.with_weights(graph), "m.onnx")
    ops = ("--ops", "Mul,Transpose,QuantizeLinear,DequantizeLinear")
    subgraft("partition", "m.onnx", *ops, "--bridge", "-o", "s.onnx")
    assert "1 output port" in subgraft("compile", "s.onnx", *ops, "-o", "again.onnx").stdout
    for path in ("s.onnx", "again.onnx"):
        assert judge.census(onnx.load(path))["Flatten"] and judge.loads(onnx.load(path))


def test_a_compiled_model_declares_its_results_and_keeps_the_rest_as_a_cut(subgraft):
    backends = ("--ops", "CumSum", *ELEMENTWISE)
    assert (
        "ops saved no kernel for 1 partition"
        in subgraft("compile", "m.onnx", *backends, "-o", "c.onnx").stdout
    )
    model = onnx.load("c.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [node.domain for node in model.graph.node] == ["com.microsoft", "subgraft.ops", "com.microsoft"]
    assert {value.name for value in model.graph.value_info} >= {"a", "b"}
    # ONNX Runtime accepts the graph, and then lacks only the provider.
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        judge.session(model)
    assert [name for name, _ in run(subgraft, "c.onnx", *backends)[0]] == [
        "elementwise",
        "ops",
        "elementwise",
    ]

    assert "`ops`" in subgraft("compile", "m.onnx", *backends, "--strict", "-o", "no.onnx", status=1).stderr
    subgraft("compile", "m.onnx", *ELEMENTWISE, "-o", "m.onnx", status=2)
    assert not Path("no.onnx").exists()


def test_kernels_that_cannot_be_loaded_are_clear_errors(subgraft):
    subgraft("compile", "m.onnx", *ELEMENTWISE, "-o", "c.onnx")
    assert "compiled for the backend `elementwise`" in failure(subgraft, "c.onnx", "--ops", "Neg")
    blob = attribute(onnx.load("c.onnx").graph.node[0], "ep_cache_context").s
    for damaged in (blob[:-1], blob[:30], b""):
        edit(
            "c.onnx", lambda nodes, new=damaged: setattr(attribute(nodes["a"], "ep_cache_context"), "s", new)
        )
        assert "damaged" in failure(subgraft, "c.onnx", *ELEMENTWISE)


def test_a_kernel_may_lie_beside_the_model_but_not_elsewhere(subgraft):
    def refer(nodes, path):
        attribute(nodes["a"], "embed_mode").i = 0
        attribute(nodes["a"], "ep_cache_context").s = path

    Path("sub").mkdir()
    subgraft("compile", "m.onnx", *ELEMENTWISE, "-o", "sub/c.onnx")
    blob = attribute(onnx.load("sub/c.onnx").graph.node[0], "ep_cache_context").s
    for path in ("sub/k.bin", "k.bin"):
        Path(path).write_bytes(blob)
    edit("sub/c.onnx", lambda nodes: refer(nodes, b"k.bin"))
    subgraft("compile", "sub/c.onnx", *ELEMENTWISE, "-o", "embedded.onnx")
    assert run(subgraft, "sub/c.onnx", *ELEMENTWISE)[0] == run(subgraft, "embedded.onnx", *ELEMENTWISE)[0]
    for path, cause in [(b"../k.bin", "outside the model's directory"), (b"gone.bin", "missing")]:
        edit("sub/c.onnx", lambda nodes, path=path: refer(nodes, path))
        assert cause in failure(subgraft, "sub/c.onnx", *ELEMENTWISE)


def test_another_providers_context_is_a_plain_node(subgraft):
    graph = """g (float[2] x) => (float[2] y) {
        a = com.microsoft.EPContext<source = "Other", embed_mode = 0, ep_cache_context = "gone.bin">(x)
        y = Neg(a)
    }"""
    onnx.save(models.from_text(graph, {"com.microsoft": 1}), "m.onnx")
    assert "ops takes 1 of 2 nodes" in subgraft("explain", "m.onnx", "--ops", "Neg").stdout
