"""`--bridge` through the command: hoisting, inlining, the summary and `verify`."""

import numpy as np
import onnx
import pytest

from tests.support import judge, models

ROTARY = "g (float[4] x) => (float[4] y) { a = Relu(x) b = Neg(a) y = Relu(b) }"


@pytest.fixture
def bridge(subgraft, tmp_path):
    """Partitions a model with bridging, and returns the summary. The result must be valid."""

    def bridge(model, ops):
        onnx.save(model, tmp_path / "m.onnx")
        summary = subgraft(
            "partition", "m.onnx", "--ops", ops, "--bridge", "-o", "out.onnx", cwd=tmp_path
        ).stdout
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
        return summary

    return bridge


def test_without_the_flag_nothing_is_rewritten_and_the_gain_is_told(subgraft, bridge, tmp_path):
    assert "bridged from 2 partitions: 1 node lowered, 0 hoisted, 0 folded" in bridge(
        models.from_text(ROTARY), "Relu,Mul"
    )
    plain = subgraft("partition", "m.onnx", "--ops", "Relu,Mul", "-o", "out.onnx", cwd=tmp_path).stdout
    assert "note: --bridge would give 1 partition" in plain
    judge.judge(
        tmp_path / "m.onnx", tmp_path / "out.onnx", {"ops": ["Relu", "Mul"]}, {"x": np.ones(4, np.float32)}
    )
    assert (
        "--bridge"
        not in subgraft("partition", "m.onnx", "--ops", "Relu", "-o", "out.onnx", cwd=tmp_path).stdout
    )


@pytest.mark.parametrize("opset", [11, 20])
@pytest.mark.parametrize(
    "step",
    [
        "a = Concat<axis = 2>(r, r, x)",
        "a = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>(r)",
        "a = Slice(r, from, to, axis, two)",
        "a = Add(r, z)",
    ],
)
def test_hoisted_lengths_are_right_at_every_size(bridge, tmp_path, step, opset):
    model = models.from_text(f"""g (float[1, 2, n] x, float[m] z) => (float[1, 2, ?] y)
        <int64[1] from = {{2}}, int64[1] to = {{7}}, int64[1] axis = {{2}}, int64[1] two = {{2}}> {{
        r = Relu(x) {step} s = Shape(a) zeros = ConstantOfShape(s) y = Sub(zeros, a)
    }}""")
    model.opset_import[0].version = opset
    assert "ops: 1 partition," in bridge(model, "Relu,Concat,MaxPool,Slice,Add,Sub")
    for n, m in [(1, 1), (1, 5), (2, 2), (3, 1), (4, 4), (12, 1)]:
        feeds = {"x": np.arange(2 * n, dtype=np.float32).reshape(1, 2, n), "z": np.ones(m, np.float32)}
        judge.require_same_outputs(tmp_path / "m.onnx", tmp_path / "out.onnx", feeds)


def test_local_functions_are_inlined_with_their_attributes(bridge, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20, "local" : 1]>
        g (float[4] x) => (float[4] y) {
            a = Abs(x) b = local.Outer<slope = 0.5>(a) c = local.Leak(b) y = Abs(c)
        }
        <domain: "local", opset_import: ["" : 20, "local" : 1]>
        Outer <slope> (p) => (q) {
            k = Constant<value_float = 3.0>() n = Sub(k, p) q = local.Leak<alpha: float = @slope>(n)
        }
        <domain: "local", opset_import: ["" : 20]>
        Leak <alpha: float = 0.25> (p) => (q) { q = LeakyRelu<alpha: float = @alpha>(p) }
    """)
    assert "1 partition, 5 nodes" in bridge(model, "Abs,Sub,LeakyRelu")
    feeds = {"x": np.array([1, -5, 9, 0], np.float32)}
    judge.require_same_outputs(tmp_path / "m.onnx", tmp_path / "out.onnx", feeds)


def test_a_body_goes_on_reading_what_a_partition_gives_it(bridge, tmp_path):
    text = """g (float[4] x, bool c) => (float[4] y) { a = Abs(x) y = If(c) <
        then_branch = t () => (float[4] r) { p = Relu(x) q = Neg(p) u = Relu(q)
            s = Shape(a) zeros = ConstantOfShape(s) r = Mul(u, zeros) },
        else_branch = e () => (float[4] r) { r = Identity(x) }> }"""
    assert "1 node lowered, 1 hoisted" in bridge(models.from_text(text), "Abs,Relu,Mul,Shape")
    judge.require_exact_ports(onnx.load(tmp_path / "out.onnx"))
    feeds = {"x": np.ones(4, np.float32), "c": np.array(True)}
    judge.require_same_outputs(tmp_path / "m.onnx", tmp_path / "out.onnx", feeds)


def test_verify_judges_each_rewrite(subgraft, tmp_path):
    onnx.save(models.from_text(ROTARY), tmp_path / "m.onnx")
    report = subgraft("verify", "m.onnx", "--ops", "Relu,Mul", "--bridge", cwd=tmp_path).stdout
    assert "1 rewrite: 1 right" in report
    assert "1 call: 1 right" in report


def test_bridged_networks_pass_verify(subgraft, network, tmp_path):
    inputs = network.with_suffix(".inputs.npz")
    flags = ["--backend", "coreml", "--bridge", "--inputs", inputs]
    assert ", 0 wrong" in subgraft("verify", network, *flags, cwd=tmp_path).stdout


def test_a_length_that_overflows_32_bits_is_not_folded(bridge, tmp_path):
    text = """g (float[n] x) => (float[n] y) <int32 k = {1103515245}, int32 zero = {0}> {
        a = Relu(x) i = NonZero(a) s = Shape<start = 1>(i) t = Cast<to = 6>(s) h = Mul(t, k)
        wraps = Less(h, zero) f = Cast<to = 1>(wraps) y = Add(a, f) }"""
    bridge(models.from_text(text), "Relu,Add")
    judge.require_same_outputs(tmp_path / "m.onnx", tmp_path / "out.onnx", {"x": np.ones(3, np.float32)})
