"""A plugin in C with memory of its own, whose kernels save themselves, and what its log says."""

import re
from collections import Counter

from tests.support import ROOT

DEVICE = ROOT / "tests/plugins/device.c"


def events(log: str) -> Counter[str]:
    """How often the device did each of compile, load, upload, download, allocate and free."""
    return Counter(re.findall(r"device: (\w+)$", log, re.MULTILINE))
