"""What the tests of `subgraft.fx` share."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.passes.operator_support import create_op_support


def supporting(test: Callable[[Any], bool]) -> Any:
    """Supports the calls that pass `test`."""
    return create_op_support(lambda _, node: node.op.startswith("call") and test(node))


def all_but(*words: str) -> Any:
    return supporting(lambda node: not any(word in str(node.target) for word in words))


def clone(module: Any) -> Any:
    return GraphModule(module, copy.deepcopy(module.graph))


def names(partitions: Any) -> list[list[str]]:
    return sorted(sorted(node.name for node in partition.nodes) for partition in partitions)


def outcome(module: Any, *inputs: Any) -> Any:
    """The results, and what has become of the inputs."""
    torch.manual_seed(0)
    copies = [each.clone() for each in inputs]
    return torch.utils._pytree.tree_leaves(module(*copies)), copies


def assert_alike(first: Any, second: Any, *inputs: Any) -> None:
    torch.testing.assert_close(outcome(first, *inputs), outcome(second, *inputs), rtol=0, atol=0)
