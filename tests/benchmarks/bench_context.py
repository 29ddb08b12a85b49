"""How much sooner Qualcomm's provider opens a model that `compile --provider` wrote than its original."""

import argparse
import tempfile
import timeit
from pathlib import Path

import onnx

from tests.support import command, models, qnn

LEAST_SPEED_UP, ROUNDS = 10, 2


def seconds_to_open(model: Path) -> float:
    return min(timeit.repeat(lambda: qnn.open_session(str(model)), number=1, repeat=ROUNDS))


def with_static_inputs(source: Path, target: Path) -> Path:
    """The provider takes no dynamic shape."""
    model, feeds = onnx.load(source), models.inputs_of(source)
    for value in model.graph.input:
        for dim, length in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=True):
            dim.dim_value = length
    onnx.save(model, target)
    return target


def main(sources: list[Path]) -> None:
    subgraft = command.given_or_built("release")
    qnn.register()
    speed_ups = []
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder) / "compiled.onnx"
        for source in sources:
            model = with_static_inputs(source, Path(folder) / source.name)
            subgraft("compile", model, *qnn.FLAGS, "--strict", "-o", compiled)
            before, after = seconds_to_open(model), seconds_to_open(compiled)
            speed_ups.append(before / after)
            print(f"{model.stem}: {before:.2f} s, compiled {after:.2f} s, {before / after:.1f} times sooner")
    if min(speed_ups) < LEAST_SPEED_UP:
        raise SystemExit("a target was missed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="each with its NAME.inputs.npz")
    main(parser.parse_args().models)
