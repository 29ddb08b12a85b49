"""Help, shell completions and progress."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from tests.support import ROOT


def test_each_command_shows_an_example(subgraft):
    listed = subgraft("--help").stdout.split("Commands:")[1].split("Options:")[0]
    commands = set(re.findall(r"^  (\S+)", listed, re.MULTILINE)) - {"help"}
    assert "split" in commands
    for command in commands:
        assert f"subgraft {command}" in subgraft(command, "--help").stdout.partition("Example")[2], command


def test_bash_completes_an_option(subgraft):
    ask = "COMP_WORDS=(subgraft split --sta); COMP_CWORD=2; _subgraft subgraft --sta split; echo $COMPREPLY"
    script = subgraft("completions", "bash").stdout + ask
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout == "--stages\n"


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell", "elvish"])
def test_other_shells_have_completions(subgraft, shell):
    assert "max-bytes" in subgraft("completions", shell).stdout


def test_a_terminal_shows_progress_and_then_clears_it(subgraft, tmp_path):
    """The model comes through a pipe, which keeps the command waiting until its progress is seen."""
    screen, terminal = pty.openpty()
    line = [subgraft.path, "split", "/dev/stdin", "--stages", "2", "-o", tmp_path]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(line, env={**os.environ, "TERM": "xterm"}, **streams) as process:
        os.close(terminal)
        shown = b""
        while b"read" not in shown:
            shown += os.read(screen, 1024)
        printed, _ = process.communicate((ROOT / "examples/residual.onnx").read_bytes())
    with contextlib.suppress(OSError):
        while rest := os.read(screen, 1024):
            shown += rest
    os.close(screen)
    assert b"wrote 2 stages" in printed and b"\x1b" not in printed
    assert shown.endswith(b"\x1b[2K")
