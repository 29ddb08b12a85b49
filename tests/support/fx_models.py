"""Exported networks with random weights."""

from typing import Any

import torch
import transformers

SMALL: dict[str, Any] = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}


def export(name: str, layers: int = 2) -> tuple[Any, tuple[Any, ...]]:
    """A graph module, and inputs for it."""
    torch.manual_seed(0)
    tokens, image = torch.randint(50, (1, 8)), torch.randn(1, 3, 32, 32)
    stack = {**SMALL, "num_hidden_layers": layers}
    example, settings = {
        "llama": (tokens, {**stack, "vocab_size": 50, "use_cache": False}),
        "bert": (tokens, {**stack, "vocab_size": 50}),
        "vit": (image, {**stack, "image_size": 32, "patch_size": 8}),
        "resnet": (image, {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [layers, layers]}),
        "mobilenet_v2": (image, {"depth_multiplier": 0.25}),
    }[name]
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **settings)).eval()
    return torch.export.export(model, (example,)).module(check_guards=False), (example,)
