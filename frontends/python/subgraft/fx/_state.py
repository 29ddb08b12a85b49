"""Which parts of a module's state share memory."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.fx import GraphModule, Node

from . import _effects

#: A device, and the first and last address of a storage on it.
Span = tuple[str, int, int]


def regions(root: GraphModule, nodes: list[Node], effects: bytes) -> dict[int, list[int]]:
    """For the positions of nodes whose state is known, numbers for its memory. Overlaps share a number."""
    if not any(effect & _effects.WRITES for effect in set(effects)):
        return {}
    spans: dict[int, list[Span]] = {}
    for position, node in enumerate(nodes):
        if node.op in ("get_attr", "call_module") and not effects[position] & _effects.BARRIER:
            tensors = list(_tensors(operator.attrgetter(node.target)(root)))
            if tensors and all(map(_has_address, tensors)):
                spans[position] = list(map(_span, tensors))

    numbers: dict[Span, int] = {}
    number, reach = -1, ("", 0)
    for device, start, end in sorted({span for own in spans.values() for span in own}):
        if (device, start) > reach:
            number += 1
        reach = max(reach, (device, end))
        numbers[device, start, end] = number
    return {position: [numbers[span] for span in own] for position, own in spans.items()}


def _tensors(state: Any) -> Iterator[Any]:
    if isinstance(state, GraphModule) or not isinstance(state, nn.Module):
        yield state
        return
    yield from state.parameters()
    yield from state.buffers()
    for part in state.modules():
        yield from filter(torch.is_tensor, vars(part).values())


def _has_address(tensor: Any) -> bool:
    """A subclass, such as a fake tensor, may keep its elements anywhere."""
    is_plain = type(tensor) in (torch.Tensor, nn.Parameter)
    return is_plain and torch._C._has_storage(tensor) and tensor.data_ptr() != 0


def _span(tensor: torch.Tensor) -> Span:
    storage = tensor.untyped_storage()
    return str(storage.device), storage.data_ptr(), storage.data_ptr() + storage.nbytes() - 1
