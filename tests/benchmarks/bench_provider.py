"""For each model: ONNX Runtime with the provider, against ONNX Runtime alone."""

import argparse
import math
import os
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from subgraft import provider
from tests.support import models

SECONDS_EACH = 3
LEAST_ROUNDS = 5
LEAST_SPEEDUP = 1 / 1.03
#: For the geometric mean over transformers, vision transformers and speech models.
TARGET = 1.25


def open_session(model: Path, threads: int, with_provider: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # The sessions take turns, so the threads of the idle one must not spin.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if with_provider:
        provider.add_to(options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def has_attention(model: Path) -> bool:
    """Whether the target is for this model: every such model multiplies two computed tensors."""
    graph = onnx.load(model, load_external_data=False).graph
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
    return any(node.op_type == "MatMul" and computed.issuperset(node.input) for node in graph.node)


def relative_error(ours: Any, theirs: Any) -> float:
    """NaN if the shapes differ, as they do from run to run where a model draws random numbers."""
    if ours.shape != theirs.shape:
        return math.nan
    return float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))


def measure(model: Path, threads: int) -> float:
    """Print the model's row, and return the median speed-up of runs that alternate."""
    sessions, feeds = [open_session(model, threads, it) for it in (False, True)], models.inputs_of(model)
    outputs = zip(*(session.run(None, feeds) for session in sessions), strict=True)
    error = max(relative_error(ours, theirs) for theirs, ours in outputs)
    plain: list[float] = []
    provided: list[float] = []
    turns, end = list(zip(sessions, (plain, provided), strict=True)), time.perf_counter() + SECONDS_EACH
    while len(plain) < LEAST_ROUNDS or time.perf_counter() < end:
        for session, times in turns:
            start = time.perf_counter()
            session.run(None, feeds)
            times.append((time.perf_counter() - start) * 1e3)
    speedup = statistics.median(theirs / ours for theirs, ours in zip(plain, provided, strict=True))
    groups = [it for it in sessions[1].get_provider_graph_assignment_info() if it.ep_name == provider.NAME]
    print(
        f"| {model.stem} | {len(groups)} | {sum(len(group.get_nodes()) for group in groups)} | {error:.0e} "
        f"| {statistics.median(plain):.1f} | {statistics.median(provided):.1f} | {speedup:.2f} |",
        flush=True,
    )
    return speedup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    print("| Model | Groups | Nodes | Relative error | ONNX Runtime, ms | With the provider, ms | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    paths = [path for directory in arguments.directories for path in sorted(directory.glob("*.onnx"))]
    speedups = {path: measure(path, arguments.threads) for path in paths}
    missed = [f"{path.stem} is more than 3% slower" for path in paths if speedups[path] < LEAST_SPEEDUP]
    if counted := [speedups[path] for path in paths if has_attention(path)]:
        mean = statistics.geometric_mean(counted)
        print(f"| Geometric mean of the {len(counted)} with attention | | | | | | {mean:.2f} |")
        if mean < TARGET:
            missed.append(f"the geometric mean is below {TARGET}")
    if missed:
        raise SystemExit("; ".join(missed))


if __name__ == "__main__":
    main()
