"""Running backends inside ONNX Runtime, as an execution provider."""

import os
import threading
from collections.abc import Mapping
from typing import Literal

from . import _arguments, _native
from ._errors import Error, UsageError

# Importing the package starts ONNX Runtime, which reports that at once unless it finds this variable.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

__all__ = ["NAME", "add_to"]

NAME = "SubgraftExecutionProvider"

_registering = threading.Lock()


def add_to(
    session_options: onnxruntime.SessionOptions,
    *backends: str | os.PathLike[str],
    claim: Literal["gainful", "all"] | None = None,
    options: Mapping[str, object] | None = None,
) -> onnxruntime.SessionOptions:
    """Add the provider to `session_options`, and return them.

    `backends` are built-in names or plugins' paths, in priority order; with none, `elementwise`.
    `claim` overrides each backend's choice of whether to leave ONNX Runtime what it does well.
    `options` go to the backends, with the session's `intra_op_num_threads` as `threads`, if that is set.
    """
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise Error(f"the provider needs ONNX Runtime 1.23.1 or later, not {onnxruntime.__version__}")
    names = [_arguments.path("backends", backend) for backend in backends]
    if any(os.pathsep in name for name in names):
        raise UsageError(f"a backend's path cannot hold {os.pathsep!r}, which separates backends")
    pairs = _arguments.options(options or {})
    if session_options.intra_op_num_threads > 0:
        pairs.setdefault("threads", str(session_options.intra_op_num_threads))
    if claim is not None:
        pairs["claim"] = _arguments.text("claim", claim, '"gainful" or "all"')
    if names:
        pairs["backends"] = os.pathsep.join(names)
    with _registering:
        if not _devices():
            onnxruntime.register_execution_provider_library(NAME, _native.__file__)
    session_options.add_provider_for_devices(_devices(), pairs)
    return session_options


def _devices() -> list[object]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
