"""`export_llama.py DIR` writes a Llama with 32 narrow layers, random weights and a dynamic length."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

WORDS, TOKENS = 512, 128


class Logits(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        sizes: dict[str, Any] = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
        config = transformers.LlamaConfig(num_hidden_layers=32, vocab_size=WORDS, use_cache=False, **sizes)
        self.llama = transformers.LlamaForCausalLM(config)

    def forward(self, tokens: Any) -> Any:
        return self.llama(tokens).logits


def main(directory: Path) -> None:
    path = directory / "llama.onnx"
    if path.with_suffix(".inputs.npz").exists():
        return
    directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    tokens, length = torch.randint(WORDS, (1, TOKENS)), {1: torch.export.Dim("length", max=2048)}
    torch.onnx.export(Logits().eval(), (tokens,), path, dynamic_shapes=[length], external_data=False)
    np.savez(path.with_suffix(".inputs.npz"), tokens=tokens.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
