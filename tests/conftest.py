import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx.backend.test.case.node import collect_testcases

from tests.support import ROOT, command, judge, models


def pytest_configure():
    os.environ["ORT_DYLIB_PATH"] = str(command.onnxruntime_library())


def pytest_addoption(parser):
    parser.addoption(
        "--models",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="also test each NAME.onnx in DIR, on NAME.inputs.npz",
    )


@pytest.fixture(scope="session")
def subgraft():
    return command.given_or_built()


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Works in a directory with copies of the example model and its capability files."""
    for name in ("residual.onnx", "npu.json", "dsp.toml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def node_cases():
    """ONNX's node tests, with the variants in which functions are expanded."""
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def pytest_generate_tests(metafunc):
    if "network" not in metafunc.fixturenames:
        return
    given = []
    for directory in metafunc.config.getoption("--models"):
        found = sorted(directory.resolve().glob("*.onnx"))
        assert found, f"{directory} holds no model"
        given += found
    metafunc.parametrize("network", [*models.ZOO, *given], indirect=True, ids=str, scope="session")


@pytest.fixture(scope="session")
def network(request, tmp_path_factory):
    if isinstance(request.param, Path):
        return request.param
    path = models.write_zoo(request.param, tmp_path_factory.mktemp("zoo"))
    inputs = models.inputs_of(path)
    (output,), (other,) = (judge.run(path, {k: v * gain for k, v in inputs.items()}) for gain in (1, -1))
    assert np.isfinite(output).all() and (output != other).any(), "these weights would hide wrong wiring"
    return path
