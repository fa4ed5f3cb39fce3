"""Layers that run as one batched operation, against PyTorch's own run one by one."""

import pytest
import torch
from torch import nn

from scmm.dropout import dropout
from scmm.models.stacked import encoder_layer, gru

pytestmark = pytest.mark.parametrize("count", [1, 3])


def assert_same_with_gradients(found, expected, layers):
    torch.testing.assert_close(found, expected)
    weights, upstream = list(nn.ModuleList(layers).parameters()), torch.randn_like(found)
    torch.testing.assert_close(*(torch.autograd.grad(one, weights, upstream) for one in (found, expected)))


def test_grus(count):
    torch.manual_seed(0)
    grus = [nn.GRU(5, 4, batch_first=True).double() for _ in range(count)]
    sequences = torch.randn(count, 2, 6, 5).double()
    expected = torch.stack([one(own)[0] for one, own in zip(grus, sequences, strict=True)])
    assert_same_with_gradients(gru(grus, sequences), expected, grus)


@pytest.mark.parametrize("chance", [0, 1e-12], ids=["fused attention", "attention with dropout"])
def test_transformer_layers(count, chance, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("scmm.models.stacked.dropout", lambda states, _: states)
    layers = [nn.TransformerEncoderLayer(8, 2, 12, chance, "gelu", batch_first=True).double() for _ in range(count)]
    for weight in nn.ModuleList(layers).parameters():
        nn.init.normal_(weight, std=0.5)
    sequences, mask = torch.randn(count, 3, 5, 8).double(), torch.randn(3, 5, 5).double()
    by_head = mask.repeat_interleave(2, 0)
    expected = torch.stack([layer(own, by_head) for layer, own in zip(layers, sequences, strict=True)])
    assert_same_with_gradients(encoder_layer(layers, sequences, mask), expected, layers)


def test_dropout_drops_its_share_and_keeps_the_mean(count):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(count, 100_001), 0.3)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.005)
