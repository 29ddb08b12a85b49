"""What the tests of `subgraft.fx` share."""

import copy
import random
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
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


STEPS: list[Callable[..., Any]] = [
    lambda a, b: a + b,
    lambda a, b: torch.sin(a),
    lambda a, b: a.t(),
    lambda a, b: a[:],
    lambda a, b: a[[1, 0]],
    lambda a, b: a.float().contiguous(),
    lambda a, b: a.mul_(0.5),
    lambda a, b: a.add_(torch.cos(b)),
    lambda a, b: torch.neg(b.clone(), out=a),
    lambda a, b: F.relu(a, inplace=True),
    lambda a, b: F.dropout(a, training=True),
    lambda a, b: F.dropout(a, training=False),
    lambda a, b: torch.rand_like(a),
    lambda a, b: a.uniform_(),
    lambda a, b: torch.sort(a)[0],
]


class Program(torch.nn.Module):  # type: ignore[misc]
    """A seeded series of steps, many of them in place or random."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self.layers = torch.nn.ModuleList(
            [torch.nn.ReLU(inplace=True), torch.nn.Dropout(), torch.nn.Identity()]
        )

    def forward(self, x: Any, y: Any) -> list[Any]:
        choose, values = random.Random(self.seed).choice, [x, y]
        steps = STEPS + [lambda a, b, layer=layer: layer(a) for layer in self.layers]
        for _ in range(16):
            values.append(choose(steps)(choose(values), choose(values)))
        return values[::2]
