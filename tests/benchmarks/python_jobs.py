"""`python_jobs.py JOB MODEL OPERATORS` does one job through a door in Python, for a benchmark to time."""

import sys

import onnxruntime

import subgraft
from subgraft import provider


class Greedy(subgraft.SubgraphSelector):
    def select(self, seed: subgraft.Node) -> bool:
        return True

    def select_input(self, member: subgraft.Node, producer: subgraft.Node) -> bool:
        return True

    def select_output(self, member: subgraft.Node, reader: subgraft.Node) -> bool:
        return True


def main(job: str, model: str, listed: str) -> None:
    ops = set(listed.split(","))

    class Selecting(subgraft.SubgraphProperty):
        name = "selecting"

        def supports(self, node: subgraft.Node) -> bool:
            return node.op in ops and all(value.dtype != "f64" for value in node.inputs if value)

        def grouping(self) -> subgraft.Grouping:
            return subgraft.Grouping(selector=Greedy)

        def review(self, subgraph: subgraft.Subgraph) -> None:
            assert subgraph.nodes

    if job in ("provider", "onnxruntime"):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if job == "provider":
            provider.add_to(options, "elementwise")
        onnxruntime.InferenceSession(model, options)
    else:
        subgraft.partition(model, Selecting if job == "selector" else lambda node: node.op in ops).save(
            "out.onnx"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
