"""The presets agree with the tables in the onnxruntime wheel, and their results run."""

import re
import tomllib

import onnx
import pytest

from tests.support import ROOT, judge
from tests.support.models import fixed_dims, inputs_of
from tests.support.operator_tables import TABLES, table


@pytest.mark.parametrize("preset", TABLES)
def test_the_operators_are_the_tables(subgraft, preset):
    file = ROOT / f"backends/src/capability/presets/{preset}.toml"
    assert set(tomllib.loads(file.read_text())["ops"]) == table(preset)
    assert re.search(rf"--backend {preset} .*\n +an estimate", subgraft("backends").stdout)


@pytest.mark.parametrize("preset", TABLES)
def test_the_result_runs(subgraft, network, preset, tmp_path):
    feeds, out = inputs_of(network), tmp_path / "out.onnx"
    summary = subgraft("partition", network, "--backend", preset, "-o", out, *fixed_dims(network)).stdout
    assert f"note: {preset}: an estimate" in summary
    functions = [f for f in onnx.load(out).functions if f.domain == f"subgraft.{preset}"]
    used = {judge.operator(node) for function in functions for node in function.node}
    assert used and used <= {"Constant", *table(preset)}
    judge.require_same_outputs(network, out, feeds)
