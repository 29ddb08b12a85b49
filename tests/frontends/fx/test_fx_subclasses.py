"""What torch's partitioner offers to subclasses, and to a module's hooks."""

import importlib.metadata
import random
import runpy

import pytest
import torch
from torch.fx import symbolic_trace
from torch.fx.passes.infra import partitioner as torch_partitioner
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner as Theirs

from subgraft.fx import CapabilityBasedPartitioner as Ours
from subgraft.fx import Partition
from tests.support.fx_support import Program, all_but, assert_alike, clone, names, supporting


class Net(torch.nn.Module):
    def forward(self, x):
        values, indices = torch.sort(x + 1)
        rest = torch.erf(values)
        return values.sin(), torch.relu(rest * 2), indices, rest


def test_it_has_all_that_torchs_class_has():
    module = symbolic_trace(Net())
    ours, theirs = Ours(module, all_but()), Theirs(module, all_but())
    assert isinstance(ours, Theirs)
    assert set(dir(theirs)) <= set(dir(ours))
    for node in module.graph.nodes:
        assert ours.dependency_viewer.downstreams_of(node) == theirs.dependency_viewer.downstreams_of(node)


def test_a_subclass_decides_what_is_supported():
    def proposed(base):
        class Picky(base):
            def _is_node_supported(self, node):
                return node.name != "mul" and super()._is_node_supported(node)

        return names(Picky(symbolic_trace(Net()), all_but("erf"), True).propose_partitions())

    assert proposed(Ours) == proposed(Theirs)


@pytest.mark.parametrize("refused", [(), ("erf",), ("sort",), ("relu", "add")])
def test_an_exported_programs_signature_follows_its_outputs(refused):
    program = torch.export.export(Net(), (torch.ones(3),))
    module, signature = program.graph_module, program.graph_signature
    original = clone(module)
    with module._set_replace_hook(signature.get_replace_hook()):
        Ours(module, all_but(*refused), True).partition_and_fuse()
    outputs = [node.name for node in module.graph.output_node().args[0]]
    assert outputs == [spec.arg.name for spec in signature.output_specs]
    assert_alike(module, original, torch.randn(3))


def test_hooks_see_the_nodes_that_come_and_go():
    module, created, erased = symbolic_trace(Net()), [], []
    before = set(module.graph.nodes)
    module._register_create_node_hook(created.append)
    module._register_erase_node_hook(erased.append)
    Ours(module, all_but("erf")).partition_and_fuse()
    after = set(module.graph.nodes)
    assert created and (set(created), set(erased)) == (after - before, before - after)


def group_based(base, monkeypatch):
    """ExecuTorch's own class, on top of `base`. Its file needs only torch, unlike its package."""
    path = "executorch/exir/backend/canonical_partitioners/group_partitioner.py"
    monkeypatch.setattr(torch_partitioner, "CapabilityBasedPartitioner", base)
    kind = runpy.run_path(importlib.metadata.distribution("executorch").locate_file(path))
    assert issubclass(kind["GroupBasedPartitioner"], base)
    return kind["GroupBasedPartitioner"]


def test_executorchs_partitioner_gives_what_it_does_on_torchs(monkeypatch):
    found = []
    for base in (Ours, Theirs):
        module = torch.export.export(Net(), (torch.ones(3),)).module(check_guards=False)
        group = [node for node in module.graph.nodes if node.name in ("sin", "relu")]
        partitioner = group_based(base, monkeypatch)(module, all_but("erf"), node_groups=[group])
        partitions = partitioner.propose_partitions()
        found.append(names(partitions))
        assert_alike(partitioner.fuse_partitions(partitions), Net(), torch.randn(3))
    assert found[0] == found[1] != []


def test_partitions_that_ignore_effects_are_split_where_order_needs_it():
    x, y = torch.randn(2, 2, 2)
    splits = 0
    for seed in range(100):
        module, draw = symbolic_trace(Program(seed)), random.Random(seed).random
        refused = {node.name for node in module.graph.nodes if draw() < 0.4}
        copy = clone(module)
        partitions = Theirs(
            copy, supporting(lambda node, refused=refused: node.name not in refused), True
        ).propose_partitions()
        fused = Ours(copy, all_but()).fuse_partitions(partitions)
        fused.graph.lint()
        assert_alike(fused, module, x, y)
        splits += sum(name.startswith("fused") for name, _ in fused.named_children()) - len(partitions)
    assert splits > 0


def test_a_node_of_another_graph_is_refused():
    module, other = symbolic_trace(Net()), symbolic_trace(Net())
    with pytest.raises(ValueError, match="add is not in the module's graph"):
        Ours(module, all_but()).fuse_partitions([Partition(0, list(other.graph.nodes)[1:2])])
