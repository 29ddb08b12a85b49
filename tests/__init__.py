"""Subgraft's tests and benchmarks. README.md says what each folder holds."""

import os

# The oracles load ONNX Runtime, which would report each run. This file runs before any of them imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
