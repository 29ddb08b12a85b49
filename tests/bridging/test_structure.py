"""Known branches, sequences at constant positions, and scatters and gathers at constant indices."""

import itertools
import json
import random

import numpy as np
import pytest

from tests.support.bridging import bridged
from tests.support.models import with_weights

MOVES = "Relu Add Mul Concat Identity Reshape Slice Squeeze Transpose Unsqueeze"


def floats(*shape):
    numbers = np.random.default_rng(sum(shape)).normal(size=shape).astype("f4")
    numbers.flat[::7] = np.resize([np.nan, np.inf, -0.0, 1], numbers.flat[::7].shape)
    return numbers


def typed(name, dims):
    return f"float[{', '.join(map(str, dims))}] {name}"


def branches(result, condition, then, otherwise):
    """An `If`. Each branch is nodes that end in `OUT`."""
    bodies = [
        f"{side}_branch = {side} () => ({result}_{side}) {{ {nodes.replace('OUT', f'{result}_{side}')} }}"
        for side, nodes in [("then", then), ("else", otherwise)]
    ]
    return f"{result} = If<{', '.join(bodies)}>({condition})"


def squeeze_if_one(x, result):
    """What exporters write for `x.squeeze(1)`."""
    test = f"{result}_s = Shape({x}) {result}_n = Gather({result}_s, one) {result}_c = Equal({result}_n, one)"
    # ONNX Runtime checks constant axes even in a dead branch.
    squeeze = f"{result}_axes = Abs(one) OUT = Squeeze({x}, {result}_axes)"
    return f"{test} {branches(result, f'{result}_c', squeeze, f'OUT = Identity({x})')}"


@pytest.mark.parametrize("dims", [(1, 1, 3), (1, 2, 1), (3, 1, 1)])
def test_each_branch_decides_the_next(subgraft, tmp_path, dims):
    steps = " ".join(f"{squeeze_if_one(f'v{i}', f'q{i}')} v{i + 1} = Relu(q{i})" for i in range(3))
    rank = 4 - len(list(itertools.takewhile(lambda length: length == 1, dims)))
    text = f"g ({typed('x', ['n', *dims])}) => ({typed('v3', '?' * rank)}) {{ v0 = Relu(x) {steps} }}"
    result = bridged(subgraft, tmp_path, with_weights(text, 20, one=[1]), MOVES + " Abs")
    assert (result.partitions, result.host) == (1, [])
    for n in (0, 1, 3):
        result.require_same({"x": floats(n, *dims)})
    result.require_verified({"x": np.ones((2, *dims), "f4")})


def around(nodes, inputs=""):
    text = f"g (float[n, 2] x {inputs}) => (float[?, ?] y) {{ a = Relu(x) {nodes} y = Relu(b) }}"
    return with_weights(text, 20, yes=True, no=False, one=[1], two=2, rows=[3, 2])


@pytest.mark.parametrize(
    ("nodes", "host"),
    [
        (branches("b", "yes", branches("OUT", "no", "OUT = Sin(a)", "OUT = Neg(a)"), "OUT = Sin(a)"), []),
        (branches("b", "no", "OUT = Sin(a)", "k = Constant<value_float = 2.0>() OUT = Mul(a, k)"), []),
        (branches("c", "yes", "OUT = Constant<value_float = 2.0>()", "OUT = Sin(a)") + "b = Add(a, c)", []),
        (branches("b", "yes", "s = Shape(a) r = Neg(a) OUT = Reshape(r, s)", "OUT = Sin(a)"), None),
        (
            "s = SequenceConstruct(x, a)" + branches("b", "yes", "OUT = SequenceAt(s, one)", "OUT = Sin(a)"),
            [],
        ),
        # Only the dead branch reads it, but it fails unless there are three rows.
        ("r = Reshape(x, rows)" + branches("b", "yes", "OUT = Neg(a)", "OUT = Sin(r)"), ["Reshape"]),
    ],
)
def test_the_live_branch_is_rewritten_like_any_nodes(subgraft, tmp_path, nodes, host):
    result = bridged(subgraft, tmp_path, around(nodes), MOVES)
    assert (result.partitions, result.census["If"]) == (1, 0)
    assert host is None or result.host == host
    for n in (0, 1, 3):
        result.require_same({"x": floats(n, 2)})
    result.require_verified({"x": np.ones((3, 2), "f4")})


def test_a_branch_keeps_its_constant_of_strings(subgraft, tmp_path):
    live = 's = Constant<value_strings = ["1", "2"]>() k = Cast<to = 1>(s) OUT = Mul(a, k)'
    result = bridged(subgraft, tmp_path, around(branches("b", "yes", live, "OUT = Sin(a)")), MOVES)
    assert (result.partitions, result.census["If"]) == (1, 0)
    result.require_same({"x": floats(3, 2)})


def test_known_and_open_branches_nest(subgraft, tmp_path):
    inner = "r = Relu(a)" + branches("k", "yes", "OUT = Neg(r)", "OUT = Sin(r)") + "OUT = Relu(k)"
    middle = branches("m", "c", inner, "OUT = Sin(a)")
    model = around(branches("b", "yes", middle + "OUT = Relu(m)", "OUT = Sin(a)"), ", bool c")
    result = bridged(subgraft, tmp_path, model, MOVES, "--exclude", "a")
    assert sorted(result.host) == ["If", "Relu", "Sin"]
    for c in (True, False):
        result.require_same({"x": floats(3, 2), "c": np.array(c)})


@pytest.mark.parametrize("unread", ["OUT = Sin(t)", "OUT = Sin(w)"])
def test_a_body_goes_on_reading_what_it_captures(subgraft, tmp_path, unread):
    inner = "r = Relu(a) w = Cos(t)" + branches("k", "yes", "OUT = Neg(r)", unread) + "OUT = Relu(k)"
    model = around("t = Add(a, a)" + branches("b", "c", inner, "OUT = Relu(a)"), ", bool c")
    result = bridged(subgraft, tmp_path, model, MOVES)
    assert result.host.count("If") == (1 if "w" in unread else 2)
    result.require_same({"x": floats(3, 2), "c": np.array(True)})


@pytest.mark.parametrize(
    ("condition", "backend", "flags"),
    [("c", MOVES, []), ("yes", MOVES + " If Neg Sin", []), ("yes", MOVES, ["--exclude", "op:Neg"])],
)
def test_an_if_stays_if_it_is_open_or_taken_or_ruled(subgraft, tmp_path, condition, backend, flags):
    model = around(branches("b", condition, "OUT = Neg(a)", "OUT = Sin(a)"), ", bool c")
    assert bridged(subgraft, tmp_path, model, backend, *flags).census["If"] == 1


def test_the_report_tells_what_became_of_an_if(subgraft, tmp_path):
    model = around(branches("b", "yes", "[twin] r = Relu(a) [inner] OUT = Neg(r)", "OUT = Sin(a)"))
    model.graph.node[0].name = "twin"
    result = bridged(subgraft, tmp_path, model, MOVES)
    result.require_same({"x": floats(3, 2)})
    report = json.loads((tmp_path / "r.json").read_text())
    (rewrite,) = report["rewrites"]
    assert (rewrite["op"], [report["nodes"][n]["op"] for n in rewrite["nodes"]]) == ("If", ["Relu", "Mul"])


STARTS = {
    "SequenceEmpty()": 0,
    "SequenceConstruct(a, x)": 2,
    "SplitToSequence<axis = 1>(a)": 5,
    "SplitToSequence<axis = -1>(a, two)": 3,
    "SplitToSequence<axis = 1>(a, sizes)": 3,
}


@pytest.mark.parametrize("seed", range(20))
def test_sequences_become_tensors(subgraft, tmp_path, seed):
    choose = random.Random(seed)
    start, count = list(STARTS.items())[seed % 5]
    lines, positions = [f"a = Relu(x) s0 = {start}"], {}
    for i in range(5):
        positions[f"p{i}"] = choose.randint(-count, max(count - 1, 0))
        place = choose.choice(["", f", p{i}"])
        if count > 2 and choose.random() < 0.4:
            lines.append(f"s{i + 1} = SequenceErase(s{i}{place})")
            count -= 1
        else:
            item = f"SequenceAt(s{i}, p{i})" if count else "Relu(a)"
            lines.append(f"t{i} = {item} u{i} = Add(t{i}, t{i}) s{i + 1} = SequenceInsert(s{i}, u{i}{place})")
            count += 1
    lines.append("n = SequenceLength(s5) k = Sub(n, one) l = SequenceAt(s5, k) z = Relu(l)")
    lines.append("c = ConcatFromSequence<axis = 1>(s5) y = Relu(c)")
    text = f"g (float[n, 5] x) => (float[n, ?] y, float[n, ?] z) {{ {' '.join(lines)} }}"
    opset = choose.choice([11, 13, 20])
    model = with_weights(text, opset, one=1, two=2, sizes=np.int32([1, 0, 4]), **positions)
    result = bridged(subgraft, tmp_path, model, MOVES + choose.choice(["", " Split"]))
    assert result.partitions == 1
    assert not [op for op in result.census if "Sequence" in op]
    for n in (0, 1, 3):
        result.require_same({"x": floats(n, 5)})
    result.require_verified({"x": np.ones((2, 5), "f4")})


@pytest.mark.parametrize(
    ("nodes", "is_resolved"),
    [
        (
            "s = SplitToSequence<axis = 1, keepdims = 0>(a)"
            " b = ConcatFromSequence<axis = -2, new_axis = 1>(s)",
            True,
        ),
        ("s = SplitToSequence(a, rows) b = SequenceAt(s, one)", True),
        ("r = Reshape(x, rows) s = SequenceConstruct(r, a) b = SequenceAt(s, one)", True),
        ("s = SplitToSequence(a, rows) n = SequenceLength(s) f = Cast<to = 1>(n) b = Mul(a, f)", True),
        (
            "s = SplitToSequence(a, rows) p = SequenceAt(s, one)"
            " n = Size(p) f = Cast<to = 1>(n) b = Mul(a, f)",
            True,
        ),
        ("s = SplitToSequence(a) b = SequenceAt(s, one)", False),
        ("s = SequenceConstruct(x, a) b = SequenceAt(s, two)", False),
        ("s = SequenceConstruct(x, a) b = SequenceAt(s, i)", False),
    ],
)
def test_sequences_keep_their_errors(subgraft, tmp_path, nodes, is_resolved):
    result = bridged(subgraft, tmp_path, around(nodes, ", int64 i"), MOVES)
    assert any("Sequence" in op for op in result.census) != is_resolved
    for n in (0, 1, 3, 5):
        result.require_same({"x": floats(n, 2), "i": np.array(1)})
    if is_resolved:
        rows = 3 if "Reshape" in nodes else 5
        result.require_verified({"x": np.ones((rows, 2), "f4"), "i": np.array(1)})


def positions_on(choose, length):
    """Distinct positions: all, a block, a strided run, or any set."""
    start = choose.randrange(length)
    return choose.choice(
        [
            list(range(length)),
            list(range(start, choose.randint(start + 1, length))),
            list(range(start % 3, length, choose.randint(2, 3))),
            list(range(start, -1, -1)),
            choose.sample(range(length), choose.randint(1, min(length, 4))),
        ]
    )


def indexing(choose, op):
    """The data's shape, constant indices, attributes, and the shape of what is picked."""
    dims = [choose.choice([1, 2, 5, 9]) for _ in range(choose.randint(1, 3))]
    axis = choose.randrange(len(dims))
    if op.endswith("ND"):
        lists = [positions_on(choose, length) for length in dims[: axis + 1]]
        indices = np.stack(np.meshgrid(*lists, indexing="ij"), -1)
        if choose.random() < 0.3:
            points = indices.reshape(-1, axis + 1).tolist()
            indices = np.array(choose.sample(points, min(len(points), 5)))
        indices -= choose.randint(0, 1) * np.array(dims[: axis + 1])
        return [*dims, "n"], indices, "", [*indices.shape[:-1], *dims[axis + 1 :], "n"]
    line = np.array(positions_on(choose, dims[axis])) - choose.randint(0, 1) * dims[axis]
    if op == "Gather":
        indices = choose.choice([line, np.stack([line, line[::-1]]), np.repeat(line, 2)])
        return [*dims, "n"], indices, f"axis = {axis}", [*dims[:axis], *indices.shape, *dims[axis + 1 :], "n"]
    shape = [choose.randint(1, length) for length in dims]
    shape[axis] = len(line)
    indices = np.moveaxis(np.broadcast_to(line, [*shape[:axis], *shape[axis + 1 :], len(line)]), -1, axis)
    if indices.size < 30 and choose.random() < 0.5:
        indices = np.random.default_rng(0).permuted(indices, axis=axis)
    return dims, indices.astype(choose.choice(["i4", "i8"])), f"axis = {axis - len(dims)}", shape


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
@pytest.mark.parametrize("seed", range(16))
def test_constant_indices_become_slices(subgraft, tmp_path, op, seed):
    choose = random.Random(f"{op}{seed}")
    dims, indices, attribute, picked = indexing(choose, op)
    shapes, attributes, operands = {"x": dims}, [attribute] if attribute else [], "a, i"
    if op.startswith("Scatter"):
        shapes["u"], operands = picked, "a, i, v"
        attributes.append(f'reduction = "{choose.choice(["none", "none", "add", "mul"])}"')
    listed = f"<{', '.join(attributes)}>" if attributes else ""
    nodes = f"a = Relu(x) {'v = Relu(u)' * ('u' in shapes)} b = {op}{listed}({operands}) y = Relu(b)"
    inputs = ", ".join(itertools.starmap(typed, shapes.items()))
    text = f"g ({inputs}) => ({typed('y', dims if 'u' in shapes else picked)}) {{ {nodes} }}"
    has_gather = op != "Gather" and seed % 2
    result = bridged(subgraft, tmp_path, with_weights(text, 20, i=indices), MOVES + " Gather" * has_gather)
    assert result.partitions == 1
    assert op == "Gather" or not result.census[op]
    for n in (0, 1, 3):
        feeds = {name: floats(*(n if d == "n" else d for d in shape)) for name, shape in shapes.items()}
        result.require_same(feeds)
    result.require_verified(feeds)


@pytest.mark.parametrize("run", [range(0, 301, 2), range(1, 300, 2), range(7, 250, 3)])
def test_a_long_strided_run_needs_no_gather(subgraft, tmp_path, run):
    text = f"""g (float[301, 2] x, float[{len(run)}, 2] u) => (float[301, 2] y) {{
        a = Relu(x) b = ScatterND(a, i, u) y = Relu(b) }}"""
    result = bridged(subgraft, tmp_path, with_weights(text, 20, i=np.array(run)[:, None]), MOVES)
    assert (result.partitions, result.host) == (1, [])
    assert result.census["Slice"] < 12
    result.require_same({"x": floats(301, 2), "u": floats(len(run), 2)})


@pytest.mark.parametrize(
    ("nodes", "indices", "is_lowered"),
    [
        ("b = ScatterND(a, i, u)", [[2], [0]], True),
        ("b = ScatterND(a, i, u)", [[-1], [-3]], True),
        ("b = Gather(a, i)", [2, 0, 2], True),
        ("b = GatherND<batch_dims = 1>(u, i)", [[[1], [0]], [[0], [0]]], True),
        ("r = Reshape(a, i2) b = ScatterND(r, i, u)", [[0], [1]], True),
        ("b = ScatterND(a, i, u)", [[0], [-1]], False),
        ("b = ScatterND(a, i, u)", [[1], [1]], False),
        ("b = ScatterND(u, i, u)", [[0], [2]], False),
        ('b = ScatterND<reduction = "max">(a, i, u)', [[0], [1]], False),
    ],
)
def test_indices_keep_their_errors(subgraft, tmp_path, nodes, indices, is_lowered):
    text = f"""g (float[n, 2] x, float[2, 2] w) => (float[?, 2] y) {{
        a = Relu(x) u = Relu(w) {nodes} y = Relu(b) }}"""
    result = bridged(subgraft, tmp_path, with_weights(text, 20, i=indices, i2=[2, 2]), MOVES)
    assert (result.partitions == 1) == is_lowered
    for n in range(5):
        result.require_same({"x": floats(n, 2), "w": floats(2, 2)})


def test_updates_of_another_length_are_refused(subgraft, tmp_path):
    text = """g (float[3, n] x, float[1, n] u) => (float[3, n] y) {
        a = Relu(x) b = ScatterND(a, i, u) y = Relu(b) }"""
    result = bridged(subgraft, tmp_path, with_weights(text, 20, i=[[1]]), MOVES)
    assert result.partitions == 1
    for n, m in itertools.product(range(3), repeat=2):
        result.require_same({"x": floats(3, n), "u": floats(1, m)})


@pytest.mark.parametrize(("axis", "partitions"), [(1, 1), (0, 2)])
def test_an_assignment_reads_the_shape_of_its_target(subgraft, tmp_path, axis, partitions):
    """Exporters gather the target only for its shape. That can fail only on an axis of open length."""
    text = f"""g (float[n, 2] x, float[1] u) => (float[?] y) {{
        a = Relu(x) t = Gather<axis = {axis}>(a, one) s = Shape(t) e = Expand(u, s) y = Relu(e) }}"""
    result = bridged(subgraft, tmp_path, with_weights(text, 20, one=1), "Relu Mul")
    assert result.partitions == partitions
    for n in range(3):
        result.require_same({"x": floats(n, 2), "u": np.float32([2])})
