"""Judges a split with ONNX's own tools, and with none of Subgraft's logic."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.support import judge


def manifest_of(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "manifest.json").read_text()))


def infers(path: Path) -> bool:
    """Some models that run fail ONNX's strict inference: Kokoro gives STFT a signal of rank 2."""
    try:
        onnx.checker.check_model(path, full_check=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def judge_split(original: Path, folder: Path, feeds: judge.Feeds) -> list[onnx.ModelProto]:
    """Require all that holds of any split, and return its stages without their external data."""
    manifest, whole = manifest_of(folder), onnx.load(original, load_external_data=False)
    names = [[value.name for value in values] for values in judge.signature(whole)]
    assert [manifest["inputs"], manifest["outputs"]] == names
    for name, fingerprint in manifest["files"].items():
        contents = (folder / name).read_bytes()
        assert fingerprint == {"bytes": len(contents), "crc32": zlib.crc32(contents)}
    constants = {tensor.name for tensor in whole.graph.initializer} - set(manifest["optional_inputs"])
    constants.update(node.output[0] for node in whole.graph.node if node.op_type == "Constant")

    values, stages = dict(feeds), []
    for entry in manifest["stages"]:
        path = folder / entry["file"]
        onnx.checker.check_model(path)
        assert infers(path) or not infers(original), "the stage's types are inconsistent"
        stages.append(stage := onnx.load(path, load_external_data=False))
        assert [value.name for value in stage.graph.input] == entry["inputs"]
        assert [value.name for value in stage.graph.output] == entry["outputs"]
        assert constants.isdisjoint(entry["inputs"]), "a constant crosses"
        used = judge.names_read(stage.graph.node) | set(entry["outputs"])
        assert used.issuperset(tensor.name for tensor in stage.graph.initializer), "another's weight"
        assert (values.keys() - feeds.keys()).isdisjoint(entry["outputs"]), "a name is defined twice"
        given = {name: values[name] for name in entry["inputs"] if name in values}
        values.update(zip(entry["outputs"], judge.run(path, given), strict=True))
    np.testing.assert_equal([values[name] for name in manifest["outputs"]], judge.run(original, feeds))
    return stages
