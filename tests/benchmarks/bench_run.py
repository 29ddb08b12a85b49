"""For each model in a directory: the arena against peak live bytes, and time beside plain ONNX Runtime."""

import argparse
import os
import re
import timeit
from pathlib import Path

import onnxruntime

from tests.support import command, models

SECONDS_EACH = 0.5


def plain_time(model: Path, threads: int) -> tuple[float, int]:
    """The fastest of some runs, fully optimised, in milliseconds; and their number."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session, feeds = onnxruntime.InferenceSession(model, options), models.inputs_of(model)
    timer = timeit.Timer(lambda: session.run(None, feeds))
    first = timer.timeit(1)
    rounds = max(2, int(SECONDS_EACH / first))
    return min(first, *timer.repeat(rounds - 1, 1)) * 1e3, rounds


def numbers(pattern: str, text: str) -> list[float]:
    (found,) = re.findall(pattern, text)
    return [float(number) for number in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    os.environ.setdefault("ORT_DYLIB_PATH", str(command.onnxruntime_library()))
    subgraft = command.given_or_built("release")

    print("| Model | Calls | Arena, bytes | Over peak | Lazy | Subgraft, ms | ONNX Runtime, ms | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for model in sorted(arguments.directory.glob("*.onnx")):
        flags = [model, "--backend=elementwise", *models.fixed_dims(model)]
        plan = r"arena: (\d+) bytes, for a peak of (\d+) live bytes\nlazy buffers: (\d+)"
        arena, peak, lazy = numbers(plan, subgraft("lower", *flags).stdout)
        theirs, rounds = plain_time(model, arguments.threads)
        flags += ["--inputs", model.with_suffix(".inputs.npz"), "--threads", arguments.threads]
        report = subgraft("run", *flags, "--repeat", rounds).stdout
        calls, ours = numbers(r"ran (\d+) calls? in ([\d.]+) ms", report)
        print(
            f"| {model.stem} | {calls:.0f} | {arena:,.0f} | {(arena - peak) / max(peak, 1):.1%} | {lazy:.0f} "
            f"| {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
