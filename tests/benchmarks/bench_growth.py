"""Times every job on awkward graphs of two sizes. Ten times the nodes should cost about ten times as much."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import onnx

from tests.benchmarks import awkward_graphs
from tests.benchmarks.mxnet_symbols import SUPPORTED, symbol
from tests.support import ROOT, command

OPS = ["--ops", awkward_graphs.SUPPORTED]
# Replacing a data file would read every model beside it.
RESULT = "{folder}/out.onnx"
OUT = ["-o", RESULT]
ELEMENTWISE = ["--backend", "elementwise"]
INPUTS = [*ELEMENTWISE, "--inputs", "{inputs}"]
SECONDS = 60
HEAVY_DIVISOR = 25
# Linear work grows 10 times, or up to twice that once it leaves the caches. Quadratic work grows 100 times.
MOST_GROWTH = 25
CAPABILITIES: dict[str, dict[str, object]] = {
    "patterns": {"patterns": [{"name": "pair", "steps": ["*", {"ops": "*", "optional": True}]}]},
    "units": {"units": ["quantized"]},
    "ports": {"limits": {"max_inputs": 8, "max_outputs": 8}},
    "memory": {"limits": {"max_memory": "2 kB", "min_nodes": 2, "max_partitions": 100}},
    "types": {"limits": {"boundary_types": ["f32"], "no_ops": ["Reshape"]}},
}

# A process inherits the peak memory of its parent, so a small one stands between.
LAUNCHER = f"""
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True, timeout={SECONDS})
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
"""


@dataclass(frozen=True)
class Job:
    line: list[str]
    # ONNX Runtime loads the model for these, or each stage is a file, so they take the smaller sizes.
    is_heavy: bool = False
    # Writes the model that the job reads, and is not timed.
    first: list[str] | None = None


def subgraft(verb: str, *arguments: str, is_heavy: bool = False) -> Job:
    return Job(["{subgraft}", verb, "{model}", *arguments], is_heavy)


def on_result(verb: str, then: str, *arguments: str, is_heavy: bool = False) -> Job:
    """The command `then`, on the model that `verb` wrote for `elementwise`."""
    first = subgraft(verb, *ELEMENTWISE, *OUT).line
    return Job(["{subgraft}", then, RESULT, *arguments], is_heavy, first)


def python(job: str, is_heavy: bool = False) -> Job:
    script = str(Path(__file__).with_name("python_jobs.py"))
    return Job([sys.executable, script, job, "{model}", awkward_graphs.SUPPORTED], is_heavy)


JOBS = {
    "partition": subgraft("partition", *OPS, *OUT),
    "connected": subgraft("partition", *OPS, "--connected", *OUT),
    "max-nodes": subgraft("partition", *OPS, "--max-nodes", "16", *OUT),
    "connected-max": subgraft("partition", *OPS, "--connected", "--max-nodes", "1000", *OUT),
    **{name: subgraft("partition", "--backend", f"{name}.json", *OUT) for name in CAPABILITIES},
    "several": subgraft(
        "partition", "--backend", "conv_fusion", "--backend", "elementwise", "--backend", "coreml", *OUT
    ),
    "rules": subgraft("partition", *OPS, "--pin", "after:*1=ops", "--exclude", "*7", *OUT),
    "bridge": subgraft("partition", *OPS, "--bridge", *OUT),
    "plugin": subgraft("partition", "--backend", "./plugin.so", *OUT),
    "mxnet": Job(["{subgraft}", "partition", "{symbol}", "--ops", SUPPORTED, "-o", "out.json"]),
    "explain": subgraft("explain", *OPS, "--dot", "out.dot"),
    "json": subgraft("explain", *OPS, "--json"),
    "html": subgraft("explain", *OPS, "--html", "out.html"),
    "pipeline": subgraft("split", "--stages", "4", "-o", "{folder}"),
    "balance": subgraft("split", "--stages", "4", "--balance", "arithmetic", "-o", "{folder}"),
    "piece": subgraft("split", "--to", "{output}", "-o", "{folder}"),
    "flat": subgraft("partition", *OPS, "--flat", *OUT),
    "lower": subgraft("lower", *ELEMENTWISE, "--dim", "n=2", "--fix-dims"),
    "saved-cut": on_result("partition", "lower", *ELEMENTWISE),
    "compile": subgraft("compile", *ELEMENTWISE, *OUT),
    "predicate": python("predicate"),
    "selector": python("selector"),
    "split": subgraft("split", *OPS, "-o", "{folder}", is_heavy=True),
    "run": subgraft("run", *INPUTS, is_heavy=True),
    "compiled": on_result("compile", "run", *INPUTS, is_heavy=True),
    "verify": subgraft("verify", *INPUTS, is_heavy=True),
    "provider": python("provider", is_heavy=True),
    "onnxruntime": python("onnxruntime", is_heavy=True),
}


def prepare(scratch: Path) -> None:
    for name, keys in CAPABILITIES.items():
        document = {"name": name, "ops": awkward_graphs.SUPPORTED.split(","), **keys}
        (scratch / f"{name}.json").write_text(json.dumps(document))
    line = ["cc", "-O2", "-shared", "-fPIC", "-I", "plugin-api/include", "examples/c_plugin.c", "-o"]
    subprocess.run([*line, scratch / "plugin.so"], cwd=ROOT, check=True)


def measure(job: Job, program: Path, model: Path) -> tuple[float, float] | str:
    """Processor seconds and peak megabytes, or what went wrong."""
    output = onnx.load(model).graph.output[-1].name if "{output}" in job.line else ""
    topology = model.with_suffix(".json")
    if "{symbol}" in job.line and not topology.exists():
        topology.write_text(symbol(onnx.load(model).graph, set(awkward_graphs.SUPPORTED.split(","))))
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        paths = {"model": model, "inputs": model.with_suffix(".inputs.npz"), "symbol": topology}
        words = {"subgraft": program, "folder": folder, "output": output, **paths}
        for step in filter(None, [job.first, job.line]):
            line = [sys.executable, "-S", "-c", LAUNCHER, *(word.format(**words) for word in step)]
            done = subprocess.run(line, cwd=model.parent, capture_output=True, text=True)
            if done.returncode:
                return f"over {SECONDS} s" if "TimeoutExpired" in done.stderr else done.stderr.splitlines()[0]
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


def row(name: str, shapes: list[str], size: int, program: Path, scratch: Path) -> bool:
    """Prints the typical and the worst figures of one job, and returns whether they are within bounds."""
    nodes = size // HEAVY_DIVISOR if JOBS[name].is_heavy else size
    seconds, growth, megabytes, swelling, faults = {}, {}, {}, {}, []
    for shape in shapes:
        written = (awkward_graphs.write(shape, count, scratch) for count in (nodes // 10, nodes))
        match [measure(JOBS[name], program, model) for model in written]:
            case [(quick, small), (slow, large)]:
                seconds[shape], growth[shape] = slow, slow / quick
                megabytes[shape], swelling[shape] = large, large / small
            case [_, str(fault)] | [str(fault), _]:
                faults.append(f"{shape}: {fault}")

    def cell(figures: dict[str, float], digits: int) -> str:
        if not figures:
            return ""
        worst = max(figures, key=figures.__getitem__)
        return f"{statistics.median(figures.values()):.{digits}f}; {worst} {figures[worst]:.{digits}f}"

    cells = [
        cell(seconds, 2),
        cell(growth, 0),
        cell(megabytes, 0),
        f"{max(swelling.values(), default=0):.0f}",
    ]
    print(f"| {', '.join([name, *faults])} | {nodes:,} | {' | '.join(cells)} |", flush=True)
    return not faults and max(*growth.values(), *swelling.values()) <= MOST_GROWTH


def main(jobs: list[str], shapes: list[str], size: int, program: Path, scratch: Path) -> None:
    prepare(scratch)
    os.environ["ORT_DYLIB_PATH"] = str(command.onnxruntime_library())
    print("| Job | Nodes | Seconds | Growth | MB | Growth |\n|---|--:|---|---|---|--:|")
    if missed := [name for name in jobs if not row(name, shapes, size, program, scratch)]:
        raise SystemExit(f"failed, or grew more than {MOST_GROWTH} times: {', '.join(missed)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument(
        "--shapes", nargs="+", choices=awkward_graphs.SHAPES, default=list(awkward_graphs.SHAPES)
    )
    parser.add_argument("--size", type=int, default=250_000, help="the nodes of the larger graph")
    parser.add_argument(
        "--program", type=Path, help="the command to time; by default, SUBGRAFT or a release build"
    )
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the graphs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        program = (given.program or command.given_or_built("release").path).resolve()
        main(given.jobs, given.shapes, given.size, program, (given.keep or Path(temporary)).resolve())
