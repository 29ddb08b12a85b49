"""Times the page of `explain --html`, for the given models and for graphs of 100,000 nodes."""

import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import awkward_graphs
from tests.support import command
from tests.support.browser import launch
from tests.support.operator_tables import table

OPS = ",".join(sorted(table("nnapi") - {"Neg"}))


def main(models: list[Path], scratch: Path) -> None:
    subgraft, path = command.given_or_built("release"), scratch / "page.html"
    models += [awkward_graphs.write(shape, 100_000, scratch) for shape in ("partitions", "braid")]
    with launch("chromium") as browser:
        for model in models:
            subgraft("explain", model, "--ops", OPS, "--html", path)
            times = []
            for _ in range(3):
                start = time.perf_counter()
                browser.open(path.resolve())
                times.append(time.perf_counter() - start)
            print(f"{model.stem}: {path.stat().st_size / 1e6:.1f} MB, usable in {min(times):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main([Path(name) for name in sys.argv[1:]], Path(temporary))
