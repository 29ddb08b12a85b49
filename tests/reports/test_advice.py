"""Advice names causes, helps with dynamic shapes, and holds when it is followed."""

import json
import random
import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import models, qnn
from tests.support.browser import launch

pytestmark = pytest.mark.usefixtures("examples")

WINDOWS = """g (float[2, 8, 8, 4] x) => (float[2, 16, 16] y)
    <int64[6] six = {2, 2, 4, 2, 4, 4}, int64[3] three = {2, 16, 16}, int64[3] flat = {2, 64, 4}> {
    a = Tanh(x) ["window"] r = Reshape(a, six) ["swap"] t = Transpose<perm = [0, 1, 3, 2, 4, 5]>(r)
    ["merge"] u = Reshape(t, flat) b = Tanh(u) c = Transpose<perm = [0, 2, 1]>(b) d = Reshape(c, three)
    y = Tanh(d) }"""
SELECTION = """g (float[n] x) => (float[?] y) <float zero = {0}> {
    a = Relu(x) m = Greater(a, zero) ["pick"] k = Compress(a, m) b = Relu(k) c = Relu(b) y = Add(b, c) }"""
STATIC = "name = 'npu'\nops = ['Relu', 'Add', 'Greater']\ndefaults.static_shape = true\n"


@pytest.fixture
def explain(subgraft):
    def explain(graph, *flags, rules=None):
        onnx.save(models.from_text(graph), "m.onnx")
        if rules:
            Path("rules.toml").write_text(rules)
            flags = ("--backend", "rules.toml", *flags)
        return subgraft("explain", "m.onnx", *flags).stdout

    return explain


def test_a_preset_is_told_of_the_rank_and_not_of_operators_that_it_has(explain):
    text = explain(WINDOWS, "--backend", "coreml")
    assert "2 partitions become 1 if coreml took rank 6 in Reshape and Transpose" in text
    assert "\n  1 rank 6, in Reshape and Transpose\n" in text
    assert "provably minimal for coreml's rules, with no rewrites" in text
    assert "assume" not in text and "Shapes" not in text


def test_a_provider_has_its_cause_inferred(explain):
    # The provider knows the bare pattern, and takes it whole.
    text = explain(WINDOWS.replace("u = Reshape(t,", "s = Tanh(t) u = Reshape(s,"), *qnn.FLAGS)
    assert "if qnn took rank 6 in Reshape, Tanh and Transpose" in text and "rank 6 (inferred)" in text


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (lambda node: False, "rank 6"),
        (
            lambda node: sg.Refuse(f"`{node.name}` has too many axes"),
            'what it refuses as "… has too many axes"',
        ),
    ],
)
def test_a_python_backend_has_causes(refusal, cause):
    class Npu(sg.SubgraphProperty):
        def supports(self, node):
            return all(len(value.shape) < 6 for value in [*node.inputs, *node.outputs]) or refusal(node)

    (advice,) = sg.explain(models.from_text(WINDOWS), Npu).data["remedies"]
    assert (advice["causes"], advice["support"], advice["partitions"]) == (
        [cause],
        ["Reshape", "Transpose"],
        1,
    )


STEPS = {
    "Relu": "Relu({})",
    "Neg": "Neg({})",
    "Softmax": "Softmax<axis = 0>({})",
}
SOFTMAX = "Softmax where attribute `axis` is 0"


def random_chain(seed):
    """Steps that each may fail on the operator, an attribute, the rank and the element type at once."""
    choose, lines, is_deep = random.Random(seed).choice, [], False
    for n in range(24):
        step = choose([*STEPS.values(), "Relu({})", "Cast<to = 1>({})", "Cast<to = 11>({})", "rank"])
        if step == "rank":
            step, is_deep = ("Squeeze({}, front)" if is_deep else "Unsqueeze({}, front)"), not is_deep
        lines.append(f"v{n + 1} = {step.format(f'v{n}')}")
    return f"g (float[4] v0) => (v24) <int64[1] front = {{0}}> {{ {' '.join(lines)} }}"


def rules_without(causes):
    ops = {"Relu": {}, "Cast": {}, "Squeeze": {}, "Unsqueeze": {}}
    ops["Softmax"] = {"attributes": {"axis": {"one_of": [-1, 0] if SOFTMAX in causes else [-1]}}}
    ops |= {"Neg": {}} if "Neg" in causes else {}
    types = ["f32", "f64"] if "f64" in causes else ["f32"]
    defaults = {"types": types, "rank": {"max": 2 if "rank 2" in causes else 1}}
    Path("rules.json").write_text(json.dumps({"name": "npu", "ops": ops, "defaults": defaults}))
    return ["--backend", "rules.json", "--json"]


def test_each_forecast_is_what_the_changed_file_gives(explain):
    advised = set()
    for seed in range(6):
        graph = random_chain(seed)
        report = json.loads(explain(graph, *rules_without([])))
        for advice in report["remedies"]:
            changed = json.loads(explain(graph, *rules_without(advice["causes"])))
            assert len(changed["partitions"]) == advice["partitions"], (seed, advice)
            advised.update(advice["causes"])
        # In a chain, the breaks are the stretches of host nodes between two partitions.
        steps = [part["step"] for part in report["partitions"]]
        gaps = [
            set(it["nodes"]) for it in report["host_stretches"] if steps and steps[0] < it["step"] < steps[-1]
        ]
        for cause in report["causes"]:
            assert cause["breaks"] == sum(not gap.isdisjoint(cause["nodes"]) for gap in gaps), (seed, cause)
    assert advised == {"Neg", "f64", "rank 2", SOFTMAX}


def test_the_advice_on_operators_holds_for_a_backend_that_takes_them_in_every_case(explain):
    def report(graph, support):
        ops = {op: {"outputs": {"types": ["f32"]}} for op in ("Relu", "Cast", "Squeeze", "Unsqueeze")}
        ops["Softmax"] = {"attributes": {"axis": {"one_of": [-1]}}}
        Path("rules.json").write_text(json.dumps({"name": "npu", "ops": ops | {op: {} for op in support}}))
        return json.loads(explain(graph, "--backend", "rules.json", "--json"))

    advised = set()
    for graph in map(random_chain, range(4)):
        for advice in report(graph, [])["advice"]:
            assert len(report(graph, advice["support"])["partitions"]) == advice["partitions"]
            advised.update(advice["support"])
    assert advised >= {"Neg", "Softmax", "Relu"}


def flags_in(text):
    return [shlex.split(line) for line in text.splitlines() if line.startswith("    --")]


def test_the_flags_for_static_shapes_give_what_is_forecast(subgraft, explain):
    graph = 'g (float[n, "two words"] x) => (y) { a = Relu(x) b = Neg(a) y = Relu(b) }'
    text = explain(graph, rules=STATIC)
    (flags,) = flags_in(text)
    assert flags == ["--dim", "n=1", "--dim", "two words=128", "--fix-dims"]
    assert "that gives 2 partitions, with 66.6% of the arithmetic" in text
    fixed = explain(graph, *flags, rules=STATIC)
    assert "66.6% of the arithmetic, in 2 partitions" in fixed and "assume" not in fixed


def test_an_axis_with_no_name_needs_inputs(explain):
    graph = "g (float[?] x) => (y) { y = Relu(x) }"
    text = explain(graph, rules=STATIC)
    (flags,) = flags_in(text)
    assert flags == ["--inputs", "IN.npz", "--fix-dims"]
    assert "$0 is a length with no name in the input `x`" in text
    assert "--dim" not in text and "--bridge" not in text
    np.savez("IN.npz", x=np.zeros(3, np.float32))
    assert "takes 1 of 1 node" in explain(graph, *flags, rules=STATIC)


def test_no_cut_is_offered_at_a_value_of_unknown_rank(explain):
    text = explain('g (float[4] x) => (y) { ["odd"] a = Mystery(x) y = Relu(a) }', rules=STATIC)
    assert "the first shape that cannot be inferred comes from `odd`" in text and not flags_in(text)


def test_the_cut_gives_a_stage_that_can_be_static(subgraft, explain):
    text = explain(SELECTION, rules=STATIC)
    assert "the first shape that depends on data comes from `pick` (Compress)" in text
    _, cut = flags_in(text)
    said = subgraft("split", "m.onnx", *cut, "-o", "stages")
    (axis,) = re.findall(r"`k` \(f32\[(\w+)\]\)", said.stdout + said.stderr)
    later = subgraft(
        "explain", "stages/stage_1.onnx", "--backend=rules.toml", f"--dim={axis}=9", "--fix-dims"
    )
    assert "takes 3 of 3 nodes" in later.stdout


def test_a_light_tail_gets_no_cut_and_many_symbols_get_two_notes(explain):
    graph = """g (float[256, 256] x) => (y) { a = MatMul(x, x) ["find"] p = NonZero(a) q = NonZero(p)
        r = NonZero(q) y = Relu(r) }"""
    text = explain(graph, rules=STATIC)
    assert "comes from `find` (NonZero)" in text and "comes before it" in text and not flags_in(text)
    assert text.count("note:") == 2 and "assume $0=128 and 2 more" in text
    story = explain(graph, "--node=r", rules=STATIC)
    assert "assume $1=128, $2=128" in story and story.count("is a length that") == 2


def test_a_backend_that_takes_dynamic_shapes_gets_no_advice_on_them(explain):
    assert "Shapes" not in explain(SELECTION, "--ops", "Relu,Add")


def test_assumed_lengths_are_stated_wherever_sizes_are(subgraft, explain):
    onnx.save(models.from_text(SELECTION), "m.onnx")
    runs = [
        subgraft("explain", "m.onnx", "--ops=Relu", "--dot=g.dot", "--html=g.html"),
        subgraft("explain", "m.onnx", "--ops=Relu", "--node=b"),
        subgraft("partition", "m.onnx", "--ops=Relu", "-o", "out.onnx"),
        subgraft("split", "m.onnx", "--stages=2", "-o", "stages"),
        subgraft("fit", "m.onnx", *qnn.FLAGS, "--dim=n=8", "-o", "out.onnx"),
    ]
    texts = [run.stdout + run.stderr for run in runs]
    texts += [Path("g.dot").read_text(), repr(sg.partition("m.onnx", sg.Ops("Relu")))]
    for text in texts:
        assert re.search(r"sizes and shares assume .*\$0=128", text), text
        assert "$0 is a length that is known only when `pick` runs" in text


def test_the_page_shows_causes_shapes_and_lengths(explain, tmp_path):
    explain(SELECTION, "--html=g.html", rules=STATIC)
    with launch("chromium") as page:
        page.open(tmp_path / "g.html")
        panel = page.text("#panel")
    for fact in (
        "dynamic shapes, in",
        "--dim n=1 --fix-dims",
        "--cut k",
        "assume n=1, $0=128",
        "when pick runs",
    ):
        assert fact in panel
