"""Fits models to Qualcomm's provider. A judge of its own then asks the provider about each result."""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

from tests.support import command, qnn

#: `fit` may take this many compilations of its result, and this many seconds more.
COMPILATIONS, SECONDS = 4, 10


def main(directories: list[Path]) -> int:
    subgraft = command.given_or_built("release")
    has_missed = False
    print(
        "| Model | Before | After | On the host | `fit`, s | One compilation, s |\n|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        fitted = Path(folder) / "fitted.onnx"
        for model in (model for directory in directories for model in sorted(directory.glob("*.onnx"))):
            start = time.perf_counter()
            said = subgraft(
                "fit", model, *qnn.FLAGS, "--inputs", model.with_suffix(".inputs.npz"), "-o", fitted
            )
            fitting = time.perf_counter() - start
            answer = qnn.ask(fitted, qnn.OWN_NAME)
            compiling = time.perf_counter() - start - fitting
            if answer is None or qnn.ask(fitted, qnn.ALIAS) is None:
                print(f"| {model.stem} | | fails | | | |", flush=True)
                has_missed = True
                continue
            has_missed |= fitting > COMPILATIONS * compiling + SECONDS
            found = re.match(r"before: .* compiles it: (\d+)", said.stdout)
            row = [model.stem, found[1] if found else "fails", answer["partitions"], len(answer["host"])]
            print("|", " | ".join(map(str, row)), f"| {fitting:.1f} | {compiling:.1f} |", flush=True)
    return has_missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="each holds NAME.onnx with NAME.inputs.npz")
    sys.exit(main(**vars(parser.parse_args())))
