"""Asks Qualcomm's provider about a model, through ONNX Runtime's Python package alone.

`python -m tests.support.qnn NAME MODEL` prints the answer. The provider can abort, so `ask` runs that.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import onnxruntime_qnn

from tests.support import ROOT

#: The NPU of a Snapdragon 8 Gen 2.
OPTIONS = {"soc_model": "60", "htp_arch": "73"}
FLAGS = ["--provider", "qnn", *(f"--option={key}={value}" for key, value in OPTIONS.items())]
#: ONNX Runtime's optimiser treats a provider differently if it is registered under the first.
OWN_NAME, ALIAS = onnxruntime_qnn.EP_NAME, "qnn"


def ask(model: Path, name: str = ALIAS) -> Any:
    """The number of `partitions` and the operators on the `host`, or None if the model does not compile."""
    line = [sys.executable, "-m", "tests.support.qnn", name, str(model)]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def run(model: Path, inputs: Path) -> Any:
    """The first output, as the provider's simulator computes it."""
    line = [sys.executable, "-m", "tests.support.qnn", ALIAS, str(model), str(inputs)]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def register(name: str = ALIAS) -> None:
    onnxruntime.register_execution_provider_library(name, onnxruntime_qnn.get_library_path())


def open_session(model: str) -> Any:
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name in (OWN_NAME, ALIAS)]
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices, {"backend_type": "htp", **OPTIONS})
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def main(name: str, model: str, inputs: str | None = None) -> None:
    register(name)
    session = open_session(model)
    if inputs:
        print(json.dumps(session.run(None, dict(np.load(inputs)))[0].tolist()))
        return
    groups = session.get_provider_graph_assignment_info()
    host = [node.op_type for group in groups if group.ep_name != name for node in group.get_nodes()]
    print(json.dumps({"partitions": sum(group.ep_name == name for group in groups), "host": sorted(host)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
