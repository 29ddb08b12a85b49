"""The Python package: its jobs, and its command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import judge

pytestmark = [pytest.mark.usefixtures("examples"), pytest.mark.filterwarnings("ignore:ONNX Runtime stands")]

MODEL = "residual.onnx"
CONV_RELU = sg.Ops("Conv", "Relu")
INPUTS = {"image": np.random.default_rng(0).normal(size=(2, 3, 16, 16)).astype(np.float32)}


def npu(node):
    return node.op in ("Conv", "Relu")


@pytest.mark.parametrize("load", [str, Path, onnx.load])
@pytest.mark.parametrize(("backend", "name"), [(CONV_RELU, "ops"), (npu, "npu"), ([npu], "npu")])
def test_partition_keeps_the_outputs(load, backend, name):
    result = sg.partition(load(MODEL), backend)
    assert [(part.backend, len(part.nodes)) for part in result.partitions] == [(name, n) for n in (1, 4, 1)]
    assert "offloaded 6 of 8 nodes" in repr(result)
    result.save("out.onnx")
    assert onnx.load("out.onnx") == result.model
    np.testing.assert_array_equal(judge.run(Path("out.onnx"), INPUTS), judge.run(Path(MODEL), INPUTS))


def test_the_library_writes_what_the_command_does(subgraft):
    flags = ["--backend=dsp.toml", "--backend=coreml", "--exclude=join", "--dim=batch=2", "--max-nodes=2"]
    subgraft("partition", MODEL, "-o", "out.onnx", *flags)
    result = sg.partition(MODEL, [Path("dsp.toml"), "coreml"], exclude="join", dims={"batch": 2}, max_nodes=2)
    assert result.partitions and result.model == onnx.load("out.onnx")


def test_explain():
    report = sg.explain(MODEL, lambda node: npu(node) or sg.Refuse("not today"))
    assert "not today" in report.story("join") and "not today" in repr(report)
    report.save("report.json")
    assert json.loads(Path("report.json").read_text()) == report.data


@pytest.mark.parametrize(("job", "backend"), [(sg.explain, "npu.json"), (sg.partition, "dsp.toml")])
def test_a_result_never_replaces_a_backend(job, backend):
    for model in MODEL, onnx.load(MODEL):
        with pytest.raises(sg.UsageError, match="would replace"):
            job(model, backend).save(backend)


@pytest.mark.parametrize("job", [sg.partition, sg.explain])
def test_results_draw_themselves_in_a_sandbox(job):
    frame = job(MODEL, CONV_RELU)._repr_html_()
    assert 'sandbox="allow-scripts"' in frame and "stem_conv" in frame
    assert frame.count("<") == 2 and frame.count('"') == 8


@pytest.mark.parametrize(("cut", "count"), [({"backends": CONV_RELU}, 5), ({"stages": 2}, 2)])
def test_split(cut, count):
    split = sg.split(onnx.load(MODEL), folder="stages", **cut)
    assert len(split.files) == count and all(file.is_file() for file in split.files)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, lambda array: array.astype(">f4")])
def test_run_finds_onnxruntime(store, monkeypatch):
    monkeypatch.delenv("ORT_DYLIB_PATH")
    outputs = sg.run(MODEL, "elementwise", {"image": store(INPUTS["image"])})
    np.testing.assert_allclose(outputs["features"], judge.run(Path(MODEL), INPUTS)[0], atol=1e-4)
    assert outputs["features"].flags.writeable


def test_strings_scalars_empty_arrays_and_sequences():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20]>
        g (string[2] s, int64 n, float[0] e) => (string[2] t, int64 m, seq(float[0]) q) {
            t = Identity(s)  m = Neg(n)  q = SequenceConstruct(e, e)
        }""")
    outputs = sg.run(model, sg.Ops("Neg"), {"s": ["a", "é"], "n": 3, "e": np.zeros(0, np.float32)})
    assert outputs["t"].tolist() == ["a", "é"] and outputs["m"].tolist() == -3
    assert [item.shape for item in outputs["q"]] == [(0,), (0,)]


def test_verify():
    found = sg.verify(MODEL, "elementwise")
    assert found and {call.outcome for call in found.calls} == {"agrees"}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sg.partition("missing.onnx", npu), sg.Error, "missing.onnx"),
        (lambda: sg.partition(MODEL, "Conv"), sg.UsageError, "unknown backend"),
        (lambda: sg.partition(MODEL, sg.Ops("conv")), sg.UsageError, "Conv"),
        (lambda: sg.partition(MODEL, 3), TypeError, "a backend is"),
        (lambda: sg.partition(3, npu), TypeError, "a model is"),
        (lambda: sg.partition(MODEL, npu, brige=True), TypeError, "brige"),
        (lambda: sg.partition(MODEL, lambda node: "too big"), TypeError, "Refuse"),
        (lambda: sg.split(MODEL, folder="stages"), sg.UsageError, "either"),
        (lambda: sg.run(MODEL, npu, {}), sg.Error, "is missing"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["verify", MODEL, "--backend", "elementwise"], 0, "0 wrong"),
        (["check-backend", "elementwise", "--graphs", "2"], 0, "passed"),
        (["partition", MODEL, "--backend", "none", "-o", "out.onnx"], 2, "unknown backend"),
    ],
)
def test_the_command_needs_no_set_up(words, status, text):
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DYLIB_PATH"}
    line = [Path(sys.executable).with_name("subgraft"), *words]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == status and text in done.stdout + done.stderr, done
