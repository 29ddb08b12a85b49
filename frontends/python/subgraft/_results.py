"""What the jobs return."""

from __future__ import annotations

import hashlib
import html
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _arguments, _native
from ._errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

StrPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Partition:
    """One fused node: its backend, and the names of what it holds, reads and gives."""

    backend: str
    nodes: list[str]
    inputs: list[str]
    outputs: list[str]


class _Saved:
    def __init__(self, saved: _native.Saved) -> None:
        self._saved = saved
        self._unedited: bytes | None = None

    @cached_property
    def model(self) -> ModelProto:
        """The model with all its weights, which protobuf limits to 2 GB. `save` has no such limit."""
        import onnx

        model = onnx.load_model_from_string(self._saved.serialize())
        self._unedited = _digest(model.SerializeToString())
        return model

    def save(self, path: StrPath, *, share_data: bool = False) -> None:
        """Writes the model, with any edits to `model`. `path` may be the file that it was read from.

        With `share_data`, external data that lies beside `path` already is referred to, and not copied.
        """
        path = _arguments.path("path", path)
        share_data = _arguments.flag("share_data", share_data)
        shown = self.model.SerializeToString() if "model" in vars(self) else None
        if shown is None or _digest(shown) == self._unedited:
            self._saved.save(path, share_data)
        else:
            self._saved.save_edited(path, shown)


class Partitioned(_Saved):
    """A model in which each partition is one node."""

    def __init__(self, native: _native.Partitioned) -> None:
        super().__init__(native.saved())
        self._native = native

    @cached_property
    def partitions(self) -> list[Partition]:
        return [Partition(*fields) for fields in self._native.partitions()]

    def __repr__(self) -> str:
        return self._native.summary()

    def _repr_html_(self) -> str:
        return _frame(self._native.html())


class Compiled(_Saved):
    """A model whose partitions hold their kernels."""

    def __init__(self, saved: _native.Saved, summary: str, notes: list[str]) -> None:
        super().__init__(saved)
        self._summary = summary
        self.notes = notes

    def __repr__(self) -> str:
        return self._summary


class Session:
    """A model that is ready to run, any number of times and from several threads at once."""

    def __init__(self, native: _native.Session) -> None:
        self._native = native
        self.notes = native.notes()

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """The outputs by name. They are the caller's own, and no later run changes them."""
        return self._native.run(_arguments.inputs(inputs))


class Report:
    """Why a model was cut where it was, and what would help."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @cached_property
    def data(self) -> Any:
        """The fields that `subgraft explain --json` prints."""
        return json.loads(self._native.render("json"))

    def story(self, node: str) -> str:
        """What became of the node with this name, or with a result of this name."""
        return self._native.story(_arguments.text("node", node))

    def save(self, path: StrPath) -> None:
        """Writes the report in the form that the extension names: `.html`, `.dot` or `.json`."""
        path = _arguments.path("path", path)
        form = Path(path).suffix.lower().removeprefix(".")
        if form not in ("html", "dot", "json"):
            raise UsageError(f"the name of a report ends in .html, .dot or .json, unlike {str(path)!r}")
        self._native.save(form, path)

    def __repr__(self) -> str:
        return self._native.overview()

    def _repr_html_(self) -> str:
        return _frame(self._native.render("html"))


@dataclass(frozen=True)
class Split:
    """The stages in a folder, with the manifest that chains them."""

    folder: Path
    manifest: dict[str, Any]
    notes: list[str]

    @property
    def files(self) -> list[Path]:
        """The stages, in running order."""
        return [self.folder / stage["file"] for stage in self.manifest["stages"]]


@dataclass(frozen=True)
class Finding:
    """How the results of a call, a rewrite or an output compare with the reference."""

    subject: str
    outcome: Literal["agrees", "random", "sensitive", "differs", "failed"]
    error: float | None
    detail: str


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if no call, rewrite or output is wrong."""

    calls: list[Finding]
    rewrites: list[Finding]
    outputs: list[Finding]
    notes: list[str]
    saved: Path | None
    narrowed: str | None = None
    """Which nodes of the first wrong partition are wrong, in words."""

    @property
    def wrong(self) -> list[Finding]:
        findings = (*self.rewrites, *self.calls, *self.outputs)
        return [each for each in findings if each.outcome in ("differs", "failed")]

    def __bool__(self) -> bool:
        return not self.wrong


@dataclass(frozen=True)
class Standing:
    """What a provider makes of a model that it compiles. Arithmetic is estimated."""

    partitions: int
    host_nodes: int
    host_arithmetic: int
    arithmetic: int


@dataclass(frozen=True)
class Remnant:
    """A node that a provider leaves on the host."""

    name: str
    op: str
    reason: str


class Fitted(_Saved):
    """A plain model that a provider compiles. `before` is None if the original does not compile."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields["saved"])
        self._summary: str = fields["summary"]
        self.before = None if fields["before"] is None else Standing(*fields["before"])
        self.after = Standing(*fields["after"])
        self.rewritten: dict[str, int] = dict(fields["rewritten"])
        self.outputs = [Finding(*row) for row in fields["outputs"]]
        self.remains = [Remnant(*row) for row in fields["remains"]]

    def __repr__(self) -> str:
        return self._summary


def _digest(model: bytes) -> bytes:
    return hashlib.sha256(model).digest()


def _frame(page: str) -> str:
    """The page's scripts run, but in an origin of their own, so they cannot reach the notebook."""
    attributes = 'title="Subgraft" sandbox="allow-scripts" style="width: 100%; height: 600px; border: 0"'
    return f'<iframe {attributes} srcdoc="{html.escape(page)}"></iframe>'
