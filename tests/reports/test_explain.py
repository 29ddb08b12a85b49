"""`explain` and `partition --report`: advice, reasons, one node's story, JSON and DOT."""

import json
import subprocess

import onnx
import pytest

from tests.support import models

BOTH = ["--backend", "npu.json", "--backend", "dsp.toml"]

pytestmark = pytest.mark.usefixtures("examples")


@pytest.fixture
def explain(subgraft):
    return lambda *flags, model="residual.onnx", status=0: subgraft("explain", model, *flags, status=status)


def test_advice_holds_when_it_is_followed_and_every_host_node_has_a_reason(subgraft, explain, network):
    ops = ["Conv", "MatMul", "Add", "Mul"]
    report = json.loads(explain("--ops", ",".join(ops), "--json", model=network).stdout)

    def partitions(ops, *flags):
        summary = subgraft("partition", network, "--ops", ",".join(ops), *flags, "-o", "out.onnx").stdout
        return int(summary.split()[1])

    assert report["advice"] and partitions(ops) == len(report["partitions"])
    for advice in report["advice"]:
        assert partitions(ops + advice["support"]) == advice["partitions"] < len(report["partitions"])
    assert partitions(ops, "--bridge") == report["bridged_partitions"]
    host = [index for index, node in enumerate(report["nodes"]) if node["partition"] is None]
    assert host == sorted(index for group in report["host_groups"] for index in group["nodes"])
    assert all(report["nodes"][index]["refusals"][0]["reason"] for index in host)


def test_a_large_model_fits_one_screen(explain):
    ops = [f"Op{n % 40}{'x' * 200}" for n in range(400)]
    steps = " ".join(f"r{n} = Relu(v{n}) v{n + 1} = my.{op}(r{n})" for n, op in enumerate(ops))
    onnx.save(models.from_text(f"g (float[4] v0) => (float[4] v400) {{ {steps} }}", {"my": 1}), "m.onnx")
    flags = [*BOTH, "--backend", "coreml", "--backend", "nnapi", "--ops", "Abs"]
    lines = explain(*flags, model="m.onnx").stdout.splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 110
    assert {"On the host: 400 nodes in 40 groups", "Advice"} <= set(lines)


def test_a_story_has_every_backend_and_is_found_by_a_result_too(explain):
    story = explain(*BOTH, "--node", "join").stdout
    assert "runs in dsp#1\n  npu: the operator is not supported\n" in story and "dsp: takes it" in story
    assert explain(*BOTH, "--node", "sum").stdout == story
    assert "dsp: is not asked" in explain(*BOTH, "--node", "stem_relu").stdout
    assert "is a constant" in explain(*BOTH, "--node", "bias").stdout


@pytest.mark.parametrize("typed", ["stme_norm", "STEM_NORM", "norm", " stem_norm"])
def test_a_mistyped_node_gets_a_suggestion(explain, tmp_path, typed):
    assert "did you mean `stem_norm`" in explain(*BOTH, "--node", typed, "--dot", "g.dot", status=2).stderr
    assert not (tmp_path / "g.dot").exists()


def test_a_node_that_bridging_replaced_has_a_story(explain):
    graph = "g (float[4] x) => (float[4] y) { a = Relu(x) [flip] b = Neg(a) y = Relu(b) }"
    onnx.save(models.from_text(graph), "m.onnx")
    assert "2 partitions become 1 with --bridge" in explain("--ops", "Relu,Mul", model="m.onnx").stdout
    story = explain("--ops", "Relu,Mul", "--bridge", "--node", "flip", model="m.onnx").stdout
    assert story.startswith("`flip` (Neg) is replaced: bridging lowered") and "(Mul) runs in ops#0" in story


BRANCHES = """g (float[4] x, bool c) => (float[4] y) {
    a = Relu(x)
    [outer] b = If(c) <
        then_branch = t () => (float[4] p) { p = If(c) <
            then_branch = u () => (float[4] q) { [deep] flipped = Neg(a) q = Abs(flipped) },
            else_branch = v () => (float[4] r) { r = Abs(a) }> },
        else_branch = e () => (float[4] s) { s = Relu(a) }>
    y = Relu(b) }"""


def test_a_node_in_control_flow_that_is_taken_whole_has_a_story(explain):
    onnx.save(models.from_text(BRANCHES), "m.onnx")
    flags = ["--ops", "Relu,Neg,Abs,If", "--node"]
    for name in "deep", "flipped", "s":
        assert explain(*flags, name, model="m.onnx").stdout.splitlines()[:2] == [
            f"`{name}` is in a body of `outer` (If), which is taken whole",
            "`outer` (If) runs in ops#0",
        ]
    assert "did you mean `deep`" in explain(*flags, "deap", model="m.onnx", status=2).stderr


def test_the_proof_accounts_for_partitions_in_bodies(explain):
    onnx.save(models.from_text(BRANCHES), "m.onnx")
    text = explain("--ops", "Relu", model="m.onnx").stdout
    assert "with no rewrites; bodies need 1\n  one path leaves it 1 time" in text


def test_partition_writes_the_same_report_and_the_same_model(subgraft, explain, tmp_path):
    subgraft("partition", "residual.onnx", *BOTH, "-o", "with.onnx", "--report", "r.json")
    subgraft("partition", "residual.onnx", *BOTH, "-o", "without.onnx")
    assert (tmp_path / "r.json").read_text() == explain(*BOTH, "--json", "--dot", "g.dot").stdout
    assert (tmp_path / "with.onnx").read_bytes() == (tmp_path / "without.onnx").read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "explain m.onnx --html ./m.onnx",
        "explain link.onnx --dot m.onnx",
        "explain m.onnx --dot m.data",
        "explain m.onnx --dot npu.json",
        "explain m.onnx --dot same --html ./same",
        "partition m.onnx -o out.onnx --report m.onnx",
        "partition m.onnx -o dsp.toml",
        "partition m.onnx -o out.onnx --report npu.json",
        "partition m.onnx -o out.onnx --report ./out.onnx",
    ],
)
def test_a_report_replaces_no_file_of_the_job(subgraft, tmp_path, line):
    onnx.save(onnx.load("residual.onnx"), "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "link.onnx").symlink_to("m.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "would replace" in subgraft(*line.split(), *BOTH, status=2).stderr
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def drawn_by_graphviz(path):
    return json.loads(subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True).stdout)


def texts(item):
    return [step["text"] for step in item["_ldraw_"] if "text" in step]


def test_dot_has_a_cluster_for_each_partition(explain):
    report = json.loads(explain("--backend", "npu.json", "--json", "--dot", "g.dot").stdout)
    graph = drawn_by_graphviz("g.dot")
    items = graph["objects"]
    clusters = {texts(c)[0]: {texts(items[n])[1] for n in c["nodes"]} for c in items if "nodes" in c}
    names = [node["name"] for node in report["nodes"]]
    assert clusters == {part["name"]: {names[n] for n in part["nodes"]} for part in report["partitions"]}
    assert len(graph["edges"]) == 10


def test_names_stay_text(explain):
    printable, active = '"]; a -> b \\N &lt; <b>é\\', "\x1b[2J\x9b\n\u202e"
    model = onnx.load("residual.onnx")
    model.graph.node[1].name = name = printable + active
    onnx.save(model, "m.onnx")
    for flags in ([], ["--node", name], ["--json", "--dot", "g.dot"]):
        printed = explain("--backend", "npu.json", *flags, model="m.onnx").stdout
        assert printed.replace("\n", "").isprintable() and "<b>é\\" in printed.replace("\\u003c", "<")
    assert json.loads(printed)["nodes"][1]["name"] == name
    drawn = [text for item in drawn_by_graphviz("g.dot")["objects"] for text in texts(item)]
    assert printable + r"\u{1b}[2J\u{9b}\n\u{202e}" in drawn


def test_a_node_that_a_rewrite_absorbs_has_a_story(subgraft, examples):
    options = ["residual.onnx", "--backend", "npu.json", "--bridge"]
    assert "`stem_conv` (Conv) went with it" in subgraft("explain", *options, "--node", "stem_conv").stdout
