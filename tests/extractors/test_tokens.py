"""The text extractors' tokens, against transformers called directly, a text at a time."""

import numpy as np
import pytest
import torch

from scmm.extractors.fitted import Turn
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from tests.extractors import tiny
from tests.extractors.loading import load

TEXTS = ["no", "oh no oh", "oh oh"]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny.bert(tmp_path_factory.mktemp("bert"), ["oh", "no"])


def states(folder, text):
    from transformers import AutoModel, AutoTokenizer

    given = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    with torch.no_grad():
        return AutoModel.from_pretrained(folder)(**given).last_hidden_state[0].numpy()


@pytest.mark.parametrize(("name", "options"), [("sbert", {}), ("transformer", {"pooling": "first"})])
def test_tokens_have_no_padding_and_the_vector_stays(bert, name, options):
    extractor = load("text", name, weights=bert, **options)
    vectors, tokens = zip(*extractor.extract_with_tokens(TEXTS), strict=True)
    np.testing.assert_array_equal(vectors, extractor.extract(TEXTS))
    for text, found in zip(TEXTS, tokens, strict=True):
        np.testing.assert_allclose(found, states(bert, text), atol=1e-5)


def test_a_turn_has_its_own_tokens_in_whichever_window(bert):
    extractor = Finetuned(FinetunedOptions(weights=bert, window=16), "cpu", bert)
    turns = [Turn("", text) for text in TEXTS * 3]
    ((vectors, tokens),) = extractor.extract_with_tokens([turns])
    np.testing.assert_array_equal(vectors, extractor.extract([turns])[0])
    np.testing.assert_allclose([some.mean(0) for some in tokens], vectors, atol=1e-5)
    assert list(map(len, tokens)) == [2, 4, 3] * 3
    first_window = states(bert, " [SEP] ".join((TEXTS * 2)[:5]))
    np.testing.assert_allclose(np.vstack(tokens[:5]), first_window[1:], atol=1e-5)
