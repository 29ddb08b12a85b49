"""Models to test on. A directory of models holds each as NAME.onnx, with NAME.inputs.npz."""

import shutil
import sys
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

# The model zoo's graphs that the onnx package carries without their weights.
ZOO = ["densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "squeezenet"]

PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_q": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}

# The operators of two backends, to cut those networks for.
ARITHMETIC = ["Add", "Concat", "Conv", "Div", "Gemm", "MatMul", "Mul", "Relu", "Reshape", "Softmax", "Sub"]
CAPABILITIES = {
    "narrow": ["Conv", "MatMul", "Relu"],
    "wide": [*ARITHMETIC, "BatchNormalization", "Cast", "MaxPool", "Pow", "ReduceMean", "Slice", "Transpose"],
}


def from_text(graph: str, domains: Mapping[str, int] | None = None) -> onnx.ModelProto:
    imports = ", ".join(f'"{domain}" : {version}' for domain, version in {"": 20, **(domains or {})}.items())
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}")


def with_weights(graph: str, opset: int = 21, **weights: Any) -> onnx.ModelProto:
    model = from_text(graph, {"": opset})
    for name, array in weights.items():
        is_tensor = isinstance(array, onnx.TensorProto)
        tensor = array if is_tensor else onnx.numpy_helper.from_array(np.asarray(array))
        tensor.name = name
        model.graph.initializer.append(tensor)
    return model


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def inputs_of(model: Path) -> dict[str, Any]:
    return dict(np.load(model.with_suffix(".inputs.npz")))


def fixed_dims(model: Path) -> list[str]:
    """The flags that fix each named dimension to the length that it has in the model's inputs."""
    feeds = inputs_of(model)
    sizes = {
        dim.dim_param: length
        for value in onnx.load(model, load_external_data=False).graph.input
        if value.name in feeds
        for dim, length in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=False)
        if dim.dim_param
    }
    return [*(f"--dim={name}={length}" for name, length in sizes.items()), "--fix-dims"] if sizes else []


def save_inputs(model: Path, inputs: dict[str, Any]) -> None:
    np.savez(model.with_suffix(".inputs.npz"), **inputs)


def all_feeds(graph: onnx.GraphProto) -> list[dict[str, Any]]:
    """Random numbers, with each condition both ways, and each default both kept and replaced."""
    random, defaults = np.random.default_rng(0), {tensor.name for tensor in graph.initializer}
    choices = []
    for value in graph.input:
        tensor = value.type.tensor_type
        if tensor.elem_type == onnx.TensorProto.BOOL:
            arrays = [np.array(True), np.array(False)]
        else:
            arrays = [random.uniform(-1, 1, [dim.dim_value for dim in tensor.shape.dim]).astype(np.float32)]
        choices.append([(value.name, array) for array in arrays] + [None] * (value.name in defaults))
    return [dict(filter(None, chosen)) for chosen in product(*choices)]


def arrays(declared: Iterable[onnx.ValueInfoProto], values: Iterable[Any]) -> dict[str, Any] | None:
    """By name, if all are tensors of NumPy's own types."""
    named = {}
    for info, value in zip(declared, values, strict=False):
        if value is None or isinstance(value, list):
            return None
        array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
        if array.dtype.type.__module__ != "numpy":
            return None
        named[info.name] = array
    return named


def write_zoo(name: str, directory: Path) -> Path:
    """The package stands a ConstantOfShape in for each weight; this puts random weights back."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    (image,) = (value.name for value in graph.input if value.name not in stored)
    scales = {"Mul": [1], "Unsqueeze": [0], "BatchNormalization": [1, 4]}
    positive = {node.input[slot] for node in graph.node for slot in scales.get(node.op_type, [])}
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "ConstantOfShape":
            continue
        shape = numpy_helper.to_array(stored[node.input[0]]).tolist()
        if node.output[0] in positive:
            weight = random.uniform(0.8, 1.2, shape)
        else:
            weight = random.normal(0, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.01, shape)
        tensor = numpy_helper.from_array(weight.astype(np.float32), node.output[0])
        graph.initializer.append(tensor)
        graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, shape))
        del graph.node[index]
    path = directory / f"{name}.onnx"
    onnx.save(model, path)
    save_inputs(path, {image: random.standard_normal((1, 3, 224, 224), np.float32)})
    return path


def download(name: str, directory: Path) -> Path:
    path, random = directory / f"{name}.onnx", np.random.default_rng(0)
    if not path.with_suffix(".inputs.npz").exists():
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(hf_hub_download(*PUBLISHED[name]), path)
        ids = random.integers(1, 100, (1, 24))
        if name == "kokoro":
            style = random.normal(0, 0.1, (1, 256)).astype(np.float32)
            save_inputs(path, {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)})
        else:
            save_inputs(path, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})
    return path


if __name__ == "__main__":
    for published in PUBLISHED:
        download(published, Path(sys.argv[1]))
    for network in ("densenet121", "inception_v2", "resnet50", "squeezenet"):
        write_zoo(network, Path(sys.argv[1]))
