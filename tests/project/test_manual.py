"""The documentation is true: its blocks run, and its options, paths and links exist."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, manual, openvino
from tests.support.command import artifacts
from tests.support.manual import PAGES, Block, Reader, blocks, flags


@pytest.fixture
def reader(subgraft, tmp_path, tmp_path_factory):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    commands = tmp_path_factory.mktemp("bin")
    (commands / "subgraft").symlink_to(subgraft.path)
    reader = Reader(tmp_path, {**os.environ, "CHECKOUT": str(ROOT)})
    reader.prefer(commands, Path(sys.executable).parent)
    return reader


@pytest.mark.parametrize("page", PAGES)
def test_blocks(reader, page):
    if page == "examples/README.md":
        reader.folder = ROOT  # Cargo needs the workspace.
    if page == "docs/openvino.md":
        reader.environment["PLUGIN"] = str(openvino.build_plugin())
    reader.follow(blocks(page))


def run_rust(reader, bodies):
    """Runs functions, given by name, in one program: starting the compiler takes longer than any of them."""
    with (reader.folder / "manual.rs").open("w") as program:
        for name, body in bodies.items():
            name = re.sub(r"\W", "_", name).lower()
            program.write(
                f"#[test] fn {name}() -> Result<(), Box<dyn std::error::Error>> {{\n{body} Ok(()) }}\n"
            )
    line = ["rustc", "--test", "--edition=2024", "-Dwarnings", "-Adead_code", "-Aunused_variables"]
    for artifact in artifacts("--bin", "subgraft"):
        name, library = artifact["target"]["name"], Path(artifact["filenames"][0])
        if name.startswith("subgraft") and library.suffix == ".rlib":
            line += [f"--extern={name}={library}", f"-Ldependency={library.parent}"]
    reader.run(*line, "manual.rs")
    assert bodies and f" {len(bodies)} passed" in reader.run("./manual")


def parse(text):
    return f'r##"{text}"##.parse::<subgraft::Model>()'


def test_rust_and_graphs(reader):
    bodies = {
        str(block): block.text if block.language == "rust" else f"{parse(block.text)}?;"
        for page in PAGES
        for block in blocks(page)
        if block.language in ("rust", "graph") and not block.source
    }
    run_rust(reader, bodies)


NODE = "g (x, w, hi) => (x) { a = Neg(x) [log] = Print(x) HOLE }"
# For each table of the text form: its column of samples, and models of which one must take each sample.
HOLES = {
    "Types": (1, ["g (HOLE x) => (x) {}"]),
    "Constants": (1, [f"g () => (w) <{type} w = HOLE> {{}}" for type in ("f32[3]", "f16[1]")]),
    "Nodes": (1, [NODE, NODE.replace("HOLE", "y = HOLE(x)")]),
    "Attributes": (
        2,
        [
            f"g () => () {{}} f:F (a) => (y) {{ y = G <{attribute}> (a) }}"
            for attribute in ("k = HOLE", "HOLE")
        ],
    ),
}


def test_the_text_form_s_tables(reader):
    bodies = {}
    for section in (ROOT / "docs/text-form.md").read_text().split("\n## "):
        for row in re.findall(r"^\|.*", section, re.MULTILINE):
            column, models = HOLES[section.split("\n")[0]]
            for sample in re.findall("`(.*?)`", row.split("|")[column]):
                tries = ", ".join(parse(model.replace("HOLE", sample)) for model in models)
                bodies[f"sample_{len(bodies)}"] = f"assert!([{tries}].iter().any(Result::is_ok));"
    run_rust(reader, bodies)


def spans(page, kind):
    return [span for token in manual.tokens(page) for span in token.children or [] if span.type == kind]


def test_options_and_paths_in_prose_exist(subgraft):
    commands = re.findall(r"^  ([a-z-]+)  ", subgraft("--help").stdout, re.MULTILINE)
    known = flags("".join(subgraft(command, "--help").stdout for command in commands if command != "help"))
    for page in PAGES:
        for code in (span.content for span in spans(page, "code_inline")):
            first = code.split(" ")[0]
            if first in commands or (first.startswith("--") and first != "--bench"):
                assert flags(code) <= known, f"{page}: `{code}`"
            for path in re.findall(r"(?<![\w/])(?:backends|examples|frontends|scripts|tests)/[\w./-]*", code):
                assert (ROOT / path).exists(), f"{page}: `{code}`"


def anchors(page):
    tokens = manual.tokens(page)
    titles = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    listed = {"README.md"}
    for page in PAGES:
        for span in spans(page, "link_open") + spans(page, "image"):
            link = span.attrGet("href") or span.attrGet("src")
            path, _, anchor = link.partition("#")
            target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
            if "://" not in link:
                assert target.exists() and (not anchor or anchor in anchors(target)), f"{page}: {link}"
            if page == "README.md":
                listed.add(path)
    assert listed >= set(PAGES)


@pytest.mark.parametrize(
    ("language", "text", "marks"),
    [
        ("", "subgraft backends\n", {}),
        ("ruby", "puts 1\n", {}),
        ("c", "int x;\n", {}),
        ("sh", "true\n", {"needs": "torch"}),
        ("sh", "false\ntrue\n", {}),
        ("console", "$ echo a\nb\n", {}),
        ("console", "$ echo a\n", {}),
        ("console", "$ echo error\nerror\n", {}),
        ("usage", "subgraft run MODEL --input IN\n", {}),
        ("python", "assert False\n", {}),
        ("toml", "opts = 1\n", {}),
        ("rust", "fn absent() {}\n", {"source": "examples/small_backend.rs"}),
    ],
)
def test_a_block_that_is_wrong_or_never_run_fails(reader, language, text, marks):
    with pytest.raises(AssertionError):
        reader.follow([Block("README.md", 1, language, text, **marks)])
