"""What the tests and benchmarks share. It also loads beside MXNet, where onnx is absent."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
