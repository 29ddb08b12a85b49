"""One process of `bench_openvino`: opens a model, runs it, and prints its figures as JSON."""

import ctypes
import json
import re
import sys
import time
import timeit
from collections.abc import Callable
from ctypes import byref, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

ELEMENT_TYPES = {"bool": 1, "float32": 4, "int32": 9, "int64": 10}


class Shape(ctypes.Structure):
    _fields_ = (("rank", c_int64), ("dims", c_void_p))


def resident_megabytes(process: int | str = "self") -> float:
    found = re.search(r"VmRSS:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def open_alone(model: Path, feeds: dict[str, Any], job: dict[str, Any]) -> Callable[[], object]:
    """OpenVINO through its C API, with the plugin's settings. It compiles ONNX, and imports anything else."""
    library = ctypes.CDLL(job["library"])

    def call(name: str, *arguments: object) -> None:
        assert getattr(library, f"ov_{name}")(*arguments) == 0, f"ov_{name} failed"

    def make(name: str, *arguments: object) -> c_void_p:
        call(name, *arguments, byref(made := c_void_p()))
        return made

    core = make("core_create")
    call("core_set_property", core, b"CPU", b"INFERENCE_PRECISION_HINT", b"f32")
    call("core_set_property", core, b"CPU", b"DYNAMIC_QUANTIZATION_GROUP_SIZE", b"0")
    call("core_set_property", core, b"CPU", b"INFERENCE_NUM_THREADS", b"%d" % job["threads"])
    if model.suffix == ".onnx":
        compiled = make("core_compile_model_from_file", core, bytes(model), b"CPU", c_size_t(0))
        call("compiled_model_export_model", compiled, job["export"].encode())
    else:
        # The imported model goes on reading these bytes, so the job keeps them.
        blob = job["blob"] = np.memmap(model, mode="r")
        compiled = make("core_import_model", core, c_void_p(blob.ctypes.data), c_size_t(blob.size), b"CPU")
    request = make("compiled_model_create_infer_request", compiled)
    for name, array in feeds.items():
        dims = np.array(array.shape, np.int64)
        layout = ELEMENT_TYPES[array.dtype.name], Shape(array.ndim, dims.ctypes.data)
        tensor = make("tensor_create_from_host_ptr", *layout, c_void_p(array.ctypes.data))
        call("infer_request_set_tensor", request, name.encode(), tensor)
    return lambda: call("infer_request_infer", request)


def provider_opener() -> Callable[..., Callable[[], object]]:
    """Imports ONNX Runtime first, which the provider's user has paid for already."""
    from subgraft import provider

    runtime = sys.modules["onnxruntime"]

    def open_session(model: Path, feeds: dict[str, Any], job: dict[str, Any]) -> Callable[[], object]:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = job["threads"]
        options.log_severity_level = 3
        # Spinning threads would take the cores from OpenVINO's.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        provider.add_to(options, job["plugin"], options={"library": job["library"]})
        session = runtime.InferenceSession(model, options, enable_fallback=False)
        return lambda: session.run(None, feeds)

    return open_session


def main() -> None:
    job = json.loads(sys.argv[1])
    feeds = dict(np.load(job["inputs"]))
    open_model = provider_opener() if job["door"] == "provider" else open_alone
    before = resident_megabytes()
    start = time.perf_counter()
    run = open_model(Path(job["model"]), feeds, job)
    load = time.perf_counter() - start
    fastest = min(timeit.repeat(run, number=1, repeat=job["repeat"]))
    print(json.dumps({"load": load * 1e3, "time": fastest * 1e3, "memory": resident_megabytes() - before}))


if __name__ == "__main__":
    main()
