"""Real networks: the model zoo's, and those of each `--models` directory."""

import json

import onnx
import pytest

from tests.support import judge, models
from tests.support.models import CAPABILITIES


def partition(subgraft, model, capabilities, directory):
    flags = []
    for name, ops in capabilities.items():
        (directory / f"{name}.json").write_text(json.dumps({"name": name, "ops": ops}))
        flags += ["--backend", directory / f"{name}.json"]
    subgraft("partition", model, *flags, "-o", directory / "out.onnx")
    graph = judge.judge(model, directory / "out.onnx", capabilities, models.inputs_of(model)).graph

    on_host = {judge.operator(graph.node[index]) for index in judge.live_nodes(graph)}
    assert all(on_host.isdisjoint(ops) for ops in capabilities.values())
    first = next(iter(capabilities))
    fewest = judge.fewest_partitions(onnx.load(model, load_external_data=False).graph, capabilities[first])
    assert sum(node.domain == f"subgraft.{first}" for node in graph.node) == fewest


@pytest.mark.parametrize("names", [["wide"], ["narrow", "wide"]], ids="+".join)
def test_all_is_offloaded_in_the_fewest_partitions(subgraft, network, names, tmp_path):
    partition(subgraft, network, {name: CAPABILITIES[name] for name in names}, tmp_path)
