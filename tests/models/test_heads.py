import math

import pytest
import torch

from scmm.models.heads import Relevance, RelevanceAwareHeads, level_shares
from scmm.models.task_heads import ClassHead

LINK = Relevance("link", "emotion", "sentiment")


def transparent_heads(predicted):
    """Emotion's features are (1, 0) and sentiment's (0, 1), and the classifiers pass them on."""
    heads = RelevanceAwareHeads(
        2, dict.fromkeys(("emotion", "sentiment"), lambda width: ClassHead(width, 2)), [LINK], predicted
    )
    with torch.no_grad():
        for dense, classifier, features in zip(heads.dense, heads.classifiers, torch.eye(2), strict=True):
            dense[0].weight.zero_(), dense[0].bias.copy_(features)
            classifier.weight.copy_(torch.eye(2)), classifier.bias.zero_()
    return heads


@pytest.mark.parametrize(
    ("relevance", "emotion", "sentiment"),
    [
        (-2, [1, 1], [0, 1]),  # the supplement's three cases
        (-1, [1, 0.5], [0, 1]),
        (0, [1, 0], [0, 1]),
        (0.5, [1, 0], [0.25, 1]),
        (2, [1, 0], [1, 1]),
        (math.nan, [1, 0], [0, 1]),
    ],
)
def test_annotated_relevance_shares_features_as_in_the_supplement(relevance, emotion, sentiment):
    logits = transparent_heads(False)(torch.zeros(1, 1, 2), {"link": torch.tensor([[float(relevance)]])}).logits
    assert (logits["emotion"].flatten().tolist(), logits["sentiment"].flatten().tolist()) == (emotion, sentiment)


def test_predicted_relevance_gives_the_expected_shares():
    heads = transparent_heads(True)
    with torch.no_grad():
        heads.predictors[0].weight.zero_()
        heads.predictors[0].bias.copy_(torch.tensor([0.1, 0.2, 0.3, 0.15, 0.25]).log())
    logits = heads(torch.zeros(1, 1, 2), {}).logits
    assert logits["emotion"].flatten().tolist() == pytest.approx([1, 0.1 + 0.2 / 2])
    assert logits["sentiment"].flatten().tolist() == pytest.approx([0.25 + 0.15 / 2, 1])


def test_a_half_level_is_shared_between_its_neighbours():
    assert level_shares(torch.tensor([-0.5])).tolist() == [[0, 0.5, 0.5, 0, 0]]
