"""External data, links, and files that cannot be read or written."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.external_data_helper import set_external_data

from tests.support.judge import run

FEEDS = {"x": np.array([-1, 2, -3, 4], np.float32), "c": np.array(True)}
HEADER = '<ir_version: 10, opset_import: ["": 20, "local": 1]>'
TENSORS_EVERYWHERE = """
g (float[4] x, bool c) => (float[4] y) <float[4] w = {1, 2, 3, 4}> {
    k = Constant <value = float[4] {5, 6, 7, 8}> ()
    a = Mul(x, w) b = Add(a, k) f = local.F(b)
    y = If(c) <then_branch = t () => (float[4] p) <float[4] v = {9, 8, 7, 6}> { p = Mul(f, v) },
               else_branch = e () => (float[4] q) { q = Neg(f) }>
}
<domain: "local", opset_import: ["": 20]>
F (p) => (q) { k = Constant <value = float[4] {2, 3, 5, 7}> () q = Sub(p, k) }
"""
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1234\n"


def tensors(message):
    if isinstance(message, onnx.TensorProto):
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from tensors(child)


def save(model, path, location="weights.bin"):
    """Save with every tensor in the file `location`."""
    data = b""
    for tensor in tensors(model):
        raw = numpy_helper.to_array(tensor).tobytes()
        tensor.ClearField("float_data")
        tensor.raw_data = raw
        set_external_data(tensor, location, len(data), len(raw))
        tensor.ClearField("raw_data")
        data += raw
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    (path.parent / location).write_bytes(data)
    path.write_bytes(model.SerializeToString())
    return path


def example():
    return onnx.parser.parse_model(HEADER + TENSORS_EVERYWHERE)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model(tmp_path):
    return save(example(), tmp_path / "in" / "m.onnx")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "o.onnx"


@pytest.fixture
def partition(subgraft):
    def check(model, out, ops="Mul,Add", flags=()):
        subgraft("partition", model, "--ops", ops, "-o", out, *flags)
        require_working(out)

    return check


def require_working(path):
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_equal(run(path, FEEDS), [[18, 56, -49, 102]])


@pytest.fixture
def refuses(subgraft, tmp_path, out):
    def check(model, cause, out=out):
        before = contents(tmp_path)
        message = subgraft("partition", model, "--ops", "Mul", "-o", out, status=1).stderr
        assert cause in message
        assert contents(tmp_path) == before

    return check


@pytest.mark.parametrize("ops", ["Conv", "Mul,Add", "Mul,Add,If,Neg,local:F"])
def test_the_output_stands_alone_in_another_directory(partition, model, out, ops):
    partition(model, out, ops)
    shutil.rmtree(model.parent)
    require_working(out)
    assert sorted(path.name for path in out.parent.iterdir()) == ["o.onnx", "o.onnx.data"]


@pytest.mark.parametrize("name", ["m.onnx", "other.onnx"])
@pytest.mark.parametrize("location", ["m.onnx.data", "sub/weights.bin"])
def test_the_same_directory_shares_the_data_on_request(partition, tmp_path, name, location):
    model = save(example(), tmp_path / "m.onnx", location)
    before = contents(tmp_path)
    partition(model, tmp_path / name, flags=["--share-data"])
    assert contents(tmp_path).keys() == {*before, tmp_path / name}
    require_working(model)


def test_other_data_files_are_kept(partition, model, out):
    out.with_name("o.onnx.data").write_bytes(b"another model's")
    partition(model, out)
    partition(model, out)
    assert sorted(path.name for path in out.parent.iterdir()) == ["o.onnx", "o.onnx.1.data", "o.onnx.data"]
    assert out.with_name("o.onnx.data").read_bytes() == b"another model's"


def test_data_moves_with_records_that_the_graph_does_not_model(subgraft, tmp_path, out):
    original = example()
    original.training_info.add().initialization.initializer.append(original.graph.initializer[0])
    sparse = original.graph.sparse_initializer.add(dims=[9])
    sparse.values.CopyFrom(numpy_helper.from_array(np.float32([3, 1]), "sparse"))
    sparse.indices.CopyFrom(numpy_helper.from_array(np.int64([0, 8])))
    original.graph.node[3].attribute.append(onnx.helper.make_attribute("list", [sparse.values]))
    expected = [numpy_helper.to_array(tensor) for tensor in tensors(original)]
    subgraft("partition", save(original, tmp_path / "m.onnx"), "--ops", "Conv", "-o", out)
    written = tensors(onnx.load(out, load_external_data=False))
    np.testing.assert_equal([numpy_helper.to_array(tensor, str(out.parent)) for tensor in written], expected)


@pytest.mark.parametrize("target", ["out/o.onnx", "snapshots/main/o.onnx", "snapshots/main/m.onnx"])
def test_a_hugging_face_cache(partition, model, out, tmp_path, target):
    blobs, snapshot = model.parent.rename(tmp_path / "blobs"), tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    for name, blob in [("m.onnx", "1a"), ("weights.bin", "2b")]:
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    before = contents(blobs)
    partition(snapshot / "m.onnx", tmp_path / target)
    assert contents(blobs) == before


def test_bare_file_names(subgraft, model):
    subgraft("partition", "m.onnx", "--ops", "Mul", "-o", "o.onnx", cwd=model.parent)
    require_working(model.with_name("o.onnx"))


def test_files_get_ordinary_permissions_or_keep_theirs(subgraft, model, out):
    subgraft("partition", model, "--ops", "Mul", "-o", out, umask=0o022)
    assert [path.stat().st_mode & 0o777 for path in out.parent.iterdir()] == [0o644, 0o644]
    out.chmod(0o600)
    subgraft("partition", model, "--ops", "Mul", "-o", out, umask=0o022)
    assert out.stat().st_mode & 0o777 == 0o600


def test_bad_external_data(refuses, model, tmp_path):
    data = model.with_name("weights.bin")
    data.write_bytes(data.read_bytes()[:-1])
    refuses(model, "too short")
    data.write_bytes(LFS_POINTER)
    refuses(model, "Git LFS")
    data.rename(tmp_path / "elsewhere")
    refuses(model, "missing")
    data.symlink_to(tmp_path / "elsewhere")
    refuses(model, "outside the model's directory")
    for location in ["../elsewhere", str(tmp_path / "elsewhere")]:
        escaping = onnx.load(model, load_external_data=False)
        escaping.graph.initializer[0].external_data[0].value = location
        model.write_bytes(escaping.SerializeToString())
        refuses(model, "outside the model's directory")


def test_bad_outputs(refuses, model, out):
    refuses(model, "holds the model's external data", model.with_name("weights.bin"))
    refuses(model, "cannot write", out.parent / "absent" / "o.onnx")
    refuses(model, "directory", out.parent)
    out.write_bytes(b"precious")
    out.chmod(0o444)
    refuses(model, "read-only")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
        (b"PK\x03\x04\x00\x00", "not an ONNX model"),
        (example().SerializeToString()[:200], "truncated"),
        (example().graph.initializer[0].SerializeToString(), "not an ONNX model"),
    ],
    ids=["empty", "pointer", "page", "archive", "truncated", "tensor"],
)
def test_files_that_are_not_models(refuses, model, data, cause):
    model.write_bytes(data)
    refuses(model, cause)


def test_a_model_cut_off_after_its_graph(refuses, model):
    cut = example()
    del cut.opset_import[:], cut.functions[:]
    model.write_bytes(cut.SerializeToString())
    refuses(model, "truncated")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Neg(y) y = Neg(a)", "cycle"),
        ("y = Neg(ghost)", "`ghost` is never defined"),
        ("y = Neg(x) y = Abs(x)", "defined twice"),
        ("y = If(x) <then_branch = t () => (float[4] p) { p = Neg(ghost) }>", "`ghost` is never defined"),
    ],
)
def test_malformed_graphs(refuses, model, nodes, cause):
    onnx.save(onnx.parser.parse_model(f"{HEADER} g (float[4] x) => (float[4] y) {{ {nodes} }}"), model)
    refuses(model, cause)


@pytest.mark.parametrize(("imported", "op"), [("ai.onnx.ml", "Softmax"), ("", "ai.onnx.ml.Binarizer")])
def test_a_standard_domain_without_a_version(refuses, model, imported, op):
    text = f'<ir_version: 10, opset_import: ["{imported}": 3]> g (float x) => (float y) {{ y = {op}(x) }}'
    onnx.save(onnx.parser.parse_model(text), model)
    refuses(model, "imports no version")
