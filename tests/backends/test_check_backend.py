"""`subgraft check-backend`, on sound backends and on plugins with deliberate flaws."""

import json
import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest

from tests.support import ROOT, command

EXAMPLE = (ROOT / "examples/c_plugin.c").read_text()
CROSSED = ROOT / "tests/plugins/crossed.c"
CHAINS = ROOT / "tests/plugins/chains.c"
IN_KERNEL = "const bool *has_relu = self;"


@pytest.fixture
def check(subgraft, tmp_path):
    return lambda *words, status=0: subgraft("check-backend", *words, status=status, cwd=tmp_path)


@pytest.fixture
def plugin(tmp_path):
    def plugin(source, *flags):
        (tmp_path / "plugin.c").write_text(source)
        return command.compile_c(tmp_path / "plugin.c", tmp_path, "-w", *flags)

    return plugin


def example_with(old, new):
    assert EXAMPLE.count(old) == 1
    return "#include <stdio.h>\n" + EXAMPLE.replace(old, new)


def saved(folder):
    """The operators of the saved model, which must be valid, and its inputs."""
    model = onnx.load(folder / "partition.onnx")
    onnx.checker.check_model(model, full_check=True)
    return [node.op_type for node in model.graph.node], np.load(folder / "partition.inputs.npz")


@pytest.mark.parametrize("backend", ["conv_fusion", "coreml", "elementwise", "nnapi", "onnxruntime"])
def test_built_in_backends_pass(check, backend, tmp_path):
    report = check(backend, "--graphs", 100).stdout
    assert report.endswith(f"{backend} passed\n")
    assert int(re.search(r"(\d+) graphs right", report)[1]) >= 90
    assert not list(tmp_path.iterdir())


def test_the_c_example_passes_even_if_it_prints(check, plugin):
    report = check(plugin(EXAMPLE), "--graphs", 60).stdout
    assert "\nclaimed 2: Add Relu\n" in report and "note:" not in report
    noisy = example_with(IN_KERNEL, IN_KERNEL + 'printf("{\\xff"); fflush(stdout);')
    assert check(plugin(noisy), "--graphs", 60).stdout == report


def test_the_rust_example_passes(check):
    line = ["cargo", "build", "--example", "rust_plugin", "--message-format=json-render-diagnostics"]
    messages = subprocess.run(line, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    built = [json.loads(message) for message in messages]
    (library,) = (one["filenames"][0] for one in built if one.get("target", {}).get("name") == "rust_plugin")
    assert "stood in" not in check(library, "--graphs", 60).stdout


def test_swapped_outputs_are_caught(check, tmp_path):
    check(command.compile_c(CROSSED, tmp_path, "-DCROSSED=0"), "--graphs", 30)
    check(command.compile_c(CROSSED, tmp_path, "-DCROSSED=1"), status=1)
    assert saved(tmp_path / "fault-1")[0] == ["Neg", "Neg"]


def test_wrong_broadcasting_is_caught_and_reproduces(subgraft, check, plugin, tmp_path):
    wrapped = "((const float *)b->bytes.data)[i % (b->bytes.len / 4)]"
    library = plugin(example_with("element(b, dims, rank, i)", wrapped))
    (tmp_path / "fault-1").write_text("mine")
    assert "gave a wrong result" in check(library, status=1).stderr
    assert (tmp_path / "fault-1").read_text() == "mine"
    operators, inputs = saved(tmp_path / "fault-2")
    assert operators == ["Add"] and all(array.size <= 8 for array in inputs.values())
    flags = ["partition.onnx", "--inputs", "partition.inputs.npz", "--backend", library]
    assert "differs" in subgraft("verify", *flags, status=1, cwd=tmp_path / "fault-2").stdout


def test_a_crash_on_empty_tensors_is_caught(check, plugin, tmp_path):
    library = plugin(example_with(IN_KERNEL, IN_KERNEL + "if (!inputs.data[0].bytes.len) abort();"))
    assert "crashed (signal: 6" in check(library, "--graphs", 40, status=1).stderr
    operators, inputs = saved(tmp_path / "fault-1")
    assert len(operators) == 1 and any(array.size == 0 for array in inputs.values())


def test_a_hang_is_caught(check, plugin, tmp_path):
    library = plugin(example_with(IN_KERNEL, IN_KERNEL + "while (*has_relu) {}"))
    assert "`add_relu` hung" in check(library, "--timeout", 1, "--graphs", 20, status=1).stderr
    assert saved(tmp_path / "fault-1")[0] == ["Relu"]


def test_a_kernel_that_remembers_its_first_size_is_caught(check, plugin, tmp_path):
    source = example_with("malloc(sizeof *has_relu)", "calloc(2, sizeof(int64_t))")
    remember = "int64_t *first = (int64_t *)self + 1;"
    remember += "if (!*first) *first = count; if (*first < count) count = *first;"
    library = plugin(source.replace("float *result =", remember + "float *result ="))
    assert "after run 2 of one program" in check(library, status=1).stderr
    assert (tmp_path / "fault-1/partition.inputs.2.npz").exists()


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("SubgraftBackend backend =", "while it was loaded"),
        ("size_t arity =", "to reproduce it"),
    ],
)
def test_a_crash_before_any_kernel_is_caught(check, plugin, place, message):
    error = check(plugin(example_with(place, "abort(); " + place)), "--graphs", 5, status=1).stderr
    assert "crashed" in error and message in error


def failures(done):
    """The operators and the kind of each reported failure."""
    return sorted(re.findall(r"^ *\d+\. on (.*): `chains` (\w+)", done.stderr, re.M))


def test_every_distinct_failure_is_reported_once(subgraft, check, tmp_path):
    flaws = ["-DWRONG='A'", "-DPAIR", "-DFAILS='I'", "-DCRASHES_IF_EMPTY='A'", "-DHANGS='S'"]
    done = check(command.compile_c(CHAINS, tmp_path, *flaws), "--timeout", 1, "--graphs", 150, status=1)
    expected = [("Abs", "crashed"), ("Abs", "gave"), ("Identity", "failed"), ("Neg, Relu", "gave")]
    assert failures(done) == [*expected, ("Softsign", "hung")]
    assert len(list(tmp_path.glob("fault-*"))) == 5
    for line in re.findall(r"gave a wrong.*?to reproduce it: subgraft ([^\n]*)", done.stderr, re.S):
        assert "differs" in subgraft(*shlex.split(line), status=1, cwd=tmp_path).stdout


def test_the_tolerance_can_be_widened(check, tmp_path):
    library = command.compile_c(CHAINS, tmp_path, "-DWRONG='A'")
    assert "--tolerance 0.001" in check(library, "--graphs", 20, "--tolerance", 1e-3, status=1).stderr
    check(library, "--graphs", 20, "--tolerance", 0.1)


def test_a_kernel_may_decline_empty_tensors(check, tmp_path):
    report = check(command.compile_c(CHAINS, tmp_path, "-DDECLINES_BELOW=1"), "--graphs", 60).stdout
    assert re.search(r"declined [1-9]\d* runs with an empty tensor", report)


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        (["-DDECLINES_BELOW=2"], "failed"),
        (["-DDECLINES_BELOW=1", '-DDECLINE="panic: the slice is empty"'], "failed"),
        (["-DDECLINES_BELOW=1", "-DWRONG='A'"], "gave"),
    ],
)
def test_declining_empty_tensors_excuses_nothing_else(check, tmp_path, flags, kind):
    done = check(command.compile_c(CHAINS, tmp_path, *flags), "--graphs", 30, status=1)
    assert {found for _, found in failures(done)} == {kind}


@pytest.mark.parametrize(
    ("capability", "message"),
    [
        ({"ops": ["LSTM"]}, "claims none of the probed operators"),
        ({"ops": ["Relu"], "limits": {"min_nodes": 1000}}, "took no partition"),
    ],
)
def test_nothing_exercised_is_no_pass(check, tmp_path, capability, message):
    (tmp_path / "npu.json").write_text(json.dumps({"name": "npu", **capability}))
    assert message in check("npu.json", "--graphs", 5, status=1).stderr


def test_what_cannot_be_loaded_is_named(check):
    assert "unknown backend `nothing`" in check("nothing", status=2).stderr
    assert "missing.so" in check("./missing.so", status=1).stderr
    assert "cannot load ONNX Runtime" in check("elementwise", "--onnxruntime", "none.so", status=1).stderr
