"""The example model, which the documentation uses throughout."""

import runpy

import numpy as np
import onnx

from tests.support import ROOT, judge

MODEL = ROOT / "examples/residual.onnx"


def test_the_model_is_what_its_script_makes():
    assert runpy.run_path(ROOT / "examples/make_model.py")["make"]() == onnx.load(MODEL)


def test_its_partitions_pass_the_judge(subgraft, tmp_path):
    subgraft("partition", MODEL, "--ops", "Conv,Relu", "-o", "out.onnx", cwd=tmp_path)
    image = np.random.default_rng(0).standard_normal((2, 3, 16, 16), np.float32)
    judge.judge(MODEL, tmp_path / "out.onnx", {"ops": ["Conv", "Relu"]}, {"image": image})
