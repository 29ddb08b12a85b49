"""Random graphs of what the elementwise backend takes: arithmetic, reductions of rows and moves of data."""

import math
import random
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shape = tuple[int, ...]

LENGTHS = [1, 2, 3, 4, 6, 7, 8, 12, 16, 33, 49, 64]
MOST_ELEMENTS = 150_000


class Region:
    """A graph that grows a node at a time. Its numbers stay moderate, so rounding is never amplified much."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.shapes: dict[str, Shape] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.feeds: dict[str, Any] = {}
        self.constants: list[onnx.TensorProto] = []

        shape = [self.random.choice(LENGTHS) for _ in range(self.random.randint(1, 4))]
        if self.random.random() < 0.3:
            shape[self.random.randrange(len(shape))] = self.random.choice([0, 130, 700, 2500])
        while math.prod(shape) > MOST_ELEMENTS // 2:
            shape.remove(min(shape))
        self.tensor(tuple(shape))
        growers = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("add_")]
        size = self.random.randint(1, 12)
        while len(self.nodes) < size:
            x = self.random.choice(self.computed()[-3:] or list(self.shapes))
            self.random.choice([*growers, self.add_arithmetic, self.add_transpose])(x, self.shapes[x])

    def model(self, is_static: bool) -> onnx.ModelProto:
        def declare(name: str, array: Any) -> onnx.ValueInfoProto:
            dims = array.shape if is_static or array.dtype == np.int64 else [None] * array.ndim
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)

        read = {name for node in self.nodes for name in node.input}
        kept = [name for index, name in enumerate(self.computed()) if name not in read or index % 5 == 1]
        inputs = [declare(name, array) for name, array in self.feeds.items()]
        outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in kept]
        graph = helper.make_graph(self.nodes, "region", inputs, outputs, self.constants)
        return helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 23)])

    def computed(self) -> list[str]:
        return [name for node in self.nodes for name in node.output if name in self.shapes]

    def feed(self, array: Any) -> str:
        # ONNX Runtime does not tell a provider the rank of an input with no axes.
        if np.ndim(array) == 0:
            return self.constant(np.asarray(array))
        name = f"input{len(self.feeds)}"
        self.feeds[name] = array
        return name

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def tensor(self, shape: Shape) -> str:
        name = self.feed(self.numbers.standard_normal(shape, np.float32))
        self.shapes[name] = shape
        return name

    def integers(self, values: Any, may_vary: bool = True) -> str:
        array = np.array(values, np.int64)
        return self.feed(array) if may_vary and self.random.random() < 0.2 else self.constant(array)

    def node(self, op: str, inputs: list[str], *shapes: Any, **attributes: Any) -> None:
        if all(math.prod(shape) <= MOST_ELEMENTS for shape in shapes):
            outputs = [f"value{len(self.nodes)}_{index}" for index in range(len(shapes))]
            self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
            self.shapes.update(zip(outputs, map(tuple, shapes), strict=True))

    def within(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`."""
        return tuple(self.random.choice([1, n, n]) for n in shape[self.random.randint(0, len(shape)) :])

    def add_function(self, x: str, shape: Shape) -> None:
        self.node(self.random.choice(["Neg", "Abs", "Tanh", "Gelu", "Identity"]), [x], shape)

    def add_arithmetic(self, x: str, shape: Shape) -> None:
        def fits(other: Shape) -> bool:
            return all(1 in (a, b) or a == b for a, b in zip(shape[::-1], other[::-1], strict=False))

        known = [name for name, other in self.shapes.items() if fits(other)]
        y = self.random.choice(known) if self.random.random() < 0.6 else self.tensor(self.within(shape))
        operands = self.random.sample([x, y], 2)
        op = self.random.choice(["Add", "Sub", "Mul", "Max", "Where"])
        if op == "Where":
            operands.insert(0, self.feed(self.numbers.random(self.within(shape)) < 0.5))
        self.node(op, operands, np.broadcast_shapes(shape, self.shapes[y]))

    def add_reduction(self, x: str, shape: Shape) -> None:
        if shape:
            first, keeps = self.random.randrange(len(shape)), self.random.randint(0, 1)
            axes = self.integers(range(first - len(shape), 0), may_vary=False)
            result = shape[:first] + (1,) * (len(shape) - first) * keeps
            op = self.random.choice(["ReduceMean", "ReduceMax" if all(shape) else "ReduceSum"])
            self.node(op, [x, axes], result, keepdims=keeps)

    def add_normalization(self, x: str, shape: Shape) -> None:
        op = self.random.choice(["Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization"])
        if shape and op.endswith("Softmax"):
            self.node(op, [x], shape)
        elif shape and all(shape):
            axis = self.random.randrange(len(shape))
            self.node(op, [x, self.tensor(shape[axis:])], shape, axis=axis, epsilon=0.5)

    def add_transpose(self, x: str, shape: Shape) -> None:
        if shape:
            order = self.random.sample(range(len(shape)), len(shape))
            self.node("Transpose", [x], [shape[axis] for axis in order], perm=order)

    def add_reshape(self, x: str, shape: Shape) -> None:
        rest, dims = math.prod(shape), []
        for _ in range(self.random.randint(0, 4)):
            dims.append(self.random.choice([n for n in LENGTHS if rest % n == 0]))
            rest //= dims[-1]
        self.node("Reshape", [x, self.integers([*dims, -1])], [*dims, rest])

    def add_unsqueeze(self, x: str, shape: Shape) -> None:
        axis = self.random.randint(0, len(shape))
        self.node("Unsqueeze", [x, self.integers([axis])], (*shape[:axis], 1, *shape[axis:]))

    def add_expand(self, x: str, shape: Shape) -> None:
        dims = [self.random.choice([1, 2, 9, 20]) if n == 1 else n for n in (1, *shape)]
        self.node("Expand", [x, self.integers(dims)], dims)

    def add_slice(self, x: str, shape: Shape) -> None:
        if shape and all(shape):
            axis = self.random.randrange(len(shape))
            n, step = shape[axis], self.random.choice([1, 1, 1, 2, -1, -3])
            start, end = (self.random.randrange(n // 2 + 1), self.random.randint(n // 2, n + 2))[
                :: np.sign(step)
            ]
            result = (*shape[:axis], len(range(n)[start:end:step]), *shape[axis + 1 :])
            self.node("Slice", [x, *(self.integers([it]) for it in (start, end, axis, step))], result)

    def add_split_or_gather(self, x: str, shape: Shape) -> None:
        if shape and all(shape):
            axis = self.random.randrange(len(shape))
            before, n, after = shape[:axis], shape[axis], shape[axis + 1 :]
            cut = self.random.randrange(n)
            if self.random.random() < 0.5:
                self.node("Gather", [x, self.integers(cut - n, may_vary=False)], before + after, axis=axis)
            else:
                parts = [(*before, length, *after) for length in (cut, n - cut)]
                self.node("Split", [x, self.integers([cut, n - cut])], *parts, axis=axis)

    def add_concat(self, x: str, shape: Shape) -> None:
        if shape:
            axis = self.random.randrange(len(shape))
            before, after = shape[:axis], shape[axis + 1 :]
            self.tensor((*before, self.random.choice([0, 1, 5, 16]), *after))
            known = [
                name
                for name, other in self.shapes.items()
                if (len(other), other[:axis], other[axis + 1 :]) == (len(shape), before, after)
            ]
            parts = self.random.sample([x, *self.random.choices(known, k=self.random.randint(1, 2))], 2)
            length = sum(self.shapes[part][axis] for part in parts)
            self.node("Concat", parts, (*before, length, *after), axis=axis - len(shape))

    def add_pad(self, x: str, shape: Shape) -> None:
        if shape and all(shape):
            pads = [self.random.choice([0, 0, 1, 3, -1 if n > 2 else 0]) for n in shape * 2]
            result = [n + pads[axis] + pads[len(shape) + axis] for axis, n in enumerate(shape)]
            self.node("Pad", [x, self.integers(pads), self.tensor(())], result)
