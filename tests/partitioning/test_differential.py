"""Random models give the same results after `partition`, `split` and `run`."""

import random

import numpy as np
import onnx
import pytest

import subgraft as sg
from tests.support import judge, random_models

TARGETS = [
    "Add",
    "Mul",
    "Max",
    "Min",
    "Exp",
    "Cast",
    "Reshape",
    "Slice",
    "ReduceMean",
    "Ceil",
    "Floor",
    "Where",
]
SEEDS_IN_A_TEST = 20


def results_of_each_job(model, feeds, seed, folder):
    draw = random.Random(seed).random
    present = sorted({judge.operator(node) for node in judge.descend(model.graph.node)})
    for bridge in (False, True):
        ops = sg.Ops("Constant", *(op for op in present + TARGETS * bridge if draw() < 0.6))
        for flat in (False, True):
            written = sg.partition(model, ops, bridge=bridge, flat=flat).model
            onnx.checker.check_model(written)
            yield f"partition, {bridge=}, {flat=}", judge.session(written).run(None, feeds)
        sg.split(model, ops, folder=folder, bridge=bridge)
        yield f"split, {bridge=}", judge.run_stages(folder, feeds)
        yield f"run, {bridge=}", list(sg.run(model, ["elementwise", ops], feeds, bridge=bridge).values())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("first", range(0, 120, SEEDS_IN_A_TEST))
def test_random_models(first, tmp_path):
    compared = 0
    for seed in range(first, first + SEEDS_IN_A_TEST):
        model, feeds = random_models.make(seed)
        if not judge.loads(model):
            continue
        compared += 1
        expected = judge.session(model).run(None, feeds)
        for job, results in results_of_each_job(model, feeds, seed, tmp_path):
            for got, wanted in zip(results, expected, strict=True):
                message = f"seed {seed}: {job}"
                np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4, strict=True, err_msg=message)
    assert compared > SEEDS_IN_A_TEST * 0.7
