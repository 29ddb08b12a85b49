"""The small graphs of cases.toml, by name."""

import tomllib

from tests.support import ROOT

CASES = tomllib.loads((ROOT / "tests/cases.toml").read_text())
