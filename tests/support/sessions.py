"""Sessions of ONNX Runtime that compute each node as the model says."""

from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

REFUSALS = (errors.Fail, errors.InvalidArgument, errors.RuntimeException)


def load(model: onnx.ModelProto | Path | str) -> onnxruntime.InferenceSession:
    """A quiet session on one thread, with no optimisation."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, enable_fallback=False)


def exposed(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """A session that gives every result."""
    bare = undeclared(model)
    listed = {output.name for output in bare.graph.output}
    bare.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results(model) if name not in listed)
    return load(bare)


def results(model: onnx.ModelProto) -> list[str]:
    return [name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name]


def undeclared(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that says nothing of any result."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.value_info[:]
    for output in bare.graph.output:
        output.ClearField("type")
    return bare
