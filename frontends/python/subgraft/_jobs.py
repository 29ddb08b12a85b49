"""The jobs, each a call to the driver."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

from . import _arguments, _native, _onnxruntime
from ._answers import Refuse
from ._errors import UsageError
from ._native import Node
from ._property import SubgraphProperty
from ._results import Compiled, Finding, Fitted, Partitioned, Report, Session, Split, StrPath, Verification

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto


class Ops:
    """A backend named `ops` that supports these operators, such as `Conv` or `com.microsoft:Gelu`."""

    def __init__(self, *names: str) -> None:
        self.names = tuple(_arguments.text("Ops", name, "one str for each operator") for name in names)


class Provider:
    """An execution provider of ONNX Runtime: one that is built in or installed, such as `qnn`, or a library.

    It runs in a process of its own, and counts as hung if one answer takes more than `timeout` seconds.
    """

    def __init__(self, name: StrPath, *, timeout: float | None = None) -> None:
        self.name = _arguments.path("Provider", name)
        self.timeout = None if timeout is None else _arguments.number("timeout", timeout)


Model: TypeAlias = "StrPath | ModelProto"
Predicate: TypeAlias = Callable[[Node], bool | Refuse]
Backend: TypeAlias = StrPath | Ops | Provider | Predicate | SubgraphProperty | type[SubgraphProperty]
Backends: TypeAlias = Backend | Sequence[Backend]
Inputs: TypeAlias = "Mapping[str, ArrayLike] | None"


class Settings(TypedDict, total=False):
    """The keywords that every job takes. Each does what the command's flag of that name does."""

    dims: Mapping[str, int]
    fix_dims: bool
    connected: bool
    bridge: bool
    strict: bool
    min_nodes: int | None
    max_nodes: int | None
    threads: int | None
    options: Mapping[str, object]
    pin: Mapping[str, str]
    exclude: str | Iterable[str]


def partition(
    model: Model,
    backends: Backends,
    *,
    flat: bool = False,
    inputs: Inputs = None,
    **settings: Unpack[Settings],
) -> Partitioned:
    """Fuses the parts of `model` that `backends` take, in priority order.

    With `flat`, the result has each partition as its own nodes, and not as a function.
    """
    flat = _arguments.flag("flat", flat)
    return Partitioned(_job(model, backends, inputs, settings).partition(flat))


def fit(
    model: Model,
    provider: Provider | StrPath,
    inputs: Inputs = None,
    *,
    options: Mapping[str, object] | None = None,
    dims: Mapping[str, int] | None = None,
    tolerance: float | None = None,
    faults: StrPath | None = None,
) -> Fitted:
    """Rewrites `model` until `provider` takes as much of it as it can, at the sizes of `inputs` and `dims`.

    If nothing makes it compile, a small model that shows the failure is saved to a new folder in `faults`.
    """
    choices = {
        "options": _arguments.options(options or {}),
        "dims": _dims(dims or {}),
        "tolerance": None if tolerance is None else _arguments.number("tolerance", tolerance),
        "faults": None if faults is None else _arguments.path("faults", faults),
    }
    named = provider if isinstance(provider, Provider) else Provider(provider)
    return Fitted(_native.fit(_source(model), _provider(named), _arrays(inputs), choices))


def explain(
    model: Model, backends: Backends, *, inputs: Inputs = None, **settings: Unpack[Settings]
) -> Report:
    """Says why nodes stay on the host, and what would give fewer partitions."""
    return Report(_job(model, backends, inputs, settings).explain())


def split(
    model: Model,
    backends: Backends = (),
    *,
    folder: StrPath,
    stages: int | None = None,
    max_bytes: int | None = None,
    balance: Literal["weights", "arithmetic"] = "weights",
    cuts: Iterable[str | Iterable[str]] = (),
    from_values: str | Iterable[str] = (),
    to_values: str | Iterable[str] = (),
    inputs: Inputs = None,
    **settings: Unpack[Settings],
) -> Split:
    """Writes partitions and host stretches, a pipeline, or the parts between named values, as models."""
    cuts = [cuts] if isinstance(cuts, str) or not isinstance(cuts, Iterable) else cuts
    names = [_arguments.texts("cuts", cut) for cut in cuts]
    ends = _arguments.texts("from_values", from_values), _arguments.texts("to_values", to_values)
    is_pipeline = stages is not None or max_bytes is not None
    if [bool(backends), is_pipeline, bool(names), any(ends)].count(True) != 1:
        raise UsageError("give either backends, or stages or max_bytes, or cuts, or from_values or to_values")
    if balance != "weights" and not (balance == "arithmetic" and is_pipeline):
        raise UsageError('balance is "weights" or "arithmetic", and goes with stages or max_bytes')
    folder = _arguments.path("folder", folder)
    stages = _arguments.limit("stages", stages, least=1)
    max_bytes = _arguments.limit("max_bytes", max_bytes)
    pipeline = stages, max_bytes, balance == "arithmetic"
    manifest, notes = _job(model, backends, inputs, settings).split(folder, pipeline, names, ends)
    return Split(Path(folder), json.loads(manifest), notes)


def compile(
    model: Model, backends: Backends, *, inputs: Inputs = None, **settings: Unpack[Settings]
) -> Compiled:
    """Partitions `model`, and puts the saved kernel of each partition in its place."""
    compiled = Compiled(*_job(model, backends, inputs, settings).compile())
    for note in compiled.notes:
        warnings.warn(note, stacklevel=2)
    return compiled


def load(
    model: Model,
    backends: Backends,
    *,
    inputs: Inputs = None,
    optimize: bool = True,
    **settings: Unpack[Settings],
) -> Session:
    """Partitions and compiles `model`, for many runs. A saved cut holds, and saved kernels are loaded."""
    return _load(model, backends, inputs, optimize, settings)


def run(
    model: Model,
    backends: Backends,
    inputs: Mapping[str, ArrayLike],
    *,
    optimize: bool = True,
    **settings: Unpack[Settings],
) -> dict[str, Any]:
    """Partitions `model`, runs it, and returns its outputs by name."""
    arrays = _arguments.inputs(inputs)
    return _load(model, backends, arrays, optimize, settings).run(arrays)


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

    The first wrong partition is narrowed to a few nodes, which are saved to a new folder in `faults`.
    """
    tolerance = None if tolerance is None else _arguments.number("tolerance", tolerance)
    seed = _arguments.whole("seed", seed, bits=64)
    faults = None if faults is None else _arguments.path("faults", faults)
    job = _job(model, backends, inputs, settings)
    found, notes, narrowed, saved = job.verify(_onnxruntime.library(), tolerance, seed, faults)
    calls, rewrites, outputs = ([Finding(*row) for row in rows] for rows in found)
    return Verification(calls, rewrites, outputs, notes, saved, narrowed)


def _load(model: Model, backends: Backends, inputs: Inputs, optimize: bool, settings: Settings) -> Session:
    optimize = _arguments.flag("optimize", optimize)
    session = Session(_job(model, backends, inputs, settings).load(_onnxruntime.library(), optimize))
    for note in session.notes:
        warnings.warn(note, stacklevel=3)
    return session


def _job(model: Model, backends: Backends, inputs: Inputs, settings: Settings) -> _native.Job:
    if unknown := sorted(settings.keys() - Settings.__optional_keys__):
        raise TypeError(f"unknown setting {unknown[0]!r}; there are {', '.join(Settings.__annotations__)}")
    given: Mapping[str, Any] = settings
    pins = _arguments.by_name("pin", given.get("pin", {}), "a dict from nodes to the names of backends")
    exclusions = _arguments.texts("exclude", given.get("exclude", ()))
    flags = ("fix_dims", "connected", "bridge", "strict")
    choices = {
        **{flag: _arguments.flag(flag, given.get(flag)) for flag in flags},
        "min_nodes": _arguments.limit("min_nodes", given.get("min_nodes")),
        "max_nodes": _arguments.limit("max_nodes", given.get("max_nodes"), least=1),
        "threads": _arguments.limit("threads", given.get("threads"), least=1),
        "dims": _dims(given.get("dims", {})),
        "options": _arguments.options(given.get("options", {})),
        "rules": [
            *((nodes, _pinned(nodes, backend)) for nodes, backend in pins.items()),
            *((nodes, None) for nodes in exclusions),
        ],
    }
    listed = (
        backends if isinstance(backends, Sequence) and not isinstance(backends, str | bytes) else [backends]
    )
    source = _source(model)
    return _native.Job(source, [_choice(*each) for each in enumerate(listed)], _arrays(inputs), choices)


def _arrays(inputs: Inputs) -> dict[str, Any] | None:
    return None if inputs is None else _arguments.inputs(inputs)


def _dims(given: object) -> dict[str, int]:
    dims = _arguments.by_name("dims", given, "a dict from names to sizes")
    return {name: _arguments.whole(f"dims[{name!r}]", size) for name, size in dims.items()}


def _provider(provider: Provider) -> dict[str, object]:
    library = _onnxruntime.library()
    return {
        "name": provider.name,
        "timeout": provider.timeout,
        "onnxruntime": library,
        "python": sys.executable,
    }


def _pinned(nodes: str, backend: object) -> str | None:
    return None if backend is None else _arguments.text(f"pin[{nodes!r}]", backend, "the name of a backend")


def _source(model: Model) -> StrPath | bytes:
    if isinstance(model, str | os.PathLike):
        return _arguments.path("model", model)
    if not hasattr(model, "ir_version"):
        raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
    return bytes(model.SerializeToString())


def _choice(position: int, backend: Backend) -> object:
    if isinstance(backend, str | os.PathLike):
        return _arguments.path("backends", backend)
    if isinstance(backend, SubgraphProperty):
        return backend
    if isinstance(backend, Provider):
        return _provider(backend)
    if isinstance(backend, Ops):
        return backend.names
    if isinstance(backend, type) and issubclass(backend, SubgraphProperty):
        return backend()
    if callable(backend):
        return _Predicate(backend, position)
    raise TypeError(
        f"a backend is a name, a path, Ops, a Provider, a predicate or a SubgraphProperty, not {backend!r}"
    )


class _Predicate(SubgraphProperty):
    def __init__(self, predicate: Callable[..., Any], position: int) -> None:
        name = getattr(predicate, "__name__", "")
        self.name = name if name.isascii() and name.isidentifier() else f"predicate{position or ''}"
        self.supports = predicate  # type: ignore[method-assign]
