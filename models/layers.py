"""Layers that several models share. None of them lets padding reach a real utterance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from scmm.models.stacked import encoder_layer, gru


def reverse_turns(sequence: Tensor, valid: Tensor) -> Tensor:
    """Reverses each dialogue of B × T × ..., leaving its padding at the end. It is its own inverse."""
    turns = torch.arange(valid.shape[1], device=valid.device)
    order = torch.where(valid, valid.sum(1, keepdim=True) - 1 - turns, turns)
    return sequence.gather(1, order.view(*order.shape, *[1] * (sequence.ndim - 2)).expand_as(sequence))


def turn_offsets(length: int, device: torch.device) -> Tensor:
    """T × T: j - i at row i and column j."""
    turns = torch.arange(length, device=device)
    return turns[None, :] - turns[:, None]


def window_mask(length: int, past: int, future: int, device: torch.device) -> Tensor:
    """T × T: True where -past <= j - i <= future."""
    offsets = turn_offsets(length, device)
    return (offsets >= -past) & (offsets <= future)


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """T × width: the positions of Vaswani et al. 2017, which suit a dialogue of any length."""
    channels = torch.arange(width, device=device)
    angles = torch.arange(length, device=device)[:, None] * 10_000 ** (-(channels // 2 * 2) / width)
    return torch.sin(angles + channels % 2 * (math.pi / 2))


class BiRnn(nn.Module):
    """A bidirectional GRU or LSTM, from B × T × inputs to B × T × 2·hidden.

    It equals torch's on packed sequences. Packing makes the host wait for the GPU, and is slow on the CPU.
    """

    def __init__(
        self, cell: type[nn.GRU] | type[nn.LSTM], inputs: int, hidden: int, layers: int = 1, dropout: float = 0
    ) -> None:
        super().__init__()
        sizes = [inputs] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(cell(size, hidden, batch_first=True) for size in sizes)
        self.backwards = nn.ModuleList(cell(size, hidden, batch_first=True) for size in sizes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, sequence: Tensor, valid: Tensor) -> Tensor:
        # Autocast would run cuDNN's cells in float16, whose gradients underflow without loss scaling.
        with torch.autocast(sequence.device.type, enabled=False):
            sequence = sequence.float()
            for layer, (ahead, back) in enumerate(zip(self.forwards, self.backwards, strict=True)):
                sequence = self.dropout(sequence) if layer else sequence
                from_the_end = reverse_turns(back(reverse_turns(sequence, valid))[0], valid)
                sequence = torch.cat([ahead(sequence)[0], from_the_end], dim=-1)
        return sequence


def recur_together(rnns: Sequence[BiRnn], sequences: Tensor, valid: Tensor) -> Tensor:
    """What each of M one-layer BiRnns of GRUs gives for its own sequence, in M × B × T × inputs."""

    def reversed_turns(some: Tensor) -> Tensor:
        return reverse_turns(some.flatten(0, 1), valid.repeat(len(rnns), 1)).view_as(some)

    grus = [rnn.forwards[0] for rnn in rnns] + [rnn.backwards[0] for rnn in rnns]
    with torch.autocast(sequences.device.type, enabled=False):  # rounding would add up along the turns
        ahead, back = gru(grus, torch.cat([sequences, reversed_turns(sequences)]).float()).chunk(2)
    return torch.cat([ahead, reversed_turns(back)], dim=-1)


class Transformer(nn.Module):
    """BERT's layers: attention, then a GELU feed-forward, each with a residual and a LayerNorm after it."""

    def __init__(self, width: int, heads: int, layers: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        # These only hold the weights. Their own forward infers by a fused kernel, whose GELU on CUDA is approximate.
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, feed_forward, dropout, "gelu", batch_first=True)
            for _ in range(layers)
        )

    def forward(self, sequence: Tensor, valid: Tensor, allowed: Tensor | None = None) -> Tensor:
        """B × T × width to the same. `allowed` (T × T) says which turns each turn may attend to."""
        return transform_together([self], sequence[None], valid, allowed).squeeze(0)


def transform_together(
    transformers: Sequence[Transformer], sequences: Tensor, valid: Tensor, allowed: Tensor | None = None
) -> Tensor:
    """What each of M Transformers gives for its own sequence, in M × B × T × width."""
    visible = valid[:, None, :] if allowed is None else valid[:, None, :] & allowed
    # Padding attends to itself, since a row with nothing to attend to would be NaN.
    visible = visible | torch.eye(valid.shape[1], dtype=torch.bool, device=valid.device)
    mask = torch.where(visible, 0.0, -torch.inf)
    for layers in zip(*(transformer.layers for transformer in transformers), strict=True):
        sequences = encoder_layer(layers, sequences, mask)
    return sequences
