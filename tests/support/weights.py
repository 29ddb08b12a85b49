"""A small model whose result tells which weights it has."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx

from tests.support import judge, models

WIDTH = 64


def export(path: str, weight: float, is_external: bool = True) -> None:
    """Writes the model in place, and its data anew."""
    text = f"g (float[1, {WIDTH}] x) => (float[1, {WIDTH}] y) {{ a = MatMul(x, w) y = Relu(a) }}"
    model = models.with_weights(text, 20, w=np.full((WIDTH, WIDTH), weight, np.float32))
    data = Path(f"{path}.data")
    data.parent.mkdir(exist_ok=True)
    data.unlink(missing_ok=True)
    # ONNX looks for an old data file in the working directory.
    with chdir(data.parent):
        onnx.save(model, Path(path).name, save_as_external_data=is_external, location=data.name)


def weight_of(path: str) -> float:
    """The weight that ONNX Runtime finds."""
    (result,) = judge.run(Path(path), {"x": np.ones((1, WIDTH), np.float32)})
    return float(result[0, 0]) / WIDTH


def listing(folder: str) -> list[str]:
    return sorted(path.name for path in Path(folder).iterdir())
