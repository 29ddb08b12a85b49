"""What becomes of a result in Python as its files change, and what is said of bad arguments."""

import gc
import os
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support.weights import export, listing, weight_of

MATMUL = sg.Ops("MatMul")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export("m.onnx", 1)


def rewrite(path):
    path.write_bytes(bytes(path.stat().st_size))


def truncate(path):
    path.write_bytes(b"")


def rewrite_and_backdate(path):
    before = path.stat()
    rewrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_and_truncate(path):
    truncate(path.rename("elsewhere"))


@pytest.mark.parametrize("change", [rewrite, truncate, rewrite_and_backdate, rename_and_truncate])
@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data"])
def test_a_result_whose_file_has_changed_is_an_error(name, change):
    export("m.onnx", 1, is_external=name.endswith(".data"))
    nodes = []
    result = sg.partition("m.onnx", lambda node: nodes.append(node) or True)
    weight = next(node.inputs[1] for node in nodes if node.op == "MatMul")
    change(Path(name))
    for use in (lambda: result.save("o.onnx"), lambda: result.model, result._repr_html_, weight.constant):
        with pytest.raises(sg.Error, match=f"{name}` has changed"):
            use()
    assert not Path("o.onnx").exists() and len(result.partitions) == 1


def test_a_file_that_changes_during_a_job_is_an_error():
    with pytest.raises(sg.Error, match="has changed"):
        sg.explain("m.onnx", lambda _: rewrite(Path("m.onnx.data")))


def test_a_result_outlives_the_names_of_its_files():
    result = sg.partition("m.onnx", MATMUL)
    Path("m.onnx.data").chmod(0o640)
    result.save("m.onnx")
    result.save("m.onnx")
    Path("m.onnx").unlink()
    export("m.onnx", 2)
    result.save("o.onnx", share_data=True)
    assert weight_of("o.onnx") == 1


def test_many_results_do_not_use_up_the_descriptors():
    before = len(listing("/proc/self/fd"))
    results = [sg.partition("m.onnx", MATMUL) for _ in range(300)]
    assert len(listing("/proc/self/fd")) - before <= 128
    truncate(Path("m.onnx.data"))
    with pytest.raises(sg.Error, match="has changed"):
        results[-1].save("o.onnx")


@pytest.mark.parametrize("share_data", [False, True])
def test_looking_at_the_model_leaves_its_data_external(share_data):
    result = sg.partition("m.onnx", MATMUL)
    assert result.model.functions
    result.save("o.onnx", share_data=share_data)
    assert Path("o.onnx.data").exists() != share_data
    export("m.onnx", 2)
    assert weight_of("o.onnx") == (2 if share_data else 1)


def test_save_writes_what_the_model_shows():
    Path("m.onnx.data").chmod(0o600)
    result = sg.partition("m.onnx", MATMUL)
    result.save("o.onnx")
    result.model.doc_string = "edited"
    weight = result.model.graph.initializer[0]
    weight.raw_data = np.full(weight.dims, 3, np.float32).tobytes()
    result.save("o.onnx")
    assert onnx.load("o.onnx") == result.model and weight_of("o.onnx") == 3
    assert Path("o.onnx").stat().st_mode & 0o777 == 0o600 and not Path("o.onnx.data").exists()
    with pytest.raises(sg.UsageError, match="would replace"):
        result.save("m.onnx.data")
    result.model = onnx.load("m.onnx")
    result.save("o.onnx")
    assert not onnx.load("o.onnx").functions


@pytest.mark.parametrize("job", [sg.partition, sg.explain, sg.verify])
def test_a_backend_that_keeps_its_result_is_collected(job):
    class Keeper(sg.SubgraphProperty):
        def supports(self, node):
            self.last = node
            return True

    keeper = Keeper()
    keeper.result = job("m.onnx", keeper)
    alive = weakref.ref(keeper)
    del keeper
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("job", "keyword", "value", "error"),
    [
        (sg.partition, "dims", {"n": "1"}, TypeError),
        (sg.partition, "dims", {"n": -1}, sg.UsageError),
        (sg.partition, "dims", "n=1", TypeError),
        (sg.partition, "min_nodes", 1.5, TypeError),
        (sg.partition, "min_nodes", -1, sg.UsageError),
        (sg.partition, "max_nodes", 0, sg.UsageError),
        (sg.partition, "bridge", "no", TypeError),
        (sg.partition, "flat", "no", TypeError),
        (sg.partition, "exclude", "\udc80", sg.UsageError),
        (sg.partition, "options", {"a": "\udc80"}, sg.UsageError),
        (sg.partition, "options", ["a=1"], TypeError),
        (sg.partition, "options", {1: 2}, TypeError),
        (sg.partition, "pin", {"a": 1}, TypeError),
        (sg.partition, "pin", "a=ops", TypeError),
        (sg.partition, "exclude", [1], TypeError),
        (sg.partition, "exclude", 1, TypeError),
        (sg.split, "folder", 1, TypeError),
        (sg.run, "inputs", np.ones(3), TypeError),
        (sg.run, "inputs", {"x": object()}, TypeError),
        (sg.verify, "tolerance", "small", TypeError),
        (sg.verify, "tolerance", -1, sg.UsageError),
        (sg.verify, "seed", -1, sg.UsageError),
        (sg.verify, "faults", True, TypeError),
    ],
)
def test_a_bad_argument_is_named(job, keyword, value, error):
    with pytest.raises(error, match=rf"^{keyword}\S* takes "):
        job("m.onnx", MATMUL, **{keyword: value})


@pytest.mark.parametrize(
    ("hook", "answer", "name"),
    [
        ("limits", sg.Limits(max_nodes="few"), "max_nodes"),
        ("limits", sg.Limits(no_ops=[1]), "no_ops"),
        ("limits", sg.Limits(boundary_types=1), "boundary_types"),
        ("limits", sg.Limits(gain=1), "gain"),
        ("grouping", sg.Grouping(patterns=["Relu"]), "patterns"),
        ("grouping", sg.Grouping(patterns=[sg.Pattern("p", ["Relu"])]), "steps"),
        ("grouping", sg.Grouping(units=["quantized"]), "units"),
        ("review", sg.Trim(["a"], "why"), "nodes"),
        ("review", sg.Adjust({"a": 1}), "attributes"),
        ("create_subgraph_node", sg.FusedNode(attributes=[1]), "attributes"),
    ],
)
def test_a_bad_field_of_an_answer_is_named(hook, answer, name):
    backend = type("Npu", (sg.SubgraphProperty,), {"supports": lambda *_: True, hook: lambda *_: answer})
    with pytest.raises(TypeError, match=rf"`{name}` of \w+ takes "):
        sg.partition("m.onnx", backend)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sg.split("m.onnx", folder="out", stages=0), "stages takes a whole number from 1"),
        (lambda: sg.split("m.onnx", folder="out", max_bytes="2GB"), "max_bytes takes a whole number"),
        (lambda: sg.Ops(["MatMul"]), "Ops takes one str for each operator"),
        (lambda: sg.partition("m.onnx", MATMUL).save(None), "path takes a path"),
        (lambda: sg.explain("m.onnx", MATMUL).story(1), "node takes a str"),
    ],
)
def test_other_bad_values_are_named(call, words):
    with pytest.raises((TypeError, sg.UsageError), match=words):
        call()
