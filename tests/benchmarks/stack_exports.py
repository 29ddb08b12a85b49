"""Stacks copies of real exports as DIRECTORY/NAME-static.onnx and, if lengths vary, NAME-dynamic.onnx.

Each copy has nodes, names and stated types of its own, and waits for the one before it. Weights are shared.
"""

import argparse
from pathlib import Path

import onnx
from onnx import helper

from tests.support import models

#: A `Constant` node of more bytes than this is a weight.
WEIGHT_BYTES = 1024


def stacked(model: onnx.ModelProto, nodes: int) -> onnx.ModelProto:
    layer = onnx.GraphProto()
    layer.node.extend(model.graph.node)
    layer.value_info.extend(model.graph.value_info)
    for node in layer.node:
        assert not any(attribute.HasField("g") for attribute in node.attribute), "bodies are not renamed"
        # With the exporter's stack traces, a million nodes would not fit in a file.
        del node.metadata_props[:]
    weights = [node for node in layer.node if node.op_type == "Constant" and node.ByteSize() > WEIGHT_BYTES]
    shared = {node.output[0] for node in weights}
    own = {name for node in layer.node for name in node.output if name} - shared
    steps = [node for node in layer.node if node.output[0] not in shared]

    graph = model.graph
    del graph.node[:]
    graph.node.extend(weights)
    del graph.value_info[:]
    graph.value_info.extend(value for value in layer.value_info if value.name not in own)
    first_input, results = graph.input[0], [value.name for value in graph.output]
    names: dict[str, str] = {}
    for copy in range(max(1, round(nodes / len(steps)))):
        fed = link(graph, names[results[0]], first_input) if names else first_input.name
        names = {name: f"{copy}/{name}" for name in own} | {first_input.name: fed}
        for step in steps:
            node = graph.node.add()
            node.CopyFrom(step)
            node.name = step.name and f"{copy}/{step.name}"
            node.input[:] = [names.get(name, name) for name in step.input]
            node.output[:] = [names.get(name, name) for name in step.output]
        for value in layer.value_info:
            if value.name in own:
                graph.value_info.add(name=names[value.name], type=value.type)
    for value in graph.output:
        value.name = names[value.name]
    return model


def link(graph: onnx.GraphProto, result: str, given: onnx.ValueInfoProto) -> str:
    """Adds a value of the type of `given` that depends on `result`, and returns its name."""
    mean, cast, fed = (f"{result}/{step}" for step in ("mean", "cast", "fed"))
    graph.node.append(helper.make_node("ReduceMean", [result], [mean], keepdims=0))
    graph.node.append(helper.make_node("Cast", [mean], [cast], to=given.type.tensor_type.elem_type))
    graph.node.append(helper.make_node("Add", [given.name, cast], [fed]))
    return fed


def fix_inputs(model: onnx.ModelProto, path: Path) -> bool:
    """Gives the inputs the shapes of the model's sample. Returns whether any length varied."""
    feeds, varied = models.inputs_of(path), False
    for value in model.graph.input:
        for dim, length in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=True):
            varied |= not dim.HasField("dim_value")
            dim.dim_value = length
    return varied


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--nodes", type=int, default=1_000_000)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for path in arguments.models:
        model = stacked(onnx.load(path), arguments.nodes)
        as_exported = model.SerializeToString()
        if fix_inputs(model, path):
            (arguments.directory / f"{path.stem}-dynamic.onnx").write_bytes(as_exported)
        onnx.save(model, arguments.directory / f"{path.stem}-static.onnx")
