"""Compares our partition counts with ONNX Runtime's: its basic optimisation, followed by its grouping."""

import argparse
import statistics
import tempfile
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.tools.mobile_helpers import usability_checker

from tests.support import command, judge
from tests.support.operator_tables import TABLES, table


def optimise(path: Path, output: Path) -> onnx.GraphProto:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(output)
    options.log_severity_level = 4
    onnxruntime.InferenceSession(path, options)
    return onnx.load(output).graph


def peer_count(graph: onnx.GraphProto, ops: list[str], scratch: Path) -> int:
    """By the copy of the grouping in ONNX Runtime's Python package, which reads operators from a table."""
    listing = scratch / "operators.md"
    listing.write_text("".join(f"|{op if ':' in op else f'ai.onnx:{op}'}||\n" for op in ops))
    supported = usability_checker._SupportedOpsChecker(listing)
    return int(usability_checker.check_partitioning(graph, supported, False).num_partitions)


def our_count(subgraft: command.Command, path: Path, ops: list[str], output: Path, *options: str) -> int:
    subgraft("partition", path, "--ops", ",".join(ops), "-o", output, *options)
    return len(judge.partitions(onnx.load(output)))


def main(directory: Path) -> None:
    subgraft, ratios = command.given_or_built("release"), []
    print("| Model | List | Unbridged | ONNX Runtime | Bridged | Times fewer |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        output = Path(name) / "out.onnx"
        for path in sorted(directory.glob("*.onnx")):
            optimised = optimise(path, output)
            for provider in TABLES:
                ops = sorted(table(provider))
                peer = peer_count(optimised, ops, output.parent)
                plain = our_count(subgraft, path, ops, output)
                ours = our_count(subgraft, path, ops, output, "--bridge")
                ratios += [peer / ours] if peer > 1 else []
                row = [path.stem, provider, plain, peer, ours, f"{peer / ours:.1f}" if ours else ""]
                print("|", " | ".join(map(str, row)), "|", flush=True)
    if ratios:
        print(f"\nGeometric mean where ONNX Runtime has several: {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds the models, as NAME.onnx")
    main(**vars(parser.parse_args()))
