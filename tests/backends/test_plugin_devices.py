"""What a plugin for a real device needs: the subgraph as ONNX, its own memory, and saved kernels."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support import ROOT, judge, models
from tests.support.command import build_libraries, compile_c
from tests.support.device import DEVICE, events

PLUGINS = ROOT / "tests/plugins"
WEIGHT = "<float[4] w = {1.5, -2.5, 3.5, 4.5}>"
CHAIN = "a = Mul(x, w) b = Neg(a) y = Relu(b)"


@pytest.fixture(scope="module")
def device_in_c(tmp_path_factory):
    return compile_c(DEVICE, tmp_path_factory.mktemp("device"))


@pytest.fixture(scope="module")
def device_in_rust():
    return build_libraries()["subgraft_tests"]


@pytest.fixture(params=["c", "rust"])
def device(request):
    return request.getfixturevalue(f"device_in_{request.param}")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEST_PLUGIN_BACKEND", "device")


def write(nodes, outputs="y", rows="n", weight=WEIGHT):
    """Writes model.onnx, and its inputs."""
    results = ", ".join(f"float[{rows}, 4] {name}" for name in outputs.split())
    onnx.save(models.from_text(f"g (float[{rows}, 4] x) => ({results}) {weight} {{ {nodes} }}"), "model.onnx")
    models.save_inputs(Path("model.onnx"), {"x": np.random.default_rng(0).standard_normal((3, 4), "f4")})


def running(library, model="model.onnx"):
    return ["run", model, "--backend", library, "--inputs", "model.inputs.npz", "-o", "out.npz"]


def run(subgraft, library, *flags, model="model.onnx"):
    """Checks the results against model.onnx and the device for leaks, and gives the device's events."""
    seen = events(subgraft(*running(library, model), *flags).stderr)
    expected = judge.run(Path("model.onnx"), models.inputs_of(Path("model.onnx")))
    for got, wanted in zip(np.load("out.npz").values(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)
    assert seen["allocate"] == seen["free"] > 0
    return seen


def copies(seen):
    return seen["upload"], seen["download"]


# The nodes, the model's outputs, and the uploads and downloads.
TRAFFIC = {
    "chain": (CHAIN, "y", (1, 1)),
    "two readers": ("a = Neg(x) b = Relu(a) y = Add(a, b)", "y", (1, 1)),
    "an output reads it": (CHAIN, "a y", (2, 2)),
    "the host reads it": ("a = Neg(x) b = Relu(a) c = Softmax(b) y = Mul(c, w)", "y", (2, 2)),
    "both read it": ("a = Neg(x) b = Softmax(a) y = Add(a, b)", "y", (3, 2)),
    "it passes the host by": ("a = Neg(x) b = Softmax(x) y = Add(a, b)", "y", (2, 1)),
}


@pytest.mark.parametrize("rows", ["3", "n"])
@pytest.mark.parametrize("case", TRAFFIC)
def test_a_tensor_is_copied_only_for_others(subgraft, device, case, rows):
    nodes, outputs, expected = TRAFFIC[case]
    write(nodes, outputs, rows)
    assert copies(run(subgraft, device, "--strict")) == expected


@pytest.mark.parametrize("fallback", [[], ["--backend", "elementwise"]])
def test_a_partition_that_failed_to_compile_gets_a_tensor(subgraft, device, fallback):
    write("a = Mul(x, w) b = Add(a, w) c = Neg(b) d = Relu(c) y = Add(d, w)")
    assert copies(run(subgraft, device, "--option", "broken=Neg", *fallback)) == (2, 2)


def test_another_plugin_gets_a_tensor(subgraft, device, tmp_path):
    write(CHAIN)
    other = compile_c(ROOT / "examples/c_plugin.c", tmp_path)
    assert copies(run(subgraft, other, "--backend", device, "--strict")) == (1, 1)


def test_verify_reads_every_partition(subgraft, device):
    write(CHAIN)
    done = subgraft("verify", "model.onnx", "--backend", device, "--strict")
    seen = events(done.stderr)
    # Each of the three partitions is checked alone, and then the whole model.
    assert copies(seen) == (3 + 1, 3 + 1)
    assert seen["allocate"] == seen["free"]


def test_a_compiler_in_c_is_told_all(subgraft, tmp_path):
    write("a = Mul(x, w) b = LeakyRelu(a) c = Softmax(b) d = Elu<alpha = 0.25>(c) y = Add(d, b)")
    line = ["lower", "model.onnx", "--backend", compile_c(PLUGINS / "compiler.c", tmp_path), "--strict"]
    told = subgraft(*line, "--dim", "n=7").stderr.splitlines()
    assert {"alpha 0.01", "alpha 0.25", "axis -1", "size n=7", "length 7"} <= set(told)
    assert "length 1" in subgraft(*line).stderr.splitlines()

    assert Path("review-0.onnx").read_bytes() == Path("compile-0.onnx").read_bytes()
    onnx.checker.check_model("compile-0.onnx", full_check=True)
    inputs = models.inputs_of(Path("model.onnx"))
    product = inputs["x"] * np.float32([1.5, -2.5, 3.5, 4.5])
    (got,) = judge.run(Path("compile-0.onnx"), inputs)
    np.testing.assert_allclose(got, np.maximum(product, 0.01 * product), rtol=1e-6)


def test_c_and_rust_are_told_the_same(subgraft, device_in_rust, tmp_path):
    in_c = ["--backend", compile_c(PLUGINS / "compiler.c", tmp_path)]
    in_rust = ["--backend", device_in_rust, "--option", "ask=rust.onnx"]

    def told(backend):
        log = subgraft("lower", "model.onnx", *backend, "--strict", "--dim", "n=7").stderr
        return sorted(re.findall(r"^(?:fingerprint|size|private) .*", log, re.MULTILINE))

    write("y = Mul(x, w)")
    first = told(in_c)
    assert told(in_rust) == first
    assert onnx.load("rust.onnx").graph.initializer == onnx.load("compile-0.onnx").graph.initializer
    write("y = Mul(x, w)", weight=WEIGHT.replace("1.5", "1.25"))
    assert told(in_rust) != first

    write("a = Neg(x) b = Softmax(x) c = Add(a, b) d = Softmax(c) y = Add(a, d)")
    assert "private a" in told(in_rust)
    write("a = Neg(x) b = Relu(a) c = Softmax(b) y = Add(a, c)")
    assert [line for line in told(in_c) if "private" in line] == ["private a"]


def in_old_host(library, directory):
    return compile_c(PLUGINS / "old_host.c", directory, f'-DINNER="{library}"', include=PLUGINS / "1.0")


def test_an_old_host_passes_weights_and_tensors(subgraft, device, tmp_path):
    write(CHAIN)
    assert copies(run(subgraft, in_old_host(device, tmp_path), "--strict")) == (3 + 1, 3)


def test_an_old_host_has_no_onnx_to_give(subgraft, device_in_rust, tmp_path):
    write(CHAIN)
    line = [*running(in_old_host(device_in_rust, tmp_path)), "--strict", "--option", "ask=rust.onnx"]
    assert "`to_onnx` needs a host of ABI 1.1" in subgraft(*line, status=1).stderr


def compiling(library):
    return ["compile", "model.onnx", "--backend", library, "-o", "compiled.onnx"]


def test_a_new_process_loads_and_does_not_compile(subgraft, device):
    write(CHAIN)
    seen = events(subgraft(*compiling(device), "--option", "mode=fast", "--option", "library=here").stderr)
    assert (seen["compile"], seen["load"], seen["allocate"]) == (3, 0, seen["free"])
    assert not onnx.load("compiled.onnx").graph.initializer

    options = ["--option", "mode=fast", "--option", "library=there"]
    seen = run(subgraft, device, *options, "--strict", model="compiled.onnx")
    assert (seen["compile"], seen["load"]) == (0, 3)
    assert copies(seen) == (1, 1)


def refusal(subgraft, library, *flags):
    """Why compiled.onnx does not run. The plugin must not have been shown the blob."""
    message = subgraft(*running(library, "compiled.onnx"), *flags, status=1).stderr
    assert not events(message)
    return message


def test_other_options_are_refused(subgraft, device):
    write(CHAIN)
    subgraft(*compiling(device), "--option", "mode=fast")
    assert "with `mode=fast`, but `device` now has no options" in refusal(subgraft, device)
    assert "now has `mode=exact`" in refusal(subgraft, device, "--option", "mode=exact")


def test_another_version_or_backend_is_refused(subgraft, device_in_c, device_in_rust, tmp_path):
    write(CHAIN)
    subgraft(*compiling(device_in_c))
    newer = compile_c(DEVICE, tmp_path, '-DVERSION="2"')
    assert 'saved by version "1" of `device`, and this is "2"' in refusal(subgraft, newer)
    assert 'and this is "in Rust"' in refusal(subgraft, device_in_rust)
    assert "`device`" in refusal(subgraft, compile_c(DEVICE, tmp_path, '-DNAME="other"'))


def test_a_damaged_blob_is_refused(subgraft, device_in_c):
    write("y = Mul(x, w)")
    subgraft(*compiling(device_in_c))
    weight = np.float32([1.5, -2.5, 3.5, 4.5]).tobytes()
    (holder,) = (file for file in Path().glob("compiled*") if weight in file.read_bytes())
    holder.write_bytes(holder.read_bytes().replace(weight, weight[::-1]))
    assert "damaged" in refusal(subgraft, device_in_c)


FAULTS = {
    "save": "in save: the disk is full",
    "null_saved": "in save: write_saved got NULL bytes",
    "null_load": "in load: the hook is NULL",
    "no_kernel": "in load: it did not call set_kernel",
    "loaded_subgraph": "in load: this hook cannot call read_onnx",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_mistake_in_saving_or_loading_names_the_hook(subgraft, fault, tmp_path):
    write("y = Relu(x)")
    library = compile_c(PLUGINS / "bad.c", tmp_path, f'-DFAULT="{fault}"')
    if "in save" in FAULTS[fault]:
        message = subgraft(*compiling(library), "--strict", status=1).stderr
    else:
        subgraft(*compiling(library))
        message = refusal(subgraft, library)
    assert f"the plugin `{library}`, {FAULTS[fault]}" in message


def test_valgrind_finds_nothing_in_a_loaded_model(subgraft, device_in_c, monkeypatch):
    write(CHAIN)
    subgraft(*compiling(device_in_c))
    monkeypatch.setenv("ORT_DYLIB_PATH", "")
    valgrind = ["valgrind", "--leak-check=full", "--errors-for-leak-kinds=definite,indirect"]
    line = [*valgrind, subgraft.path, *running(device_in_c, "compiled.onnx")]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "ERROR SUMMARY: 0 errors" in log, log
