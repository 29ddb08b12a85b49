"""The jobs, each a call to the driver."""

from __future__ import annotations

import json
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from . import _native, _onnxruntime
from ._answers import Refuse
from ._errors import UsageError
from ._native import Node
from ._options import spell
from ._property import SubgraphProperty
from ._results import Finding, Partitioned, Report, Split, StrPath, Verification

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto


class Ops:
    """A backend named `ops` that supports these operators, such as `Conv` or `com.microsoft:Gelu`."""

    def __init__(self, *names: str) -> None:
        self.names = names


Model: TypeAlias = "StrPath | ModelProto"
Predicate: TypeAlias = Callable[[Node], bool | Refuse]
Backend: TypeAlias = StrPath | Ops | Predicate | SubgraphProperty | type[SubgraphProperty]
Backends: TypeAlias = Backend | Sequence[Backend]


class Settings(TypedDict, total=False):
    """The keywords that every job takes. Each does what the command's flag of that name does."""

    dims: Mapping[str, int]
    fix_dims: bool
    connected: bool
    bridge: bool
    strict: bool
    min_nodes: int | None
    max_nodes: int | None
    options: Mapping[str, object]
    pin: Mapping[str, str]
    exclude: str | Iterable[str]


def partition(
    model: Model, backends: Backends, *, flat: bool = False, **settings: Unpack[Settings]
) -> Partitioned:
    """Fuses the parts of `model` that `backends` take, in priority order.

    With `flat`, the result has each partition as its own nodes, and not as a function.
    """
    return Partitioned(_job(model, backends, settings).partition(bool(flat)))


def explain(model: Model, backends: Backends, **settings: Unpack[Settings]) -> Report:
    """Says why nodes stay on the host, and what would give fewer partitions."""
    return Report(_job(model, backends, settings).explain())


def split(
    model: Model,
    backends: Backends = (),
    *,
    folder: StrPath,
    stages: int | None = None,
    max_bytes: int | None = None,
    **settings: Unpack[Settings],
) -> Split:
    """Writes each partition and host stretch, or balanced pipeline stages, as models of their own."""
    if bool(backends) == (stages is not None or max_bytes is not None):
        raise UsageError("give either backends, or stages or max_bytes")
    manifest, notes = _job(model, backends, settings).split(folder, stages, max_bytes)
    return Split(Path(folder), json.loads(manifest), notes)


def run(
    model: Model,
    backends: Backends,
    inputs: Mapping[str, ArrayLike],
    *,
    optimize: bool = True,
    **settings: Unpack[Settings],
) -> dict[str, Any]:
    """Partitions `model`, runs it, and returns its outputs by name."""
    outputs, notes = _job(model, backends, settings).run(dict(inputs), _onnxruntime.library(), optimize)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return outputs


def verify(
    model: Model,
    backends: Backends,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    tolerance: float | None = None,
    seed: int = 0,
    faults: StrPath | None = None,
    **settings: Unpack[Settings],
) -> Verification:
    """Checks each partition against ONNX Runtime, on `inputs` or on ones made from `seed`.

    The first wrong partition is saved, with its inputs, to a new folder in `faults`.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UsageError("tolerance must be a number that is not negative, such as 1e-3")
    arrays = None if inputs is None else dict(inputs)
    found = _job(model, backends, settings).verify(arrays, _onnxruntime.library(), tolerance, seed, faults)
    calls, rewrites, outputs = ([Finding(*row) for row in found[k]] for k in ("calls", "rewrites", "outputs"))
    return Verification(calls, rewrites, outputs, found["notes"], found["saved"])


def _job(model: Model, backends: Backends, settings: Settings) -> _native.Job:
    if unknown := sorted(settings.keys() - Settings.__optional_keys__):
        raise TypeError(f"unknown setting {unknown[0]!r}; there are {', '.join(Settings.__annotations__)}")
    exclude = settings.get("exclude", ())
    exclusions = [(nodes, None) for nodes in ([exclude] if isinstance(exclude, str) else exclude)]
    choices = {
        **{flag: bool(settings.get(flag)) for flag in ("fix_dims", "connected", "bridge", "strict")},
        **{limit: settings.get(limit) for limit in ("min_nodes", "max_nodes")},
        "dims": dict(settings.get("dims", {})),
        "options": spell(settings.get("options", {})),
        "rules": [*settings.get("pin", {}).items(), *exclusions],
    }
    listed = backends if isinstance(backends, Sequence) and not isinstance(backends, str) else [backends]
    return _native.Job(_source(model), [_choice(*each) for each in enumerate(listed)], choices)


def _source(model: Model) -> StrPath | bytes:
    if isinstance(model, str | os.PathLike):
        return model
    if not hasattr(model, "ir_version"):
        raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
    return bytes(model.SerializeToString())


def _choice(position: int, backend: Backend) -> StrPath | tuple[str, ...] | SubgraphProperty:
    if isinstance(backend, str | os.PathLike | SubgraphProperty):
        return backend
    if isinstance(backend, Ops):
        return backend.names
    if isinstance(backend, type) and issubclass(backend, SubgraphProperty):
        return backend()
    if callable(backend):
        return _Predicate(backend, position)
    raise TypeError(f"a backend is a name, a path, Ops, a predicate or a SubgraphProperty, not {backend!r}")


class _Predicate(SubgraphProperty):
    def __init__(self, predicate: Callable[..., Any], position: int) -> None:
        name = getattr(predicate, "__name__", "")
        self.name = name if name.isascii() and name.isidentifier() else f"predicate{position or ''}"
        self.supports = predicate  # type: ignore[method-assign]
