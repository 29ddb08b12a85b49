"""`python -m tests.benchmarks.export_full_width DIR [NAME ...]` writes models for timing the provider.

Each has its published widths and a usual size of input, with random weights. The deep ones keep four of their
layers, which are all alike.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from tests.benchmarks.export_architectures import Example, export, hosted, vision


def text(kind: str, **settings: Any) -> Example:
    return hosted(kind, torch.randint(3, 512, (1, 128)), vocab_size=512, num_hidden_layers=4, **settings)


def whisper_encoder() -> Example:
    model, given = hosted("whisper", torch.randn(1, 80, 3000))
    model.inner = model.inner.encoder
    return model, given


ARCHITECTURES: dict[str, Callable[[], Example]] = {
    "bert_base": lambda: text("bert"),
    "gpt2": lambda: text("gpt2"),
    "mobilevit_s": lambda: vision("mobilevit_s"),
    "segformer_b0": lambda: hosted("segformer", torch.randn(1, 3, 512, 512)),
    "smollm_135m": lambda: text(
        "llama", hidden_size=576, intermediate_size=1536, num_attention_heads=9, num_key_value_heads=3
    ),
    "swin_tiny": lambda: vision("swin_tiny_patch4_window7_224"),
    "vit_small": lambda: vision("vit_small_patch16_224", depth=4),
    "wav2vec2_base": lambda: hosted("wav2vec2", torch.randn(1, 32000), num_hidden_layers=4),
    "whisper_tiny_encoder": whisper_encoder,
}

TRACED = {"bert_base", "mobilevit_s", "segformer_b0", "swin_tiny", "wav2vec2_base"}

if __name__ == "__main__":
    export(ARCHITECTURES, TRACED, Path(sys.argv[1]), sys.argv[2:])
