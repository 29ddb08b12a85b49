"""MXNet 1.9.1 loads and runs what the command writes. `scripts/peers` runs these."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet import sym

from tests.support import manual
from tests.support.cases import CASES

ADD, IMAGE = "elemwise_add", (2, 3, 10, 10)
NAMES = {"Add": ADD, "Sub": "elemwise_sub", "Mul": "elemwise_mul"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def partition(ops, source="in.json"):
    subprocess.run([os.environ["SUBGRAFT"], "partition", source, "--ops", ops, "-o", "out.json"], check=True)
    return sym.load("out.json")


def ports():
    calls = [node for node in json.loads(Path("out.json").read_text())["nodes"] if node["op"] == "_CachedOp"]
    return sorted([len(call["inputs"]), len(call["subgraphs"][0]["heads"])] for call in calls)


def run(symbol, shapes, is_train):
    """The outputs, and then the auxiliary states."""
    executor, random = symbol.simple_bind(mx.cpu(), grad_req="null", **shapes), np.random.default_rng(0)
    for _, array in sorted((executor.arg_dict | executor.aux_dict).items()):
        array[:] = random.uniform(0.5, 1, array.shape)
    outputs = executor.forward(is_train=is_train)
    return [array.asnumpy() for array in outputs + [state for _, state in sorted(executor.aux_dict.items())]]


def check(original, ops, shapes, arrange=list, text=None):
    Path("in.json").write_text(text or original.tojson())
    result = partition(ops)
    assert arrange(result.list_arguments()) == arrange(original.list_arguments())
    assert arrange(result.list_auxiliary_states()) == arrange(original.list_auxiliary_states())
    assert result.list_outputs() == original.list_outputs()
    for is_train in (False, True):
        wanted = run(original, shapes, is_train)
        for loaded in (result, sym.load_json(result.tojson())):
            for got, expected in zip(run(loaded, shapes, is_train), wanted, strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "size"), [("resnet18_v1", 64), ("resnet50_v2", 64), ("densenet121", 224), ("inceptionv3", 299)]
)
def test_model_zoo_with_the_original_params(name, size):
    mx.random.seed(0)
    network, image = mx.gluon.model_zoo.vision.get_model(name), mx.nd.random.uniform(shape=(1, 3, size, size))
    network.initialize(mx.init.Xavier())
    network.hybridize()
    wanted = network(image).asnumpy()
    assert np.isfinite(wanted).all() and wanted.std() > 0
    network.export("net")
    original = sym.load("net-symbol.json")
    most = f"Convolution,BatchNorm,Activation,Concat,{ADD}"
    for ops in ("Convolution,Activation", most, "Activation", "BatchNorm,Concat"):
        result = partition(ops, "net-symbol.json")
        assert ports() and all(node["op"] != "Convolution" for node in json.loads(result.tojson())["nodes"])
        assert sorted(result.list_arguments()) == sorted(original.list_arguments())
        assert sorted(result.list_auxiliary_states()) == sorted(original.list_auxiliary_states())
        assert result.list_outputs() == original.list_outputs()
        loaded = mx.gluon.SymbolBlock.imports("out.json", ["data"], "net-0000.params")
        saved = {key[4:]: array for key, array in mx.nd.load("net-0000.params").items()} | {"data": image}
        executor = result.bind(mx.cpu(), saved, aux_states=saved, grad_req="null")
        for _ in range(2):
            for output in (loaded(image).asnumpy(), executor.forward()[0].asnumpy()):
                np.testing.assert_allclose(output, wanted, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("mxnet_")])
def test_shapes_that_mxnet_partitions_wrongly(name):
    case = CASES[name]
    inputs, outputs = (re.findall(r"\] (\w+)", side) for side in case["graph"].split("{")[0].split("=>"))
    values = {name: sym.var(name) for name in inputs}
    for result, op, operands in re.findall(r"(\w+) = (\w+)\((.*)\)", case["graph"]):
        values[result] = getattr(sym, NAMES.get(op, op.lower()))(
            *map(values.get, operands.split(", ")), name="n"
        )
    ops = ",".join(NAMES.get(op, op.lower()) for op in case["ops"])
    check(sym.Group([values[name] for name in outputs]), ops, dict.fromkeys(inputs, (4,)), sorted)
    assert ports() == case["ports"]


def own_networks():
    """The shapes that MXNet tests its own partitioner on, with each one's lists of operators."""
    x, w = sym.var("x"), sym.var("w")
    convolutions = [
        sym.Convolution(x, w, no_bias=True, kernel=(2, 2), num_filter=1),
        sym.Convolution(w, no_bias=True, kernel=(1, 1), num_filter=1),
    ]
    yield sym.Group(convolutions), {"x": IMAGE, "w": (1, 3, 2, 2)}, ["Convolution"]
    exp = sym.exp(x)
    diamond, halves = sym.cos(exp) + sym.sin(exp), [f"exp,sin,{ADD}", f"exp,cos,{ADD}"]
    yield diamond, {"x": IMAGE}, halves
    lists = [*halves, *(f"{ops},BatchNorm" for ops in [*halves, "exp"]), "BatchNorm"]
    yield sym.BatchNorm(sym.BatchNorm(diamond)), {"x": IMAGE}, lists
    yield sym.Group([exp, exp, exp]), {"x": IMAGE}, ["exp"]
    yield x + x, {"x": IMAGE}, [ADD]
    inferred = sym.Convolution(x, sym.sin(sym.var("w", shape=(1, 0, 2, 2))), kernel=(2, 2), num_filter=1)
    yield inferred, {"x": (3, 3, 10, 10)}, ["tanh", "sin", "Convolution", "sin,Convolution"]
    far = near = sym.sin(x)
    for _ in range(6):
        far = sym.cos(far)
    yield near + far, {"x": (1,)}, [f"sin,{ADD}"]
    total = sym.sin(x) + sym.sin(x)
    yield sym.cos(total) - sym.cos(total), {"x": (1,)}, [f"sin,{ADD}"]


@pytest.mark.parametrize(
    ("network", "shapes", "ops"), [(*case, ops) for *case, lists in own_networks() for ops in lists]
)
def test_own_networks_keep_their_arguments_in_order(network, shapes, ops):
    check(network, ops, shapes)
    assert bool(ports()) == (ops != "tanh")


def control_flow():
    a, b, c = map(sym.var, "abc")

    def mix(first, second, third):
        return sym.exp(first) - sym.cos(second) * 2 - sym.exp(third) * 3

    yield sym.contrib.foreach(lambda row, state: (mix(row, state, c), sym.sin(state)), sym.stack(a, b), b)[0]
    steps, _ = sym.contrib.while_loop(
        lambda i: sym.sum(mix(i, b, c)) < 99, lambda i: ([mix(c, b, i)], [sym.sin(i)]), [a], max_iterations=2
    )
    yield steps[0]
    for limit in (-99, 99):
        yield sym.contrib.cond(sym.sum(mix(a, b, c)) < limit, lambda: mix(b, c, a), lambda: mix(c, a, b))


@pytest.mark.parametrize("network", list(control_flow()))
def test_bodies_of_control_flow(network):
    network.save("in.json")
    inputs, arrays = list(map(sym.var, "abc")), mx.nd.arange(12).reshape(3, 4) / 12
    wanted, got = (mx.gluon.SymbolBlock(it, inputs)(*arrays) for it in (network, partition("exp")))
    np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-6)
    assert "_CachedOp" in Path("out.json").read_text()


def test_a_file_from_before_auxiliary_inputs():
    nodes = [{"op": "null", "param": {}, "name": name, "inputs": []} for name in ("x", "gamma", "beta")]
    norm = {"op": "BatchNorm", "name": "bn", "param": {"eps": "0.01"}, "inputs": [[0, 0], [1, 0], [2, 0]]}
    norm["attr"] = {"ctx_group": "one", "gamma_lr_mult": "2"}
    top = {"op": "argmax", "name": "top", "param": {"axis": "-1"}, "inputs": [[3, 0]]}
    text = json.dumps({"nodes": [*nodes, norm, top], "arg_nodes": [0, 1, 2], "heads": [[4, 0], [3, 0]]})
    check(sym.load_json(text), "BatchNorm,argmax", {"x": IMAGE}, text=text)


@pytest.mark.parametrize("ops", ["exp", "BatchNorm", "exp,BatchNorm", "exp,sin"])
def test_a_state_is_read_before_and_after_it_changes(ops, monkeypatch):
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "NONE")
    x, mean = sym.var("x"), sym.var("mean", shape=(3,), dtype="float32", stype="default")
    network = sym.Group([sym.exp(x), sym.sin(mean), sym.BatchNorm(x, moving_mean=mean), sym.exp(mean)])
    check(network, ops, {"x": IMAGE}, sorted)


def test_a_result_can_be_partitioned_again():
    check(sym.cos(sym.BatchNorm(sym.var("x"))), "BatchNorm", {"x": IMAGE})
    check(sym.load("out.json"), "cos", {"x": IMAGE})
    assert ports() == [[1, 1], [5, 1]]


@pytest.mark.parametrize("page", manual.NEEDS["mxnet"])
def test_the_manual(page, tmp_path):
    network = mx.gluon.model_zoo.vision.resnet18_v1()
    network.initialize()
    network.hybridize()
    network(mx.nd.ones((1, 3, 224, 224)))
    network.export("net")
    reader = manual.Reader(tmp_path, dict(os.environ))
    reader.prefer(Path(os.environ["SUBGRAFT"]).parent, Path(sys.executable).parent)
    reader.follow(manual.blocks(page), "mxnet")
