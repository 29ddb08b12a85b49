"""Times the whole command against its floors: copying the file, and onnx.load with onnx.save. Linux only."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from tests.benchmarks.measuring import Line, peak_megabytes, race, report, seconds
from tests.support import command, models

OPS = "Add,Cast,Concat,Conv,Div,Gemm,LayerNormalization,MatMul,Mul,Relu,Reshape,Sin,Slice,Softmax,Transpose"
LOAD_AND_SAVE = """
import sys, time, onnx
start = time.perf_counter()
onnx.save(onnx.load(sys.argv[1]), sys.argv[2])
print(time.perf_counter() - start)
"""


def write_blocks(path: Path, nodes: int, width: int) -> None:
    """A stack of residual blocks, named as exporters name them, that all read one `width`-square weight."""
    model = models.from_text(f"g (float[1, {width}] x) => (float[1, {width}] y) {{ }}")
    graph, trunk = model.graph, "x"
    weight = graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[width, width])
    weight.raw_data = bytes(4 * width * width)
    for block in range(nodes // 5):
        value = trunk
        for op, operands in [
            ("MatMul", ["w"]),
            ("Relu", []),
            ("Erf", []),
            ("Mul", [trunk]),
            ("Add", [trunk]),
        ]:
            name = f"/layer.{block}/{op}"
            graph.node.add(name=name, op_type=op, input=[value, *operands], output=[f"{name}_output_0"])
            value = f"{name}_output_0"
        trunk = value
    graph.output[0].name = trunk
    onnx.save(model, path)


def benchmark(subgraft: Path, kokoro: Path, stacks: list[Path], scratch: Path) -> bool:
    output, generated = scratch / "out.onnx", scratch / "in.onnx"

    def partition(model: Path) -> Line:
        return [subgraft, "partition", model, "--ops", OPS, "-o", output]

    def load_and_save() -> float:
        return float(subprocess.check_output([sys.executable, "-c", LOAD_AND_SAVE, generated, output]))

    copy: Line = ["cp", "--reflink=never", kokoro, output]
    ours, floor = race([lambda: seconds(partition(kokoro)), lambda: seconds(copy)], output, 9)
    heap = peak_megabytes(partition(kokoro), "RssAnon")
    met = [
        report("Kokoro, time / cp", ours / floor, 1.5, f"{ours:.3f} s / {floor:.3f} s, {heap:.1f} MB heap")
    ]

    heaps = []
    for width in (1_000, 10_000):
        write_blocks(generated, 10_000, width)
        heaps.append(peak_megabytes(partition(generated), "RssAnon"))
    detail = f"{heaps[1]:.1f} MB / {heaps[0]:.1f} MB"
    met.append(report("heap, 400 MB / 4 MB of weights", heaps[1] / heaps[0], 1.25, detail))

    write_blocks(generated, 1_000_000, 4)
    ours, peer = race([lambda: seconds(partition(generated)), load_and_save], output, 3)
    met.append(
        report("a million nodes, time / onnx load and save", ours / peer, 1, f"{ours:.2f} s / {peer:.2f} s")
    )
    met.append(
        report("a million nodes, peak resident MB", peak_megabytes(partition(generated), "VmHWM"), 1500, "")
    )

    for stack in stacks:
        shutil.copy(stack, generated)
        ours, peer = race([lambda: seconds(partition(generated)), load_and_save], output, 3)
        what = f"{stack.stem}, time / onnx load and save"
        met.append(report(what, ours / peer, 0.4, f"{ours:.2f} s / {peer:.2f} s"))
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kokoro", type=Path)
    parser.add_argument("stacks", type=Path, nargs="*", help="models that stack_exports.py has made")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # A copy, so that both contenders read and write on one file system.
        local = Path(shutil.copy(arguments.kokoro, scratch))
        subgraft = command.given_or_built("release").path
        sys.exit(not benchmark(subgraft, local, arguments.stacks, Path(scratch)))
