"""The worked example of the deployment page, on a published Piper voice and with Qualcomm's provider."""

import json
import os
import sys
from pathlib import Path

import numpy as np

from tests.support import judge, qnn
from tests.support.manual import Reader, blocks

FRAMES, SAMPLES_IN_A_FRAME = 64, 256


def test_a_voice_gets_a_decoder_that_is_one_partition(subgraft, tmp_path):
    (tmp_path / "subgraft").symlink_to(subgraft.path)
    reader = Reader(tmp_path, dict(os.environ))
    reader.prefer(tmp_path, Path(sys.executable).parent)
    reader.follow([block for block in blocks("docs/deploying.md") if block.needs == "voice"], "voice")
    encoder, decoder = tmp_path / "voice/stage_0.onnx", tmp_path / "decoder.onnx"
    assert qnn.ask(decoder) == {"partitions": 1, "host": []}

    # With these scales there is no noise.
    text = {
        "input": np.random.default_rng(0).integers(1, 100, (1, 12)),
        "input_lengths": np.array([12]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    manifest = json.loads((tmp_path / "voice/manifest.json").read_text())
    middle = dict(zip(manifest["stages"][0]["outputs"], judge.run(encoder, text), strict=True))
    (frames,) = {array.shape[-1] for array in middle.values()}
    padded = {name: np.pad(array, [(0, 0), (0, 0), (0, FRAMES - frames)]) for name, array in middle.items()}
    (sound,), (expected,) = judge.run(decoder, padded), judge.run(tmp_path / "voice.onnx", text)
    # The last frames hear the padding.
    samples = (frames - 12) * SAMPLES_IN_A_FRAME
    assert samples > 0
    np.testing.assert_allclose(sound.ravel()[:samples], expected.ravel()[:samples], atol=1e-4)

    def arithmetic(model, *flags):
        summary = subgraft("explain", model, "--ops", "Erf", "--json", *flags).stdout
        return json.loads(summary)["total"]["arithmetic"]

    offloaded = arithmetic(decoder) * frames / FRAMES
    assert offloaded > 4 * arithmetic(encoder, "--dim=phonemes=12", "--fix-dims")
