"""`fit` and `--provider` with Qualcomm's real provider, which an independent judge asks too."""

import json

import numpy as np
import onnx
import onnxruntime_qnn
import pytest
from onnx import numpy_helper

import subgraft as package
from tests.support import models, qnn
from tests.support.sessions import load

WINDOWS = """g (float[n, 8, 8, 4] x) => (float[?, 16, 4] y)
    <int64[6] six = {-1, 2, 4, 2, 4, 4}, int64[3] three = {-1, 16, 4}> {
    a = MatMul(x, w) r = Reshape(a, six) s = Tanh(r) t = Transpose<perm = [0, 1, 3, 2, 4, 5]>(s)
    u = Reshape(t, three) y = MatMul(u, w) }"""
FOURIER = """g (float[n, 8, 4] x) => (float[n, 8, 4] y) <int64[1] last = {-1}, int64 zero = {0}> {
    a = MatMul(x, w) c = Unsqueeze(a, last) f = DFT(c) r = Gather<axis = 3>(f, zero) y = MatMul(r, w) }"""
NORM = """g (float[n, 16, 64] x) => (float[n, 16, 64] y)
    <int64[1] last = {-1}, float two = {2}, float tiny = {1e-6}> {
    a = MatMul(x, w) p = Pow(a, two) m = ReduceMean(p, last) e = Add(m, tiny) s = Sqrt(e) r = Reciprocal(s)
    b = Mul(a, r) c = Mul(gain, b) y = MatMul(c, w) }"""
SHARED_GAIN = """g (float[1, 4, 4, 4] x) => (float[1, 16, 4] y)
    <float[4] ones = {1, 1, 1, 1}, float[4] zeros = {0, 0, 0, 0}, int64[3] rows = {1, 4, 16}> {
    b = BatchNormalization(x, ones, zeros, zeros, ones) a = Tanh(b) r = Reshape(a, rows) s = Softmax(r)
    t = Transpose<perm = [0, 2, 1]>(s) y = Mul(ones, t) }"""
STRIDED = """g (float[1, 4, 4, 4] x) => (float[1, 1, 1, 4] y)
    <int64[2] axes = {-1, -2}, int64[1] flat = {-1}, int32[1, 4, 1, 1] order = {0, 1, 2, 3}> {
    p = MaxPool<kernel_shape = [2, 2]>(x) m = ReduceMean(p, axes) f = Reshape(m, flat) s = Gather(f, order)
    y = Transpose<perm = [0, 2, 3, 1]>(s) }"""
WHOLE = "g (float[n, 4] x) => (float[n, 4] y) { a = MatMul(x, w) y = Relu(a) }"
SELECTION = """g (float[n, 4] x) => (float[?] y) <int64[1] flat = {-1}, float zero = {0}> {
    a = MatMul(x, w) f = Reshape(a, flat) m = Greater(f, zero)
    ["pick"] k = Compress(f, m) ["after"] y = Relu(k) }"""


def save(folder, text, batch=2):
    """The model with random weights, and a file of inputs."""
    model, random = (
        models.from_text(text, {"local": 1} if "local." in text else None),
        np.random.default_rng(0),
    )
    shape = [dim.dim_value or batch for dim in model.graph.input[0].type.tensor_type.shape.dim]
    for name, dims in {"w": [shape[-1]] * 2, "gain": shape[-1:]}.items():
        if any(name in node.input for node in model.graph.node):
            model.graph.initializer.append(
                numpy_helper.from_array(random.standard_normal(dims, "f4") / 4, name)
            )
    onnx.save(model, folder / "in.onnx")
    np.savez(folder / "in.npz", x=random.standard_normal(shape, "f4"))
    return folder / "in.onnx", folder / "in.npz"


def fit(subgraft, folder, text):
    model, inputs = save(folder, text)
    fitted = folder / "out.onnx"
    said = subgraft("fit", model, *qnn.FLAGS, "--inputs", inputs, "-o", fitted).stdout
    onnx.checker.check_model(fitted, full_check=True)
    assert not onnx.load(fitted).functions
    ours, theirs = (load(path).run(None, dict(np.load(inputs))) for path in (fitted, model))
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-4, atol=1e-5, strict=True)
    return said, fitted


@pytest.mark.parametrize("text", [WINDOWS, FOURIER], ids=["windows", "fourier"])
def test_a_broken_model_becomes_whole(subgraft, tmp_path, text):
    said, fitted = fit(subgraft, tmp_path, text)
    assert "before: qnn compiles it: 2 partitions" in said
    assert "after:  qnn compiles it: 1 partition, 100.0% of the arithmetic, 0 nodes on the host" in said
    assert qnn.ask(fitted) == {"partitions": 1, "host": []}


def test_a_model_that_does_not_compile_is_repaired(subgraft, tmp_path):
    said, fitted = fit(subgraft, tmp_path, NORM)
    assert "before: qnn does not compile it" in said
    assert qnn.ask(fitted) == {"partitions": 1, "host": []}

    static = tmp_path / "static.onnx"
    subgraft("partition", tmp_path / "in.onnx", "--ops=Abs", "--dim=n=2", "--fix-dims", "-o", static)
    assert qnn.ask(static) is None
    assert "note: it does not compile this model" in subgraft("explain", static, *qnn.FLAGS).stdout


@pytest.mark.parametrize(
    ("text", "fatal_name"), [(SHARED_GAIN, qnn.ALIAS), (STRIDED, qnn.OWN_NAME)], ids=["alias", "own name"]
)
def test_the_result_compiles_under_any_name_of_the_provider(subgraft, tmp_path, text, fatal_name):
    said, fitted = fit(subgraft, tmp_path, text)
    names = (qnn.OWN_NAME, qnn.ALIAS)
    assert [name for name in names if qnn.ask(tmp_path / "in.onnx", name) is None] == [fatal_name]
    assert ("cured a failure: if it is registered under another name" in said) == (fatal_name == qnn.ALIAS)
    assert ("before: qnn does not compile it" in said) == (fatal_name == qnn.OWN_NAME)
    assert [qnn.ask(fitted, name) for name in names] == [{"partitions": 1, "host": []}] * 2


def test_an_incurable_failure_under_another_name_is_a_note(subgraft, tmp_path):
    # The length of this pool is disputed, so nothing is rewritten.
    pool = "p = MaxPool<ceil_mode = 1, kernel_shape = [1, 1], strides = [2, 2]>(x)"
    text = SHARED_GAIN.replace("4] y)", "4] y, float[?, ?, ?, ?] p)").replace("t) }", f"t) {pool} }}")
    said, fitted = fit(subgraft, tmp_path, text)
    assert "note: register qnn's library as QNNExecutionProvider" in said
    assert qnn.ask(fitted, qnn.OWN_NAME)["partitions"] == 1
    assert qnn.ask(fitted, qnn.ALIAS) is None


def test_a_whole_model_only_gets_its_sizes(subgraft, tmp_path):
    said, fitted = fit(subgraft, tmp_path, WHOLE)
    assert "rewrote nothing" in said
    graph = onnx.load(fitted).graph
    assert [node.op_type for node in graph.node] == ["MatMul", "Relu"]
    assert [dim.dim_value for dim in graph.input[0].type.tensor_type.shape.dim] == [2, 4]
    assert "rewrote nothing" in subgraft("fit", fitted, *qnn.FLAGS, "--dim", "n=2", "-o", fitted).stdout


def test_what_remains_is_explained(subgraft, tmp_path):
    said, fitted = fit(subgraft, tmp_path, SELECTION)
    assert "`pick` (Compress): the shape of its result depends on data" in said
    assert "`after` (Relu): the shape of an operand is not static" in said
    assert "the first shape that depends on data comes from `pick` (Compress)" in said
    assert qnn.ask(fitted) == {"partitions": 1, "host": ["Compress", "Relu"]}


def test_a_dynamic_input_is_named(subgraft, tmp_path):
    model, _ = save(tmp_path, WHOLE)
    said = subgraft("fit", model, *qnn.FLAGS, "-o", tmp_path / "out.onnx").stdout
    assert "0 partitions, 0.0% of the arithmetic" in said
    assert "the input `x` (f32[n, 4]) is dynamic; give it a size" in said


def test_the_provider_is_a_backend(subgraft, tmp_path):
    model, inputs = save(tmp_path, FOURIER)
    flags = [*qnn.FLAGS, "--inputs", inputs]
    report = json.loads(subgraft("explain", model, *flags, "--json").stdout)
    assert len(report["partitions"]) == 2
    assert [node["op"] for node in report["nodes"] if node["partition"] is None] == ["DFT"]
    assert "wrote 3 stages" in subgraft("split", model, *flags, "-o", tmp_path / "stages").stdout

    # The NPU computes in 16 bits, so its numbers are close, and not the host's.
    assert "stands in" not in subgraft("run", model, *flags, "--strict", "-o", tmp_path / "out.npz").stdout
    (wanted,) = load(model).run(None, dict(np.load(inputs)))
    assert 1e-6 < np.abs(np.load(tmp_path / "out.npz")["y"] - wanted).max() < 1e-2
    subgraft("verify", model, *flags, "--tolerance", "0.05")
    subgraft("verify", model, *flags, "--tolerance", "1e-6", "--faults", tmp_path, status=1)


def test_a_library_names_its_provider(subgraft, tmp_path):
    model, inputs = save(tmp_path, WHOLE)
    flags = ["--provider", onnxruntime_qnn.get_library_path(), *qnn.FLAGS[2:], "--inputs", inputs]
    assert "qnn: 1 partition" in subgraft("partition", model, *flags, "-o", tmp_path / "out.onnx").stdout


@pytest.mark.parametrize(
    "option", ["htp_arch=banana", "soc_model=abc", "soc_model=9999", "backend_path=none.so"]
)
def test_a_bad_option_is_one_error(subgraft, tmp_path, option):
    model, _ = save(tmp_path, WHOLE)
    done = subgraft(
        "fit", model, "--provider", "qnn", "--option", option, "-o", tmp_path / "out.onnx", status=1
    )
    assert done.stderr.startswith("error: cannot use the provider `qnn`: ")
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "out.onnx").exists()


def test_mistakes_show_before_the_provider_is_asked(subgraft, tmp_path):
    model, inputs = save(tmp_path, WHOLE)
    np.savez(tmp_path / "none.npz")

    def error(*flags, output=tmp_path / "out.onnx"):
        return subgraft("fit", model, "--provider=none", *flags, "-o", output, status=1).stderr

    assert "`x` (f32[3, 4]) was given as f32[2, 4]" in error("--inputs", inputs, "--dim=n=3")
    assert "`x` (f32[n, 4]) is missing" in error("--inputs", tmp_path / "none.npz")
    assert "there is no folder" in error(output=tmp_path / "none/out.onnx")


def test_python_fits_and_asks(tmp_path):
    model, inputs = save(tmp_path, FOURIER)
    arrays = dict(np.load(inputs))
    fitted = package.fit(model, "qnn", arrays, options=qnn.OPTIONS)
    assert (fitted.before.partitions, fitted.after.partitions, fitted.remains) == (2, 1, [])
    assert fitted.rewritten["DFT"] == 1
    assert [finding.outcome for finding in fitted.outputs] == ["agrees"]
    fitted.save(tmp_path / "out.onnx")
    assert qnn.ask(tmp_path / "out.onnx") == {"partitions": 1, "host": []}

    provider = package.Provider("qnn")
    assert len(package.partition(model, provider, inputs=arrays, options=qnn.OPTIONS).partitions) == 2
    assert package.verify(fitted.model, provider, arrays, options=qnn.OPTIONS, tolerance=0.05)
    with pytest.raises(package.Error, match="cannot use the provider `none`"):
        package.fit(model, "none")
