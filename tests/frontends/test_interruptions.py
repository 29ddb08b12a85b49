"""A full disk, a kill in mid-write and a closed pipe, for everything that writes.

A limit on the size of files stands for the first two: the write that passes it fails if SIGXFSZ is
ignored, as Python leaves it, and otherwise kills the process on the spot.
"""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support import ROOT, command

LINES = [
    "partition residual.onnx --ops Conv -o out.onnx",
    "partition residual.onnx --ops Conv -o residual.onnx",
    "partition residual.onnx --ops Conv -o residual.onnx --report report.json",
    "partition apart/model.onnx --ops Conv -o out.onnx",
    "partition apart/model.onnx --ops Conv -o apart/model.onnx",
    "partition net.json --ops exp -o net.json",
    "split apart/model.onnx --ops Conv -o stages",
    "explain residual.onnx --ops Conv --html page.html --dot graph.dot",
    "run residual.onnx --ops Conv --inputs in.npz -o out.npz",
]
STREAMED = [
    "partition residual.onnx --ops Conv -o",
    "partition net.json --ops exp -o",
    "partition residual.onnx --ops Conv -o out.onnx --report",
    "explain residual.onnx --ops Conv --html",
    "explain residual.onnx --ops Conv --dot",
    "run residual.onnx --ops Conv --inputs in.npz -o",
]
SYMBOL = """{"arg_nodes": [0], "heads": [[1, 0]], "nodes": [
    {"op": "null", "name": "x", "inputs": []}, {"op": "exp", "name": "y", "inputs": [[0, 0]]}]}"""


@pytest.fixture(autouse=True)
def earlier_work(subgraft, examples):
    Path("apart").mkdir()
    onnx.save(onnx.load("residual.onnx"), "apart/model.onnx", save_as_external_data=True, size_threshold=100)
    np.savez("in.npz", image=np.ones((1, 3, 16, 16), np.float32))
    Path("net.json").write_text(SYMBOL)
    subgraft("split", "residual.onnx", "--ops", "Relu", "-o", "stages")
    for name in ("out.onnx", "out.npz", "report.json", "page.html", "graph.dot"):
        Path(name).write_text("earlier")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def restore(earlier):
    for path in files():
        path.unlink()
    for path, data in earlier.items():
        path.write_bytes(data)


def room(size):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    return limit


def is_draft(path):
    return any(part.startswith(".subgraft-") for part in path.parts)


@pytest.mark.parametrize("is_killed", [False, True], ids=["full", "killed"])
@pytest.mark.parametrize("line", LINES)
def test_each_file_is_as_before_or_whole(subgraft, line, is_killed):
    before = files()
    subgraft(*line.split())
    after = files()
    sizes = {len(data) for path, data in after.items() if before.get(path) != data}
    for size in {0, *(size // 2 for size in sizes), *(size - 1 for size in sizes)}:
        restore(before)
        status = -signal.SIGXFSZ if is_killed else 1
        done = subgraft(*line.split(), status=status, preexec_fn=room(size), restore_signals=is_killed)
        left = {path: data for path, data in files().items() if not (is_killed and is_draft(path))}
        assert is_killed or ("File too large" in done.stderr and done.stderr.count("\n") == 1), done.stderr
        assert before.keys() <= left.keys()
        assert all(data in (before.get(path), after.get(path)) for path, data in left.items())
        subgraft(*line.split())
        assert {path: data for path, data in files().items() if not is_draft(path)} == after


@pytest.mark.parametrize("line", STREAMED)
def test_a_full_device_or_a_closed_pipe_as_the_output_is_one_error(subgraft, line):
    reader, writer = os.pipe()
    os.close(reader)
    for path, cause in (("/dev/full", "No space left"), (f"/dev/fd/{writer}", "Broken pipe")):
        message = subgraft(*line.split(), path, status=1, pass_fds=[writer]).stderr
        assert path in message and cause in message and message.count("\n") == 1, message
    os.close(writer)


@pytest.mark.parametrize("line", [*LINES, "check-backend nnapi --graphs 5"])
def test_files_are_written_whatever_becomes_of_the_terminal(subgraft, line):
    before, words = files(), [subgraft.path, "-v", *line.split()]
    subgraft(*line.split())
    after = files()
    reader, closed = os.pipe()
    os.close(reader)
    for stream, status in ((closed, 0), (os.open("/dev/full", os.O_WRONLY), 1)):
        restore(before)
        assert subprocess.run(words, stdout=stream, stderr=stream).returncode == status
        assert files() == after
        os.close(stream)


def test_a_fault_that_cannot_be_saved_is_still_reported(subgraft):
    library = command.compile_c(ROOT / "tests/plugins/crossed.c", Path.cwd(), "-DCROSSED=1")
    before = files()
    done = subgraft("check-backend", library, status=1, preexec_fn=room(10), restore_signals=False)
    assert "wrong result" in done.stderr and "File too large" in done.stderr
    assert files() == before


@pytest.mark.parametrize(
    "call",
    [
        "partition('residual.onnx', 'npu.json').save('residual.onnx')",
        "partition('apart/model.onnx', 'npu.json').save('out.onnx')",
        "explain('residual.onnx', 'npu.json').save('page.html')",
        "split('residual.onnx', 'npu.json', folder='stages')",
    ],
)
def test_python_raises_on_a_full_disk(call):
    before, line = files(), [sys.executable, "-B", "-c", f"import subgraft; subgraft.{call}"]
    done = subprocess.run(line, preexec_fn=room(100), capture_output=True, text=True)
    assert done.returncode == 1 and "File too large" in done.stderr.splitlines()[-1], done.stderr
    assert files() == before
