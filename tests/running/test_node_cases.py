"""Each of ONNX's node tests that ONNX Runtime passes, and that NumPy's files can hold, runs and verifies."""

import contextlib
import re

import numpy as np
import onnx
import pytest

from tests.support import command, judge, models
from tests.support.models import arrays

# ONNX Runtime passes these only by keeping float16 values in float32 between nodes, and a cut rounds them.
# They are verified when cut, and their outputs are compared when whole.
NEEDS_ONE_CALL = re.compile(r"(attention_4d_causal_fp16|small_log_probability_float16_axis_-?\d)_expanded")


def require_close(case, outputs, expected):
    for got, wanted in zip(outputs, expected.values(), strict=True):
        if wanted.dtype.kind in "OU":
            assert got.tolist() == wanted.tolist()
        else:
            np.testing.assert_allclose(got, wanted, rtol=case.rtol, atol=case.atol, strict=True)


@pytest.fixture(scope="module")
def cases(node_cases, tmp_path_factory):
    """Each case that applies, with its file and its expected outputs."""
    folder, cases = tmp_path_factory.mktemp("cases"), []
    for case in node_cases:
        graph, path = case.model.graph, folder / f"{case.name}.onnx"
        feeds, expected = map(arrays, (graph.input, graph.output), case.data_sets[0])
        if feeds is None or expected is None:
            continue
        onnx.save(case.model, path)
        with contextlib.suppress(Exception):
            require_close(case, judge.run(path, feeds), expected)
            cases.append((case, path, expected))
        models.save_inputs(
            path, {name: a.astype(str) if a.dtype == object else a for name, a in feeds.items()}
        )
    print(f"{len(cases)} of {len(node_cases)} cases apply")
    assert len(cases) > len(node_cases) / 2
    return cases


def test_node_cases(cases):
    run, paths = command.build(example="run_cases"), [str(path) for _, path, _ in cases]
    failures = run("elementwise", "coreml", input="\n".join(paths)).stdout.splitlines()
    failures += run("onnxruntime", input="\n".join(filter(NEEDS_ONE_CALL.search, paths))).stdout.splitlines()
    for case, path, expected in cases:
        try:
            require_close(case, np.load(path.with_suffix(".outputs.npz")).values(), expected)
        except (AssertionError, FileNotFoundError) as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
