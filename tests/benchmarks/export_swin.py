"""`export_swin.py DIR` writes Swin-T with random weights. Tracing keeps all its shape arithmetic."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch


def main(directory: Path) -> None:
    path = directory / "swin.onnx"
    if path.with_suffix(".inputs.npz").exists():
        return
    directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = timm.create_model("swin_tiny_patch4_window7_224").eval()
    image = torch.randn(1, 3, 224, 224)
    dynamic = {"image": {0: "batch"}}
    torch.onnx.export(
        model, (image,), path, input_names=["image"], dynamic_axes=dynamic, opset_version=17, dynamo=False
    )
    np.savez(path.with_suffix(".inputs.npz"), image=image.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
