"""For each model in a directory: ONNX Runtime with the provider, against ONNX Runtime alone."""

import argparse
import os
import statistics
import time
from pathlib import Path

import numpy as np
import onnxruntime

from subgraft import provider
from tests.support import models

SECONDS_EACH = 4
LEAST_ROUNDS = 5
LEAST_SPEEDUP = 1 / 1.03


def open_session(model: Path, threads: int, with_provider: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # The sessions take turns, so the threads of the idle one must not spin.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if with_provider:
        provider.add_to(options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def measure(model: Path, threads: int) -> float:
    """Print the model's row, and return the median speed-up of runs that alternate."""
    sessions, feeds = [open_session(model, threads, it) for it in (False, True)], models.inputs_of(model)
    outputs = zip(*(session.run(None, feeds) for session in sessions), strict=True)
    error = max(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for theirs, ours in outputs)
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
    parser.add_argument("directory", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    print("| Model | Groups | Nodes | Relative error | ONNX Runtime, ms | With the provider, ms | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    speedups = [measure(model, arguments.threads) for model in sorted(arguments.directory.glob("*.onnx"))]
    if min(speedups) < LEAST_SPEEDUP:
        raise SystemExit("a model is more than 3% slower with the provider")


if __name__ == "__main__":
    main()
