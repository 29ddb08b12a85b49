"""`subgraft.fx` against torch's partitioner, and against running the original graph."""

import copy
import operator
import os
import random
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.fx import GraphModule, symbolic_trace
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner as Theirs

from subgraft.fx import CapabilityBasedPartitioner as Ours
from subgraft.fx import Partition
from tests.support import manual
from tests.support.fx_support import Program, all_but, assert_alike, clone, names, supporting


def unpacking(x):
    deviation, mean = torch.std_mean(torch.neg(x))
    return torch.relu(deviation + mean), torch.neg(torch.t(torch.exp(torch.t(x))))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"allows_single_node_partition": True},
        {"allows_single_node_partition": True, "skip_horizontal_fusion": True},
        {"non_compute_ops": ["torch.t", "torch.neg"]},
        {"allowed_single_node_partition_ops": ["torch.std_mean"]},
    ],
)
@pytest.mark.parametrize(
    "targets",
    [[torch.std_mean], [operator.getitem, operator.add, torch.relu], [torch.t, torch.exp, torch.neg]],
)
def test_options_and_getitem_match_torch(targets, options):
    found = []
    for kind in (Ours, Theirs):
        partitioner = kind(symbolic_trace(unpacking), supporting(lambda n: n.target in targets), **options)
        partitions = partitioner.propose_partitions()
        proposed = names(partitions)
        partitioner.remove_bookend_non_compute_ops(partitions)
        found.append((proposed, names(partitions)))
    assert found[0] == found[1]


def test_without_horizontal_fusion_there_are_no_more_partitions_than_in_torch():
    for seed in range(1500):
        rng, graph = random.Random(seed), torch.fx.Graph()
        values = [graph.placeholder("x")]
        for _ in range(rng.randint(4, 25)):
            values.append(graph.call_function(torch.add, tuple(rng.choices(values[-6:], k=2))))
        graph.output([node for node in values if not node.users])
        module, support = GraphModule({}, graph), {node for node in values[1:] if rng.random() < 0.7}
        ours, theirs = (
            kind(module, supporting(support.__contains__), True, skip_horizontal_fusion=True)
            for kind in (Ours, Theirs)
        )
        assert len(ours.propose_partitions()) <= len(theirs.propose_partitions()), seed


@pytest.mark.parametrize("connected", [False, True])
@pytest.mark.parametrize("level", ["torch", "aten"])
def test_in_place_and_random_operations_keep_their_order(level, connected):
    x, y = torch.randn(2, 2, 2)
    for seed in range(100):
        program, draw = Program(seed), random.Random(-seed).random
        module = symbolic_trace(program) if level == "torch" else make_fx(program)(x.clone(), y.clone())
        support = supporting(lambda _, draw=draw: draw() < 0.6)
        fused = Ours(clone(module), support, True, skip_horizontal_fusion=connected).partition_and_fuse()
        assert_alike(fused, module, x, y)


@pytest.mark.parametrize(("function", "rest"), [(F.relu, (True,)), (F.elu, (1.0, True))])
def test_in_place_given_by_position_keeps_its_order(function, rest):
    """Dynamo leaves such arguments where the program had them."""
    graph = torch.fx.Graph()
    x = graph.placeholder("x")
    sine = graph.call_function(torch.sin, (x,))
    graph.call_function(function, (x, *rest))
    graph.output(graph.call_function(torch.cos, (sine,)))
    module = GraphModule(torch.nn.Module(), graph)
    fused = Ours(clone(module), supporting(lambda n: n.target is not function), True).partition_and_fuse()
    assert torch.equal(fused(-torch.ones(1)), torch.cos(torch.sin(-torch.ones(1))))


@pytest.mark.parametrize(
    "change",
    [
        lambda graph, x, f: graph.call_function(F.rrelu, (x,), {"training": False, "inplace": True}),
        lambda graph, x, f: graph.call_method("__call__", (f, x)),
        lambda graph, x, f: graph.call_function(operator.call, (f, x)),
    ],
    ids=["random only in training", "a call of an input", "operator.call"],
)
def test_a_change_that_looks_harmless_keeps_its_order(change):
    graph = torch.fx.Graph()
    x, f = graph.placeholder("x"), graph.placeholder("f")
    sine = graph.call_function(torch.sin, (x,))
    changed = change(graph, x, f)
    graph.output(graph.call_function(torch.cos, (sine,)))
    module = GraphModule(torch.nn.Module(), graph)
    fused = Ours(clone(module), supporting(lambda n: n.name != changed.name), True).partition_and_fuse()
    assert torch.equal(fused(-torch.ones(1), torch.relu_), module(-torch.ones(1), torch.relu_))


def test_state_and_grad_mode_keep_their_order():
    class Stateful(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(2)

        def forward(self, x):
            return self.norm(x).sin(), self.norm(x + 1), self.norm.running_mean.clone()

    graph = torch.fx.Tracer()
    graph.proxy_buffer_attributes = True
    module = GraphModule(root := Stateful(), graph.trace(root))
    fused = Ours(copy.deepcopy(module), supporting(lambda n: n.name != "norm"), True).partition_and_fuse()
    assert_alike(fused, module, torch.randn(4, 2))

    graph = torch.fx.Graph()
    x = graph.placeholder("x")
    tracked = graph.call_function(torch.sin, (x,))
    graph.call_function(torch._C._set_grad_enabled, (False,))
    untracked = graph.call_function(torch.cos, (x,))
    graph.call_function(torch._C._set_grad_enabled, (True,))
    graph.output((tracked, untracked))
    fused = Ours(GraphModule({}, graph), all_but("grad"), True).partition_and_fuse()
    assert [result.requires_grad for result in fused(torch.ones(1, requires_grad=True))] == [True, False]


def test_fusing_twice_keeps_the_first_submodules():
    module = symbolic_trace(lambda x: x.sin().cos().exp())
    Ours(module, all_but("cos", "exp"), True).partition_and_fuse()
    Ours(module, all_but("fused"), True).partition_and_fuse()
    assert_alike(module, lambda x: x.sin().cos().exp(), torch.randn(2))


def test_a_cyclic_partition_is_refused_before_any_change():
    module = symbolic_trace(lambda x: x.sin().cos().exp())
    _, sin, _, exp, _ = nodes = list(module.graph.nodes)
    with pytest.raises(ValueError, match="cycle"):
        Ours(module, all_but()).fuse_partitions([Partition(0, [sin, exp])])
    assert list(module.graph.nodes) == nodes


@pytest.mark.parametrize("page", manual.NEEDS["torch"])
def test_the_manual(page, tmp_path):
    reader = manual.Reader(tmp_path, dict(os.environ))
    reader.prefer(Path(sys.executable).parent)
    reader.follow(manual.blocks(page), "torch")
