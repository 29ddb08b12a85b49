"""Times `subgraft.fx` against torch's partitioner on an exported Llama, and alone on many copies of it."""

import copy
import time
from collections.abc import Callable
from typing import Any

from torch.fx import Graph, GraphModule
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner as Theirs

from subgraft.fx import CapabilityBasedPartitioner as Ours
from tests.support.fx_models import export
from tests.support.fx_support import supporting

LAYERS, COPIES, ROUNDS = 30, 20, 5
LEAST_SPEED_UP, MOST_MICROSECONDS = 100, 3


def timed(work: Callable[[], Any], rounds: int = 1) -> tuple[float, Any]:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def chained(module: Any, copies: int) -> Any:
    """Copies of the graph, each of which reads the result of the one before."""
    graph = Graph()
    value = graph.placeholder("x")
    for _ in range(copies):
        value, *_ = graph.graph_copy(
            module.graph, dict.fromkeys(module.graph.find_nodes(op="placeholder"), value)
        )
    graph.output(value)
    return GraphModule(module, graph)


def measure(module: Any, support: Any) -> tuple[float, float]:
    """The seconds that proposing takes, and the microseconds a node apart from the predicate."""
    nodes = list(module.graph.nodes)
    predicate, _ = timed(lambda: [support.is_node_supported({}, node) for node in nodes], ROUNDS)
    seconds, partitions = timed(lambda: Ours(module, support).propose_partitions(), ROUNDS)
    fusing, _ = timed(Ours(GraphModule(module, copy.deepcopy(module.graph)), support).partition_and_fuse)
    own = (seconds - predicate) / len(nodes) * 1e6
    print(
        f"{len(nodes)} nodes, {len(partitions)} partitions: propose {seconds * 1e3:.1f} ms "
        f"({own:.2f} µs a node apart from the predicate), "
        f"partition_and_fuse {fusing:.2f} s ({fusing / len(nodes) * 1e6:.0f} µs a node)"
    )
    return seconds, own


def main() -> None:
    llama, _ = export("llama", LAYERS)
    support = supporting(lambda node: not node.name.startswith(("scaled_dot_product", "rsqrt")))
    ours, _ = measure(llama, support)
    _, own = measure(chained(llama, COPIES), support)
    peer = Theirs(llama, support)
    theirs, partitions = timed(peer.propose_partitions)
    fusing, _ = timed(lambda: peer.fuse_partitions(partitions))
    print(f"torch, {len(partitions)} partitions: propose {theirs:.1f} s, fuse {fusing:.2f} s")
    print(f"proposing is {theirs / ours:.0f} times faster")
    assert theirs / ours >= LEAST_SPEED_UP and own < MOST_MICROSECONDS, "a target is missed"


if __name__ == "__main__":
    main()
