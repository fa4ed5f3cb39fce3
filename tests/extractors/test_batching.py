"""Speech and dialogue encoders give an input the same vectors in a padded batch as alone."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm.extractors.audio.finetuned import FinetunedSound, FinetunedSoundOptions
from scmm.extractors.batching import by_length
from scmm.extractors.fitted import Turn
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from tests.extractors import tiny
from tests.extractors.loading import load

# Near enough in length to share a pass, with odd and even counts of frames.
CLIPS = [np.random.default_rng(n).normal(0, 0.1, n).astype(np.float32) for n in (15_200, 16_000, 14_100, 15_850)]
FAMILIES = [
    ("whisper", {}),
    ("wav2vec2", {}),
    ("wav2vec2", {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}),
    ("hubert", {}),
    ("wavlm", {}),
]


def weights_of(family, settings, folder):
    return tiny.whisper(folder, encoder_layers=2) if family == "whisper" else tiny.wav2vec2(folder, family, **settings)


def passes_through(layer, extractor, batch, tolerance=1e-4):
    """The size of each pass that the batch takes, after checking its results against each input's alone."""
    alone, sizes = [extractor.extract([item])[0] for item in batch], []
    layer.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    for found, expected in zip(extractor.extract(batch), alone, strict=True):
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance)
    return sizes


@given(st.lists(st.integers(0, 1_500), max_size=40))
def test_passes_keep_the_order_and_bound_their_size_and_padding(lengths):
    def run(some):
        assert len(some) == 1 or (len(some) * max(some) <= 1_024 and min(some) >= 0.85 * max(some))
        return [-length for length in some]

    assert by_length(run, lengths, int, "cpu") == [-length for length in lengths]


@pytest.mark.slow
@pytest.mark.parametrize("attention", [{}, {"attn_implementation": "eager"}])
@pytest.mark.parametrize(("family", "settings"), FAMILIES)
def test_speech(tmp_path, family, settings, attention):
    weights = weights_of(family, settings, tmp_path)
    (weights / "config.json").write_text(json.dumps(json.loads((weights / "config.json").read_text()) | attention))
    frozen = load("audio", "whisper" if family == "whisper" else "wav2vec2", weights=weights, layer="all")
    encoder, batch = getattr(frozen, "model", frozen).encoder, list(map(frozen.preprocess, CLIPS))
    assert passes_through(encoder.layers[0], frozen, batch) == [4]
    tuned = FinetunedSound(FinetunedSoundOptions(weights=weights, frozen_layers=1), "cpu")
    assert passes_through(tuned.top.layers[0], tuned, batch, 2e-3) == [4]  # its frozen states have 11 bits


@pytest.mark.slow
def test_a_hubert_whose_batch_norm_would_see_the_padding_takes_clips_alone(tmp_path):
    extractor = load("audio", "wav2vec2", weights=tiny.wav2vec2(tmp_path, "hubert", conv_pos_batch_norm=True))
    assert passes_through(extractor.model.encoder.layers[0], extractor, CLIPS) == [1] * 4


@pytest.mark.slow
@pytest.mark.parametrize("context", ["all", "past", "none"])
def test_dialogues(tmp_path, context):
    words = list("abcdefgh")
    extractor = Finetuned(FinetunedOptions(context=context, window=32), "cpu", tiny.bert(tmp_path, words))
    random = np.random.default_rng(0)
    dialogues = [[Turn("a", " ".join(random.choice(words, 5 + n % 2))) for n in range(turns)] for turns in (9, 2, 8)]
    assert max(passes_through(extractor.reader.encoder.encoder.layer[0], extractor, dialogues)) > 2
