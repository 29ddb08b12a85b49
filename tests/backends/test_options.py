"""An option that no backend reads is an error, whatever kind of backend is loaded."""

import os

import onnxruntime
import pytest

import subgraft as package
from subgraft import provider
from tests.support import ROOT
from tests.support.command import build_libraries, compile_c

MODEL = ROOT / "examples/residual.onnx"
SOURCE = ROOT / "tests/plugins/options.c"
BUILDS = {
    "declares": lambda folder: compile_c(SOURCE, folder, "-O2", "-DDECLARES"),
    "searches": lambda folder: compile_c(SOURCE, folder, "-O2", "-s"),
    "1.0": lambda folder: compile_c(SOURCE, folder, "-O2", "-s", include=ROOT / "tests/plugins/1.0"),
}


def assert_refused(subgraft, key, *backends, **options):
    line = ["explain", MODEL, "--option", f"{key}=2", *(f"--backend={backend}" for backend in backends)]
    assert f"has an option `{key}`" in subgraft(*line, status=2, **options).stderr


@pytest.mark.parametrize("build", BUILDS)
def test_a_c_plugin_gets_its_option_and_hides_no_other(subgraft, build, tmp_path):
    plugin = BUILDS[build](tmp_path)
    line = ["partition", MODEL, "--backend", plugin, "--backend", "elementwise", "-o", tmp_path / "out.onnx"]
    assert "npu: 3 partitions" in subgraft(*line, "--option", "precision=low", "--option", "threads=2").stdout
    assert_refused(subgraft, "thraeds", plugin, "elementwise")
    assert_refused(subgraft, "thraeds", "elementwise", plugin)


@pytest.mark.parametrize("build", ["declares", "searches"])
def test_a_c_plugins_own_option_cannot_be_misspelt(subgraft, build, tmp_path):
    plugin = BUILDS[build](tmp_path)
    assert_refused(subgraft, "percision", plugin)
    assert_refused(subgraft, "precisio", plugin)
    assert "`percision`" in subgraft("check-backend", plugin, "--option", "percision=low", status=2).stderr


def test_only_what_a_plugin_declares_counts(subgraft, tmp_path):
    assert_refused(subgraft, "Relu", BUILDS["declares"](tmp_path))


def test_a_rust_plugin_reads_what_it_would_if_linked(subgraft):
    libraries = build_libraries()
    environment = {**os.environ, "TEST_PLUGIN_BACKEND": "elementwise"}
    plugin = libraries["subgraft_tests"]
    subgraft("explain", MODEL, "--backend", plugin, "--option", "threads=2", env=environment)
    assert_refused(subgraft, "thread", plugin, env=environment)
    assert_refused(subgraft, "threads", libraries["rust_plugin"])


def test_a_python_backend_reads_none():
    class Npu(package.SubgraphProperty):
        name = "npu"

        def supports(self, node):
            return node.op == "Relu"

    package.partition(MODEL, [Npu(), "elementwise"], options={"threads": 2})
    with pytest.raises(package.UsageError, match="has an option `thraeds`"):
        package.partition(MODEL, [Npu(), "elementwise"], options={"thraeds": 2})


@pytest.mark.parametrize("build", BUILDS)
def test_the_provider_refuses_it_too(build, tmp_path):
    backends = BUILDS[build](tmp_path), "elementwise"
    options = provider.add_to(onnxruntime.SessionOptions(), *backends, options={"thraeds": 2})
    with pytest.raises(Exception, match='no backend reads the option "thraeds"'):
        onnxruntime.InferenceSession(MODEL, options, enable_fallback=False)
