"""OpenVINO's C library, from its wheel. The Python package is never imported, since that sends telemetry."""

from importlib.metadata import files
from pathlib import Path

from tests.support import command


def library() -> Path:
    (found,) = (file for file in files("openvino") or [] if file.name.startswith("libopenvino_c.so"))
    return Path(found.locate())


def build_plugin(profile: str = "dev") -> Path:
    built = command.artifacts("--lib", "--profile", profile)
    (plugin,) = (artifact for artifact in built if artifact["target"]["name"] == "subgraft_openvino")
    return Path(plugin["filenames"][0])
