"""The command line: priority, capability files, exit statuses and streams."""

import os
import subprocess

import onnx
import pytest

NPU_JSON = '{\n  "name": "npu",\n  "ops": ["Conv", "Relu"]\n}\n'
NPU_TOML = '# An accelerator\nname = "npu"\nops = ["Conv", "Relu"]\n'

pytestmark = pytest.mark.usefixtures("examples")


@pytest.fixture
def partition(subgraft, tmp_path):
    def run(*flags, status=0):
        done = subgraft("partition", "residual.onnx", "-o", "out.onnx", *flags, status=status)
        assert (tmp_path / "out.onnx").exists() == bool(done.stdout) == (status == 0)
        return done

    return run


@pytest.mark.parametrize(
    ("flags", "nodes"),
    [
        ("--backend npu.json --backend dsp.toml", {"npu": 6, "dsp": 2}),
        ("--backend dsp.toml --backend npu.json", {"dsp": 5, "npu": 3}),
        ("--ops Relu,Add --backend npu.json", {"ops": 4, "npu": 3}),
        ("--backend npu.json --ops Relu,Add --backend dsp.toml", {"npu": 6, "ops": 1, "dsp": 1}),
        ("--backend dsp.toml --ops Relu,Add", {"dsp": 5, "ops": 0}),
    ],
)
def test_the_command_line_gives_the_priority(partition, flags, nodes):
    lines = partition(*flags.split()).stdout.splitlines()
    lines = [line for line in lines if not line.startswith(("note:", "partitions do"))]
    for line, (name, count) in zip(lines[:-2], nodes.items(), strict=True):
        functions = [f for f in onnx.load("out.onnx").functions if f.domain == f"subgraft.{name}"]
        assert sum(len(function.node) for function in functions) == count
        assert line.startswith(f"{name}: {len(functions)} partition") and f" {count} node" in line
    assert lines[-2] == f"offloaded {sum(nodes.values())} of 8 nodes"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"), [("my npu.json", NPU_JSON), ("NPU.TOML", NPU_TOML.replace("npu", " npu "))]
)
def test_capability_files_as_editors_save_them(partition, tmp_path, name, text, encoding):
    partition("--backend", "npu.json")
    expected = (tmp_path / "out.onnx").read_bytes()
    (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    partition("--backend", name)
    assert (tmp_path / "out.onnx").read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "text", "causes"),
    [
        ("a.json", None, ["No such file"]),
        ("a.json", "", ["it is empty"]),
        ("a.json", f"// mine\n{NPU_JSON}", ["line 1", "JSON has no comments"]),
        ("a.json", f"```json\n{NPU_JSON}\n```", ["line 1", 'at "```json"']),
        ("a.json", '{"name": \u201cé\u201d}', ['at "\u201cé\u201d}"']),
        ("a.json", '{"name":\u00a0"a"}', ['at "\\u{a0}']),
        ("a.json", NPU_JSON.replace('"]', '",]'), ["trailing comma", "line 3"]),
        ("a.json", NPU_JSON.replace("ops", "operators"), ["unknown key `operators`", "line 3"]),
        ("a.json", '{"ops": ["Conv"]}', ["missing key `name`"]),
        ("a.json", '{"name": "a", "ops": ["Conv"], "ops": ["Relu"]}', ["key `ops`: duplicate key"]),
        ("a.json", NPU_JSON.replace("Relu", "relu"), ["did you mean `Relu`"]),
        ("a.json", '{"name": "a", "ops": ["Conv, Relu"]}', ["unknown operator `Conv, Relu`"]),
        ("a.toml", 'name = "a"\nops = "Conv"', ["line 2", "expected a list"]),
        ("a.toml", 'name = "a"\nname = "b"', ["line 2", "duplicate key", 'name = "b"']),
        ("a.toml", 'name = "a"\n\x1b[2Jops = []', ["line 2", "\\u{1b}[2J"]),
    ],
)
def test_a_bad_capability_file_is_named(partition, tmp_path, name, text, causes):
    if text is not None:
        (tmp_path / name).write_text(text)
    message = partition("--backend", name, status=1).stderr
    assert message.startswith("error: ") and "\x1b" not in message
    for cause in (name, *causes):
        assert cause in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--backend"),
        (["--ops"], "--ops"),
        (["--ops", " , "], "names no operator"),
        (["--ops", "Conv", "Relu"], "unexpected argument 'Relu'"),
        (["--backend", "npu"], "unknown backend `npu`"),
        (["--backend", "CoreML"], "`coreml`"),
        (["--ops", "Conv", "--dim", "N=1"], "they have `batch`"),
        (["--ops", "Conv", "--dim", "batch"], "as in batch=1"),
        (["--ops", "Conv", "--dim", "batch=-1"], "whole number"),
        (["--ops", "Conv", "--fix-dims"], "--dim"),
        (["--ops", "Conv", "--max-nodes", "0"], "--max-nodes"),
        (["--ops", "Conv", "--min-nodes", "3", "--max-nodes", "2"], "at least 3 nodes and at most 2"),
        (["--ops", "Conv", "--option", "fast"], "a key, `=` and a value"),
        (["--backend", "conv_fusion", "--option", "fast=1"], "has an option `fast`"),
        (["--ops", "Conv", "--exclude", "nothing*"], "no node matches"),
        (["--ops", "Conv", "--pin", "join=npu"], "the backends are ops"),
        (["--ops", "Conv", "--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_usage(partition, flags, cause):
    assert cause in partition(*flags, status=2).stderr


def test_a_name_must_suit_a_domain(partition, tmp_path):
    (tmp_path / "a.json").write_text(NPU_JSON.replace("npu", "my npu"))
    assert '`a.json`: line 2, key `name`: "my npu"' in partition("--backend", "a.json", status=1).stderr


def test_two_backends_may_not_share_a_name(partition):
    assert "`npu`" in partition("--backend", "npu.json", "--backend", "npu.json", status=1).stderr


@pytest.mark.parametrize(
    ("model", "output", "culprit"),
    [
        ("absent.onnx", "out.onnx", "absent.onnx"),
        ("npu.json", "out.onnx", "npu.json"),
        ("residual.onnx", "npu.json/out.onnx", "npu.json/out.onnx"),
    ],
)
def test_a_failure_names_its_file_and_leaves_nothing(subgraft, tmp_path, model, output, culprit):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (message,) = subgraft("partition", model, "--ops", "Conv", "-o", output, status=1).stderr.splitlines()
    assert culprit in message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_trailing_comma_does_not_swallow_the_model(subgraft):
    assert (
        "offloaded 3 of 8" in subgraft("partition", "--ops", "Conv,", "residual.onnx", "-o", "o.onnx").stdout
    )


def test_only_verbose_logs_the_phases(partition):
    assert partition("--ops", "Conv").stderr == ""
    spans = [line for line in partition("--ops", "Conv", "-v").stderr.splitlines() if "time.busy" in line]
    for phase in ("read", "infer", "select", "group", "fuse", "check", "write", "sum up"):
        assert any(phase in span for span in spans), phase


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("backends", 0),
        ("--help", 0),
        ("partition residual.onnx --ops Conv -o out.onnx -v", 0),
        ("partition absent.onnx --ops Conv -o out.onnx", 1),
    ],
)
def test_closed_pipes_change_no_status(subgraft, words, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([subgraft.path, *words.split()], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == status


def test_backends_lists_every_kind(subgraft):
    listed = subgraft("backends").stdout
    assert all(kind in listed for kind in ("--ops", ".json", ".toml"))
