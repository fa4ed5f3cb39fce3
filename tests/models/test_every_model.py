"""What holds for every model in the catalog."""

from itertools import combinations

import pytest
import torch

from scmm.models.catalog import MODELS
from tests.models.batches import WIDTHS, alone, build, inputs_of, make_batch, own_loss, remove

pytestmark = pytest.mark.parametrize("name", MODELS)
SPEAKERS = [[0, 1, 0], [0, 1, 2, 1, 1, 3, 0, 2], [0], [0, 0, 1, 0, 1]]
SUBSETS = [subset for size in (1, 2, 3) for subset in combinations(WIDTHS, size)]


def loss_of(model, batch):
    encoding = model(batch)
    assert encoding.vectors.shape == (*batch.valid.shape, model.width)
    target = torch.randn(encoding.vectors.shape, generator=torch.Generator().manual_seed(1))
    return (encoding.vectors * target)[batch.valid].sum() + own_loss(model, batch, encoding)


@pytest.mark.parametrize("gradients", [False, True])  # torch's attention has a separate path without them
def test_a_vector_depends_neither_on_padding_nor_on_other_dialogues(name, gradients):
    model, batch = build(name).eval(), make_batch(SPEAKERS)
    remove(batch, "audio", 0, 1)
    for features in inputs_of(name, batch).values():
        features[~batch.valid] = 50
    with torch.set_grad_enabled(gradients):
        together = model(batch).vectors
        for number, speakers in enumerate(SPEAKERS):
            expected = model(alone(batch, number)).vectors[0]
            torch.testing.assert_close(together[number, : len(speakers)], expected, atol=2e-5, rtol=1e-4)


def test_an_utterance_and_a_dialogue_without_any_modality_stay_finite(name):
    model, batch = build(name), make_batch(SPEAKERS)
    for modality in WIDTHS:
        remove(batch, modality, 0)
        remove(batch, modality, 1, 2)
    loss = loss_of(model, batch)
    loss.backward()
    assert loss.isfinite()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
    assert model.eval()(batch).vectors.isfinite().all()


@pytest.mark.parametrize("subset", SUBSETS, ids="+".join)
def test_any_subset_of_modalities_reaches_the_loss(name, subset):
    widths = {modality: WIDTHS[modality] for modality in subset}
    batch = make_batch(SPEAKERS, widths)
    for features in inputs_of(name, batch).values():
        features.requires_grad_()
    loss_of(build(name, widths), batch).backward()
    assert all(features.grad[batch.valid].abs().sum() > 0 for features in inputs_of(name, batch).values())


def test_every_weight_gets_a_gradient(name):
    model, batch = build(name), make_batch(SPEAKERS)
    for turn, modality in enumerate(WIDTHS):
        remove(batch, modality, 1, turn)
    loss_of(model, batch).backward()
    assert [key for key, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()] == []


def test_a_batch_of_one_utterance_has_finite_gradients(name):
    model = build(name)
    loss_of(model, make_batch([[0]])).backward()
    gradients = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])
    assert gradients.isfinite().all()
