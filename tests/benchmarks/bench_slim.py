"""Times `partition --bridge` against onnxslim, each from a file to a file. Its import is not counted."""

import argparse
import contextlib
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import onnxslim
from huggingface_hub import hf_hub_download

from tests.benchmarks.measuring import race, seconds
from tests.support import command
from tests.support.operator_tables import TABLES, table

PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
TIMES_FASTER = 100


def slim(model: Path, output: Path) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(None):
        onnxslim.slim(str(model), str(output))
    return time.perf_counter() - start


def main(models: list[Path]) -> int:
    subgraft = command.given_or_built("release").path
    ratios = []
    print("| Model | List | Subgraft, ms | onnxslim, s | Times faster |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.onnx"
        for model in [*models, Path(hf_hub_download(*PIPER))]:
            peer = min(slim(model, output) for _ in range(2))
            for name in TABLES:
                ops = ",".join(sorted(table(name)))
                line = [str(subgraft), "partition", str(model), "--ops", ops, "--bridge", "-o", str(output)]
                (ours,) = race([partial(seconds, line)], output, rounds=7)
                ratios.append(peer / ours)
                print(
                    f"| {model.stem} | {name} | {ours * 1e3:.0f} | {peer:.1f} | {peer / ours:.0f} |",
                    flush=True,
                )
    return min(ratios) < TIMES_FASTER


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="timed besides a Piper voice")
    sys.exit(main(**vars(parser.parse_args())))
