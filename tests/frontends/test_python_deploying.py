"""Python compiles a model once, loads it once, and runs it many times."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import command, judge, models, qnn
from tests.support.device import DEVICE, events

pytestmark = [pytest.mark.usefixtures("examples"), pytest.mark.filterwarnings("error::UserWarning")]

X = np.array([-2, 3], np.float32)
SCALED = "g (float[n] x) => (float[n] y) <float[1] w = {3}> { a = Mul(x, w)  b = Mul(a, w)  y = Neg(b) }"
MIXED = "g (float[2] x) => (float[2] y) { a = Relu(x)  b = Neg(a)  y = Abs(b) }"


def model(graph=SCALED):
    return models.from_text(graph)


class Scale(sg.Kernel):
    owns_weights = True

    def __init__(self, factor, log):
        self.factor, self.log = factor, log

    def run(self, operands, may_be_private):
        x, weight = operands
        assert weight is None
        self.log.append((type(x).__name__, *may_be_private))
        y = (x.value if isinstance(x, sg.Private) else x) * self.factor
        return [sg.Private(y) if may_be_private[0] else y]

    def save(self):
        return self.factor.tobytes()


class Scaler(sg.SubgraphProperty):
    name = "scaler"
    version = "1"
    free_options = ("library",)

    def __init__(self):
        self.log, self.compiled = [], []

    def read_options(self, options):
        self.options = {key: options.get(key, "unset") for key in ("mode", "library", "threads")}

    def supports(self, node):
        return node.op == "Mul"

    def limits(self):
        return sg.Limits(max_nodes=1)

    def compile(self, subgraph):
        self.compiled.append(subgraph)
        return Scale(subgraph.inputs[1].constant(), self.log)

    def load(self, saved):
        return Scale(np.frombuffer(saved, np.float32), self.log)


def backend(compile, *ops):
    hooks = {"supports": lambda _, node: node.op in ops, "compile": lambda _, subgraph: compile(subgraph)}
    return type("Npu", (sg.SubgraphProperty,), {"name": "npu", **hooks})


def test_a_session_compiles_once_and_its_results_last():
    scaler = Scaler()
    session = sg.load(model(), scaler)
    inputs = [np.arange(length, dtype=np.float32) + 1 for length in (4, 4, 0, 9, 1)]
    outputs = [session.run({"x": x})["y"] for x in inputs]
    del session
    assert len(scaler.compiled) == 2
    assert [y.tolist() for y in outputs] == [(-9 * x).tolist() for x in inputs]


def test_threads_run_at_once_and_keep_their_own_exceptions():
    meeting = threading.Barrier(4, timeout=120)

    def relu(x):
        meeting.wait()
        if x[0] % 3 == 0:
            raise LookupError(int(x[0]))
        return [x.clip(0)]

    session = sg.load(model(MIXED), [backend(lambda _: relu, "Relu"), "elementwise"])
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(session.run, {"x": np.float32([n, -1])}) for n in range(40)]
    for n, run in enumerate(runs):
        assert run.exception().args == (n,) if n % 3 == 0 else run.result()["y"].tolist() == [n, 0]


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ({}, sg.Error, "missing"),
        ({"z": X}, sg.Error, "no input"),
        ({"x": [1]}, sg.Error, "i64"),
        (X, TypeError, "inputs"),
    ],
)
def test_a_session_outlives_bad_inputs(inputs, error, words):
    session = sg.load(model(), "elementwise")
    with pytest.raises(error, match=words):
        session.run(inputs)
    assert session.run({"x": X})["y"].tolist() == [18, -27]


def test_a_session_notices_that_its_file_was_rewritten():
    session = sg.load("residual.onnx", "elementwise")
    onnx.save(model(), "residual.onnx")
    with pytest.raises(sg.Error, match="residual.onnx"):
        session.run({"image": np.ones((1, 3, 16, 16), np.float32)})


def test_a_backend_that_keeps_its_session_is_collected_but_not_too_soon():
    class Keeper(Scaler):
        def compile(self, subgraph):
            return lambda x, w: [self.multiply(x, w)]

    keeper = Keeper()
    keeper.multiply = np.multiply
    session = keeper.session = sg.load(model(), keeper)
    alive = weakref.ref(keeper)
    del keeper
    gc.collect()
    assert session.run({"x": X})["y"].tolist() == [18, -27]
    del session
    gc.collect()
    assert alive() is None


def test_private_values_pass_only_between_a_backends_own_kernels():
    scaler = Scaler()
    assert sg.run(model(), scaler, {"x": X})["y"].tolist() == [18, -27]
    assert scaler.log == [("ndarray", True), ("Private", False)]
    assert [[value.name for value in part.private_outputs] for part in scaler.compiled] == [["a"], []]
    assert sg.verify(model(), Scaler)
    with pytest.raises(ValueError, match="result 0 must be an array"):
        sg.run(model(), backend(lambda _: lambda *_: [sg.Private(1)], "Mul"), {"x": X})


def test_a_session_keeps_no_private_value():
    made = []

    class Watched(Scale):
        def run(self, operands, may_be_private):
            results = super().run(operands, may_be_private)
            made.append(weakref.ref(results[0]))
            return results

    scaler = Scaler()
    scaler.compile = lambda _: Watched(np.float32(3), [])
    session = sg.load(model(), scaler)
    session.run({"x": X})
    assert [value() for value in made] == [None, None]


def test_what_a_compiler_gets_can_be_kept():
    scaler = Scaler()
    sg.load(model(), scaler, dims={"n": 7}, threads=2, options={"mode": "fast"})
    sg.load(model(SCALED.replace("{3}", "{4}")), other := Scaler())
    first, second = scaler.compiled
    assert scaler.options == {"mode": "fast", "library": "unset", "threads": "2"}
    assert first.sizes == {"n": 7} and first.planned_shape(first.outputs[0]) == (7,)
    assert first.fingerprint() == second.fingerprint() != other.compiled[0].fingerprint()
    onnx.checker.check_model(second.to_onnx(), full_check=True)
    assert judge.session(second.to_onnx()).run(None, {"a": X})[0].tolist() == [-6, 9]
    with pytest.raises(sg.UsageError, match="mdoe"):
        sg.load(model(), Scaler, options={"mdoe": "fast"})


def test_attributes_have_defaults():
    seen = []
    graph = "g (float[2] x) => (float[2] y) { a = Elu(x)  y = Elu<alpha = 2.0>(a) }"
    sg.partition(model(graph), lambda node: seen.append(node) or True)
    assert {node.attr_or_default("alpha") for node in seen} == {1, 2}
    assert seen[0].attr_or_default("beta") is None


def test_a_compiled_model_loads_without_compiling():
    compiled = sg.compile(model(), Scaler, options={"mode": "a", "library": "here"}, threads=1)
    compiled.save("compiled.onnx")
    assert [node.op_type for node in compiled.model.graph.node] == ["EPContext", "EPContext", "Neg"]
    assert not compiled.model.graph.initializer and "scaler" in repr(compiled)
    scaler = Scaler()
    session = sg.load("compiled.onnx", scaler, options={"mode": "a", "library": "there"}, threads=2)
    assert session.run({"x": X})["y"].tolist() == [18, -27]
    assert not scaler.compiled and scaler.log == [("ndarray", True), ("Private", False)]


@pytest.mark.parametrize(
    ("changes", "options", "error", "words"),
    [
        ({"version": "2"}, {}, sg.Error, 'version "1"'),
        ({"version": 2}, {}, TypeError, "`version`"),
        ({"name": "other"}, {}, sg.Error, "`scaler`, which is not given"),
        ({}, {"mode": "b"}, sg.Error, "mode=b"),
        ({"load": sg.SubgraphProperty.load}, {}, NotImplementedError, "must define load"),
        ({"load": lambda *_: None}, {}, TypeError, "a kernel is"),
    ],
)
def test_a_kernel_that_cannot_be_loaded_is_an_error(changes, options, error, words):
    with pytest.raises(error, match=words):
        sg.load(sg.compile(model(), Scaler).model, type("Changed", (Scaler,), changes), options=options)


def test_save_gives_bytes():
    kernel = type("Wordy", (sg.Kernel,), {"save": lambda _: "text"})
    with pytest.raises(TypeError, match="save must return bytes"):
        sg.compile(model(), backend(lambda _: kernel(), "Mul"))


def test_a_plugins_compiled_model_is_the_commands(subgraft, tmp_path, capfd):
    library = command.compile_c(DEVICE, tmp_path)
    onnx.save(model("g (float[2] x) => (float[2] y) { a = Relu(x)  y = Neg(a) }"), "m.onnx")
    subgraft("compile", "m.onnx", "--backend", library, "-o", "compiled.onnx")
    compiled = sg.compile("m.onnx", library)
    assert compiled.model == onnx.load("compiled.onnx")
    with pytest.raises(sg.UsageError, match="would replace"):
        compiled.save("m.onnx")
    capfd.readouterr()
    assert sg.run("compiled.onnx", library, {"x": X})["y"].tolist() == [0, -3]
    seen = events(capfd.readouterr().err)
    assert "load" in seen and "compile" not in seen


def test_a_provider_writes_its_own_context_nodes():
    choices = {"options": qnn.OPTIONS, "strict": True}
    with pytest.warns(UserWarning, match="qnn: by itself"):
        compiled = sg.compile(model(MIXED), sg.Provider("qnn"), exclude="op:Neg", **choices)
    assert [node.op_type for node in compiled.model.graph.node] == ["EPContext", "Neg", "EPContext"]
    session = sg.load(compiled.model, sg.Provider("qnn"), **choices)
    np.testing.assert_allclose(session.run({"x": X})["y"], [0, 3], atol=0.02)


def test_a_function_is_saved_as_a_cut_which_holds():
    npu = backend(lambda _: lambda x: [x.clip(0)], "Relu")
    with pytest.warns(UserWarning, match="npu saved no kernel") as warned:
        cut = sg.compile(model(MIXED), npu)
    assert cut.notes == [str(warned[0].message)] and warned[0].filename == __file__
    assert sg.load(cut.model, npu, strict=True).run({"x": X})["y"].tolist() == [0, 3]
    with pytest.warns(UserWarning, match="npu") as warned:
        assert sg.load(cut.model, "elementwise").notes and warned[0].filename == __file__
    with pytest.raises(sg.Error, match="npu"):
        sg.load(cut.model, "elementwise", strict=True)


@pytest.mark.parametrize("failure", [sg.Refuse("no room"), sg.Error("no room"), OSError("no room")], ids=repr)
def test_a_failed_compile_hands_its_partition_on(failure):
    def compile(subgraph):
        if subgraph.nodes[0].op == "Relu":
            return lambda x: [x.clip(0)]
        if isinstance(failure, Exception):
            raise failure
        return failure

    backends = [backend(compile, "Relu", "Abs"), "elementwise"]
    with pytest.warns(UserWarning, match="npu gave up `y`.*no room"):
        assert sg.run(model(MIXED), backends, {"x": X})["y"].tolist() == [0, 3]
    with pytest.raises(Exception, match="no room") as caught:
        sg.load(model(MIXED), backends, strict=True)
    assert caught.value is failure if isinstance(failure, Exception) else caught.type is sg.Error


def test_verify_names_the_first_wrong_node():
    steps = {"Relu": lambda x: x.clip(0), "Neg": lambda x: x * 2, "Abs": abs}

    def compile(subgraph):
        def kernel(x):
            for node in subgraph.nodes:
                x = steps[node.op](x)
            return [x]

        return kernel

    found = sg.verify(model(MIXED), backend(compile, *steps), {"x": X}, faults=".")
    assert found.narrowed == "the first wrong node is `b` (Neg)"
    assert [node.op_type for node in onnx.load(found.saved).graph.node] == ["Neg"]
    assert sg.verify(model(MIXED), "elementwise").narrowed is None
