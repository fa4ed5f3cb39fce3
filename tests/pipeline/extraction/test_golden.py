"""Each extractor's output on fixed input, for each of its versions. The cache trusts that number."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from scmm.extractors.audio import vggish
from scmm.extractors.catalog import MODALITIES, built_in
from tests.extractors import tiny
from tests.extractors.test_every_extractor import NOISE, cheap_options
from tests.media import tone, write_media
from tests.workspace import text_rows

GOLDEN = Path(__file__).with_name("golden.json")
QUICK = ("bilstm", "opensmile", "vggish")


def options_of(modality, name, folder, rows):
    torch.manual_seed(0)
    if (modality, name) == ("audio", "finetuned"):
        return {"weights": tiny.wav2vec2(folder), "frozen_layers": 1, "epochs": 1}
    if name == "bilstm":  # versions of PyTorch draw their dropout differently
        return {"embedding": 8, "hidden": 8, "epochs": 2, "dropout": 0}
    if name == "llm":
        return {"weights": tiny.language_model(folder)}
    if name not in ("transformer", "finetuned"):
        return cheap_options(name, folder)
    words = sorted({word for row in rows for word in (row["speaker"], *row["text"].split())})
    return {"weights": tiny.bert(folder, words)} | ({"epochs": 1, "learning_rate": 1e-3} if name == "finetuned" else {})


@pytest.mark.parametrize(
    ("modality", "name"),
    [
        pytest.param(modality, name, marks=() if name in QUICK else pytest.mark.slow)
        for modality in MODALITIES
        for name in built_in(modality)
    ],
)
def test_the_output_moves_only_with_the_version(workspace, monkeypatch, modality, name):
    monkeypatch.setattr(vggish, "_CHANNELS", [(8,)] * 4)
    monkeypatch.setattr(vggish, "_DENSE", (128,))
    blocks = np.random.default_rng(0).integers(0, 256, (2, 9, 16, 3), np.uint8).repeat(20, 1).repeat(20, 2)
    frames, sound = list(zip((0, 0.5), blocks, strict=True)), tone(220, 2.5) + NOISE
    codecs = {"video_codec": "png", "pixel_format": "rgb24", "audio_codec": "pcm_s16le", "fps": 2}
    write_media(workspace.root / "corpus/a.mov", frames, sound, **codecs)
    rows = [row | {"media": "a.mov"} for row in text_rows()]
    section = {"extractor": name, name: options_of(modality, name, workspace.root, rows)}
    section |= {"fit": "centre"} if modality == "video" else {}  # as they were recorded
    workspace.table(rows, {modality: section}).run("prepare", f"extract_{modality}")

    vectors = workspace.features(modality).vectors
    squashed = np.arcsinh(vectors)  # or openSMILE's few huge values would hide the others
    projections = np.random.default_rng(0).standard_normal((8, vectors.size)) @ squashed.ravel()
    found = projections / np.sqrt(vectors.size)
    golden, key = json.loads(GOLDEN.read_text()), f"{modality}.{name}, version {built_in(modality)[name].version}"
    if key not in golden and os.environ.get("RECORD_GOLDEN"):
        golden[key] = [float(f"{value:.6g}") for value in found]
        lines = (f"  {json.dumps(key)}: {json.dumps(values)}" for key, values in sorted(golden.items()))
        GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert key in golden, f"Record {key}: run this test with RECORD_GOLDEN=1."
    advice = f"The output of {key} has moved. If that is meant, raise its `version`, and record the new one."
    np.testing.assert_allclose(found, golden[key], atol=2e-3 * np.abs(found).mean(), err_msg=advice)
