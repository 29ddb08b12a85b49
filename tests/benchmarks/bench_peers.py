"""Times MXNet's partitioner on a model's topology, beside our connected, selector and pattern runs.

The wheel's Core ML table says which nodes are supported. Our times include inference and the check, and
nobody's includes reading the model. MXNet needs an old NumPy, and so a virtual environment of its own.
"""

import argparse
import json
import subprocess
import venv
from pathlib import Path
from typing import Any

import onnx

import command
from operator_tables import table

# Two of MXNet's operators that take any number of inputs.
SUPPORTED, UNSUPPORTED = "add_n", "Concat"


def symbol(graph: onnx.GraphProto, ops: set[str]) -> str:
    """The graph in MXNet's JSON, with one result a node. Inputs and constants are variables."""
    nodes: list[dict[str, Any]] = []
    producers: dict[str, int] = {}

    def entry(name: str) -> list[int]:
        if name not in producers:
            producers[name] = len(nodes)
            nodes.append({"op": "null", "name": f"v{len(nodes)}", "inputs": []})
        return [producers[name], 0, 0]

    for node in graph.node:
        if node.op_type == "Constant":
            continue
        inputs = [entry(name) for name in node.input if name]
        producers |= dict.fromkeys(node.output, len(nodes))
        op = SUPPORTED if node.op_type in ops else UNSUPPORTED
        attrs = {"num_args": str(len(inputs))}
        nodes.append({"op": op, "name": f"n{len(nodes)}", "attrs": attrs, "inputs": inputs})
    heads = [entry(output.name) for output in graph.output]
    variables = [index for index, node in enumerate(nodes) if node["op"] == "null"]
    version = {"mxnet_version": ["int", 10901]}
    return json.dumps({"nodes": nodes, "arg_nodes": variables, "heads": heads, "attrs": version})


def mxnet_python() -> Path:
    home = command.ROOT / "target/mxnet-venv"
    python = home / "bin/python"
    if not python.exists():
        venv.create(home, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "mxnet==1.9.1", "numpy<1.24"], check=True)
    return python


def main(models: list[Path]) -> None:
    ops, ours = table("coreml"), command.build("release", "time_groupings")
    peer = command.Command(mxnet_python())
    print("| Model | Partitioner | Partitions | Time | Times faster |\n|---|---|--:|--:|--:|")
    for path in models:
        topology = symbol(onnx.load(path, load_external_data=False).graph, ops)
        lines = peer(command.ROOT / "tests/mxnet_peer.py", SUPPORTED, input=topology).stdout
        rows = [line.split() for line in (lines + ours(path, *ops).stdout).splitlines()]
        for name, partitions, seconds in rows:
            time, ratio = float(seconds) * 1e3, float(rows[0][2]) / float(seconds)
            print(f"| {path.stem} | {name} | {partitions} | {time:,.2f} ms | {ratio:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files whose nodes are sorted")
    main(**vars(parser.parse_args()))
