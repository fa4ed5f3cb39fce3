"""`transformer` against its library called directly, a text at a time."""

import numpy as np
import pytest
import torch

from tests.extractors.loading import load, vectors

TEXTS = ["Oh my God, he’s lost it. He’s totally lost it.", "What?"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["roberta-base", "gpt2"])
def test_transformer(model):
    from transformers import AutoModel, AutoTokenizer

    extractor = load("text", "transformer", model=model)
    folder = extractor.locate(extractor.options)
    tokenizer, network = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    with torch.no_grad():
        outputs = [network(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in TEXTS]
    for pooling, layer in [("mean", -1), ("max", -1), ("first", -1), ("last", -1), ("mean", 0), ("mean", 7)]:
        extractor.options = extractor.options.model_copy(update={"pooling": pooling, "layer": layer})
        states = [output.hidden_states[layer][0].numpy() for output in outputs]
        expected = [{"mean": s.mean(0), "max": s.max(0), "first": s[0], "last": s[-1]}[pooling] for s in states]
        np.testing.assert_allclose(vectors(extractor, TEXTS), expected, rtol=1e-4, atol=1e-4)
