"""A plugin that logs each hook with side effects, and what its log should say."""

import re
from collections import Counter

from tests.support import ROOT

TALLY = ROOT / "tests/plugins/tally.c"
BROKEN = "g (float[4] x) => (float[4] y) { a = Relu(x) b = Neg(a) y = Relu(b) }"


def one_commit(partitions: int, compiles: bool) -> dict[str, int]:
    """How often each hook with side effects is asked for one result."""
    hooks = ["create_subgraph_node", "connect_subgraph_outputs", "connect_subgraph_inputs"]
    hooks += ["compile"] if compiles else []
    return {**dict.fromkeys(hooks, partitions), "post_partition": 1}


def tally(log: str) -> Counter[str]:
    return Counter(re.findall(r"asked (\w+)", log))
