"""Seeded random models, full of what cutting and bridging get wrong: lengths, branches and quantization."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from tests.support import models

UNARY = ["Abs", "Neg", "Relu", "Sigmoid", "Tanh", "Softsign", "HardSigmoid", "LeakyRelu", "Softmax", "Elu"]
BINARY = ["Add", "Sub", "Mul", "Max", "Min"]


class Writer:
    """Writes a graph as text. Each value that it offers is an `f32[rows, 4]`, with the rows of `x`."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.count = 0
        self.depth = 0
        self.lines: list[str] = []
        self.offered = ["x"]
        self.lengths: list[str] = []

    def node(self, op: str, *operands: str) -> str:
        self.count += 1
        self.lines.append(f"v{self.count} = {op}({', '.join(operands)})")
        return f"v{self.count}"

    def constant(self, text: str) -> str:
        return self.node(f"Constant<value = {text}>")

    def pick(self) -> str:
        return self.random.choice(self.offered[-4:])

    def unary(self) -> str:
        return self.node(self.random.choice(UNARY), self.pick())

    def binary(self) -> str:
        return self.node(self.random.choice(BINARY), self.pick(), self.pick())

    def contrib(self) -> str:
        if self.random.random() < 0.5:
            return self.node("com.microsoft.Gelu", self.pick())
        weight = self.constant("float[4] {1, 2, 0.5, -1}")
        return self.node("com.microsoft.SkipSimplifiedLayerNormalization", self.pick(), self.pick(), weight)

    def rows(self) -> str:
        """The rows of some value, as an `f32[1]`. Those of `other` have the same name as those of `x`."""
        source = self.node("Relu", "other") if self.random.random() < 0.3 else self.pick()
        length = self.node("Gather", self.node("Shape", source), self.constant("int64[1] {0}"))
        return self.node("Cast<to = 1>", length)

    def scaled_by_length(self) -> str:
        """Rounds a quotient that is often whole, where one wrong bit changes the result."""
        length = self.node("Mul", self.rows(), self.constant("float {7}"))
        quotient = self.node("Div", length, self.constant(f"float {{{self.random.choice([3, 7, 21])}}}"))
        return self.node("Mul", self.pick(), self.node(self.random.choice(["Ceil", "Floor"]), quotient))

    def counted(self) -> str:
        mask = self.node("Cast<to = 1>", self.node("Greater", "x", self.constant("float {0}")))
        count = self.node("Cast<to = 7>", self.node("ReduceSum", mask))
        return self.node("Add", self.pick(), self.node("Cast<to = 1>", count))

    def quantized(self) -> str:
        """Moves quantized data there and back. It starts from `x`, where no rounding can tip a step."""
        scale, zero = (
            self.constant("float {0.125}"),
            self.constant(self.random.choice(["int8 {3}", "uint8 {99}"])),
        )
        value = "x"
        for _ in range(2):
            value = self.node(
                "DequantizeLinear", self.node("QuantizeLinear", value, scale, zero), scale, zero
            )
            value = self.node("Transpose", value)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", value, scale, zero), scale, zero)

    def branch(self) -> str:
        outer = self.lines, self.offered
        self.lines, self.offered = [], list(self.offered)
        self.grow(self.random.randint(1, 2))
        text = f"b{self.count} () => (float[?, 4] {self.offered[-1]}) {{ {' '.join(self.lines)} }}"
        self.lines, self.offered = outer
        return text

    def choice(self) -> str:
        if self.depth == 2:
            return self.unary()
        condition = self.node("Greater", self.rows(), self.constant("float {2.5}"))
        self.depth += 1
        branches = f"then_branch = {self.branch()}, else_branch = {self.branch()}"
        self.depth -= 1
        return self.node(f"If<{branches}>", condition)

    def grow(self, steps: int) -> None:
        makers: list[Callable[[], str]] = [self.unary, self.unary, self.binary, self.binary, self.contrib]
        makers += [self.scaled_by_length, self.counted, self.quantized, self.choice]
        for _ in range(steps):
            self.offered.append(self.random.choice(makers)())
            if self.depth == 0 and self.random.random() < 0.25:
                self.lengths.append(self.node("Shape", self.node("Sigmoid", self.pick())))


def make(seed: int) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """A model, and inputs for it."""
    writer = Writer(seed)
    writer.grow(writer.random.randint(3, 9))
    rows, other_rows = writer.random.randint(1, 4), writer.random.randint(1, 4)
    declared = ["N", "N"] if writer.random.random() < 0.5 else [rows, other_rows]
    outputs = [f"float[?, 4] {writer.offered[-1]}", *(f"int64[2] {name}" for name in writer.lengths)]
    text = f"g (float[{declared[0]}, 4] x, float[{declared[1]}, 3] other) => ({', '.join(outputs)})"
    model = models.from_text(f"{text} {{ {' '.join(writer.lines)} }}", {"": 21, "com.microsoft": 1})
    draw = np.random.default_rng(seed).standard_normal
    return model, {"x": draw((rows, 4), np.float32), "other": draw((other_rows, 3), np.float32)}
