"""Compares the bytes that cross our boundaries with ONNX Runtime's grouping, and with the optimum.

Bytes are summed over all partitions' ports, constants aside, at the sizes of a real run.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from scipy import optimize, sparse

from tests.support import command
from tests.support.operator_tables import TABLES, table

Group = list[onnx.NodeProto]


def real_sizes(path: Path) -> dict[str, int]:
    """The bytes of every value that is not a constant."""
    model, feeds = onnx.load(path), dict(np.load(path.with_suffix(".inputs.npz")))
    names = [name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    values = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return {name: value.nbytes for name, value in (feeds | dict(zip(names, values, strict=True))).items()}


def earliest_levels(nodes: Group, ops: set[str]) -> list[int]:
    """Each node as early as it can be, which is what ONNX Runtime's grouping in waves gives."""
    levels: list[int] = []
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        earlier = [producers[name] for name in node.input if name in producers]
        on_host = node.op_type not in ops
        levels.append(max((levels[p] + (on_host and nodes[p].op_type in ops) for p in earlier), default=0))
        producers |= dict.fromkeys(filter(None, node.output), index)
    return levels


def port_bytes(graph: onnx.GraphProto, ops: set[str], levels: list[int], sizes: dict[str, int]) -> int:
    places = [level if node.op_type in ops else None for node, level in zip(graph.node, levels, strict=True)]
    homes = {name: place for node, place in zip(graph.node, places, strict=True) for name in node.output}
    readers: dict[str, set[int | None]] = defaultdict(set, {value.name: {None} for value in graph.output})
    for node, place in zip(graph.node, places, strict=True):
        for name in node.input:
            readers[name].add(place)
    total = 0
    for name, size in sizes.items():
        elsewhere = readers[name] - {homes.get(name)}
        total += size * (len(elsewhere - {None}) + (homes.get(name) is not None and bool(elsewhere)))
    return total


def optimal_levels(graph: onnx.GraphProto, ops: set[str], sizes: dict[str, int]) -> list[int]:
    """The cheapest placement with the fewest partitions. Variable (node, k) says: level >= k."""
    nodes = list(graph.node)
    claimed = [node.op_type in ops for node in nodes]
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    readers = defaultdict(list)
    for index, node in enumerate(nodes):
        for name in set(node.input):
            readers[name].append(index)
    edges = sorted((producers[name], reader) for name in producers for reader in readers[name])
    early = earliest_levels(nodes, ops)
    last = max(level for level, is_claimed in zip(early, claimed, strict=True) if is_claimed)
    late = [last + (not is_claimed) for is_claimed in claimed]
    for p, r in reversed(edges):
        late[p] = min(late[p], late[r] - (claimed[p] and not claimed[r]))

    variables: dict[object, int] = {"zero": 0, "one": 1}
    costs: dict[int, float] = {}
    rows: list[list[tuple[int, int]]] = []  # Each sums to at most zero.

    def variable(key: object) -> int:
        return variables.setdefault(key, len(variables))

    def reaches(node: int, level: int) -> int:
        return 1 if level <= early[node] else 0 if level > late[node] else variable((node, level))

    def is_at(node: int, level: int, sign: int) -> list[tuple[int, int]]:
        return [(reaches(node, level), sign), (reaches(node, level + 1), -sign)]

    for node in range(len(nodes)):
        rows += [is_at(node, level, -1) for level in range(early[node], late[node] + 1)]
    for p, r in edges:
        gap = claimed[p] and not claimed[r]
        rows += [[(reaches(p, k), 1), (reaches(r, k + gap), -1)] for k in range(early[p] + 1, late[p] + 1)]
    outputs = {value.name for value in graph.output}
    for name, size in sizes.items():
        home = producers[name] if name in producers and claimed[producers[name]] else None
        may_stay = home is not None and name not in outputs and all(claimed[r] for r in readers[name])
        for reader in filter(claimed.__getitem__, readers[name]):
            for level in range(early[reader], late[reader] + 1):
                away = is_at(reader, level, 1) + ([] if home is None else is_at(home, level, -1))
                for port in [variable((name, level))] + [variable((name, "out"))] * may_stay:
                    costs[port] = size
                    rows.append([*away, (port, -1)])

    entries = np.array([(row, column, factor) for row, terms in enumerate(rows) for column, factor in terms])
    matrix = sparse.coo_array(
        (entries[:, 2], (entries[:, 0], entries[:, 1])), shape=(len(rows), len(variables))
    )
    low, high = np.zeros(len(variables)), np.ones(len(variables))
    high[0], low[1] = 0, 1
    solution = optimize.milp(
        [costs.get(index, 0) for index in range(len(variables))],
        constraints=optimize.LinearConstraint(matrix, ub=0),
        bounds=optimize.Bounds(low, high),
        integrality=1,
        options={"mip_rel_gap": 0},
    ).x
    return [
        early[node] + sum(round(solution[reaches(node, k)]) for k in range(early[node] + 1, late[node] + 1))
        for node in range(len(nodes))
    ]


def our_bytes(binary: Path, path: Path, ops: set[str], sizes: dict[str, int]) -> int:
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory) / "out.onnx"
        subprocess.run(
            [binary, "partition", path, "--ops", ",".join(sorted(ops)), "-o", output],
            check=True,
            capture_output=True,
        )
        calls = [node for node in onnx.load(output).graph.node if node.domain.startswith("subgraft.")]
    return sum(sizes.get(name, 0) for call in calls for name in [*call.input, *call.output])


def main(directory: Path) -> None:
    binary = command.given_or_built("release").path
    print(
        "| Model | List | ONNX Runtime | Optimum | Subgraft | Over the optimum |\n|---|---|--:|--:|--:|--:|"
    )
    for path in sorted(directory.glob("*.onnx")):
        graph, sizes = onnx.load(path).graph, real_sizes(path)
        for provider in TABLES:
            ops = table(provider)
            peer = port_bytes(graph, ops, earliest_levels(list(graph.node), ops), sizes)
            best = port_bytes(graph, ops, optimal_levels(graph, ops, sizes), sizes)
            ours = our_bytes(binary, path, ops, sizes)
            print(
                f"| {path.stem} | {provider} | {peer:,} | {best:,} | {ours:,} | {ours / best - 1:.2%} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds NAME.onnx and NAME.inputs.npz")
    main(**vars(parser.parse_args()))
