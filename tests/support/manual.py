"""Reads the code blocks of the documentation, and follows them as a reader would.

docs/testing.md says what each language and mark means.
"""

import os
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from tests.support import ROOT

PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md")
    for path in sorted(ROOT.glob(pattern))
]
LANGUAGES = {"c", "console", "graph", "json", "python", "rust", "sh", "toml", "usage"}
# For each mark `needs=`, the pages that a slow suite follows with it.
NEEDS = {
    "install": [
        "README.md",
        "docs/onnx-runtime-provider.md",
        "docs/python.md",
        "docs/running.md",
        "docs/writing-a-backend.md",
    ],
    "mxnet": ["docs/mxnet.md"],
    "voice": ["docs/deploying.md"],
    "torch": ["docs/torch-fx.md"],
}
TIME = re.compile(r" *\b\d+(\.\d+)? ?(ns|µs|ms|s)\b")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str
    needs: str | None = None
    file: str | None = None
    source: str | None = None

    def __post_init__(self) -> None:
        assert self.language in LANGUAGES, f"{self}: no test runs a block in `{self.language}`"
        assert self.language != "c" or self.file or self.source, f"{self}: no command compiles it"
        if self.needs:
            assert self.page in NEEDS.get(self.needs, []), f"{self}: no suite follows it with {self.needs}"
            assert self.language in ("console", "python", "sh"), f"{self}: it cannot wait for a slow suite"
        if self.file:
            assert self.language not in ("console", "sh", "usage"), f"{self}: commands are run, not saved"

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"

    def capability_file(self) -> str:
        """The text, with the required keys that a fragment of TOML leaves out."""
        required = {"name": "name = 'npu'\n", "ops": "ops = ['Conv', 'Add', 'Relu', 'Clip']\n"}
        given = tomllib.loads(self.text) if self.language == "toml" else required
        return "".join(line for key, line in required.items() if key not in given) + self.text


def tokens(page: str) -> list[Token]:
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page: str) -> list[Block]:
    found = []
    for token in tokens(page):
        if token.type in ("fence", "code_block") and token.map:
            language, *marks = token.info.split(" ")
            given = dict(mark.split("=") for mark in marks)
            found.append(Block(page, token.map[0] + 1, language, token.content, **given))
    return found


@dataclass
class Reader:
    """A terminal: files, exported variables and Python's names last from one block to the next."""

    folder: Path
    environment: dict[str, str]
    python: str = field(default="", init=False)

    def prefer(self, *folders: Path) -> None:
        self.environment["PATH"] = os.pathsep.join([*map(str, folders), self.environment["PATH"]])

    def run(self, *line: object, fails: bool = False) -> str:
        """What the command prints, on both streams."""
        done = subprocess.run(
            [str(word) for word in line],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert bool(done.returncode) == fails, f"{line}: exit status {done.returncode}\n{done.stdout}"
        return done.stdout

    def follow(self, blocks: Iterable[Block], needs: str | None = None) -> None:
        """Run the blocks in order, except those that need something else. Rust is only saved."""
        for block in blocks:
            if block.needs in (None, needs):
                try:
                    self._follow(block)
                except AssertionError as error:
                    error.add_note(f"in the block at {block}")
                    raise

    def _follow(self, block: Block) -> None:
        if block.source:
            assert block.text in (ROOT / block.source).read_text(), f"it is no part of {block.source}"
            return
        if block.file:
            (self.folder / block.file).parent.mkdir(exist_ok=True)
            (self.folder / block.file).write_text(block.text)
        match block.language:
            case "sh":
                self._shell(block.text)
            case "console":
                self._transcript(block.text)
            case "usage":
                self._synopsis(block.text)
            case "python":
                self.python += block.text
                self.run("python", "-c", self.python)
            case "json" | "toml":
                name = f"capability.{block.language}"
                (self.folder / name).write_text(block.capability_file())
                self.run("subgraft", "explain", ROOT / "examples/residual.onnx", "--backend", name)

    def _shell(self, script: str) -> None:
        with tempfile.NamedTemporaryFile("r") as exported:
            self.run("bash", "-euo", "pipefail", "-c", f'{script}\nenv -0 > "$0"', exported.name)
            self.environment = dict(pair.split("=", 1) for pair in exported.read().split("\0")[:-1])

    def _transcript(self, text: str) -> None:
        before, *exchanges = re.split(r"^\$ ", text, flags=re.MULTILINE)
        assert exchanges and not before, "it must start with `$ `"
        for exchange in exchanges:
            command, shown = exchange.split("\n", 1)
            printed = self.run("bash", "-o", "pipefail", "-c", command, fails=shown.startswith("error"))
            lines = TIME.sub(" TIME", shown).splitlines(keepends=True)
            pattern = "".join("(.*\n)+" if line == "...\n" else re.escape(line) for line in lines)
            assert re.fullmatch(pattern, TIME.sub(" TIME", printed)), f"`{command}` printed:\n{printed}"

    def _synopsis(self, text: str) -> None:
        for line in text.splitlines():
            unknown = flags(line) - flags(self.run(*line.split()[:2], "--help"))
            assert not unknown, f"`{line}` has the unknown options {unknown}"


def flags(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))
