"""The example plugin in C, and a graph with work for it."""

from tests.support import ROOT

EXAMPLE = ROOT / "examples/c_plugin.c"
SUMS = """g (float[n, 1, 3] x, float[2, 1] y) => (float[n, 2, 3] z) <float[3] w = {1, -2, 3}> {
    a = Add(x, x) b = Relu(a) c = Add(b, y) z = Add(w, c) }"""
