"""Times and weighs processes, and holds the figures to targets. Linux only."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Line = Sequence[str | Path]


def seconds(line: Line) -> float:
    start = time.perf_counter()
    subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def race(contenders: Sequence[Callable[[], float]], output: Path, rounds: int) -> list[float]:
    """Median times. Turns alternate, so that drift hits all alike, and the first only warms the cache."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds + 1):
        for contender, own in zip(contenders, times, strict=True):
            output.unlink(missing_ok=True)
            own.append(contender())
    return [statistics.median(own[1:]) for own in times]


def peak_megabytes(line: Line, field: str) -> float:
    """Polled, since the kernel keeps no high-water mark of the heap alone."""
    peak = 0
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(rf"{field}:\s+(\d+) kB", status):
                peak = max(peak, int(found[1]))
    assert process.returncode == 0 and peak
    return peak * 1024 / 1e6


def report(what: str, figure: float, limit: float, detail: str) -> bool:
    verdict = "met" if figure <= limit else "MISSED"
    print(f"{what:44}{figure:8.2f}  at most {limit:<6}{verdict:8}{detail}", flush=True)
    return figure <= limit
