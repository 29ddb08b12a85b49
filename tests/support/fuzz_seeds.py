"""Writes the first inputs of each fuzz target into a folder: the project's samples and ONNX's node tests."""

import json
import re
import sys
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from tests.support import ROOT, manual
from tests.support.cases import CASES
from tests.support.models import from_text

MOST_BYTES = 4096
TEXT_TESTS = ROOT / "core/src/graph/text/tests.rs"


def onnx_models() -> Iterator[onnx.ModelProto]:
    for case in CASES.values():
        yield from_text(case["graph"])
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        assert case.model and case.data_sets
        # Inference and bridging do the most with operands that are constant.
        graph = case.model.graph
        for value, data in list(zip(graph.input, case.data_sets[0][0], strict=False))[1:]:
            if isinstance(data, np.ndarray | np.generic) and data.size <= 16:
                graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), value.name))
                graph.input.remove(value)
        yield case.model


def capability_files() -> Iterator[str]:
    yield from (preset.read_text() for preset in (ROOT / "backends/src/capability/presets").glob("*.toml"))
    examples = manual.blocks("docs/capability-files.md")
    yield from (block.capability_file() for block in examples if block.language == "toml")


def words() -> Iterator[str]:
    """What mutation is unlikely to spell: operators, their attributes, and numbers that overflow."""
    for schema in onnx.defs.get_all_schemas():
        yield from (schema.name, *schema.attributes)
    yield from map(str, (-1, 1 << 31, 1 << 32, 1 << 62, (1 << 63) - 1, -(1 << 63)))


def main(corpus: Path) -> None:
    models, capabilities = list(onnx_models()), list(capability_files())
    seeds: dict[str, list[str | bytes]] = {
        "onnx": [model.SerializeToString() for model in models],
        "text": [
            *map(onnx.printer.to_text, models),
            *re.findall('r#"(.*?)"#', TEXT_TESTS.read_text(), re.DOTALL),
        ],
        "capability_toml": [*capabilities],
        "capability_json": [json.dumps(tomllib.loads(text)) for text in capabilities],
        "mxnet": [path.read_text() for path in sorted((ROOT / "fuzz/symbols").iterdir())],
    }
    for target, inputs in seeds.items():
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seed for seed in inputs if len(seed) <= MOST_BYTES):
            (corpus / target / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    (corpus / "dictionary").write_text("".join(f'"{word}"\n' for word in sorted({*words()})))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
