"""For each model: the OpenVINO plugin, in `run` and in the provider, against OpenVINO alone. Linux only.

Each figure is from a new process. Memory is what stays resident while the model runs, less Python's own.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.benchmarks.measuring import report
from tests.benchmarks.openvino_jobs import resident_megabytes
from tests.support import command, openvino

MILLISECONDS_EACH = 1500
POLL_SECONDS = 0.05
LIMITS = {"time": 1.05, "memory": 1.1, "load": 1.2}
UNITS = {"time": "ms", "memory": "MB", "load": "ms"}

Job = dict[str, Any]
Figures = dict[str, float]


def in_python(job: Job) -> Figures:
    line = [sys.executable, "-m", "tests.benchmarks.openvino_jobs", json.dumps(job, default=str)]
    figures: Figures = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    return figures


def backend_flags(job: Job) -> list[str]:
    return [f"--backend={job['plugin']}", f"--option=library={job['library']}", "--strict"]


def reported_time(text: str) -> float:
    (milliseconds,) = re.findall(r"ran \d+ calls? in ([\d.]+) ms", text)
    return float(milliseconds)


def in_command(job: Job) -> Figures:
    line = [job["subgraft"], "run", job["model"], *backend_flags(job), f"--inputs={job['inputs']}"]
    line.append(f"--threads={job['threads']}")
    # Loading lasts from the command's start until it is ready to run, as it does for OpenVINO alone.
    phases = subprocess.run([*line, "-v"], capture_output=True, text=True, check=True).stderr
    (seconds,) = re.findall(r"([\d.]+)s +INFO load: close", phases)
    load = float(seconds) * 1e3

    resident = []
    with subprocess.Popen([*line, f"--repeat={job['repeat']}"], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            resident.append(resident_megabytes(process.pid))
            time.sleep(POLL_SECONDS)
        fastest = reported_time(process.communicate()[0])
    # The last samples are of the runs, and perhaps one or two of the exit.
    return {"load": load, "time": fastest, "memory": max(resident[-6:])}


def compare(title: str, jobs: dict[str, Job], figures: list[str], rounds: int) -> bool:
    """Holds each door's best round against OpenVINO's. Turns alternate, so that drift hits all alike."""
    seen: dict[str, list[Figures]] = {door: [] for door in jobs}
    for _ in range(rounds):
        for door, job in jobs.items():
            seen[door].append(in_command(job) if door == "run" else in_python(job | {"door": door}))
    are_met = []
    for door in ("run", "provider"):
        for figure in figures:
            ours, theirs = (min(each[figure] for each in seen[who]) for who in (door, "alone"))
            detail = f"{ours:.1f} against {theirs:.1f} {UNITS[figure]}"
            are_met.append(report(f"{title}, {door}: {figure}", ours / theirs, LIMITS[figure], detail))
    return all(are_met)


def measure(model: Path, job: Job, folder: Path, rounds: int) -> bool:
    compiled = folder / "compiled.onnx"
    job = job | {"model": model, "inputs": model.with_suffix(".inputs.npz"), "export": folder / "own.blob"}
    first = in_python(job | {"door": "alone", "repeat": 2})
    job["repeat"] = max(3, int(MILLISECONDS_EACH / first["time"]))
    command.Command(job["subgraft"])("compile", model, *backend_flags(job), "-o", compiled)

    plain = dict.fromkeys(("alone", "run", "provider"), job)
    shipped = {door: job | {"model": job["export"] if door == "alone" else compiled} for door in plain}
    is_plain_met = compare(model.stem, plain, ["time", "memory"], rounds)
    return compare(f"{model.stem} compiled", shipped, list(LIMITS), rounds) and is_plain_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--plugin", type=Path, help="by default, a fresh release build")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ.setdefault("ORT_DYLIB_PATH", str(command.onnxruntime_library()))
    job = {
        "subgraft": command.given_or_built("release").path,
        "plugin": (arguments.plugin or openvino.build_plugin("release")).resolve(),
        "library": openvino.library(),
        "threads": arguments.threads,
    }
    with tempfile.TemporaryDirectory() as folder:
        are_met = [measure(model, job, Path(folder), arguments.rounds) for model in arguments.models]
    if not all(are_met):
        raise SystemExit("a target was missed")


if __name__ == "__main__":
    main()
