"""Checks of what callers pass. Each error names the keyword, and says what it takes.

A wrong type is a `TypeError`, and a wrong value a `UsageError`.
"""

import math
import operator
import os
import reprlib
from collections.abc import Iterable
from typing import Any, SupportsFloat

from ._errors import UsageError


def _message(keyword: str, wanted: str, value: object) -> str:
    return f"{keyword} takes {wanted}, not {reprlib.repr(value)}"


def flag(keyword: str, value: Any) -> bool:
    """Text is refused, since even "false" is true."""
    if value is None or (getattr(value, "ndim", 0) == 0 and value in (False, True)):
        return bool(value)
    raise TypeError(_message(keyword, "True or False", value))


def whole(keyword: str, value: Any, least: int = 0, bits: int = 63) -> int:
    wanted = f"a whole number from {least} to 2^{bits} - 1"
    try:
        result = operator.index(value)
    except TypeError:
        raise TypeError(_message(keyword, wanted, value)) from None
    if not least <= result < 2**bits:
        raise UsageError(_message(keyword, wanted, value))
    return result


def limit(keyword: str, value: object, least: int = 0) -> int | None:
    return None if value is None else whole(keyword, value, least, bits=64)


def number(keyword: str, value: object) -> float:
    wanted = "a number that is not negative, such as 1e-3"
    if not isinstance(value, SupportsFloat) or getattr(value, "shape", ()) != ():
        raise TypeError(_message(keyword, wanted, value))
    if not 0 <= float(value) < math.inf:
        raise UsageError(_message(keyword, wanted, value))
    return float(value)


def text(keyword: str, value: object, wanted: str = "a str") -> str:
    if not isinstance(value, str):
        raise TypeError(_message(keyword, wanted, value))
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UsageError(_message(keyword, "text that is valid Unicode", value)) from None
    return value


def texts(keyword: str, value: object) -> list[str]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    return [text(keyword, item, "a str, or a list of them") for item in items]


def path(keyword: str, value: object) -> str:
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(name, str):
        raise TypeError(_message(keyword, "a path, as a str or an os.PathLike", value))
    return name


def by_name(keyword: str, value: Any, wanted: str) -> dict[str, Any]:
    """A dict whose keys are text."""
    try:
        result = dict(value)
    except (TypeError, ValueError):
        raise TypeError(_message(keyword, wanted, value)) from None
    return {text(keyword, key, "a str as each key"): item for key, item in result.items()}


def inputs(value: object) -> dict[str, Any]:
    return by_name("inputs", value, "a dict from names to arrays")


def options(value: object) -> dict[str, str]:
    """Options as the text that backends read. A bool is `true` or `false`, as on the command line."""
    return {
        key: text("options", str(item).lower() if isinstance(item, bool) else str(item))
        for key, item in by_name("options", value, "a dict from keys to values").items()
    }
