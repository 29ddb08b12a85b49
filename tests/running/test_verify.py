"""`subgraft verify`, on real networks and on kernels with deliberate flaws."""

import numpy as np
import onnx
import pytest

from tests.support import command, judge, models

# Rounding alone moves the outputs of these: one quantizes at run time, the other integrates a phase.
SENSITIVE = {"minilm_q", "kokoro"}
THREE_PARTITIONS = """g (float[4] x) => (float[4] y) <float k = {-1000}> {
    a = Abs(x) b = Mul(a, k) c = Abs(b) d = Tanh(c) y = Abs(d)
}"""


@pytest.mark.parametrize("backends", [["elementwise"], ["coreml"], ["elementwise", "coreml"]], ids="+".join)
def test_networks_pass_and_match_end_to_end(subgraft, network, backends, tmp_path):
    flags = [network, "--inputs", network.with_suffix(".inputs.npz")]
    flags += [word for backend in backends for word in ("--backend", backend)]
    assert ", 0 wrong" in subgraft("verify", *flags, cwd=tmp_path).stdout
    subgraft("run", *flags, "-o", tmp_path / "out.npz")
    if network.stem not in SENSITIVE:
        outputs = np.load(tmp_path / "out.npz").values()
        for got, expected in zip(outputs, judge.run(network, models.inputs_of(network)), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4 * abs(expected).max())


@pytest.fixture
def verify(subgraft, tmp_path):
    def verify(graph, *flags, status=0):
        onnx.save(models.from_text(graph), tmp_path / "m.onnx")
        return subgraft("verify", "m.onnx", *flags, status=status, cwd=tmp_path)

    return verify


@pytest.fixture(scope="session")
def faulty():
    return command.build(example="verify_faulty")


@pytest.fixture
def three_partitions(tmp_path):
    onnx.save(models.from_text(THREE_PARTITIONS), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.float32([1, -2, 3, 0]))
    return tmp_path / "m.onnx", tmp_path / "in.npz", tmp_path


@pytest.mark.parametrize("flaw", ["slight", "nan", "run", "in-place"])
def test_a_wrong_kernel_is_located_and_saved(faulty, three_partitions, tmp_path, flaw):
    (tmp_path / "fault-1").write_text("mine")
    assert faulty(*three_partitions, flaw).stdout == "wrong: faulty#1\n"
    assert (tmp_path / "fault-1").read_text() == "mine"

    saved = tmp_path / "fault-2/partition.onnx"
    onnx.checker.check_model(saved, full_check=True)
    assert [list(node.output) for node in onnx.load(saved).graph.node] == [["c"]]
    np.testing.assert_equal(models.inputs_of(saved), {"b": [-1000, -2000, -3000, 0]})
    # A model's own input is never overwritten, so alone the kernel does not work in place.
    if flaw != "in-place":
        assert faulty(saved, saved.with_suffix(".inputs.npz"), tmp_path, flaw).stdout == "wrong: faulty#0\n"


def test_a_right_kernel_passes(faulty, three_partitions, tmp_path):
    assert faulty(*three_partitions, "none").stdout == ""
    assert not (tmp_path / "fault-1").exists()


def test_a_failed_compile_is_reported_with_its_reason(faulty, three_partitions):
    (note,) = faulty(*three_partitions, "compile").stdout.splitlines()
    assert note.startswith("note: faulty gave up") and note.endswith("out of registers")


def test_the_command_fails_beyond_the_tolerance(verify, tmp_path):
    graph = "g (float[4096] x) => (float[4096] y) { a = Erf(x) b = Exp(a) y = Sin(b) }"
    verify(graph, "--backend", "elementwise")
    done = verify(graph, "--backend", "elementwise", "--tolerance", 0, status=1)
    assert "elementwise#0 differs" in done.stdout and "fault-1/partition.onnx" in done.stderr
    assert (tmp_path / "fault-1/partition.inputs.npz").exists()


@pytest.mark.parametrize(
    "start",
    [
        "(float[4096] x) => (float[4096] y) <%s> {",
        "(uint8[4096] i) => (float[4096] y) <%s, float d = {256}> { f = Cast<to = 1>(i) x = Div(f, d)",
    ],
)
def test_an_output_that_the_last_bit_of_the_inputs_moves_is_no_fault(verify, start):
    graph = "g " + start % "float k = {1e9}" + " a = Erf(x) b = Exp(a) c = Sin(b) m = Mul(c, k) y = Cos(m) }"
    done = verify(graph, "--backend", "elementwise", "--exclude", "op:Mul", "--exclude", "op:Cos")
    assert "end to end, y is sensitive" in done.stdout


@pytest.mark.parametrize("last", ["y = Div(x, s)", "q = Div(x, s) l = Log(q) y = Add(l, x)"])
def test_a_cut_that_changes_an_output_fails(verify, tmp_path, last):
    """ONNX Runtime keeps the square in f32, but at a cut it overflows."""
    graph = f"g (float16[1,4] x) => (float16[1,4] y) {{ p = Mul(x, x) m = ReduceMean(p) s = Sqrt(m) {last} }}"
    np.savez(tmp_path / "in.npz", x=np.full((1, 4), 300, np.float16))
    done = verify(graph, "--ops", "Mul,Div", "--inputs", "in.npz", status=1)
    assert " 0 wrong" in done.stdout and "end to end, y differs" in done.stdout
    assert "the output `y` is wrong" in done.stderr
    assert (tmp_path / "fault-1/partition.onnx").exists()


def test_one_sensitive_output_does_not_excuse_another(verify, tmp_path):
    graph = """g (float[4096] x, float16[4] h) => (float[4096] y, float16[4] z) <float k = {1e9}> {
        a = Erf(x) b = Exp(a) c = Sin(b) d = Mul(c, k) y = Cos(d)
        p = Mul(h, h) s = Sqrt(p) z = Div(h, s)
    }"""
    np.savez(tmp_path / "in.npz", x=np.linspace(-1, 1, 4096, dtype=np.float32), h=np.full(4, 300, np.float16))
    flags = [
        "--backend",
        "elementwise",
        "--ops",
        "Sqrt",
        "--exclude",
        "d",
        "--exclude",
        "y",
        "--inputs",
        "in.npz",
    ]
    report = verify(graph, *flags, status=1).stdout
    assert "y is sensitive" in report and "z differs" in report


@pytest.mark.parametrize("ops", ["Neg,Add,RandomNormalLike", "Sin"])
def test_comparing_nothing_is_no_pass(verify, ops):
    graph = "g (float[64] x) => (float[64] y) { a = Neg(x) r = RandomNormalLike(a) y = Add(r, a) }"
    assert "cannot be verified: its results depend on `r`" in verify(graph, "--ops", ops, status=1).stderr


def test_random_operators_are_reported_as_such(verify):
    graph = "g (float[64] x) => (float[64] y) { a = Neg(x) r = RandomNormalLike(a) y = Add(r, a) }"
    report = verify(graph, "--ops", "Neg,Add").stdout
    assert "2 right" in report and "host#0 is random" in report and "end to end, y is random" in report


def test_generated_inputs_suit_the_model(verify):
    graph = """g (int64[B,S] ids, int64[B,S] mask, float[N] z) => (float[B,S] y, float[3,5] w)
        <float[1] table = {7}, int64[2] shape = {3, 5}> {
        same = Identity(ids) rows = Gather(table, same) quotient = Div(ids, mask)
        f = Cast<to = 1>(quotient) y = Add(rows, f) w = Reshape(z, shape)
    }"""
    assert "0 wrong" in verify(graph, "--ops", "Gather,Add", "--dim", "N=15").stdout
    assert "original model does not run" in verify(graph, "--ops", "Gather,Add", status=1).stderr
    assert "more than" in verify(graph, "--ops", "Add", "--dim", f"N={2**40}", status=1).stderr


def test_generated_inputs_that_the_model_rejects_are_blamed(verify):
    graph = "g (float[length] x) => (float[3, ?] y) <int64[2] s = {3, -1}> { a = Abs(x) y = Reshape(a, s) }"
    assert "other lengths with --dim" in verify(graph, "--ops", "Abs", status=1).stderr
    assert "0 wrong" in verify(graph, "--ops", "Abs", "--dim", "length=6").stdout
