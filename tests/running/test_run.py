"""`subgraft run` and `subgraft lower`."""

import os
import re

import numpy as np
import onnx
import pytest

from tests.support import judge, models

CHAIN = "g (float[2,N,4] x) => (float[2,N,4] y) { a = Relu(x) b = Softmax(a) y = Add(b, x) }"
X = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
WITHOUT_LIBRARY = {**os.environ, "ORT_DYLIB_PATH": ""}


@pytest.fixture
def run(subgraft, tmp_path):
    """Runs a model on `feeds`, or on files named in the flags, and gives the process and the outputs."""

    def run(model, feeds, *flags, status=0, **options):
        onnx.save(models.from_text(model) if isinstance(model, str) else model, tmp_path / "m.onnx")
        if feeds is not None:
            np.savez(tmp_path / "in.npz", **feeds)
            flags += ("--inputs", "in.npz")
        done = subgraft("run", "m.onnx", *flags, "-o", "out.npz", status=status, cwd=tmp_path, **options)
        assert (tmp_path / "out.npz").exists() == (status == 0)
        return done, dict(np.load(tmp_path / "out.npz")) if status == 0 else None

    return run


def test_stand_ins_are_named_and_calls_are_timed(run, tmp_path):
    done, outputs = run(CHAIN, {"x": X}, "--ops", "Relu,Add", "--profile", "--threads", 1)
    np.testing.assert_array_equal(outputs["y"], judge.run(tmp_path / "m.onnx", {"x": X})[0])
    assert re.findall(r"^(\S+#\d) +[\d.]+ ms", done.stdout, re.M) == ["ops#0", "host#0", "ops#1"]
    assert "note: ONNX Runtime stands in for ops" in done.stdout
    assert "stands in" not in run(CHAIN, {"x": X}, "--backend", "onnxruntime")[0].stdout


def test_lower_needs_no_library(subgraft, tmp_path):
    onnx.save(models.from_text(CHAIN), tmp_path / "m.onnx")
    flags = ["--ops", "Relu,Add", "--dim", "N=8", "--fix-dims"]
    listing = subgraft("lower", tmp_path / "m.onnx", *flags, env=WITHOUT_LIBRARY).stdout
    assert re.findall(r"^call +(\S+)", listing, re.M) == ["ops#0", "host#0", "ops#1"]
    assert "arena: 512 bytes" in listing


def test_own_kernels_need_no_library(run):
    model = "g (float[2,N,4] x) => (float[2,N,4] y) { a = Relu(x) y = Add(a, x) }"
    _, outputs = run(model, {"x": X}, "--backend", "elementwise", env=WITHOUT_LIBRARY)
    np.testing.assert_array_equal(outputs["y"], np.maximum(X, 0) + X)


@pytest.mark.parametrize("library", [None, "absent.so", "m.onnx", ".", np._core._multiarray_umath.__file__])
def test_without_the_library_the_error_says_how_to_get_it(run, library):
    flags = ["--onnxruntime", library] if library else []
    done, _ = run(CHAIN, {"x": X}, "--ops", "Relu", *flags, status=1, env=WITHOUT_LIBRARY)
    assert "pip install onnxruntime" in done.stderr


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, None])
@pytest.mark.parametrize(
    "array",
    [np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f4")), X[:, :0]],
    ids=["fortran", "big-endian", "both", "empty"],
)
def test_arrays_are_read_however_they_were_saved(run, tmp_path, save, array):
    if save:
        save(tmp_path / "a=b.npz", x=array)
    else:
        np.save(tmp_path / "a=b.npy", array)
    model = "g (float[2,N,4] x) => (float[2,N,4] y) { y = Neg(x) }"
    _, outputs = run(model, None, "--ops", "Neg", "--inputs", "a=b.npz" if save else "x=a=b.npy")
    np.testing.assert_array_equal(outputs["y"], -array.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("feeds", "flags", "message"),
    [
        ({}, [], r"input .*x.*f32\[2, N, 4\].* is missing"),
        ({"x": X.astype(np.float64)}, [], r"f32\[2, N, 4\].* given as f64\[2, 3, 4\]"),
        ({"x": X[0]}, [], r"f32\[2, N, 4\].* given as f32\[3, 4\]"),
        ({"z": X}, [], 'no input "z"'),
        ({"x": X}, ["--inputs", "in.npz"], "`x` is given twice"),
        ({"x": np.array([{}])}, [], "in `x`: the dtype .* is not a number"),
        (None, ["--inputs", "x.npy"], "NAME=FILE.npy"),
        (None, ["--inputs", "x=short.npy"], "cut short"),
        (None, ["--inputs", "x=m.onnx"], "not a .npy array"),
        (None, ["--inputs", "damaged.npz"], "checksum"),
    ],
)
def test_bad_inputs_are_named(run, tmp_path, feeds, flags, message):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    np.savez(tmp_path / "damaged.npz", x=X)
    archive = (tmp_path / "damaged.npz").read_bytes()
    (tmp_path / "damaged.npz").write_bytes(archive.replace(X.tobytes(), (-X).tobytes()))
    assert re.search(message, run(CHAIN, feeds, "--ops", "Relu", *flags, status=1)[0].stderr)


def test_the_model_is_not_written_over(subgraft, tmp_path):
    onnx.save(models.from_text("g () => (float y) { y = Constant<value_float=1.0>() }"), tmp_path / "m.onnx")
    subgraft("run", "m.onnx", "--ops", "Relu", "-o", "./m.onnx", status=2, cwd=tmp_path)
    onnx.checker.check_model(tmp_path / "m.onnx")


def test_an_empty_sequence_is_not_left_out(subgraft, tmp_path):
    graph = "g (float[2] x) => (float[2] y, seq(float[2]) none) { y = Neg(x) none = SequenceEmpty() }"
    onnx.save(models.from_text(graph), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.ones(2, np.float32))
    subgraft("run", "m.onnx", "--ops", "Neg", "--inputs", "in.npz", "-o", "out.npz", cwd=tmp_path)
    assert {name: array.size for name, array in np.load(tmp_path / "out.npz").items()} == {"y": 2, "none": 0}


def test_sequences_optionals_and_strings_cross_calls(run):
    model = """g (float[2,3,4] x, string[2] s) => (seq(float[]) parts, bool has, string[4] t, float[] z) {
        empty = SequenceEmpty() one = SequenceInsert(empty, x) n = Neg(x) parts = SequenceInsert(one, n)
        none = Optional<type = float[2]>() has = OptionalHasElement(none)
        some = Optional(n) z = OptionalGetElement(some)
        u = Identity(s) t = Concat<axis = 0>(u, s)
    }"""
    feeds = {"x": X, "s": np.array(["", "naïve"])}
    _, outputs = run(model, feeds, "--backend", "onnxruntime", "--max-nodes", 1)
    expected = {"parts.0": X, "parts.1": -X, "has": False, "t": np.tile(feeds["s"], 2), "z": -X}
    np.testing.assert_equal(outputs, expected)


def test_a_value_of_unknown_type_crosses_calls(run):
    graph = """g (float[3,3] x) => (float[3,3] y) {
        a = com.microsoft.Inverse(x) b = Neg(a) c = SequenceConstruct(b) y = ConcatFromSequence<axis = 0>(c)
    }"""
    model, x = models.from_text(graph, {"com.microsoft": 1}), np.diag(np.float32([1, 2, 4]))
    _, outputs = run(model, {"x": x}, "--backend", "onnxruntime", "--max-nodes", 1)
    np.testing.assert_array_equal(outputs["y"], -np.linalg.inv(x))


def test_defaults_and_control_flow(run):
    model = """g (bool c, float[1] w) => (float[1] y) <float[1] w = {3}> {
        a = Neg(w)
        y = If(c) <then_branch = t () => (float[1] r) { r = Abs(a) },
                   else_branch = e () => (float[1] r) { r = Neg(a) }>
    }"""
    done, outputs = run(model, {"c": True}, "--ops", "Neg")
    assert outputs["y"] == 3 and "control flow stays whole on the host" in done.stdout
    assert run(model, {"c": False, "w": np.float32([-5])}, "--ops", "Neg")[1]["y"] == -5


@pytest.mark.parametrize("target", ["m.onnx", "m.data", "npu.json"])
def test_the_outputs_never_replace_the_model_or_a_backend(subgraft, examples, tmp_path, target):
    onnx.save(onnx.load("residual.onnx"), "m.onnx", save_as_external_data=True, location="m.data")
    np.savez("in.npz", **{onnx.load("m.onnx").graph.input[0].name: np.ones((1, 3, 16, 16), np.float32)})
    line = ["run", "m.onnx", "--backend", "npu.json", "--inputs", "in.npz"]
    before = (tmp_path / target).read_bytes()
    subgraft(*line, "-o", "out.npz")
    assert f"would replace `{target}`" in subgraft(*line, "-o", target, status=2).stderr
    assert (tmp_path / target).read_bytes() == before
