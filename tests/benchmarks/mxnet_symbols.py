"""The topology of an ONNX graph, as an MXNet symbol."""

import json
from typing import Any

import onnx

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
