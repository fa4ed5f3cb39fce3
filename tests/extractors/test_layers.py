"""`layer: all`, against transformers' own hidden states and against each layer alone."""

import numpy as np
import pytest
import torch

from scmm.errors import ScmmError
from scmm.pipeline.config.loading import make_config
from tests.extractors import tiny
from tests.extractors.loading import load

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("pooling", ["mean", "max", "first", "last"])
def test_text_has_every_hidden_state(tmp_path, pooling):
    from transformers import AutoModel, AutoTokenizer

    folder, texts = tiny.bert(tmp_path, ["oh", "no"]), ["no", "oh no oh"]
    extractor = load("text", "transformer", weights=folder, layer="all", pooling=pooling)
    assert (extractor.layers_to_mix, extractor.width) == (3, 96)
    for text, (vector, tokens) in zip(texts, extractor.extract_with_tokens(texts), strict=True):
        given = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
        with torch.no_grad():
            states = AutoModel.from_pretrained(folder)(**given, output_hidden_states=True).hidden_states
        states = torch.cat(states, -1)[0].numpy()
        pooled = {"mean": states.mean(0), "max": states.max(0), "first": states[0], "last": states[-1]}
        np.testing.assert_allclose(tokens, states, atol=1e-5)
        np.testing.assert_allclose(vector, pooled[pooling], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "is_stable"),
    [("whisper", True), ("wav2vec2", False), ("wav2vec2", True), ("hubert", True), ("wavlm", False)],
)
def test_sound_has_every_hidden_state(tmp_path, kind, is_stable):
    from transformers import AutoModel

    if kind == "whisper":  # the library reads nothing but 30 s
        name, samples, model = kind, 480_000, AutoModel.from_pretrained(tiny.whisper(tmp_path)).encoder
    else:
        folder = tiny.wav2vec2(tmp_path, kind, do_stable_layer_norm=is_stable)
        name, samples, model = "wav2vec2", 4_000, AutoModel.from_pretrained(folder)
    extractor = load("audio", name, weights=tmp_path, layer="all")
    given = extractor.preprocess(np.random.default_rng(0).normal(0, 0.1, samples).astype(np.float32))
    (steps,) = extractor.extract([given])
    with torch.no_grad():
        output = model(torch.from_numpy(given)[None], output_hidden_states=True)
    states = (*output.hidden_states[:-1], output.last_hidden_state)  # the library's list can lack the final norm
    assert (extractor.layers_to_mix, extractor.width) == (len(states), 16 * len(states))
    np.testing.assert_allclose(steps, torch.cat(states, -1)[0], atol=1e-5)
    for number, layer in enumerate(np.hsplit(steps, len(states))):
        np.testing.assert_array_equal(layer, load("audio", name, weights=tmp_path, layer=number).extract([given])[0])


def test_another_word_is_refused_once():
    with pytest.raises(ScmmError, match=r"^params.yaml, audio.whisper.layer: this is 'every'. Give .* mix\.$"):
        make_config({"audio": {"whisper": {"layer": "every"}}})
