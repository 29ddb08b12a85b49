"""Plugins in Rust and C, through the command."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests.support import ROOT, judge, models
from tests.support.c_example import EXAMPLE, SUMS
from tests.support.command import build_libraries, compile_c
from tests.support.tally import BROKEN, TALLY, one_commit, tally

FROZEN = ROOT / "tests/plugins/1.0"


@pytest.fixture(scope="session")
def libraries():
    return build_libraries()


def save(directory, text, **shapes):
    """Saves a model and random inputs, and returns the arguments that run it."""
    model, random = directory / "model.onnx", np.random.default_rng(0)
    onnx.save(models.from_text(text), model)
    models.save_inputs(model, {name: random.standard_normal(s, np.float32) for name, s in shapes.items()})
    return [model, "--inputs", model.with_suffix(".inputs.npz")]


@pytest.mark.parametrize("backend", ["file", "coreml", "conv_fusion", "elementwise"])
def test_linked_and_loaded_write_the_same_bytes(subgraft, libraries, network, backend, tmp_path):
    choice = backend
    if backend == "file":
        choice = json.dumps({"name": "npu", "ops": ["Conv", "Relu", "Add", "MatMul", "Reshape", "Mul"]})
        (backend := tmp_path / "npu.json").write_text(choice)
    environment, written = {**os.environ, "TEST_PLUGIN_BACKEND": choice}, []
    for given in backend, libraries["subgraft_tests"]:
        subgraft("partition", network, "--backend", given, "-o", tmp_path / "out.onnx", env=environment)
        written.append((tmp_path / "out.onnx").read_bytes())
        (tmp_path / "out.onnx").unlink()
    is_same = written[0] == written[1]
    assert is_same


@pytest.mark.parametrize("rows", ["5", "n"])
def test_loaded_kernels_plan_and_compute_the_same(subgraft, libraries, rows, tmp_path):
    text = f"""g (float[{rows}, 4] x) => (float[{rows}, 4] y) <float[4] w = {{1, 2, 3, 4}}> {{
        a = Softmax(x) b = Mul(a, w) c = Tanh(b) y = Softmax(c) }}"""
    arguments, seen = save(tmp_path, text, x=(5, 4)), []
    environment = {**os.environ, "TEST_PLUGIN_BACKEND": "elementwise"}
    for backend in "elementwise", libraries["subgraft_tests"]:
        listing = subgraft("lower", arguments[0], "--backend", backend, "--strict", env=environment).stdout
        subgraft("run", *arguments, "--backend", backend, "-o", tmp_path / "y.npz", env=environment)
        seen.append((listing, np.load(tmp_path / "y.npz")["y"].tobytes()))
    assert seen[0] == seen[1]


def test_a_plugin_is_lent_a_folded_constant(subgraft, libraries, tmp_path):
    text = "g (float[n, 9] x) => (float[n, 9] y) { a = MatMul(x, w) t = Transpose(w) y = MatMul(a, t) }"
    model, weight = models.from_text(text), np.arange(72, dtype="f4").reshape(9, 8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    choice = json.dumps({"name": "npu", "ops": {"MatMul": {"input": {"1": {"constant": True}}}}})
    flags = ["--backend", libraries["subgraft_tests"], "--bridge", "-o", "out.onnx"]
    environment = {**os.environ, "TEST_PLUGIN_BACKEND": choice}
    subgraft("partition", "model.onnx", *flags, cwd=tmp_path, env=environment)
    _, folded = onnx.load(tmp_path / "out.onnx").graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(folded), weight.T)


def test_the_rust_example(subgraft, libraries, tmp_path):
    text = "g (float[n] x) => (float[n] y, float[n] z) { a = Neg(x) y = Relu(a) z = Abs(a) }"
    arguments = save(tmp_path, text, x=7)
    backend = ["--backend", libraries["rust_plugin"], "--strict"]
    subgraft("run", *arguments, *backend, "-o", tmp_path / "y.npz", env={"ORT_DYLIB_PATH": ""})
    x = models.inputs_of(arguments[0])["x"]
    np.testing.assert_equal(dict(np.load(tmp_path / "y.npz")), {"y": np.maximum(-x, 0), "z": np.abs(x)})


@pytest.mark.parametrize("frozen", [False, True])
def test_the_c_example(subgraft, frozen, tmp_path):
    compile_c(FROZEN / "plugin.c", tmp_path, include=FROZEN) if frozen else compile_c(EXAMPLE, tmp_path)
    arguments = save(tmp_path, SUMS, x=(4, 1, 3), y=(2, 1))
    line = ["run", *arguments, "--backend", "libplugin.so", "-o", "z.npz"]
    subgraft(*line, cwd=tmp_path, env={"ORT_DYLIB_PATH": ""})
    x, y = models.inputs_of(arguments[0]).values()
    expected = np.float32([1, -2, 3]) + (np.maximum(x + x, 0) + y)
    np.testing.assert_equal(np.load(tmp_path / "z.npz")["z"], expected)


def test_strings_and_sequences_in_c(subgraft, tmp_path):
    text = """g (string[2, 2] a, string[2, 2] b, float[3] x)
        => (string[2, 2] y, float[3] z, int64 three, int64 two) {
        t = Transpose(a) joined = StringConcat(t, b) same = Identity(joined) y = Transpose(same)
        pieces = SplitToSequence(x) passed = Identity(pieces) z = ConcatFromSequence<axis = 0>(passed)
        three = SequenceLength(passed) own = SequenceConstruct(x, z) two = SequenceLength(own) }"""
    onnx.save(models.from_text(text), model := tmp_path / "model.onnx")
    words = np.array([["", "é"], ["日本", "a b"]])
    models.save_inputs(model, inputs := {"a": words, "b": words[::-1], "x": np.float32([1, 2, 3])})
    given = [model, "--backend", compile_c(ROOT / "tests/plugins/values.c", tmp_path), "--strict"]
    assert len(set(re.findall(r"values#\d+", subgraft("lower", *given).stdout))) == 6
    subgraft("run", *given, "--inputs", model.with_suffix(".inputs.npz"), "-o", tmp_path / "out.npz")
    got = np.load(tmp_path / "out.npz").values()
    assert [array.tolist() for array in got] == [array.tolist() for array in judge.run(model, inputs)]


def test_a_constant_of_strings_can_be_handed_back(subgraft, libraries, tmp_path):
    text = """g (float[2] x) => (float[2] y) <string[2] w = {"1", "2"}> {
        numbers = Cast<to = 1>(w) y = Add(x, numbers) }"""
    onnx.save(models.from_text(text), model := tmp_path / "model.onnx")
    subgraft("partition", model, "--backend", libraries["subgraft_tests"], "-o", tmp_path / "out.onnx")
    constants = {tensor.name: tensor for tensor in onnx.load(tmp_path / "out.onnx").graph.initializer}
    assert constants["again"].string_data == [b"1", b"2"]


def test_a_frozen_plugin_reads_every_part_of_the_graph(subgraft, tmp_path):
    text = """g (float[2] x, bool c) => (float[2] y) <float[2] w = {1.5, 2}> {
        a = Add(x, w) b = Elu<alpha = 0.25>(a)
        y = If(c) <then_branch = t () => (float[2] u) { p = Neg(b) u = Abs(p) },
                   else_branch = e () => (float[2] v) { v = Neg(b) }> }"""
    library = compile_c(FROZEN / "reader.c", tmp_path, include=FROZEN)
    report = subgraft("explain", save(tmp_path, text)[0], "--backend", library, "--json").stdout
    assert "w of rank 1, 8 bytes from 1.5" in report
    assert "a of rank 1, alpha 0.25" in report
    assert "c of rank 0, 2 nodes that capture b" in report


def test_valgrind_finds_nothing(subgraft, tmp_path):
    assert shutil.which("valgrind"), "this test needs valgrind: `apt-get install valgrind`"
    valgrind = ["valgrind", "--leak-check=full", "--errors-for-leak-kinds=definite,indirect"]
    arguments = [*save(tmp_path, SUMS, x=(4, 1, 3), y=(2, 1)), "--backend", compile_c(EXAMPLE, tmp_path)]
    line = [*valgrind, "--show-leak-kinds=all", subgraft.path, "run", *arguments]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "ERROR SUMMARY: 0 errors" in log, log
    assert "subgraft_plugin" not in log and "dlopen" not in log, log


FAULTS = {
    "major": "in subgraft_plugin, the SubgraftBackend is of version 2.1, and this host loads only version 1",
    "short_backend": "in subgraft_plugin, the SubgraftBackend has 8 bytes, fewer than the 80 of version 1.0",
    "null_properties": "in subgraft_plugin, the SubgraftBackend's `properties` is NULL",
    "name": 'in subgraft_plugin, "no good" cannot name a backend',
    "silent": "subgraft_plugin did not call set_backend",
    "null_supports": "in properties: the SubgraftProperty's `supports` is NULL",
    "short_property": "in properties: the SubgraftProperty has 104 bytes, fewer than the 112",
    "style": "in grouping: there is no style 99",
    "no_selector": "in grouping: `new_selector` is NULL",
    "error": "in supports: the device is busy",
    "misplaced": "in supports: this hook cannot call push_input",
    "no_subgraph": "in supports: this hook cannot call fingerprint",
    "null_dim": "in review: the dim is NULL",
    "onnx_receive": "in review: read_onnx got a NULL `receive`",
    "node": "in review: node 1 is out of range: there are 1",
    "value": "in connect_subgraph_outputs: value 4294967295 is out of range: there are 2",
    "tensor": "in connect_subgraph_inputs: the data of a tensor does not fit f32[]",
    "null_run": "in compile: the SubgraftKernel's `run` is NULL",
    "output": "in run: output 1 is out of range: there are 1",
    "few_strings": "in run: the shape [2] does not fit the number of strings, 1",
    "encoding": "in run: string 0 is not UTF-8",
    "handle": "in run: the handle is NULL",
    "null_job": "in run: the job is NULL",
    "receive": "in run: read_items got a NULL `receive`",
    "receive_in_job": "in run: read_items got a NULL `receive`",
    "private_output": "in run: output 1 is out of range: there are 1",
    "private": "in run: the result must be a tensor",
}


def run_bad(subgraft, library, directory):
    arguments = save(directory, "g (float[2] x) => (float[2] y) { y = Relu(x) }", x=2)
    message = subgraft("run", *arguments, "--backend", library, "--strict", status=1).stderr
    assert f"the plugin `{library}`" in message
    return message


@pytest.mark.parametrize("fault", FAULTS)
def test_a_mistake_names_the_plugin_and_the_hook(subgraft, fault, tmp_path):
    library = compile_c(ROOT / "tests/plugins/bad.c", tmp_path, f'-DFAULT="{fault}"')
    assert FAULTS[fault] in run_bad(subgraft, library, tmp_path)


def test_a_fault_in_a_plan_gives_no_hint(subgraft, tmp_path):
    library = compile_c(ROOT / "tests/plugins/bad.c", tmp_path, '-DFAULT="lowering"')
    model, *_ = save(tmp_path, BROKEN, x=4)
    line = ["partition", model, "--backend", library, "-o", tmp_path / "out.onnx"]
    summary = subgraft(*line).stdout
    assert "bad: 2 partitions" in summary
    assert "--bridge" not in summary
    assert "in lowering: no lowering today" in subgraft(*line, "--bridge", status=1).stderr


def test_an_in_place_pair_out_of_range_names_the_backend(subgraft, tmp_path):
    library = compile_c(ROOT / "tests/plugins/bad.c", tmp_path, '-DFAULT="in_place"')
    message = subgraft("lower", ROOT / "examples/residual.onnx", "--backend", library, status=1).stderr
    assert "cannot compile bad#0: in_place pairs input 0 with output 1" in message


@pytest.mark.parametrize("command", ["lower", "run", "verify"])
def test_a_failed_compile_goes_to_the_next_backend_unless_strict(subgraft, command, tmp_path):
    library = compile_c(ROOT / "tests/plugins/bad.c", tmp_path, '-DFAULT="null_run"')
    arguments = save(tmp_path, "g (float[2] x) => (float[2] y) { y = Relu(x) }", x=2)
    given = arguments[:1] if command == "lower" else arguments
    line = [command, *given, "--backend", library, "--backend", "elementwise"]
    assert FAULTS["null_run"] in subgraft(*line).stdout
    assert FAULTS["null_run"] in subgraft(*line, "--strict", status=1).stderr


def test_files_that_are_no_plugins(subgraft, tmp_path):
    library = tmp_path / "libplugin.so"
    assert "No such file" in run_bad(subgraft, library, tmp_path)
    library.write_text("not a library " * 10)
    assert "invalid ELF header" in run_bad(subgraft, library, tmp_path)
    compile_c(EXAMPLE, tmp_path, "-Dsubgraft_plugin=other")
    assert "does not define `subgraft_plugin`" in run_bad(subgraft, library, tmp_path)
    compile_c(EXAMPLE, tmp_path, "-Dmalloc=absent")
    assert "undefined symbol: absent" in run_bad(subgraft, library, tmp_path)


def test_a_newer_minor_version_loads(subgraft, tmp_path):
    library = compile_c(ROOT / "tests/plugins/bad.c", tmp_path, '-DFAULT="minor"')
    line = ["partition", ROOT / "examples/residual.onnx", "--backend", library, "-o", tmp_path / "out.onnx"]
    assert "bad: 3 partitions" in subgraft(*line).stdout


@pytest.mark.parametrize("bridge", [False, True])
@pytest.mark.parametrize("language", ["c", "rust"])
def test_side_effects_happen_once_in_every_command(subgraft, libraries, language, bridge, tmp_path):
    plugin = compile_c(TALLY, tmp_path) if language == "c" else libraries["subgraft_tests"]
    model, *inputs = save(tmp_path, BROKEN, x=4)
    shared = [model, "--backend", plugin, "--option", "mode=any", *(["--bridge"] if bridge else [])]
    environment = {**os.environ, "TEST_PLUGIN_BACKEND": "tally"}
    for name, *arguments in [
        ["partition", "-o", "plain.onnx"],
        ["partition", "-o", "reported.onnx", "--report", "report.json"],
        ["partition", "-o", "drawn.onnx", "--report", "report.html"],
        ["explain"],
        ["split", "-o", "stages"],
        ["lower"],
        ["run", *inputs],
        ["verify"],
    ]:
        log = subgraft(name, *shared, *arguments, cwd=tmp_path, env=environment).stderr
        expected = one_commit(1 if bridge else 2, compiles=name in ("lower", "run", "verify"))
        assert tally(log) == expected, (name, arguments)
