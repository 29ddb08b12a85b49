"""One-node models of ONNX Runtime's own operators, with no attribute that has a default."""

import itertools
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import helper
from onnxruntime.capi import _pybind_state as registry

from tests.support import models

SCALED = "float, uint8"
HIDDEN = "float[2,3,8]"
CACHE = "float[2,2,5,8]"
RECURRENT = "uint8[1,8,8], uint8[1,2,8], , , , , , float[1], uint8[1], float[1], uint8[1]"
GROUPED = "GroupQueryAttention<num_heads=2, kv_num_heads=2"

# Each operator with its required attributes, the types of its operands, and its most results.
WRITTEN = [
    ("Attention<num_heads=2>", f"{HIDDEN}, float[8,24], float[24]", 1),
    ("Attention<num_heads=2>", f"{HIDDEN}, float[8,24], float[24], , float[2,2,2,5,4]", 2),
    ("BiasGelu", f"{HIDDEN}, float[8]", 1),
    ("DequantizeLinear", f"uint8[2,3], {SCALED}", 1),
    ("DynamicQuantizeLSTM<hidden_size=2>", f"{HIDDEN}, {RECURRENT}", 3),
    ("DynamicQuantizeMatMul", f"{HIDDEN}, uint8[8,4], {SCALED}", 1),
    ("EmbedLayerNormalization", "int32[2,3], , float[9,8], float[5,8], , float[8], float[8]", 3),
    ("FastGelu", HIDDEN, 1),
    ("FusedConv<activation=\"Relu\">", "float[1,2,4,4], float[3,2,1,1]", 1),
    ("FusedGemm<activation=\"Relu\">", "float[2,3], float[3,4]", 1),
    ("FusedMatMul", f"{HIDDEN}, float[8,4]", 1),
    ("GatherBlockQuantized", "uint8[4,64], int64[2], float[4,1]", 1),
    ("Gelu", HIDDEN, 1),
    ("GridSample", "float[1,2,4,4], float[1,3,3,2]", 1),
    (GROUPED + ">", "float[2,3,16], " * 3 + f"{CACHE}, {CACHE}, int32[2], int32", 3),
    (GROUPED + ">", "float[2,3,48], , , , , int32[2], int32", 3),
    (GROUPED + ", qk_output=1>", f"float[2,3,48], , , {CACHE}, {CACHE}, int32[2], int32", 4),
    ("Inverse", "float[3,3]", 1),
    ("MatMulBnb4<K=16, N=2, block_size=16, quant_type=1>", "float[3,16], uint8[16], float[2]", 1),
    ("MatMulIntegerToFloat", "uint8[2,8], uint8[8,4], float, float", 1),
    ("MatMulNBits<K=16, N=2, block_size=16>", "float[3,16], uint8[2,1,8], float[2]", 1),
    ("MoE", "float[3,8], float[3,2], float[2,4,8], , float[2,8,4]", 1),
    ("MultiHeadAttention<num_heads=2>", f"{HIDDEN}, {HIDDEN}, {HIDDEN}", 4),
    ("MultiHeadAttention<num_heads=2>", "float[2,3,16], " * 3 + f", , , {CACHE}, {CACHE}", 4),
    ("QAttention<num_heads=2>", "uint8[2,3,8], uint8[8,24], float[24], float, float", 2),
    ("QGemm", f"uint8[2,3], {SCALED}, uint8[3,4], {SCALED}", 1),
    ("QGemm", f"uint8[2,3], {SCALED}, uint8[3,4], {SCALED}, int32[4], {SCALED}", 1),
    ("QLinearAdd", f"uint8[2], {SCALED}, uint8[2], {SCALED}, {SCALED}", 1),
    ("QLinearAveragePool<kernel_shape=[2,2]>", f"uint8[1,2,4,4], {SCALED}, {SCALED}", 1),
    ("QLinearConcat<axis=0>", f"{SCALED}, uint8[2], {SCALED}, uint8[2], {SCALED}", 1),
    ("QLinearConv", f"uint8[1,2,4,4], {SCALED}, uint8[3,2,1,1], {SCALED}, {SCALED}", 1),
    ("QLinearGlobalAveragePool", f"uint8[1,2,4,4], {SCALED}, {SCALED}", 1),
    ("QLinearLeakyRelu", f"uint8[2], {SCALED}, {SCALED}", 1),
    ("QLinearMul", f"uint8[2], {SCALED}, uint8[2], {SCALED}, {SCALED}", 1),
    ("QLinearSigmoid", f"uint8[2], {SCALED}, {SCALED}", 1),
    ("QLinearSoftmax<opset=13>", f"uint8[2,3], {SCALED}, {SCALED}", 1),
    ("QLinearWhere", f"bool[2], uint8[2], {SCALED}, uint8[2], {SCALED}, {SCALED}", 1),
    ("QuantizeLinear", f"float[2,3], {SCALED}", 1),
    ("QuickGelu", HIDDEN, 1),
    ("RotaryEmbedding", f"{HIDDEN}, int64[2,3], float[5,2], float[5,2]", 1),
    ("SkipLayerNormalization", f"{HIDDEN}, {HIDDEN}, float[8]", 4),
    ("SkipSimplifiedLayerNormalization", f"{HIDDEN}, {HIDDEN}, float[8]", 4),
    ("Trilu", "float[3,3]", 1),
]  # fmt: skip


def written() -> Iterator[onnx.ModelProto]:
    """Each case of the table, in two precisions and with each number of results."""
    for (op, operands, most), precision in itertools.product(WRITTEN, ("float", "float16")):
        types = operands.replace("float", precision).split(", ")
        names = [f"x{slot}" if ty else '""' for slot, ty in enumerate(types)]
        inputs = ", ".join(f"{ty} {name}" for ty, name in zip(types, names, strict=True) if ty)
        for count in range(1, most + 1):
            results = ", ".join(f"y{slot}" for slot in range(count))
            text = f"g ({inputs}) => ({results}) {{ {results} = com.microsoft.{op}({', '.join(names)}) }}"
            yield models.from_text(text, {"com.microsoft": 1})


def guessed() -> Iterator[onnx.ModelProto]:
    """Guesses for each other operator that has a kernel, made from its schema. Many do not load."""
    kernels = {(kernel.domain, kernel.op_name) for kernel in registry.get_all_opkernel_def()}
    schemas = sorted(registry.get_all_operator_schema(), key=lambda schema: (schema.domain, schema.name))
    for schema in schemas:
        is_standard = onnx.defs.has(schema.name, 13, schema.domain)
        is_written = any(op.partition("<")[0] == schema.name for op, _, _ in WRITTEN)
        if (schema.domain, schema.name) in kernels and not is_standard and not is_written:
            for rank, optional in itertools.product((None, 2), (False, True)):
                yield guess(schema, rank, optional)


def guess(schema: Any, rank: int | None, optional: bool) -> onnx.ModelProto:
    def elem(operand: Any) -> int:
        liked = [name for name in ("float", "uint8", "int64", "int32") if f"tensor({name})" in operand.types]
        return int(onnx.TensorProto.DataType.Value([*liked, "string"][0].upper()))

    operands = schema.inputs[: None if optional else schema.min_input]
    shape = [None] * rank if rank else None
    inputs = [helper.make_tensor_value_info(f"x{n}", elem(each), shape) for n, each in enumerate(operands)]
    results = [f"y{n}" for n in range(len(schema.outputs) if optional else max(schema.min_output, 1))]
    samples: dict[str, Any] = {"INT": 2, "INTS": [2, 2], "FLOAT": 1.0, "STRING": "a"}
    required: dict[str, Any] = {
        name: samples.get(it.type.name) for name, it in schema.attributes.items() if it.required
    }
    node = helper.make_node(
        schema.name, [each.name for each in inputs], results, domain=schema.domain, **required
    )
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=name) for name in results])
    imports = [helper.make_opsetid(domain, version) for domain, version in {schema.domain: 1, "": 9}.items()]
    return helper.make_model(graph, ir_version=10, opset_imports=imports)
