"""Builds and runs the `subgraft` command."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime

from tests.support import ROOT


@dataclass(frozen=True)
class Command:
    path: Path

    def __call__(
        self, *arguments: object, status: int = 0, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run with `subprocess.run`'s options, and require the exit status."""
        line = [str(word) for word in (self.path, *arguments)]
        done = subprocess.run(line, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
        assert "panicked" not in done.stderr, done.stderr
        return done


def onnxruntime_library() -> Path:
    """The shared library in the Python package."""
    return next((Path(onnxruntime.__file__).parent / "capi").glob("*onnxruntime.*"))


def artifacts(*arguments: str) -> list[dict[str, Any]]:
    """Runs `cargo build`, and returns what it says of each target."""
    line = ["cargo", "build", *arguments, "--message-format=json-render-diagnostics"]
    messages = subprocess.run(line, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return [message for message in map(json.loads, messages) if message["reason"] == "compiler-artifact"]


def build(profile: str = "dev", example: str | None = None) -> Command:
    target = ["--example", example] if example else ["--bin", "subgraft"]
    (path,) = filter(None, (artifact["executable"] for artifact in artifacts(*target, "--profile", profile)))
    return Command(Path(path))


def given_or_built(profile: str = "dev") -> Command:
    """The command that SUBGRAFT names, or else a fresh build."""
    given = os.environ.get("SUBGRAFT")
    return Command(Path(given).resolve()) if given else build(profile)


def build_libraries() -> dict[str, Path]:
    """The plugins in Rust, by name."""
    return {
        artifact["target"]["name"]: Path(file)
        for artifact in artifacts("--lib", "--example", "rust_plugin")
        for file in artifact["filenames"]
        if "cdylib" in artifact["target"]["crate_types"] and file.endswith(".so")
    }


def compile_c(
    source: Path, directory: Path, *flags: str, include: Path = ROOT / "plugin-api/include"
) -> Path:
    """Builds a plugin in C, as `libplugin.so` in `directory`."""
    library = directory / "libplugin.so"
    line = ["cc", "-std=c99", "-Wall", "-Werror", "-g", "-shared", "-fPIC", f"-I{include}", *flags]
    subprocess.run([*line, source, "-o", library], check=True)
    return library
