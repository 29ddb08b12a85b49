"""`export_architectures.py DIR [NAME ...]` writes published architectures, cut down, with random weights."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers

#: A module, and its one input.
Example = tuple[Any, Any]

NARROW: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_hidden_layers": 4,
}

#: Torch's older exporter spells the same layers differently, so it writes some of the models.
TRACED = {"bloom", "deberta", "levit", "maxvit", "mobilevit", "segformer", "wav2vec2"}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, given: Any) -> Any:
        return self.inner(given)[0]


def vision(name: str, **settings: Any) -> Example:
    model = timm.create_model(name, num_classes=10, **settings)
    return model, torch.randn(1, *model.default_cfg["input_size"])


def hosted(kind: str, given: Any, **settings: Any) -> Example:
    config = transformers.AutoConfig.for_model(kind, **settings)
    config.use_cache = False
    return FirstOutput(transformers.AutoModel.from_config(config)), given


def text(kind: str, **settings: Any) -> Example:
    return hosted(kind, torch.randint(3, 512, (1, 16)), vocab_size=512, **settings)


ARCHITECTURES: dict[str, Callable[[], Example]] = {
    "bloom": lambda: text("bloom", hidden_size=64, n_head=4, n_layer=4),
    "convnextv2": lambda: vision("convnextv2_atto"),
    "deberta": lambda: text("deberta-v2", **NARROW, relative_attention=True, pos_att_type=["c2p", "p2c"]),
    "gemma2": lambda: text("gemma2", **NARROW, head_dim=16, num_key_value_heads=2),
    "gpt2": lambda: text("gpt2", n_embd=64, n_head=4, n_layer=4),
    "levit": lambda: vision("levit_128s"),
    "maxvit": lambda: vision("maxvit_pico_rw_256"),
    "mobilevit": lambda: vision("mobilevit_xxs"),
    "segformer": lambda: hosted("segformer", torch.randn(1, 3, 128, 128)),
    "swinv2": lambda: vision("swinv2_tiny_window8_256", depths=(2, 2, 2, 2), embed_dim=24),
    "wav2vec2": lambda: hosted("wav2vec2", torch.randn(1, 4000), **NARROW, conv_dim=[32] * 7),
    "xcit": lambda: vision("xcit_nano_12_p16_224", depth=4),
}


def export(
    architectures: dict[str, Callable[[], Example]], traced: set[str], directory: Path, names: list[str]
) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, make in architectures.items():
        path = directory / f"{name}.onnx"
        if (names and name not in names) or path.with_suffix(".inputs.npz").exists():
            continue
        torch.manual_seed(0)
        model, given = make()
        exporter = {"dynamo": False} if name in traced else {"dynamo": True, "external_data": False}
        torch.onnx.export(model.eval(), (given,), path, input_names=["input"], **exporter)
        np.savez(path.with_suffix(".inputs.npz"), input=given.numpy())


if __name__ == "__main__":
    export(ARCHITECTURES, TRACED, Path(sys.argv[1]), sys.argv[2:])
