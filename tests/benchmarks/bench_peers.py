"""Times MXNet's partitioner on a model's topology, beside our connected, selector and pattern runs.

The wheel's Core ML table says which nodes are supported. Our times include inference and the check, and
nobody's includes reading the model. MXNet needs an old NumPy, and so a virtual environment of its own.
"""

import argparse
import subprocess
import venv
from pathlib import Path

import onnx

from tests.benchmarks.mxnet_symbols import SUPPORTED, symbol
from tests.support import ROOT, command
from tests.support.operator_tables import table


def mxnet_python() -> Path:
    home = ROOT / "target/mxnet-venv"
    python = home / "bin/python"
    if not python.exists():
        venv.create(home, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "mxnet==1.9.1", "numpy<1.24"], check=True)
    return python


def main(models: list[Path]) -> None:
    ops, ours = table("coreml"), command.build("release", "time_groupings")
    peer = command.Command(mxnet_python())
    print("| Model | Partitioner | Partitions | Time | Times faster |\n|---|---|--:|--:|--:|")
    for path in models:
        topology = symbol(onnx.load(path, load_external_data=False).graph, ops)
        lines = peer(Path(__file__).with_name("mxnet_peer.py"), SUPPORTED, input=topology).stdout
        rows = [line.split() for line in (lines + ours(path, *ops).stdout).splitlines()]
        for name, partitions, seconds in rows:
            time, ratio = float(seconds) * 1e3, float(rows[0][2]) / float(seconds)
            print(f"| {path.stem} | {name} | {partitions} | {time:,.2f} ms | {ratio:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files whose nodes are sorted")
    main(**vars(parser.parse_args()))
