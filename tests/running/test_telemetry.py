"""Wherever Subgraft loads ONNX Runtime, its telemetry is off from the first moment."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT
from tests.support.command import compile_c

MODEL = ROOT / "examples/residual.onnx"
VARIABLE = "ORT_DISABLE_TELEMETRY"
# Stand-ins for ONNX Runtime, which write down what they find as they are loaded.
LIBRARY = f"""#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void look(void) {{
    FILE *seen = fopen("seen", "w");
    fputs(getenv("{VARIABLE}") ? getenv("{VARIABLE}") : "unset", seen);
    fclose(seen);
}}"""
PACKAGE = f"import os; open('seen', 'w').write(os.environ.get('{VARIABLE}', 'unset'))"
PROVIDER = f"""from subgraft import provider
import onnxruntime
onnxruntime.InferenceSession("{MODEL}", provider.add_to(onnxruntime.SessionOptions()))"""
DOORS = {
    "run": ["subgraft", "run", MODEL, "--ops", "Relu", "--inputs", "in.npz"],
    "verify": ["subgraft", "verify", MODEL, "--backend", "elementwise"],
    "child process": ["subgraft", "check-backend", "elementwise", "--graphs", "1"],
    "python": [sys.executable, "-c", f"import subgraft; subgraft.verify('{MODEL}', ['elementwise'])"],
    "provider": [sys.executable, "-c", PROVIDER],
}


@pytest.mark.parametrize("given", [{}, {VARIABLE: "0"}], ids=["unset", "0"])
@pytest.mark.parametrize("door", DOORS)
def test_onnx_runtime_keeps_no_identifier_and_no_events(subgraft, door, given, tmp_path):
    line = [subgraft.path if word == "subgraft" else word for word in DOORS[door]]
    np.savez(tmp_path / "in.npz", image=np.ones((1, 3, 16, 16), np.float32))
    (home := tmp_path / "home").mkdir()
    # Little else is passed on, since a variable such as `CI` switches telemetry off too.
    environment = {name: os.environ[name] for name in ("ORT_DYLIB_PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": home, "TMPDIR": home, **given}

    # The stand-ins go first, so that the real library never starts with its telemetry on.
    (tmp_path / "library.c").write_text(LIBRARY)
    (package := tmp_path / "onnxruntime.py").write_text(PACKAGE)
    stand_in = {"ORT_DYLIB_PATH": compile_c(tmp_path / "library.c", tmp_path)}
    subprocess.run(line, cwd=tmp_path, env=environment | stand_in, capture_output=True)
    assert (tmp_path / "seen").read_text() == "1"

    package.unlink()
    subprocess.run(line, cwd=tmp_path, env=environment, check=True)
    assert list(home.iterdir()) == []
