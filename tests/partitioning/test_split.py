"""`subgraft split`: its stages, chained in ONNX Runtime, and what it does to its folder."""

import json
import shutil
import zlib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support import ROOT, judge, models
from tests.support.cases import CASES
from tests.support.models import CAPABILITIES, all_feeds
from tests.support.stages import judge_split, manifest_of

RESIDUAL = ROOT / "examples/residual.onnx"
IMAGE = {"image": np.random.default_rng(0).standard_normal((2, 3, 16, 16), np.float32)}
X = {"x": np.float32([1, -2, 3, -4])}


@pytest.fixture
def split(subgraft, tmp_path):
    """Splits a small model, judges the result on each of its feeds, and returns the stages."""

    def split(model, *flags, feeds=None, **saving):
        onnx.save(model, tmp_path / "in.onnx", **saving)
        subgraft("split", tmp_path / "in.onnx", *flags, "-o", tmp_path / "out")
        for given in [feeds] if feeds else all_feeds(model.graph):
            stages = judge_split(tmp_path / "in.onnx", tmp_path / "out", given)
        assert listing(tmp_path / "out") == listed(tmp_path / "out")
        return stages

    return split


def listing(folder):
    return {path.name for path in folder.iterdir()}


def listed(folder):
    return {"manifest.json", *manifest_of(folder)["files"]}


def operators(stages):
    return [[node.op_type for node in stage.graph.node] for stage in stages]


@pytest.mark.parametrize("name", CASES)
def test_case(split, name):
    case = CASES[name]
    model = models.from_text(case["graph"])
    stages = operators(split(model, "--ops", ",".join(case["ops"])))
    nodes = sum(op != "Constant" for ops in stages for op in ops)
    assert len(split(model, "--stages", nodes)) == nodes


@pytest.mark.parametrize(
    "flags", [["--ops", ",".join(CAPABILITIES["wide"])], ["--stages", 4]], ids=["ops", "4"]
)
def test_network(subgraft, network, flags, tmp_path):
    subgraft("split", network, *flags, "-o", tmp_path)
    stages = judge_split(network, tmp_path, models.inputs_of(network))
    assert flags[0] == "--ops" or len(stages) == 4
    shutil.rmtree(tmp_path)


def test_the_manifest_names_each_stage_s_backend(subgraft, tmp_path):
    subgraft("split", RESIDUAL, "--ops", "Conv,Relu", "-o", "stages", cwd=tmp_path)
    backends = [stage["backend"] for stage in manifest_of(tmp_path / "stages")["stages"]]
    assert backends == ["ops", None, "ops", None, "ops"]


@pytest.mark.parametrize("flags", [["--ops", "Add"], ["--stages", 1]])
@pytest.mark.parametrize("body", ["y = Add(x, w)", "y = Constant<value = float[4] {5, 6, 7, 8}>()"])
def test_outputs_that_no_node_computes(split, flags, body):
    text = """g (float[4] x, float[4] w) => (float[4] y, float[4] c, float[4] x, float[4] w, float[4] c)
        <float[4] w = {1, 2, 3, 4}, float[4] c = {4, 3, 2, 1}>"""
    split(models.from_text(f"{text} {{ {body} }}"), *flags)


def test_generated_names_agree_across_stages(split, tmp_path):
    """Each stage gets copies of the one DequantizeLinear, and each Neg becomes a Mul with a new constant."""
    text = """g (float[4] x) => (float[4] y) <float s = {0.5}> {
        q = QuantizeLinear(x, s) d = DequantizeLinear(q, s)
        a = Relu(d) qa = QuantizeLinear(a, s) da = DequantizeLinear(qa, s) e = Erf(da)
        b = Add(d, da) qb = QuantizeLinear(b, s) db = DequantizeLinear(qb, s)
        m = Mul(e, db) n = Neg(m) k = Mul(n, n) t = Sub(k, m) y = Mul(t, d) }"""
    ops = ["QuantizeLinear", "DequantizeLinear", "Relu", "Add", "Mul"]
    (tmp_path / "npu.json").write_text(json.dumps({"name": "n.p.u", "ops": ops, "units": ["quantized"]}))
    flags = ["--backend", tmp_path / "npu.json", "--bridge"]
    found = [op for ops in operators(split(models.from_text(text), *flags)) for op in ops]
    assert found.count("DequantizeLinear") > 3 and "Neg" not in found


def test_a_stage_has_only_the_functions_that_it_calls(split):
    header = '<domain: "my", opset_import: ["" : 20, "my" : 1]>'
    text = f"""g (float[4] x) => (float[4] y) {{ a = my.Outer(x) b = Relu(a) y = my.Other(b) }}
        {header} Inner (p) => (q) {{ q = Neg(p) }}
        {header} Other (p) => (q) {{ q = Sin(p) }}
        {header} Outer (p) => (q) {{ q = my.Inner(p) }}"""
    stages = split(models.from_text(text, {"my": 1}), "--ops", "Relu")
    assert [[f.name for f in stage.functions] for stage in stages] == [["Inner", "Outer"], [], ["Other"]]


def test_an_unknown_rank_comes_from_the_file_or_stays_open(split, subgraft, tmp_path):
    model = models.from_text("g (float[n] x) => (float[n] y) { a = Squeeze(x) y = Relu(a) }")
    onnx.save(model, tmp_path / "vague.onnx")
    assert (
        "rank for `a`" in subgraft("split", "vague.onnx", "--ops", "Relu", "-o", "out", cwd=tmp_path).stdout
    )
    for x, expected in ([[-1, 2], [0, 2]], [[3], 3]):
        (a,) = judge.run(tmp_path / "out/stage_0_host.onnx", {"x": np.float32(x)})
        assert judge.run(tmp_path / "out/stage_1_ops.onnx", {"a": a})[0].tolist() == expected
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, [99]))
    split(model, "--ops", "Relu", feeds=X)


def test_an_unknown_element_type_is_an_error(subgraft, tmp_path):
    graph = "g (float[n] x) => (float[n] y) { a = my.Mystery(x) y = Relu(a) }"
    onnx.save(models.from_text(graph, {"my": 1}), tmp_path / "vague.onnx")
    failed = subgraft("split", "vague.onnx", "--ops", "Relu", "-o", "out", cwd=tmp_path, status=1)
    assert "`a`" in failed.stderr and "value_info" in failed.stderr


def test_sequences_cross_and_maps_are_declared(split):
    text = """g (float[1, 2] x) => (seq(map(int64, float)) y) {
        s = SequenceConstruct(x, x) c = ConcatFromSequence<axis = 0>(s)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(c) }"""
    model = models.from_text(text, {"ai.onnx.ml": 3})
    model.graph.output[0].type.sequence_type.elem_type.map_type.value_type.tensor_type.ClearField("shape")
    assert len(split(model, "--ops", "ConcatFromSequence")) == 3


def layers(count):
    """Each layer has a 16 KiB weight, and all weights are transposed before the first layer runs."""
    prepare = " ".join(f"t{n} = Transpose(w{n})" for n in range(count))
    run = " ".join(f"m{n} = MatMul(v{n}, t{n}) v{n + 1} = Relu(m{n})" for n in range(count))
    model = models.from_text(f"g (float[1, 64] v0) => (float[1, 64] v{count}) {{ {prepare} {run} }}")
    weights = np.random.default_rng(0).standard_normal((count, 64, 64), np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(w, f"w{n}") for n, w in enumerate(weights))
    return model


def test_each_stage_has_its_own_external_data(split, tmp_path):
    stages = split(layers(6), "--max-bytes", "40KB", save_as_external_data=True, location="weights")
    assert [(len(stage.graph.initializer), len(stage.graph.input)) for stage in stages] == [(2, 1)] * 3
    assert [path.stat().st_size for path in (tmp_path / "out").glob("*.data")] == [2 * 16384] * 3


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "--stages"),
        (["--stages", 2, "--ops", "Conv"], 2, "cannot be used with"),
        (["--stages", 0], 2, "--stages"),
        (["--max-bytes", "much"], 2, "--max-bytes"),
        (["--stages", 9], 1, "only 8 nodes"),
        (["--max-bytes", "1KB"], 1, "`main_conv` (Conv) alone has 2304 bytes"),
    ],
)
def test_an_impossible_request_writes_nothing(subgraft, tmp_path, flags, status, message):
    assert message in subgraft("split", RESIDUAL, *flags, "-o", tmp_path / "out", status=status).stderr
    assert not listing(tmp_path)


def test_an_earlier_split_is_replaced_and_all_else_stays(subgraft, tmp_path):
    folder = tmp_path / "out"
    subgraft("split", RESIDUAL, "--stages", 5, "-o", folder)
    edited = (folder / "stage_1.onnx").read_bytes()[::-1]
    theirs = {"stage_1.onnx": edited, "stage_9.onnx": b"a", "notes.txt": b"b", "../stage_7.onnx": b"c"}
    manifest = manifest_of(folder)
    for name, contents in theirs.items():
        (folder / name).write_bytes(contents)
        manifest["stages"].append({**manifest["stages"][0], "file": name})
        if not name.startswith("stage"):
            manifest["files"][name] = {"bytes": len(contents), "crc32": zlib.crc32(contents)}
    (folder / "manifest.json").write_text(json.dumps(manifest))

    assert "stage_1.onnx and 1 more" in subgraft("split", RESIDUAL, "--stages", 2, "-o", folder).stdout
    judge_split(RESIDUAL, folder, IMAGE)
    assert {name: (folder / name).read_bytes() for name in theirs} == theirs
    assert listing(folder) - listed(folder) == {"stage_1.onnx", "stage_9.onnx", "notes.txt"}


def test_a_manifest_of_something_else_is_refused(subgraft, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    assert (
        "not that of a split" in subgraft("split", RESIDUAL, "--stages", 2, "-o", tmp_path, status=1).stderr
    )
    assert listing(tmp_path) == {"manifest.json"} and manifest_of(tmp_path) == {"name": "my app"}


def test_the_model_may_lie_in_the_folder_and_be_an_earlier_stage(subgraft, tmp_path):
    onnx.save(layers(4), tmp_path / "in.onnx", save_as_external_data=True, location="weights")
    for model in (tmp_path / "in.onnx", tmp_path / "stage_0.onnx"):
        subgraft("split", model, "--stages", 2, "-o", tmp_path)
        judge_split(model, tmp_path, {"v0": np.ones((1, 64), np.float32)})
    assert listing(tmp_path) - listed(tmp_path) == {"in.onnx", "weights", "stage_0.onnx", "stage_0.onnx.data"}


@pytest.mark.parametrize("moment", ["drafting", "removing", "moving"])
def test_what_a_kill_leaves_is_cleared(subgraft, tmp_path, moment):
    folder, drafts = tmp_path / "out", tmp_path / "out/.subgraft-split"
    subgraft("split", RESIDUAL, "--ops", "Conv", "-o", folder)
    subgraft("split", RESIDUAL, "--stages", 6, "-o", drafts)
    if moment != "drafting":
        (folder / "manifest.json").rename(drafts / "old.json")
    if moment == "moving":
        for path in folder.glob("*.onnx"):
            path.unlink()
        (drafts / "stage_5.onnx").rename(folder / "stage_5.onnx")
    subgraft("split", RESIDUAL, "--stages", 2, "-o", folder)
    assert listing(folder) == {"manifest.json", "stage_0.onnx", "stage_1.onnx"}


def test_a_stage_keeps_the_value_info_that_may_be_true(split):
    model = models.from_text("""g (float[4] x) => (float[4] y) <float[4] a, float[4] b, float[2, 2] c> {
        a = Neg(x) b = Abs(a) c = Sin(b) y = Cos(c) }""")
    stages = split(model, "--ops", "Neg,Abs", feeds=X)
    assert [stage.graph.value_info[:] for stage in stages] == [model.graph.value_info[:1], []]


def test_a_stage_has_the_ir_version_of_its_ports(subgraft, tmp_path):
    model = models.from_text("g (float[4] x) => (float[4] y) { a = Cast<to = 17>(x) y = Cast<to = 1>(a) }")
    model.ir_version = 8
    onnx.save(model, tmp_path / "in.onnx")
    subgraft("split", tmp_path / "in.onnx", "--stages", 2, "-o", tmp_path / "out")
    stages = [onnx.load(path) for path in (tmp_path / "out").glob("*.onnx")]
    assert [stage.ir_version for stage in stages] == [9, 9]
