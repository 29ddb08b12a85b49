"""Installs the last commit in each way that a stranger can, and runs the main job. See `scripts/installs`."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, judge
from tests.support.command import onnxruntime_library
from tests.support.manual import NEEDS, Reader, blocks

MODEL = ROOT / "examples/residual.onnx"
GUIDE, PROVIDER = "docs/writing-a-backend.md", "docs/onnx-runtime-provider.md"
# The pages whose installs a page takes for granted.
PREREQUISITES = {"docs/running.md": ["README.md"], GUIDE: ["docs/running.md"], PROVIDER: ["docs/python.md"]}
LICENCES = ("LICENSE-APACHE", "LICENSE-MIT")
# What runs a model through the provider's library, with no help from the Python package.
THROUGH_PROVIDER = """
import sys, numpy, onnxruntime as ort
ort.register_execution_provider_library(name := "SubgraftExecutionProvider", sys.argv[1])
options = ort.SessionOptions()
options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == name], {"claim": "all"})
session = ort.InferenceSession(sys.argv[2], options, enable_fallback=False)
assert any(part.ep_name == name for part in session.get_provider_graph_assignment_info())
feeds = {"image": numpy.ones((1, 3, 16, 16), "f")}
wanted = ort.InferenceSession(sys.argv[2]).run(None, feeds)
numpy.testing.assert_allclose(session.run(None, feeds), wanted, atol=1e-4)
"""


def forget_builds(clone):
    """Cargo would take the build of one copy of the workspace for that of another. Dependencies stay."""
    for profile in ("dev", "release"):
        subprocess.run(["cargo", "clean", "--workspace", "--profile", profile], cwd=clone, check=True)


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    forget_builds(clone)
    yield clone
    shutil.rmtree(clone)


@pytest.fixture
def stranger(clone, tmp_path):
    """Someone in an empty folder, with Rust, an empty virtual environment, and no Subgraft."""
    path = [folder for folder in os.get_exec_path() if not Path(folder, "subgraft").exists()]
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DYLIB_PATH"}
    environment.pop("CARGO_TARGET_DIR", None)
    environment |= {"PATH": os.pathsep.join(path), "CHECKOUT": str(clone)}
    environment |= {"CARGO_INSTALL_ROOT": str(tmp_path / "cargo")}
    venv.create(tmp_path / "venv", with_pip=True)
    (tmp_path / "work").mkdir()
    stranger = Reader(tmp_path / "work", environment)
    stranger.prefer(tmp_path / "cargo/bin", tmp_path / "venv/bin")
    return stranger


def partitions(stranger):
    summary = stranger.run("subgraft", "partition", MODEL, "--ops", "Conv,Relu", "-o", "out.onnx")
    assert summary.startswith("ops: 3 partitions")
    image = np.random.default_rng(0).standard_normal((2, 3, 16, 16), np.float32)
    judge.judge(MODEL, stranger.folder / "out.onnx", {"ops": ["Conv", "Relu"]}, {"image": image})


@pytest.mark.parametrize("page", NEEDS["install"])
def test_page(stranger, clone, page):
    empty, stranger.folder = stranger.folder, clone
    for earlier in PREREQUISITES.get(page, []):
        stranger.follow([block for block in blocks(earlier) if block.needs], "install")
    if page == GUIDE:
        stranger.folder = empty
    stranger.follow(blocks(page), "install")
    partitions(stranger)
    if page == PROVIDER:
        library = clone / "target/release/libsubgraft_ort_provider.so"
        stranger.run("python", "-c", THROUGH_PROVIDER, library, MODEL)


def test_from_git(stranger, clone):
    forget_builds(clone)
    printed = stranger.run("cargo", "install", "--locked", "--git", clone.as_uri(), "subgraft-cli")
    assert "Compiling subgraft v" in printed
    partitions(stranger)


def test_packaged_crates(stranger, clone):
    members = tomllib.loads((clone / "Cargo.toml").read_text())["workspace"]["members"]
    packages = [tomllib.loads((clone / member / "Cargo.toml").read_text())["package"] for member in members]
    unpublished = [f"--exclude={package['name']}" for package in packages if not package.get("publish", True)]
    line = ["cargo", "package", "--workspace", "--locked", "--no-verify", "--target-dir=target", *unpublished]
    stranger.run(*line, "--manifest-path", clone / "Cargo.toml")
    crates = {}
    for archive in (stranger.folder / "target/package").glob("*.crate"):
        stranger.run("tar", "-xzf", archive)
        folder = stranger.folder / archive.stem
        crates[complete(folder, clone)] = folder

    # The unpacked crates stand in for the registry's. With no lock, other crates come at their newest.
    patches = "".join(f"{name}.path = '{folder}'\n" for name, folder in crates.items())
    (stranger.folder / ".cargo").mkdir()
    (stranger.folder / ".cargo/config.toml").write_text(f"[patch.crates-io]\n{patches}")
    stranger.run("cargo", "install", "--path", crates["subgraft-cli"])
    partitions(stranger)
    stranger.run("subgraft", "verify", MODEL, "--backend=elementwise", "--onnxruntime", onnxruntime_library())

    provider = crates["subgraft-ort-provider"]
    stranger.run("cargo", "build", "--release", "--manifest-path", provider / "Cargo.toml")
    library = provider / "target/release/libsubgraft_ort_provider.so"
    stranger.run(sys.executable, "-c", THROUGH_PROVIDER, library, MODEL)

    stranger.run("cargo", "new", "user")
    stranger.folder /= "user"
    shutil.copy(clone / "examples/small_backend.rs", stranger.folder / "src/main.rs")
    shutil.copy(MODEL, stranger.folder)
    with (stranger.folder / "Cargo.toml").open("a") as manifest:
        manifest.write('subgraft = "*"\n')
    assert stranger.run("cargo", "run", "--release").endswith("stem_relu skip_conv\nmain_relu\njoin_relu\n")


def complete(crate, clone):
    """Requires that an unpacked crate stands alone, and returns its name."""
    package = tomllib.loads((crate / "Cargo.toml").read_text())["package"]
    assert all(
        package.get(key) for key in ("description", "license", "keywords", "categories", "rust-version")
    )
    for name in (*LICENCES, package["readme"]):
        assert (crate / name).read_text() == (clone / name).read_text()
    # A build would miss what only tests and documentation include.
    for source in crate.rglob("*.rs"):
        for included in re.findall(r'include_(?:str|bytes)!\("(.*?)"', source.read_text()):
            path = (source.parent / included).resolve()
            assert path.is_file() and path.is_relative_to(crate), f"{source} includes {included}"
    return package["name"]


def test_wheel_from_the_sdist(stranger, clone):
    forget_builds(clone)
    subprocess.run(
        [sys.executable, "-m", "maturin", "sdist", "--out", stranger.folder], cwd=clone, check=True
    )
    (sdist,) = stranger.folder.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".so", ".pyc"))]
    stranger.run("pip", "wheel", "--no-deps", "--no-cache-dir", sdist)
    (wheel,) = stranger.folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {Path(name).name for name in archive.namelist()} >= {*LICENCES, "py.typed", "_native.pyi"}

    stranger.run("pip", "install", wheel)
    partitions(stranger)
    stranger.run("python", "-c", f"import subgraft; subgraft.partition({str(MODEL)!r}, 'coreml').model")

    stranger.run("pip", "install", f"{wheel}[run]")
    stranger.run("subgraft", "verify", MODEL, "--backend", "elementwise")
    stranger.run("subgraft", "check-backend", "elementwise", "--graphs", 20)
    shutil.copytree(clone / "examples", stranger.folder / "examples")
    stranger.follow(blocks("docs/python.md") + blocks(PROVIDER))
