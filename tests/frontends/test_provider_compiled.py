"""Compiled models in stock ONNX Runtime, with what else the provider owes a real compiler."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph

from subgraft import provider
from tests.support import models
from tests.support.command import compile_c
from tests.support.device import DEVICE, events
from tests.support.tally import TALLY

# `device` takes three nodes, one by one. `elementwise` takes two regions, and needs both weights in each run.
MIXED = """g (float[n, 3] x) => (float[n, 3] y) <float[3] w = {1, -2, 3}, float[3] v = {4, 5, 6}> {
    a = Mul(x, w) b = Relu(a) c = LpNormalization(b) d = Add(c, v) y = Sin(d) }"""
BRANCHED = """g (float[n, 3] x) => (float[n, 3] y) <float[3] w = {1, -2, 3}> {
    a = Mul(x, w) top = ReduceMax<keepdims = 0>(a) c = Cast<to = 9>(top)
    y = If(c) <then_branch = t () => (float[n, 3] r) { r = Relu(a) },
               else_branch = e () => (float[n, 3] r) { r = Neg(a) }> }"""
FEEDS = {"x": np.random.default_rng(0).standard_normal((2, 3), np.float32)}
SAVING = {"ep.context_enable": "1"}


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    return compile_c(DEVICE, tmp_path_factory.mktemp("device"))


@pytest.fixture
def source(tmp_path):
    return save(MIXED, tmp_path)


def save(text, folder):
    onnx.save(models.from_text(text), folder / "model.onnx")
    return folder / "model.onnx"


def options_for(*backends, config=None, **choices):
    options = provider.add_to(onnxruntime.SessionOptions(), *backends, **choices)
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, str(value))
    return options


def open_session(model, *backends, **choices):
    return onnxruntime.InferenceSession(model, options_for(*backends, **choices), enable_fallback=False)


def written(source, *backends, config=None, **choices):
    """The compiled model that a session writes, once that session is seen to be right."""
    assert_like(source, open_session(source, *backends, config=SAVING | (config or {}), **choices))
    return source.with_name("model_ctx.onnx")


def assert_like(source, session):
    expected = onnxruntime.InferenceSession(source).run(None, FEEDS)
    np.testing.assert_allclose(session.run(None, FEEDS), expected, atol=1e-6)


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def asked(capfd):
    counts = events(capfd.readouterr().err)
    return {hook: counts[hook] for hook in ("compile", "load")}


@pytest.mark.parametrize("embed", [0, 1])
def test_a_written_model_loads_without_compiling(source, device, embed, tmp_path, capfd):
    compiled = written(source, device, config={"ep.context_embed_mode": embed})
    assert asked(capfd) == {"compile": 3, "load": 0}
    assert operators(compiled) == ["EPContext", "EPContext", "LpNormalization", "EPContext", "Sin"]
    assert not onnx.load(compiled).graph.initializer

    moved = tmp_path / "elsewhere"
    moved.mkdir()
    files = sorted(shutil.move(file, moved) for file in list(tmp_path.glob("model_ctx*")))
    assert len(files) == (1 if embed else 2)
    assert_like(source, open_session(files[0], device, config={"session.disable_model_compile": 1}))
    assert asked(capfd) == {"compile": 0, "load": 3}


def test_weights_that_no_kernel_owns_stay_in_the_model(source):
    compiled = written(source, claim="all")
    assert operators(compiled) == ["EPContext", "LpNormalization", "EPContext"]
    assert {weight.name for weight in onnx.load(compiled).graph.initializer} == {"w", "v"}
    assert_like(source, open_session(compiled))


@pytest.mark.parametrize("embed", [False, True])
def test_the_model_compiler(source, device, embed, tmp_path):
    (tmp_path / "out").mkdir()
    compiler = onnxruntime.ModelCompiler(options_for(device), source, embed_compiled_data_into_model=embed)
    compiler.compile_to_file(str(tmp_path / "out/net.onnx"))
    assert (tmp_path / "out/net_subgraft.bin").exists() != embed
    assert_like(source, open_session(tmp_path / "out/net.onnx", device))


def test_with_no_folder_kernels_are_embedded(source, device):
    compiled = onnxruntime.ModelCompiler(options_for(device), source.read_bytes()).compile_to_bytes()
    assert b"EPContext" in compiled
    assert_like(source, open_session(compiled, device))


def test_a_model_in_memory_needs_the_path_of_its_folder(source, device):
    compiled = written(source, device)
    with pytest.raises(InvalidGraph, match="set `ep.context_file_path`"):
        open_session(compiled.read_bytes(), device)
    assert_like(
        source, open_session(compiled.read_bytes(), device, config={"ep.context_file_path": compiled})
    )


@pytest.mark.parametrize("text", [MIXED, BRANCHED], ids=["mixed", "branched"])
def test_the_command_and_the_provider_read_each_other(text, subgraft, device, tmp_path, capfd):
    source, ours = save(text, tmp_path), tmp_path / "ours.onnx"
    backends = ["--backend", device, "--backend", "elementwise"]
    subgraft("compile", source, *backends, "-o", ours)
    theirs = written(source, device, "elementwise", claim="all")
    capfd.readouterr()
    for compiled in (ours, theirs):
        assert_like(source, open_session(compiled, device, "elementwise"))
        assert asked(capfd)["compile"] == 0

    np.savez(tmp_path / "in.npz", **FEEDS)
    done = subgraft("run", theirs, *backends, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert "device: load" in done.stderr
    assert "device: compile" not in done.stderr
    (expected,) = onnxruntime.InferenceSession(source).run(None, FEEDS)
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], expected, atol=1e-6)


def test_what_the_command_left_on_the_host_stays_there(subgraft, source, device, tmp_path, capfd):
    subgraft("compile", source, "--backend", device, "--exclude", "op:Relu", "-o", tmp_path / "out.onnx")
    assert_like(source, open_session(tmp_path / "out.onnx", device))
    assert asked(capfd) == {"compile": 0, "load": 2}


def test_a_kernel_of_another_backend_version_or_mode_is_refused(source, device, tmp_path):
    compiled = written(source, device, options={"mode": "fast", "library": "here"})
    open_session(compiled, device, options={"mode": "fast", "library": "there", "threads": 1})
    with pytest.raises(InvalidGraph, match='the backend "device"; add that'):
        open_session(compiled, "elementwise")
    with pytest.raises(InvalidGraph, match="compiled with `mode=fast`"):
        open_session(compiled, device)
    with pytest.raises(InvalidGraph, match='version "1" of `device`'):
        open_session(compiled, compile_c(DEVICE, tmp_path, '-DVERSION="2"'), options={"mode": "fast"})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-1] + b"?"), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "does not have the part"),
        (lambda file: file.unlink(), "is missing"),
    ],
)
def test_a_damaged_file_is_refused(source, device, damage, message):
    compiled = written(source, device)
    damage(source.with_name("model_ctx_subgraft.bin"))
    with pytest.raises(InvalidGraph, match=message):
        open_session(compiled, device)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_kernel_must_lie_in_the_models_folder(source, device, is_absolute, tmp_path):
    model = onnx.load(written(source, device))
    path = (tmp_path if is_absolute else Path("..")) / "model_ctx_subgraft.bin"
    for attribute in (it for node in model.graph.node for it in node.attribute):
        if attribute.name == "ep_cache_context":
            attribute.s = bytes(path)
    (tmp_path / "inner").mkdir()
    onnx.save(model, tmp_path / "inner/model.onnx")
    with pytest.raises(InvalidGraph, match="outside the model's directory"):
        open_session(tmp_path / "inner/model.onnx", device)


def test_an_earlier_compiled_model_is_not_harmed(source, device):
    compiled = written(source, device)
    with pytest.raises(Exception, match="exists"):
        written(source, claim="all")
    with pytest.raises(Exception, match="compiled already"):
        open_session(compiled, device, config=SAVING)
    assert_like(source, open_session(compiled, device))


def test_a_model_in_the_ort_format_harms_no_compiled_model(source, device, tmp_path):
    compiled = written(source, device)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(source, options)
    with pytest.raises(Exception, match="exists already"):
        open_session(tmp_path / "model.ort", config=SAVING | {"ep.context_file_path": compiled})
    with pytest.raises(Exception, match="exists already"):
        onnxruntime.ModelCompiler(options_for(claim="all"), tmp_path / "model.ort").compile_to_file(
            str(compiled)
        )
    assert_like(source, open_session(compiled, device))


def test_the_compiler_replaces_a_model_with_its_kernels(source, device):
    compiled = written(source, device)
    onnxruntime.ModelCompiler(options_for(claim="all"), source).compile_to_file(str(compiled))
    assert_like(source, open_session(compiled))


def test_a_model_from_memory_harms_no_compiled_model(source, device):
    compiled = written(source, device)
    with pytest.raises(Exception, match="exists already"):
        onnxruntime.ModelCompiler(options_for(claim="all"), source.read_bytes()).compile_to_file(
            str(compiled)
        )
    assert_like(source, open_session(compiled, device))


def test_a_kernel_that_cannot_be_saved_leaves_its_nodes(device, tmp_path, capfd):
    source = save("g (float[2, 3] x) => (float[2, 3] y) { a = Neg(x) y = Relu(a) }", tmp_path)
    compiled = written(source, compile_c(TALLY, tmp_path), device)
    assert "`tally` stays with ONNX Runtime: its kernel cannot be saved" in capfd.readouterr().err
    assert operators(compiled) == ["EPContext", "Relu"]
    assert_like(source, open_session(compiled, device))


def test_a_model_with_functions_is_compiled_once(device, tmp_path, capfd):
    text = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2, 3] x) => (float[2, 3] y) { a = Neg(x) b = local.Outer(a) y = LpNormalization(b) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Outer (x) => (y) { a = local.Inner(x) y = Add(a, x) }
        <domain: "local", opset_import: ["" : 18]>
        Inner (x) => (y) { y = Relu(x) }"""
    source = tmp_path / "model.onnx"
    onnx.save(onnx.parser.parse_model(text), source)
    assert_like(source, open_session(source, device))
    assert asked(capfd)["compile"] == 3
    assert operators(written(source, device)) == ["EPContext"] * 3 + ["LpNormalization"]


def test_a_saved_cut_is_made_again(subgraft, source, device, tmp_path, capfd):
    subgraft("partition", source, "--backend", device, "-o", tmp_path / "cut.onnx")
    assert_like(source, open_session(tmp_path / "cut.onnx", device))
    assert asked(capfd)["compile"] == 3


@pytest.mark.parametrize("is_malformed", [False, True])
def test_kernels_are_as_private_as_their_model(source, device, is_malformed):
    if is_malformed:
        # ONNX Runtime overlooks the missing file, and Subgraft's reader does not.
        model = onnx.load(source)
        unused = model.graph.initializer.add(name="unused", data_type=1, dims=[400], data_location="EXTERNAL")
        unused.external_data.add(key="location", value="missing.bin")
        source.write_bytes(model.SerializeToString())
    source.chmod(0o600)
    (kernels,) = written(source, device).parent.glob("*_subgraft.bin")
    assert kernels.stat().st_mode & 0o077 == 0
