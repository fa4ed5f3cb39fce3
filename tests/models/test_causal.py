from itertools import product

import pytest
import torch

from scmm.models.catalog import MODELS
from scmm.models.causal import encode_causally
from tests.models.batches import build, inputs_of, make_batch, own_loss, remove

pytestmark = pytest.mark.parametrize("name", MODELS)
SPEAKERS = [[0, 1, 2, 1, 3, 0], [0, 0]]


def test_a_turn_is_the_last_of_a_dialogue_of_its_history(name):
    model, batch, window = build(name).eval(), make_batch(SPEAKERS), make_batch([[0, 1, 2]])
    for part, modality in product(("features", "steps", "lengths"), batch.features):
        getattr(window, part)[modality][0] = getattr(batch, part)[modality][0, 2:5]
    expected = model(window).vectors[0, -1]
    torch.testing.assert_close(encode_causally(model, batch, 2).vectors[0, 4], expected, atol=2e-5, rtol=1e-4)


def test_neither_a_later_turn_nor_one_before_the_history_changes_a_vector(name):
    model, batch, altered = build(name).eval(), make_batch(SPEAKERS), make_batch([[0, 1, 1, 1, 2, 0], [0, 0]])
    remove(altered, "audio", 0, 2)
    before, after = (encode_causally(model, one, 2).vectors for one in (batch, altered))
    changed = ((before - after).abs().amax(-1) > 2e-5) & batch.valid
    assert changed[0, 2] and not changed[0, [0, 1, 5]].any() and not changed[1].any()


def test_the_loss_has_finite_gradients(name):
    model, batch = build(name), make_batch(SPEAKERS)
    inputs_of(name, batch)["text"].requires_grad_()
    encoding = encode_causally(model, batch, 3)
    loss = encoding.vectors[batch.valid].square().sum() + own_loss(model, batch, encoding)
    loss.backward()
    assert inputs_of(name, batch)["text"].grad.isfinite().all()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
