"""Backends that are written in Python."""

import gc
import re
from collections import Counter

import numpy as np
import onnx
import pytest

import subgraft as sg

pytestmark = [pytest.mark.usefixtures("examples"), pytest.mark.filterwarnings("ignore:ONNX Runtime stands")]

MODEL = "residual.onnx"
X = np.array([-2, 3], np.float32)


def model(nodes, inputs="float[2] x"):
    header = '<ir_version: 10, opset_import: ["" : 20]>'
    return onnx.parser.parse_model(f"{header} g ({inputs}) => (float[2] y) {{ {nodes} }}")


def backend(*ops, **hooks):
    methods = {
        name: staticmethod(hook) for name, hook in {"supports": lambda n: n.op in ops, **hooks}.items()
    }
    return type("Backend", (sg.SubgraphProperty,), methods)


def groups(*arguments, **settings):
    return [part.nodes for part in sg.partition(*arguments, **settings).partitions]


def test_views_outlive_the_job():
    graphs, nodes, parts = [], [], []
    hooks = {"pre_partition": graphs.append, "post_partition": graphs.append, "review": parts.append}
    sg.partition(MODEL, backend(supports=lambda node: nodes.append(node) or node.op == "Conv", **hooks))
    gc.collect()
    assert [len(graph.nodes) for graph in graphs] == [8, 7]
    assert set(nodes) == set(graphs[0].nodes)
    (conv,), (image, weight) = parts[0].nodes, parts[0].inputs
    assert (conv.name, conv.op, conv.opset, conv.attributes) == ("stem_conv", "Conv", 20, {"pads": [1] * 4})
    assert (image.dtype, image.shape, image.readers) == ("f32", ("batch", 3, 16, 16), [conv])
    stored = onnx.numpy_helper.to_array(onnx.load(MODEL).graph.initializer[0])
    np.testing.assert_array_equal(weight.constant(), stored)


def test_a_hook_reads_a_folded_constant():
    weight = np.arange(200, dtype="f4").reshape(2, 100)
    tied = model("a = MatMul(x, w) t = Transpose(w) y = MatMul(a, t)")
    tied.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    parts = []
    hooks = {
        "supports": lambda node: node.op == "MatMul" and node.inputs[1].constant() is not None,
        "review": parts.append,
    }
    result = sg.partition(tied, backend(**hooks), bridge=True).model
    np.testing.assert_array_equal(parts[-1].nodes[-1].inputs[1].constant(), weight.T)
    np.testing.assert_array_equal(sg.run(result, [], {"x": X})["y"], X @ weight @ weight.T)


def test_nodes_in_bodies():
    branches = """then_branch = t () => (float[2] a) { a = Relu(x) },
                  else_branch = e () => (float[2] b) { b = Neg(x) }"""
    branching = model(f"y = If <{branches}> (c)", "float[2] x, bool c")
    assert groups(branching, backend("If", "Relu", "Neg")) == [["y"]]
    assert groups(branching, backend("If", "Neg")) == [["b"]]


def test_a_pattern_becomes_another_operator():
    clip = backend(
        "Relu",
        "Identity",
        grouping=lambda: sg.Grouping(patterns=[sg.Pattern("p", [sg.Step("r", "Relu"), sg.Step("last")])]),
        create_subgraph_node=lambda part: sg.FusedNode("Clip", opset=20),
        connect_subgraph_inputs=lambda part: [
            *part.captures["r"].inputs,
            sg.Constant("low", np.float32(0)),
            None,
        ],
    )
    result = sg.partition(model("a = Relu(x) y = Identity(a)"), clip).model
    assert [node.op_type for node in result.graph.node] == ["Clip"]
    assert sg.run(result, [], {"x": X})["y"].tolist() == [0, 3]


def test_attributes_and_forwarded_outputs():
    attributes = {"i": 1, "f": 0.5, "s": "text", "ints": [1, 2], "floats": [1, 0.5], "texts": ["a"]}
    seen = []
    hooks = {
        "create_subgraph_node": lambda _: sg.FusedNode("x:Y", attributes=attributes),
        "post_partition": seen.append,
    }
    sg.partition(model("y = Relu(x)"), backend("Relu", **hooks))
    assert seen[0].nodes[0].attributes == attributes
    skip = backend("Identity", connect_subgraph_outputs=lambda part: {part.outputs[0]: part.inputs[0]})
    assert [n.op_type for n in sg.partition(model("a = Identity(x) y = Neg(a)"), skip).model.graph.node] == [
        "Neg"
    ]


def test_limits_and_reviews():
    chain = model("a = Elu(x) b = Elu(a) y = Elu(b)")
    assert len(groups(chain, backend("Elu", limits=lambda: sg.Limits(max_nodes=1)))) == 3
    assert groups(chain, backend("Elu", limits=lambda: sg.Limits(boundary_types=["i8"]))) == []
    assert groups(chain, backend("Elu", review=lambda _: sg.Refuse("no"))) == []
    trim = backend("Elu", review=lambda part: sg.Trim(part.nodes[2:], "long") if part.nodes[2:] else None)
    assert groups(chain, trim) == [["a", "b"]]
    adjust = backend("Elu", review=lambda part: sg.Adjust({part.nodes[0]: {"alpha": 0.5}}))
    assert sg.partition(chain, adjust).model.graph.node[0].attribute[0].f == 0.5


class Growing(sg.SubgraphSelector):
    def select(self, seed):
        return seed.op == "Neg"

    def select_input(self, member, producer):
        return True

    def select_output(self, member, reader):
        return True

    def filter(self, members):
        return members[:-1]

    def token(self):
        return 7


def test_selectors():
    parts = []
    growing = backend("Neg", "Abs", grouping=lambda: sg.Grouping(selector=Growing), review=parts.append)
    assert groups(model("a = Abs(x) b = Neg(a) y = Abs(b)"), growing) == [["a", "b"]]
    assert parts[0].token == 7


def test_lowering():
    lowering = {"Neg": "g (x) => (y) { z = Sub(x, x) y = Sub(z, x) }"}
    subtracting = backend("Abs", "Sub", lowering=lambda node: lowering.get(node.op))
    result = sg.partition(model("a = Abs(x) b = Neg(a) y = Abs(b)"), subtracting, bridge=True)
    assert [node.op_type for node in result.model.functions[0].node] == ["Abs", "Sub", "Sub", "Abs"]


def test_a_lowering_sees_an_operand_that_has_just_been_folded():
    seen = []

    def lowering(node):
        if node.op == "Expand":
            seen.append(node.inputs[1].is_constant)
            return "g (x, size) => (y) { y = Reshape(x, size) }"
        return None

    nodes = "a = Abs(x) t = Softmax(a) size = Shape(t) b = Expand(a, size) y = Abs(b)"
    result = sg.partition(model(nodes), backend("Abs", "Reshape", lowering=lowering), bridge=True)
    assert len(result.partitions) == 1 and seen[-1]


def test_a_value_from_review_serves_in_later_hooks():
    reviewed = []
    hooks = {"review": reviewed.append, "connect_subgraph_inputs": lambda _: reviewed[-1].inputs}
    assert groups(model("y = Relu(x)"), backend("Relu", **hooks)) == [["y"]]


JOBS = {
    "partition": lambda *given, **settings: sg.partition(*given, **settings)._repr_html_(),
    "explain": sg.explain,
    "split": lambda *given, **settings: sg.split(*given, folder="stages", **settings),
    "run": lambda *given, **settings: sg.run(*given, {"x": X}, **settings),
    "verify": sg.verify,
}


@pytest.mark.parametrize("bridge", [False, True])
@pytest.mark.parametrize("job", JOBS)
def test_side_effects_happen_once(job, bridge):
    asked = Counter()

    def counted(hook):
        return lambda shown: asked.update([hook]) or getattr(sg.SubgraphProperty(), hook)(shown)

    hooks = ["create_subgraph_node", "connect_subgraph_outputs", "connect_subgraph_inputs", "compile"]
    counting = backend(
        supports=lambda node: node.op != "Neg", **{hook: counted(hook) for hook in [*hooks, "post_partition"]}
    )
    JOBS[job](model("a = Relu(x) b = Neg(a) y = Relu(b)"), counting, bridge=bridge)
    if job not in ("run", "verify"):
        hooks.remove("compile")
    assert asked == {**dict.fromkeys(hooks, 1 if bridge else 2), "post_partition": 1}


def test_kernels_run_and_are_verified():
    relu = model("y = Relu(x)")
    right, wrong = (
        backend("Relu", compile=lambda _, f=f: f) for f in (lambda x: [x.clip(0)], lambda x: [-x])
    )
    assert sg.run(relu, wrong, {"x": X})["y"].tolist() == [2, -3]
    assert sg.verify(relu, right)
    found = sg.verify(relu, wrong, {"x": X}, faults=".")
    assert not found and found.wrong[0].outcome == "differs" and found.saved.is_file()


@pytest.mark.parametrize(
    "hook",
    [*filter(re.compile("(?!_|name|version|free_options|load)").match, vars(sg.SubgraphProperty)), "kernel"],
)
def test_exceptions_come_back_as_themselves(hook):
    raised, calls = KeyboardInterrupt(hook), []

    def fail(*_):
        calls.append(hook)
        raise raised

    failing = backend("Abs", **({"compile": lambda _: fail} if hook == "kernel" else {hook: fail}))
    with pytest.raises(KeyboardInterrupt) as caught:
        sg.run(model("a = Abs(x) b = Neg(a) y = Abs(b)"), failing, {"x": X}, bridge=True)
    assert caught.value is raised and calls == [hook] and caught.traceback[-1].name == "fail"


@pytest.mark.parametrize("hook", ["select", "select_input", "select_output", "filter", "token"])
def test_exceptions_in_selectors(hook):
    selector = type("Failing", (Growing,), {hook: lambda *_: 1 / 0})
    failing = backend("Neg", "Abs", grouping=lambda: sg.Grouping(selector=selector))
    with pytest.raises(ZeroDivisionError):
        sg.explain(model("a = Abs(x) b = Neg(a) y = Abs(b)"), failing)


def test_a_backend_that_cannot_be_planned_is_still_explained():
    """In a plan, the first backend's node is a plain call, which lacks the attribute."""
    chain = model("a = Relu(x) y = Neg(a)")
    first = backend("Relu", create_subgraph_node=lambda _: sg.FusedNode("my:Op", attributes={"k": 1}))

    def second(node):
        return node.op == "Neg" and node.inputs[0].producer.attributes["k"] == 1

    report = sg.explain(chain, [first, second]).data
    assert (len(report["partitions"]), report["advice"]) == (2, [])
    with pytest.raises(KeyError):
        sg.explain(chain, [first, second], bridge=True)


def test_explain_hides_no_exception_that_a_plan_cannot_have_caused():
    chain = model("a = Abs(x) b = Neg(a) y = Abs(b)")

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(ZeroDivisionError):
        sg.explain(chain, [sg.Ops("Relu"), lambda _: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        sg.explain(chain, backend("Abs", lowering=lambda _: 1 / 0))
    with pytest.raises(KeyboardInterrupt):
        sg.explain(chain, [sg.Ops("Relu"), backend("Abs", lowering=interrupt)])


def test_wrong_answers_are_named():
    kept, relu = [], model("y = Relu(x)")
    sg.partition(MODEL, kept.append)
    with pytest.raises(ValueError, match="another graph"):
        sg.partition(relu, backend("Relu", review=lambda _: sg.Trim(kept, "stale")))
    with pytest.raises(TypeError, match="review must return"):
        sg.partition(relu, backend("Relu", review=lambda _: False))
    with pytest.raises(sg.Error, match="connect_subgraph_outputs"):
        sg.partition(relu, backend("Relu", connect_subgraph_outputs=lambda _: {}))
