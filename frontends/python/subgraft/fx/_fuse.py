"""Giving each partition a submodule, in place.

torch's own function walks the whole graph for each partition, and then sorts by data flow alone.
"""

import contextlib
import gc
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

from torch.fx import Graph, GraphModule, Node, map_arg

from .._native import Dependencies
from . import _effects, _state
from ._schedule import schedule


def can_join(node: Node, effect: int) -> bool:
    """Whether a submodule can hold `node`. It binds attributes once, so it would miss a new value."""
    if node.op == "get_attr":
        return not effect & _effects.BARRIER
    return node.op not in ("placeholder", "output")


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Each new node brings the next collection nearer, which walks them all and frees none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_no_collection()
def fuse(root: GraphModule, partitions: Sequence[Iterable[Node]], prefix: str) -> GraphModule:
    nodes = list(root.graph.nodes)
    effects = _effects.of_nodes(root, nodes)
    positions = {node: position for position, node in enumerate(nodes)}
    partition_of: list[int | None] = [None] * len(nodes)
    for partition, members in enumerate(partitions):
        for node in members:
            if node not in positions:
                raise ValueError(f"the node {node} is not in the module's graph")
            if partition_of[positions[node]] not in (None, partition):
                raise ValueError(f"the node {node} is in two partitions")
            if can_join(node, effects[positions[node]]):
                partition_of[positions[node]] = partition
    steps = _steps(root, nodes, effects, partition_of)
    # Names follow the list of partitions, as in torch, and not the order in which they run.
    fused = sorted((index, step[0]) for step in steps if (index := partition_of[step[0]]) is not None)
    free_names = (name for number in itertools.count() if not hasattr(root, name := f"{prefix}{number}"))
    names = {first: name for (_, first), name in zip(fused, free_names, strict=False)}

    editor = _Editor(root, positions)
    for step in steps:
        if step[0] in names:
            has_effects = any(effects[at] & _effects.IMPURE for at in step)
            editor.append_partition([nodes[at] for at in step], names[step[0]], has_effects)
        else:
            editor.append_host_node(nodes[step[0]])
    for position in reversed(range(len(nodes))):
        if partition_of[position] is not None:
            root.graph.erase_node(nodes[position])
    _recompile_without(root, set(names.values()))
    return root


def _recompile_without(root: GraphModule, compiled: set[str]) -> None:
    """`recompile` would generate the code of each submodule again."""
    hidden = {name: root._modules.pop(name) for name in list(root._modules) if name in compiled}
    try:
        root.recompile()
    finally:
        root._modules.update(hidden)


def _steps(
    root: GraphModule, nodes: list[Node], effects: bytes, partition_of: list[int | None]
) -> list[list[int]]:
    """Partitions that ignore effects, as a subclass's may, are split. A cycle of data is a mistake."""
    whole = partition_of.count(None) + len(set(partition_of) - {None})
    steps = schedule(partition_of, Dependencies(nodes, effects, _state.regions(root, nodes, effects)).lists())
    if len(steps) > whole:
        data_flow = Dependencies(nodes, bytes(len(nodes)), {}).lists()
        if len(schedule(partition_of, data_flow)) > whole:
            raise ValueError("these partitions form a cycle")
    # The output waits only for what it reads.
    return sorted(steps, key=lambda step: nodes[step[0]].op == "output")


class _Editor:
    """Lines the steps up at the end of the graph. Each node's arguments are replaced once, however many."""

    def __init__(self, root: GraphModule, positions: dict[Node, int]) -> None:
        self.root = root
        self.positions = positions
        self.last: Node = next(reversed(root.graph.nodes))
        # What stands for each output of the partitions so far.
        self.results: dict[Node, Node] = {}

    def append_host_node(self, node: Node) -> None:
        if any(source in self.results for source in node.all_input_nodes):
            node.args = map_arg(node.args, self._current)
            node.kwargs = map_arg(node.kwargs, self._current)
        if node is not self.last:
            self.last.append(node)
            self.last = node

    def append_partition(self, nodes: list[Node], name: str, has_effects: bool) -> None:
        members = dict.fromkeys(nodes)
        body, inputs, outputs = self._extract(members)
        module = GraphModule(self.root, body, class_name=name)
        # Or else the removal of dead code would drop a partition that is there for its effects.
        module._is_impure = has_effects or any(node.is_impure() for node in nodes if not node.users)
        self.root.add_submodule(name, module)
        with self.root.graph.inserting_after(self.last):
            self.last = call = self.root.graph.call_module(name, tuple(map(self._current, inputs)))
        if len(outputs) > 1:
            call.meta["val"] = tuple(node.meta.get("val") for node in outputs)
        for port, node in enumerate(outputs):
            if len(outputs) > 1:
                with self.root.graph.inserting_after(self.last):
                    self.last = self.root.graph.call_function(operator.getitem, (call, port))
            self._replace(node, self.last, members)

    def _replace(self, old: Node, new: Node, members: dict[Node, None]) -> None:
        new.meta.update(old.meta)
        self.results[old] = new
        # These keep an exported program's signature right.
        for hook in self.root._replace_hooks:
            for user in [user for user in old.users if user not in members]:
                hook(old=old, new=new.name, user=user)

    def _current(self, node: Node) -> Node:
        return self.results.get(node, node)

    def _extract(self, members: dict[Node, None]) -> tuple[Graph, list[Node], list[Node]]:
        """A graph of the members, the outer nodes that it reads, and the members that it returns."""
        inputs = list(
            {source: None for n in members for source in n.all_input_nodes if source not in members}
        )
        if all(node.op == "placeholder" for node in inputs):
            inputs.sort(key=self.positions.__getitem__)
        outputs = [node for node in members if any(user not in members for user in node.users)]
        body = Graph()
        copies: dict[Node, Node] = {}
        for node in inputs:
            copies[node] = body.placeholder(node.name, type_expr=node.type)
            copies[node].meta.update(node.meta)
        for node in members:
            # `node_copy` would search all the arguments again, for what the original cannot hold.
            copy = copies[node] = body.create_node(node.op, node.target, name=node.name, type_expr=node.type)
            copy.args = map_arg(node.args, copies.__getitem__)
            if node.kwargs:
                copy.kwargs = map_arg(node.kwargs, copies.__getitem__)
            copy.meta.update(node.meta)
        body.output(copies[outputs[0]] if len(outputs) == 1 else tuple(copies[node] for node in outputs))
        return body, inputs, outputs
