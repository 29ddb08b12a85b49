"""Proposing partitions. The core does the grouping."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import nn
from torch.fx import GraphModule, Node
from torch.fx.node import _get_qualified_name
from torch.fx.passes.infra import partitioner as theirs
from torch.fx.passes.infra.partitioner import Partition
from torch.fx.passes.operator_support import OperatorSupportBase

from .._native import Dependencies
from . import _effects, _state
from ._fuse import can_join, fuse

_NEVER_COMPUTE = ("torch.ops.aten.view", "_operator.getitem")


class CapabilityBasedPartitioner(theirs.CapabilityBasedPartitioner):  # type: ignore[misc]
    """Groups the supported nodes of a graph, and fuses each group into a submodule."""

    # Listed once for the length of `propose_partitions`, and not for each node as torch does.
    _submodules: dict[str, nn.Module] | None = None

    def __init__(
        self,
        graph_module: GraphModule,
        operator_support: OperatorSupportBase,
        allows_single_node_partition: bool = False,
        non_compute_ops: Sequence[str] | None = None,
        allowed_single_node_partition_ops: Sequence[str] | None = None,
        skip_horizontal_fusion: bool = False,
    ) -> None:
        # torch's own constructor takes quadratic time, to make `dependency_viewer`.
        self.graph_module = graph_module
        self.operator_support = operator_support
        self.allows_single_node_partition = allows_single_node_partition
        self.non_compute_ops = [] if non_compute_ops is None else non_compute_ops
        self.allowed_single_node_partition_ops = (
            [] if allowed_single_node_partition_ops is None else allowed_single_node_partition_ops
        )
        self.skip_horizontal_fusion = skip_horizontal_fusion

    @functools.cached_property
    def dependency_viewer(self) -> Any:
        """torch's table of the nodes downstream of each node. Only a subclass that reads it pays for it."""
        return theirs._DependencyViewer(self.graph_module)

    @functools.cached_property
    def _name_of(self) -> Callable[[Any], str]:
        return functools.cache(_get_qualified_name)

    def _is_node_supported(self, node: Node) -> bool:
        submodules = self._submodules or dict(self.graph_module.named_modules())
        return bool(self.operator_support.is_node_supported(submodules, node))

    def propose_partitions(self) -> list[Partition]:
        """The partitions, from the graph's end to its start. All of them can be fused together."""
        root = self.graph_module
        nodes = list(root.graph.nodes)
        self._submodules = dict(root.named_modules())
        try:
            answers = list(map(self._is_node_supported, reversed(nodes)))
        finally:
            self._submodules = None
        effects = _effects.of_nodes(root, nodes)
        supported = [
            bool(answer) and can_join(node, effect)
            for node, effect, answer in zip(nodes, effects, reversed(answers), strict=True)
        ]
        getitem = operator.getitem
        getitems = [position for position, node in enumerate(nodes) if node.target is getitem]
        is_unpacked = functools.cache(lambda source: all(user.target is getitem for user in source.users))
        followers = [at for at in getitems if isinstance(s := nodes[at].args[0], Node) and is_unpacked(s)]

        dependencies = Dependencies(nodes, effects, _state.regions(root, nodes, effects))
        partitions: list[Partition] = []
        last = len(nodes) - 1
        for group in dependencies.group(supported, followers, bool(self.skip_horizontal_fusion)):
            members = {nodes[position]: last - position for position in group}
            if self.allows_single_node_partition or self._is_worthwhile(members):
                partitions.append(Partition(len(partitions)))
                partitions[-1].nodes = members
        return partitions

    def fuse_partitions(self, partitions: list[Partition], prefix: str = "fused_") -> GraphModule:
        """Replaces each partition by a call to a new submodule, in place."""
        return fuse(self.graph_module, [partition.nodes for partition in partitions], prefix)

    def partition_and_fuse(self, prefix: str = "fused_") -> GraphModule:
        """Proposes partitions, and fuses them."""
        return self.fuse_partitions(self.propose_partitions(), prefix=prefix)

    def remove_bookend_non_compute_ops(self, partitions: list[Partition]) -> None:
        """Removes the `non_compute_ops` that have no computation before them, or none after them."""
        names = set(self.non_compute_ops)
        for partition in partitions:
            members = partition.nodes
            idle = sorted(n for n in members if n.op == "call_function" and self._name_of(n.target) in names)
            for order, neighbours in ((idle, "all_input_nodes"), (idle[::-1], "users")):
                for node in order:
                    if not any(neighbour in members for neighbour in getattr(node, neighbours)):
                        members.pop(node, None)

    def _is_worthwhile(self, nodes: Iterable[Node]) -> bool:
        """Whether two of the nodes compute, where one that is allowed alone counts once more."""
        count = 0
        for name in (self._name_of(node.target) for node in nodes if node.op == "call_function"):
            count += name not in _NEVER_COMPUTE and name not in self.non_compute_ops
            count += name in self.allowed_single_node_partition_ops
            if count > 1:
                return True
        return False
