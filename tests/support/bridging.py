"""Bridges a model through the command."""

from collections.abc import Iterable
from pathlib import Path

import onnx

from tests.support.command import Command


def bridge(
    subgraft: Command, tmp_path: Path, model: onnx.ModelProto, supported: Iterable[str]
) -> onnx.ModelProto:
    onnx.save(model, tmp_path / "in.onnx")
    ops = ",".join(supported)
    subgraft("partition", tmp_path / "in.onnx", "--ops", ops, "--bridge", "-o", tmp_path / "out.onnx")
    return onnx.load(tmp_path / "out.onnx")
