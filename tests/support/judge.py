"""Judges a partitioned model with ONNX's own tools, and with none of Subgraft's logic."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import GraphProto, ModelProto, NodeProto

Feeds = Mapping[str, Any]
PARTITION_DOMAIN = "subgraft."


def judge(original: Path, result: Path, supported: Mapping[str, Collection[str]], feeds: Feeds) -> ModelProto:
    """Require all that holds of any result, given each backend's operators, and return the result."""
    onnx.checker.check_model(result)
    before, after = (onnx.load(path, load_external_data=False) for path in (original, result))
    assert signature(after) == signature(before), "the inputs or outputs changed"
    assert census(after) == census(before), "nodes were added or lost"
    require_exact_ports(after)
    for function in after.functions:
        if function.domain.startswith(PARTITION_DOMAIN):
            allowed = {"Constant", *supported[function.domain.removeprefix(PARTITION_DOMAIN)]}
            assert {operator(node) for node in descend(function.node)} <= allowed, "an unsupported node"
    require_same_outputs(original, result, feeds)
    return after


def run(path: Path, feeds: Feeds) -> list[Any]:
    """Run a model unoptimised, since optimising changes the rounding."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(path, options).run(None, feeds))


def session(model: ModelProto | Path | str) -> onnxruntime.InferenceSession:
    """A session with the default optimisations."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, ModelProto) else model
    return onnxruntime.InferenceSession(source, options, enable_fallback=False)


def loads(model: ModelProto) -> bool:
    try:
        session(model)
    except Exception:
        return False
    return True


def run_stages(folder: Path, feeds: Feeds) -> list[Any]:
    """Run a split's stages in default sessions."""
    manifest, values = json.loads((folder / "manifest.json").read_text()), dict(feeds)
    for stage in manifest["stages"]:
        onnx.checker.check_model(folder / stage["file"])
        results = session(folder / stage["file"]).run(None, {name: values[name] for name in stage["inputs"]})
        values.update(zip(stage["outputs"], results, strict=True))
    return [values[name] for name in manifest["outputs"]]


def require_same_outputs(original: Path, result: Path, feeds: Feeds) -> None:
    np.testing.assert_equal(run(result, feeds), run(original, feeds))


def operator(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}:{node.op_type}"


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def descend(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their bodies at any depth."""
    for node in nodes:
        yield node
        for body in bodies(node):
            yield from descend(body.node)


def names_read(nodes: Iterable[NodeProto]) -> set[str]:
    names: set[str] = set()
    for node in descend(nodes):
        names.update(node.input, (value.name for body in bodies(node) for value in body.output))
    return names - {""}


def partitions(model: ModelProto) -> list[NodeProto]:
    return [node for node in descend(model.graph.node) if node.domain.startswith(PARTITION_DOMAIN)]


def signature(model: ModelProto) -> list[list[onnx.ValueInfoProto]]:
    """Before IR 4 every initializer had to be listed as an input, without being one."""
    stored = {tensor.name for tensor in model.graph.initializer if model.ir_version < 4}
    return [[value for value in model.graph.input if value.name not in stored], list(model.graph.output)]


def census(model: ModelProto) -> Counter[str]:
    """How often each operator is written in the model, calls of partitions aside."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    return Counter(operator(node) for node in descend(nodes) if not node.domain.startswith(PARTITION_DOMAIN))


def require_exact_ports(model: ModelProto) -> None:
    functions = {(function.domain, function.name): function for function in model.functions}
    wanted = names_read(model.graph.node) | {value.name for value in model.graph.output}
    for call in partitions(model):
        function = functions[call.domain, call.op_type]
        for ports in (call.input, call.output, function.input, function.output):
            assert len(ports) == len(set(ports)), f"{call.op_type} repeats a port"
        assert call.output, f"{call.op_type} gives nothing"
        assert wanted.issuperset(call.output), f"{call.op_type} gives what nobody reads"
        assert names_read(function.node).issuperset(function.input), f"{call.op_type} ignores an input"


def live_nodes(graph: GraphProto) -> dict[int, set[int]]:
    """The position of each node that an output depends on, with its predecessors'."""
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    pending = [producers[value.name] for value in graph.output if value.name in producers]
    live: dict[int, set[int]] = {}
    while pending:
        if (index := pending.pop()) not in live:
            live[index] = {producers[name] for name in names_read([graph.node[index]]) if name in producers}
            pending.extend(live[index])
    return live


def fewest_partitions(graph: GraphProto, supported: Collection[str]) -> int:
    """For a graph without bodies: run all that the host can, then all that the backend can, and repeat."""
    order = TopologicalSorter(live_nodes(graph))
    order.prepare()
    ready: dict[bool, list[int]] = {False: [], True: []}
    on_backend, turns = False, 0
    while order.is_active():
        for index in order.get_ready():
            ready[operator(graph.node[index]) in supported].append(index)
        if not ready[on_backend]:
            on_backend = not on_backend
            turns += on_backend
        order.done(ready[on_backend].pop())
    return turns
