"""An order in which partitions and host nodes can run. Nodes are known by their positions."""

import heapq
from collections import Counter


def schedule(partition_of: list[int | None], dependencies: list[list[int]]) -> list[list[int]]:
    """The nodes of each step: a host node, or a partition. The order is the original one where it can be.

    A partition that cannot run in one step, because something must run in the middle of it, takes several.
    """
    return _Scheduler(partition_of, dependencies).run()


class _Scheduler:
    """A topological sort in which a node that is ready first waits for the rest of its partition."""

    def __init__(self, partition_of: list[int | None], dependencies: list[list[int]]) -> None:
        self.partition_of = partition_of
        self.dependencies = dependencies
        self.followers: list[list[int]] = [[] for _ in dependencies]
        for node, earlier in enumerate(dependencies):
            for other in earlier:
                self.followers[other].append(node)
        # For each node, how many of its dependencies are still to come.
        self.waits = [len(earlier) for earlier in dependencies]
        self.ready = [node for node, count in enumerate(self.waits) if not count]
        # For each partition, the members that wait for the rest, and how many those are.
        self.gathered: dict[int, list[int]] = {}
        self.missing = Counter(partition_of)
        self.has_run = [False] * len(dependencies)
        self.steps: list[list[int]] = []

    def run(self) -> list[list[int]]:
        for node in range(len(self.waits)):
            self._take_ready()
            # Every earlier node is done or gathered, so only a gathered one can still hold this one up.
            if self.waits[node]:
                self._run_what_holds_up(node)
        self._take_ready()
        return self.steps

    def _take_ready(self) -> None:
        while self.ready:
            node = heapq.heappop(self.ready)
            partition = self.partition_of[node]
            if partition is None:
                self._run([node])
                continue
            self.gathered.setdefault(partition, []).append(node)
            self.missing[partition] -= 1
            self._release(node, is_inside=True)
            if not self.missing[partition]:
                self._run(self.gathered.pop(partition))

    def _run_what_holds_up(self, node: int) -> None:
        for other in self.dependencies[node]:
            partition = self.partition_of[other]
            if partition is not None and partition != self.partition_of[node] and not self.has_run[other]:
                self._run(self.gathered.pop(partition))

    def _run(self, nodes: list[int]) -> None:
        self.steps.append(sorted(nodes))
        for node in nodes:
            self.has_run[node] = True
            self._release(node, is_inside=False)

    def _release(self, node: int, is_inside: bool) -> None:
        """Lets the followers of `node` go on: those in its own partition, or all the others."""
        partition = self.partition_of[node]
        for follower in self.followers[node]:
            if (partition is not None and self.partition_of[follower] == partition) == is_inside:
                self.waits[follower] -= 1
                if not self.waits[follower]:
                    heapq.heappush(self.ready, follower)
