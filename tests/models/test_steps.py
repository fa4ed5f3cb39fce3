"""Attention pooling."""

import numpy as np
import pytest
import torch

from scmm.models.catalog import MODELS
from scmm.models.steps import AttentionPooling, step_mask
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.config.model_choice import ModelChoice
from scmm.pipeline.config.train_section import TrainSection
from tests.models.batches import STEP_WIDTH, WIDTHS, alone, make_batch, remove
from tests.models.sequences import train, with_steps

LENGTHS = torch.tensor([4, 1, 0, 2])


def padded_steps():
    torch.manual_seed(0)
    return torch.randn(4, 4, 3) * step_mask(LENGTHS, 4)[..., None]


def test_it_starts_as_the_mean():
    steps = padded_steps()
    expected = torch.stack([steps[0].mean(0), steps[1, 0], torch.zeros(3), steps[3, :2].mean(0)])
    torch.testing.assert_close(AttentionPooling(3)(steps, LENGTHS), expected)


def test_padding_takes_no_weight():
    steps, pooling = padded_steps(), AttentionPooling(3)
    torch.nn.init.normal_(pooling.query, std=0.1)
    weights = (torch.tanh(pooling.keys(steps[3, :2])) @ pooling.query).softmax(0)
    torch.testing.assert_close(pooling(steps, LENGTHS)[3], weights @ steps[3, :2])


@pytest.mark.slow
def test_it_learns_to_pick_the_one_step_that_tells_the_label(tmp_path):
    random = np.random.default_rng(0)
    labels, sequences = random.integers(2, size=400), []
    for label in labels:
        steps = random.normal(0, 1, (random.integers(10, 20), 4)) * [0.1, 2, 1, 1]
        steps[random.integers(len(steps)), :2] = 2, 4 * label - 2  # the first value marks it
        sequences.append(steps)
    features, settings = {"audio": with_steps(sequences)}, {"turns": 4, "learning_rate": 0.01, "epochs": 15}
    assert train("linear", features, labels, tmp_path, **settings)[0] < 0.75
    assert train("linear", features, labels, tmp_path, attended=["audio"], **settings)[0] > 0.95


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_it_works_with_every_model(name, causal):
    torch.manual_seed(0)
    steps, attended = {"text": STEP_WIDTH, "audio": STEP_WIDTH}, {"text": 2, "audio": 0}
    choice, settings = ModelChoice(name, MODELS[name].options()), TrainSection(causal=causal, history=1)
    blueprint = Blueprint(choice, settings, WIDTHS, {"emotion": ("a", "b")}, (), step_widths=steps, attended=attended)
    network, batch = blueprint.build(("emotion",)).eval(), make_batch([[0, 1, 0], [0, 1]])
    remove(batch, "audio", 0, 1)
    del batch.steps["video"], batch.lengths["video"]
    vectors = network(batch, {})[1].vectors
    torch.testing.assert_close(vectors[1, :2], network(alone(batch, 1), {})[1].vectors[0], atol=2e-5, rtol=1e-4)
    (vectors * torch.randn_like(vectors))[batch.valid].sum().backward()
    if not MODELS[name].needs_steps:  # which reads the steps themselves
        assert all(one.query.grad.isfinite().all() and one.query.grad.any() for one in network.poolings.values())
