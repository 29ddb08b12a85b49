"""Options for backends, as the text that they read."""

from collections.abc import Mapping

from . import _arguments


def spell(options: Mapping[str, object]) -> dict[str, str]:
    """A bool is `true` or `false`, as on the command line."""
    options = _arguments.by_name("options", options, "a dict from keys to values")
    return {
        key: _arguments.text("options", str(value).lower() if isinstance(value, bool) else str(value))
        for key, value in options.items()
    }
