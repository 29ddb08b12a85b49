"""Calls that are not known to be pure keep their order under `subgraft.fx`."""

import functools
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx import Graph, GraphModule, symbolic_trace
from torch.fx.passes.operator_support import create_op_support
from torch.nn.modules import module as global_hooks

from subgraft.fx import CapabilityBasedPartitioner as Ours
from tests.support.fx_support import all_but, assert_alike, supporting


def two_calls(call, root=None):
    """Data flow alone would let the second call run first: only the first one waits for `erf`."""
    graph = Graph()
    x = graph.placeholder("x")
    late = graph.call_function(torch.erf, (graph.call_function(torch.sin, (x,)),))
    first = call(graph, late)
    second = call(graph, x)
    graph.output((graph.call_function(torch.neg, (first,)), graph.call_function(torch.cos, (second,))))
    return GraphModule(root or nn.Module(), graph)


def assert_every_cut_is_right(make):
    """`make` gives a module with fresh state. It runs twice, to show the state that the first run left."""

    def twice(module):
        torch.manual_seed(1)
        return [module(torch.linspace(-1, 1, 8).reshape(2, 4)) for _ in range(2)]

    expected = twice(make())
    names = [node.name for node in make().graph.nodes][1:-1]
    for refused in itertools.chain.from_iterable(itertools.combinations(names, size) for size in (1, 2, 3)):
        support = create_op_support(lambda _, node, refused=refused: node.name not in refused)
        fused = Ours(make(), support, allows_single_node_partition=True).partition_and_fuse()
        torch.testing.assert_close(twice(fused), expected, rtol=0, atol=0, msg=f"refusing {refused}")


def counting():
    """A function whose result shows how often it has been called."""
    calls = itertools.count(1)
    return lambda x: x * next(calls)


def with_hook(layer, on=None):
    count = counting()
    (on or layer).register_forward_hook(lambda _, inputs, result: count(result))
    return layer


def with_pre_hook(layer):
    count = counting()
    layer.register_forward_pre_hook(lambda _, inputs: count(inputs[0]))
    return layer


def with_forward(layer):
    layer.forward = counting()
    return layer


LAYERS = {
    "hook": lambda: with_hook(nn.Tanh()),
    "pre-hook": lambda: with_pre_hook(nn.Linear(4, 4)),
    "hook of a child": lambda: with_hook(layers := nn.Sequential(nn.Tanh()), on=layers[0]),
    "hook of a graph module": lambda: with_hook(symbolic_trace(lambda x: x + 1)),
    "spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
    "parametrization": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
    "replaced forward": lambda: with_forward(nn.Tanh()),
    "own activation": lambda: nn.TransformerEncoderLayer(4, 1, 4, dropout=0, activation=counting()),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_that_runs_other_code(kind):
    def make():
        torch.manual_seed(0)
        return two_calls(lambda graph, x: graph.call_module("layer", (x,)), {"layer": LAYERS[kind]()})

    assert_every_cut_is_right(make)


def test_a_global_hook():
    def make():
        module = two_calls(lambda graph, x: graph.call_module("layer", (x,)), {"layer": nn.Tanh()})
        counts[:] = [counting()]
        return module

    def count(layer, inputs, result):
        return counts[0](result) if isinstance(layer, nn.Tanh) else None

    counts = []
    with global_hooks.register_module_forward_hook(count):
        assert_every_cut_is_right(make)


@pytest.mark.parametrize("kind", ["spectral norm", "parametrization"])
def test_a_weight_that_a_layer_computes_is_read_afresh(kind):
    def make():
        torch.manual_seed(0)
        root, graph = nn.ModuleDict({"layer": LAYERS[kind]()}), Graph()
        result = graph.call_module("layer", (graph.placeholder("x"),))
        graph.output((result, graph.call_function(torch.mul, (graph.get_attr("layer.weight"), 2))))
        return GraphModule(root, graph)

    assert_every_cut_is_right(make)


@torch.library.custom_op("subgraft_tests::jitter", mutates_args=())
def jitter(x: torch.Tensor) -> torch.Tensor:
    return x + torch.rand_like(x)


@functools.wraps(torch.tanh)
def disguised(x):
    return x + torch.rand_like(x)


class Tally:
    """No tensor, although a tensor has a method of the same name."""

    def __init__(self):
        self.add = counting()


@pytest.mark.parametrize(
    "target", [torch.ops.subgraft_tests.jitter, torch.ops.subgraft_tests.jitter.default], ids=str
)
def test_a_custom_operator(target):
    assert_every_cut_is_right(lambda: two_calls(lambda graph, x: graph.call_function(target, (x,))))


def test_a_method_of_something_that_is_no_tensor():
    def make():
        root = nn.Module()
        root.tally = Tally()
        return two_calls(lambda graph, x: graph.call_method("add", (graph.get_attr("tally"), x)), root)

    assert_every_cut_is_right(make)


@pytest.mark.parametrize("target", [disguised, torch.distributed.gather], ids=["wraps", "distributed"])
def test_a_function_that_is_only_named_like_an_operator(target):
    """Both calls stay between `sin` and `cos`."""
    module = two_calls(lambda graph, x: graph.call_function(target, (x,)))
    support = supporting(lambda node: node.name in ("sin", "cos"))
    assert len(Ours(module, support, allows_single_node_partition=True).propose_partitions()) == 2


def test_an_assertion_survives_the_removal_of_dead_code():
    graph = Graph()
    x = graph.placeholder("x")
    graph.call_function(torch._assert, (graph.call_function(torch.all, (x,)), "not all"))
    graph.output(x)
    fused = Ours(GraphModule({}, graph), all_but()).partition_and_fuse()
    fused.graph.eliminate_dead_code()
    fused.recompile()
    with pytest.raises(AssertionError, match="not all"):
        fused(torch.zeros(1))


@pytest.mark.parametrize(
    "call",
    [
        lambda graph, x: graph.call_module("layer", (x,)),
        lambda graph, x: graph.call_function(F.max_pool1d, (x, 2)),
        lambda graph, x: graph.call_function(F.gelu, (x,)),
        lambda graph, x: graph.call_function(torch.linalg.norm, (x,)),
        lambda graph, x: graph.call_method("exp", (x,)),
    ],
)
def test_pure_calls_still_move(call):
    """`sin` and `cos` can share a partition only if the second call runs before the first."""
    root = {"layer": nn.TransformerEncoderLayer(4, 1, 4).eval()}
    module = two_calls(call, root)
    support = supporting(lambda node: node.name in ("sin", "cos"))
    assert len(Ours(module, support).propose_partitions()) == 1
    assert_alike(Ours(two_calls(call, root), support).partition_and_fuse(), module, torch.randn(2, 4))


class Streaming(nn.Module):
    """Each layer reads the past from its own buffer, and writes the present there."""

    def __init__(self, states):
        super().__init__()
        torch.manual_seed(0)
        self.layer = nn.Linear(4, 4).requires_grad_(False)
        for index, state in enumerate(states):
            self.register_buffer(f"state{index}", state)


def streaming(states):
    graph = Graph()
    x = graph.placeholder("x")
    for index in range(len(states)):
        state = graph.get_attr(f"state{index}")
        mixed = graph.call_function(torch.ops.aten.add.Tensor, (x, state))
        graph.call_function(torch.ops.aten.copy_.default, (state, mixed))
        x = graph.call_module("layer", (mixed,))
    graph.output(x)
    return GraphModule(Streaming(states), graph)


def overlapping():
    """Two storages over the same memory."""
    memory = torch.ones(3, 4).numpy()
    return [torch.from_numpy(memory[:2]), torch.from_numpy(memory[1:])]


@pytest.mark.parametrize(
    ("states", "partitions"),
    [
        (lambda: [torch.ones(2, 4) for _ in range(2)], 1),
        (lambda: [shared := torch.ones(2, 4), shared.view(2, 4)], 2),
        (overlapping, 2),
    ],
)
def test_buffers_order_each_other_only_if_they_share_memory(states, partitions):
    support = create_op_support(lambda _, node: node.op != "get_attr" and not node.name.startswith("copy_"))
    assert len(Ours(streaming(states()), support, True).propose_partitions()) == partitions
    assert_every_cut_is_right(lambda: streaming(states()))


def test_an_input_may_be_a_buffer():
    def make():
        graph = Graph()
        x, state = graph.placeholder("x"), graph.get_attr("state0")
        late = graph.call_function(torch.erf, (graph.call_function(torch.sin, (state,)),))
        graph.call_function(torch.ops.aten.copy_.default, (state, late))
        graph.output(graph.call_function(torch.cos, (graph.call_function(torch.neg, (x,)),)))
        return GraphModule(Streaming([torch.ones(2, 4)]), graph)

    original = make()
    expected = original(original.state0)
    for refused in ["erf", "neg", "cos", "sin"]:
        support = create_op_support(lambda _, node, refused=refused: node.name != refused)
        fused = Ours(make(), support, allows_single_node_partition=True).partition_and_fuse()
        torch.testing.assert_close(fused(fused.state0), expected, rtol=0, atol=0)


def test_an_operand_that_was_inserted_later_is_known_to_be_written():
    def make():
        graph = Graph()
        x, state = graph.placeholder("x"), graph.get_attr("state0")
        late = graph.call_function(torch.erf, (graph.call_function(torch.sin, (x,)),))
        graph.call_function(torch.ops.aten.copy_.default, (late,)).insert_arg(0, state)
        graph.output(graph.call_function(torch.cos, (state,)))
        return GraphModule(Streaming([torch.ones(2, 4)]), graph)

    assert_every_cut_is_right(make)
