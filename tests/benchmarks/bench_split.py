"""Times `split` against onnx.utils.extract_model, and measures its heap on a 5 GB model. Linux only."""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnx

from tests.benchmarks.measuring import Line, peak_megabytes, report, seconds
from tests.support import command, models
from tests.support.stages import manifest_of

# The peer reads the whole model again for each piece, so few pieces are its best case.
STAGES = "4"


def against_peer(subgraft: Path, model: Path, scratch: Path) -> bool:
    """Our time includes starting the process and checksums; the peer's has no checking, and no imports."""
    folder, times = scratch / "stages", []
    for _ in range(4):
        shutil.rmtree(folder, ignore_errors=True)
        times.append(seconds([subgraft, "split", model, "--stages", STAGES, "-o", folder]))
    ours, start = statistics.median(times[1:]), time.perf_counter()
    for stage in manifest_of(folder)["stages"]:
        piece = folder / f"peer_{stage['file']}"
        onnx.utils.extract_model(model, piece, stage["inputs"], stage["outputs"], check_model=False)
    peer = time.perf_counter() - start
    shutil.rmtree(folder)
    return report(
        f"split {model.stem}, time / extract_model", ours / peer, 0.2, f"{ours:.3f} s / {peer:.2f} s"
    )


def write_huge(path: Path, layers: int = 75, width: int = 4096) -> None:
    """5 GB of weights, in a sparse file."""
    nodes = " ".join(f"v{n + 1} = MatMul(v{n}, w{n})" for n in range(layers))
    model = models.from_text(f"g (float[1, {width}] v0) => (float[1, {width}] v{layers}) {{ {nodes} }}")
    size = 4 * width * width
    for n in range(layers):
        weight = model.graph.initializer.add(name=f"w{n}", data_type=onnx.TensorProto.FLOAT, dims=[width] * 2)
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": "huge.data", "offset": n * size, "length": size}.items():
            weight.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    with path.with_name("huge.data").open("wb") as data:
        data.truncate(layers * size)


def heap(subgraft: Path, scratch: Path) -> bool:
    write_huge(scratch / "huge.onnx")
    line: Line = [subgraft, "split", scratch / "huge.onnx", "--stages", STAGES, "-o", scratch / "stages"]
    peak = peak_megabytes(line, "RssAnon")
    written = sum(file["bytes"] for file in manifest_of(scratch / "stages")["files"].values())
    assert written > 5e9
    return report("split 5 GB, peak heap MB", peak, 200, f"{written / 1e9:.2f} GB written")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    paths, subgraft = parser.parse_args().models, command.given_or_built("release").path
    with tempfile.TemporaryDirectory() as scratch:
        met = [against_peer(subgraft, path, Path(scratch)) for path in paths]
        sys.exit(not all([*met, heap(subgraft, Path(scratch))]))
