"""Runnable graphs of any size, each extreme in one way. Of their operators, a backend lacks Erf and Neg."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx

from tests.support import models

SUPPORTED = "Add,Concat,DequantizeLinear,Gather,Mul,QuantizeLinear,Relu,Reshape,Sum"
VECTOR = "float[n, 4]"


def graph(
    nodes: Iterable[str], outputs: Sequence[str], inputs: Sequence[str] = ("v0",), stored: Iterable[str] = ()
) -> str:
    given, made = (", ".join(f"{VECTOR} {name}" for name in names) for names in (inputs, outputs))
    weights = ", ".join(["float half = {0.5}", *stored])
    return f"g ({given}, bool c) => ({made}) <{weights}> {{ {' '.join(nodes)} }}"


def links(first: int, count: int) -> list[str]:
    return [f"v{i + 1} = {'Erf' if i % 2 else 'Relu'}(v{i})" for i in range(first, first + count)]


def total(names: Iterable[str]) -> str:
    return f"y = Sum({', '.join(names)})"


def partitions(size: int) -> str:
    """Every other node is a partition."""
    return graph(links(0, size), [f"v{size}"])


def ports(size: int) -> str:
    """An input and an output for every two nodes."""
    lanes = range(size // 2)
    nodes = (f"a{i} = Relu(x{i}) y{i} = {'Erf' if i % 3 else 'Relu'}(a{i})" for i in lanes)
    return graph(nodes, [f"y{i}" for i in lanes], [f"x{i}" for i in lanes])


def fan(size: int) -> str:
    """All nodes read one value, and one node reads them all."""
    nodes = [f"r{i} = {'Add(v1, half)' if i % 3 else 'Neg(v1)'}" for i in range(size)]
    return graph([*links(0, 1), *nodes, total(f"r{i}" for i in range(size))], ["y"])


def wired(size: int, operands: Callable[[random.Random, int], tuple[int, int]]) -> str:
    rng, nodes, unread = random.Random(0), [], {0: None}
    for i in range(1, size):
        a, b = operands(rng, i)
        if rng.random() < 0.2:
            b, work = a, f"{rng.choice(['Erf', 'Neg'])}(v{a})"
        else:
            work = f"{rng.choice(['Add', 'Mul'])}(v{a}, v{b})"
        nodes.append(f"v{i} = {work}")
        unread.pop(a, None), unread.pop(b, None)
        unread[i] = None
    return graph([*nodes, total(f"v{i}" for i in unread)], ["y"])


def tangle(size: int) -> str:
    """Each node reads any two before it."""
    return wired(size, lambda rng, i: (rng.randrange(i), rng.randrange(i)))


def braid(size: int) -> str:
    """Each node reads two of the fifty before it."""
    return wired(size, lambda rng, i: (max(0, i - rng.randint(1, 50)), max(0, i - rng.randint(1, 50))))


def grid(size: int) -> str:
    """Each node reads its left and upper neighbours, as in a stack of unrolled recurrent layers."""
    return wired(size, lambda _, i: (i - 1, max(0, i - math.isqrt(size))))


def branch(result: str, name: str, nodes: Iterable[str], inner: str, other: str) -> str:
    then = f"t{name} () => ({VECTOR} {inner}) {{ {' '.join(nodes)} }}"
    otherwise = f"e{name} () => ({VECTOR} o{name}) {{ o{name} = Relu({other}) }}"
    return f"{result} = If(c) <then_branch = {then}, else_branch = {otherwise}>"


def branches(size: int) -> str:
    """Many small bodies."""
    count = size // 4
    bodies = ([f"a{i} = Relu(v{i}) b{i} = Erf(a{i})"] for i in range(count))
    return graph(
        (branch(f"v{i + 1}", str(i), body, f"b{i}", f"v{i}") for i, body in enumerate(bodies)), [f"v{count}"]
    )


def nest(size: int) -> str:
    """Bodies 16 deep, of which the innermost reads a tenth of all values."""
    step = size // 16
    nodes, result = [total(f"v{i}" for i in range(0, 16 * step, 10))], "y"
    for depth in reversed(range(16)):
        nodes = [*links(depth * step, step), branch(f"y{depth}", str(depth), nodes, result, "v0")]
        result = f"y{depth}"
    return graph(nodes, [result])


def calls(size: int) -> str:
    """A function for every ten calls."""
    count = size // 10
    header = '<domain: "local", opset_import: ["" : 20]>'
    functions = " ".join(f"{header} F{i} (a) => (b) {{ t = Relu(a) b = Mul(t, a) }}" for i in range(count))
    nodes = (f"v{i + 1} = {f'local.F{i // 2 % count}' if i % 2 else 'Relu'}(v{i})" for i in range(size))
    return f"{graph(nodes, [f'v{size}'])} {functions}"


def lengths(size: int) -> str:
    """Shape arithmetic before every step, as exporters write it."""
    count = size // 6
    nodes = (
        f"s{i} = Shape(v{i}) k{i} = Constant<value_ints = [0]>() n{i} = Gather(s{i}, k{i}) "
        f"t{i} = Concat<axis = 0>(n{i}, rest) r{i} = Reshape(v{i}, t{i}) v{i + 1} = Relu(r{i})"
        for i in range(count)
    )
    return graph(nodes, [f"v{count}"], stored=["int64[1] rest = {-1}"])


def quantized(size: int) -> str:
    """Quantized steps that each have a weight, and share one dequantized value."""
    count = size // 5
    nodes = (
        f"q{i} = QuantizeLinear(v{i}, half) d{i} = DequantizeLinear(q{i}, half) "
        f"f{i} = DequantizeLinear(w{i}, half) a{i} = Sum(d{i}, f{i}, d0) "
        f"v{i + 1} = {'Relu' if i % 4 else 'Erf'}(a{i})"
        for i in range(count)
    )
    return graph(nodes, [f"v{count}"], stored=(f"uint8[4] w{i} = {{1, 2, 3, 4}}" for i in range(count)))


SHAPES = {
    shape.__name__: shape
    for shape in (partitions, ports, fan, tangle, braid, grid, branches, nest, calls, lengths, quantized)
}


def write(shape: str, size: int, directory: Path) -> Path:
    path = directory / f"{shape}-{size}.onnx"
    if not path.exists():
        model = models.from_text(SHAPES[shape](size), {"local": 1})
        vectors = {value.name: np.full((2, 4), 0.01, np.float32) for value in model.graph.input}
        models.save_inputs(path, vectors | {"c": np.array(True)})
        onnx.save(model, path)
    return path
