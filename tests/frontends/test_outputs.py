"""What a command's output may replace, share and reveal."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support import ROOT, models
from tests.support.weights import WIDTH, export, listing, weight_of

OPS = ["--ops", "MatMul"]
SYMBOL = {"arg_nodes": [0], "heads": [[0, 0]], "nodes": [{"op": "null", "name": "x", "inputs": []}]}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    export("m.onnx", 1)
    np.savez("in.npz", x=np.ones((1, WIDTH), np.float32))


@pytest.fixture
def partition(subgraft):
    def partition(output="out/o.onnx", *flags, model="m.onnx", weight=None, **options):
        if weight is not None:
            export(model, weight)
        return subgraft("partition", model, *OPS, "-o", output, *flags, **options)

    return partition


def mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.mark.parametrize(("flags", "weight"), [([], 1), (["--share-data"], 2)])
def test_an_output_follows_its_input_only_on_request(partition, flags, weight):
    partition("o.onnx", *flags)
    export("m.onnx", 2)
    assert weight_of("o.onnx") == weight


def test_new_weights_take_the_place_of_the_old(partition):
    for weight in (1, 2, 2, 3):
        partition(weight=weight)
        assert listing("out") == ["o.onnx", "o.onnx.data"] and weight_of("out/o.onnx") == weight
        onnx.checker.check_model("out/o.onnx")
    Path("out/o.onnx").unlink()
    partition(weight=4)
    assert listing("out") == ["o.onnx", "o.onnx.data"]
    export("m.onnx", 5, is_external=False)
    partition()
    assert listing("out") == ["o.onnx"]


def as_text(source, target):
    onnx.save(onnx.load(source, load_external_data=False), target)


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize(
    ("keep", "name"),
    [
        (shutil.copy, "kept.onnx"),
        (os.rename, "o.onnx.bak"),
        (os.link, "backup"),
        (as_text, "kept.textproto"),
        (as_text, "kept.json"),
        (as_text, "kept.onnxtxt"),
    ],
)
def test_data_stays_for_just_as_long_as_a_model_refers_to_it(partition, keep, name):
    partition()
    data = Path("out/o.onnx.data").read_bytes()
    keep("out/o.onnx", f"out/{name}")
    for weight in (2, 3):
        partition(weight=weight)
        assert listing("out") == sorted([name, "o.onnx", "o.onnx.data", "o.onnx.1.data"])
        assert weight_of("out/o.onnx") == weight and Path("out/o.onnx.data").read_bytes() == data
    Path("out", name).unlink()
    partition(weight=4)
    assert listing("out") == ["o.onnx", "o.onnx.data"] and weight_of("out/o.onnx") == 4


def test_a_link_to_the_output_keeps_no_old_data(partition):
    Path("out/latest.onnx").symlink_to("o.onnx")
    partition()
    partition(weight=2)
    assert listing("out") == ["latest.onnx", "o.onnx", "o.onnx.data"]


def test_replacing_a_renamed_output_frees_its_data(partition):
    partition()
    Path("out/o.onnx").rename("out/p.onnx")
    partition("out/p.onnx", weight=2)
    assert listing("out") == ["p.onnx", "p.onnx.data"]


def test_data_that_the_user_made_stays_even_if_nothing_refers_to_it(partition):
    export("out/o.onnx", 7)
    theirs = Path("out/o.onnx.data").read_bytes()
    partition()
    shutil.copy("out/o.onnx.1.data", "out/saved.data")
    partition(weight=2)
    assert listing("out") == ["o.onnx", "o.onnx.1.data", "o.onnx.data", "saved.data"]
    assert Path("out/o.onnx.data").read_bytes() == theirs and weight_of("out/o.onnx") == 2


def test_an_input_in_another_folder_keeps_its_data(partition):
    partition()
    outer = onnx.load("out/o.onnx", load_external_data=False)
    outer.graph.initializer[0].external_data[0].value = "out/o.onnx.data"
    Path("outer.onnx").write_bytes(outer.SerializeToString())
    partition(model="outer.onnx")
    assert listing("out") == ["o.onnx", "o.onnx.1.data", "o.onnx.data"] and weight_of("outer.onnx") == 1


def test_in_place_a_model_keeps_the_data_that_is_its_alone(partition):
    before = listing(".")
    partition("m.onnx")
    assert listing(".") == before and weight_of("m.onnx") == 1
    partition("o.onnx", "--share-data")
    partition("o.onnx", model="o.onnx")
    export("m.onnx", 2)
    assert weight_of("o.onnx") == 1


@pytest.mark.parametrize("keep", ["edit", "copy"])
def test_a_kept_stage_keeps_its_data_until_it_goes(subgraft, keep):
    subgraft("split", "m.onnx", *OPS, "-o", "out")
    kept = "out/stage_0_ops.onnx" if keep == "edit" else "out/mine.onnx"
    stage = onnx.load("out/stage_0_ops.onnx", load_external_data=False)
    stage.doc_string = "tuned"
    onnx.save(stage, kept)
    for weight in (2, 3):
        export("m.onnx", weight)
        subgraft("split", "m.onnx", *OPS, "-o", "out")
        assert weight_of(kept) == 1 and weight_of("out/stage_0_ops.1.onnx") == weight
    Path(kept).unlink()
    subgraft("split", "m.onnx", *OPS, "-o", "out")
    assert listing("out") == [
        "manifest.json",
        "stage_0_ops.onnx",
        "stage_0_ops.onnx.data",
        "stage_1_host.onnx",
    ]


@pytest.mark.parametrize(("model", "data"), [(0o600, 0o600), (0o640, 0o640), (0o644, 0o600), (0o400, 0o444)])
def test_copies_have_the_permissions_of_their_sources(subgraft, partition, model, data):
    Path("m.onnx").chmod(model)
    Path("m.onnx.data").chmod(data)
    partition(umask=0o022)
    subgraft("split", "m.onnx", *OPS, "-o", "out", umask=0o022)
    for name in ("out/o.onnx", "out/stage_0_ops.onnx"):
        assert (mode(name), mode(f"{name}.data")) == (model | 0o200, data | 0o200)


def test_a_private_model_does_not_take_over_a_public_output(subgraft, partition):
    export("m.onnx", 1, is_external=False)
    Path("net.json").write_text(json.dumps(SYMBOL))
    for source, output in [("m.onnx", "out/o.onnx"), ("net.json", "out/net.json")]:
        Path(source).chmod(0o600)
        Path(output).touch()
        Path(output).chmod(0o664)
        subgraft("partition", source, "--backend", ROOT / "examples/npu.json", "-o", output)
        assert mode(output) == 0o600


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize(
    ("inputs", "target"), [("in.npz", "in.npz"), ("x=x.npy", "x.npy"), ("in.npz", "libort.so")]
)
def test_run_replaces_none_of_its_inputs(subgraft, inputs, target, link):
    np.save("x.npy", np.ones((1, WIDTH), np.float32))
    Path("libort.so").write_text("the library")
    before = Path(target).read_bytes()
    if link:
        link(target, "alias")
    line = ["run", "m.onnx", *OPS, "--inputs", inputs, "-o", "alias" if link else target]
    assert "would replace" in subgraft(*line, "--onnxruntime", "libort.so", status=2).stderr
    assert "would replace" in subgraft(*line, status=2, env={"ORT_DYLIB_PATH": "libort.so"}).stderr
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link"])
@pytest.mark.parametrize(
    "line",
    [
        "partition m.onnx -o",
        "partition m.onnx -o o.onnx --report",
        "explain m.onnx --dot",
        "explain m.onnx --html",
        "run m.onnx --inputs in.npz -o",
    ],
)
def test_standard_output_gets_the_file_alone(subgraft, line, name):
    export("m.onnx", 1, is_external=False)
    Path("link").symlink_to("/dev/stdout")
    subgraft(*line.split(), "expected", *OPS)
    expected = Path("expected").read_bytes()
    words = [subgraft.path, *line.split(), name, *OPS]
    piped = subprocess.run(words, capture_output=True, check=True)
    assert piped.stdout == expected and b"wrote" in piped.stderr
    Path("log").write_bytes(b"earlier")
    with Path("log").open("ab") as log:
        subprocess.run([*words, "-v"], stdout=log, stderr=log, check=True)
    assert Path("log").read_bytes() == b"earlier" + expected


def test_standard_output_may_be_a_socket_but_not_the_model(subgraft):
    words = [subgraft.path, "partition", "m.onnx", *OPS, "-o", "/dev/stdout"]
    ours, theirs = socket.socketpair()
    with theirs:
        subprocess.run(words, stdout=theirs, check=True)
    with ours, ours.makefile("rb") as stream:
        Path("o.onnx").write_bytes(stream.read())
    with Path("m.onnx").open("ab") as model:
        assert subprocess.run(words, stdout=model).returncode == 1
    assert weight_of("o.onnx") == weight_of("m.onnx") == 1


@pytest.mark.parametrize(
    ("job", "target", "files"),
    [
        ("partition", "out/o.onnx", ["o.onnx", "o.onnx.data"]),
        ("split", "out", ["stage_0_ops.onnx", "stage_0_ops.onnx.data", "stage_1_host.onnx", "manifest.json"]),
    ],
)
def test_runs_at_once_all_succeed_and_leave_one_output(subgraft, job, target, files):
    weights = (1, 2, 3, 4)
    for weight in weights:
        export(f"{weight}/m.onnx", weight)
    with ThreadPoolExecutor(len(weights)) as pool:
        for _ in range(15):
            shutil.rmtree("out")
            Path("out").mkdir()
            list(pool.map(lambda weight: subgraft(job, f"{weight}/m.onnx", *OPS, "-o", target), weights))
            assert listing("out") == sorted(files) and weight_of(f"out/{files[0]}") in weights


def test_runs_at_once_may_read_the_model_that_they_replace(subgraft):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(30):
            subgraft("partition", "m.onnx", *OPS, "-o", "out/o.onnx")
            lines = [("partition", source, *OPS, "-o", "out/o.onnx") for source in ("out/o.onnx", "m.onnx")]
            list(pool.map(lambda line: subgraft(*line), lines * 2))
            assert len(listing("out")) == 2 and weight_of("out/o.onnx") == 1


def export_huge():
    """Its 2.4 GB of weights are a hole, which takes no time to make."""
    model = models.from_text("g (int64[1] i) => (float[1, 1024] y) { y = Gather(w, i) }")
    weight = model.graph.initializer.add(name="w", dims=[600_000, 1024], data_type=1, data_location=1)
    weight.external_data.add(key="location", value="huge.data")
    onnx.save(model, "huge.onnx")
    with Path("huge.data").open("wb") as data:
        data.truncate(600_000 * 4096)
    np.savez("in.npz", i=[0])


def wait_for_draft(process, folder):
    """The descriptor of the first file in `folder` that holds something, whether or not it has a name."""
    while process.poll() is None:
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            try:
                if descriptor.readlink().is_relative_to(folder) and descriptor.stat().st_size:
                    return descriptor
            except FileNotFoundError:
                pass
        time.sleep(0.001)
    pytest.fail("the command wrote nothing")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda sent: sent.name)
@pytest.mark.parametrize("line", ["partition -o out/o.onnx", "split -o out", "run --inputs in.npz"])
def test_a_signal_leaves_no_draft(subgraft, line, sent):
    export_huge()
    out = Path("out").resolve()
    with subprocess.Popen(
        [subgraft.path, *line.split(), "huge.onnx", "--ops", "Gather"],
        env={**os.environ, "TMPDIR": str(out), "ORT_DISABLE_TELEMETRY": "1"},
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),
    ) as process:
        draft = wait_for_draft(process, out)
        modes = mode(draft), mode(draft.readlink().parent)
        process.send_signal(sent)
    assert process.returncode == -sent and listing("out") == []
    assert not line.startswith("run") or modes == (0o600, 0o700)
