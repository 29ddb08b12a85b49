"""The operators that the onnxruntime wheel lists for its mobile providers."""

import re
from pathlib import Path

import onnxruntime

TABLES = {"coreml": "coreml_supported_mlprogram_ops.md", "nnapi": "nnapi_supported_ops.md"}


def table(provider: str) -> set[str]:
    text = (Path(onnxruntime.__file__).parent / "tools/mobile_helpers" / TABLES[provider]).read_text()
    names = re.findall(r"^\|([\w.]+:\w+)\|", text, re.M)
    # One table misspells ArgMax.
    return {name.removeprefix("ai.onnx:").replace("Argmax", "ArgMax") for name in names}
