"""MulT, the Multimodal Transformer (Tsai et al. 2019). It needs nothing that a plugin lacks.

Shapes: N utterances (a batch's B × T), S steps, and d = `options.width`.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from scmm.errors import ScmmError
from scmm.models.baselines.options import MultOptions
from scmm.models.contract import Batch, Encoding, Model, Widths

_FREQUENCIES = 4


def positions(shares: Tensor, width: int) -> Tensor:
    """N × S to N × S × d: cosines of how far a step is through its utterance, so that lengths do not matter."""
    frequencies = 1 + torch.arange(width, device=shares.device) % _FREQUENCIES
    return torch.cos(torch.pi * shares[..., None] * frequencies) / 2


class Embedding(nn.Module):
    """A modality's low-level features: a temporal convolution, and the positions."""

    def __init__(self, inputs: int, kernel: int, options: MultOptions) -> None:
        super().__init__()
        self.projection = nn.Linear(inputs, options.width)
        self.convolution = nn.Conv1d(options.width, options.width, kernel, padding=kernel // 2)
        self.absent = nn.Parameter(torch.zeros(options.width))
        self.dropout = nn.Dropout(options.dropout)

    def forward(self, steps: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """From N × S × inputs to N × S × d, and N × S: which steps are real. An absent modality is one learned step."""
        places, lengths = torch.arange(steps.shape[1], device=steps.device), lengths[:, None]
        projected = self.projection(steps) * (places < lengths)[..., None]
        convolved = torch.where(lengths[..., None] > 0, self.convolution(projected.mT).mT, self.absent)
        lengths = lengths.clamp(min=1)
        return self.dropout(convolved) + positions((places + 0.5) / lengths, convolved.shape[-1]), places < lengths


class Block(nn.Module):
    """Attention from a target to a source, then a feed-forward. Each has a LayerNorm before it and a residual."""

    def __init__(self, width: int, options: MultOptions) -> None:
        super().__init__()
        self.heads, self.norm, self.dropout = options.heads, nn.LayerNorm(width), nn.Dropout(options.dropout)
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key_and_value = nn.Linear(width, 2 * width)
        inner = options.feed_forward * width
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width)
        )

    def forward(self, target: Tensor, source: Tensor, real: Tensor | None) -> Tensor:
        """`real` is N × the source's steps. Without it a step sees itself and the earlier ones, and so no padding."""
        parts = self.query(self.norm(target)), *self.key_and_value(self.norm(source)).chunk(2, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mask = None if real is None else real[:, None, None]
        attended = scaled_dot_product_attention(query, key, value, mask, is_causal=real is None)
        target = target + self.output(attended.transpose(1, 2).flatten(2))
        return target + self.dropout(self.feed_forward(target))


class Target(nn.Module):
    """One modality, reinforced by each other one in a crossmodal Transformer, and then read by self-attention."""

    def __init__(self, sources: list[str], options: MultOptions) -> None:
        super().__init__()
        self.width = options.width * max(1, len(sources))
        self.crossmodal = nn.ModuleDict(
            {name: nn.Sequential(*(Block(options.width, options) for _ in range(options.layers))) for name in sources}
        )
        self.memory = nn.ModuleList(Block(self.width, options) for _ in range(options.layers))
        self.norm = nn.LayerNorm(self.width)

    def forward(self, own: Tensor, real: Tensor, embedded: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
        """From N × S × d to N × width."""
        reinforced = []
        for name, blocks in self.crossmodal.items():
            target, (source, source_real) = own, embedded[name]
            for block in blocks.children():  # each reads the source's low-level features
                target = block(target, source, source_real)
            reinforced.append(target)
        steps = torch.cat(reinforced or [own], dim=-1)
        *earlier, last = self.memory
        for block in earlier:
            steps = block(steps, steps, None)
        # One vector is read out, so the last block has one query: the mean of the steps.
        mean = (steps * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        return self.norm(last(mean[:, None], steps, real))[:, 0]


class Mult(Model):
    Options = MultOptions
    uses_context = False

    def __init__(self, options: MultOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        if not widths.steps:
            raise ScmmError("MulT reads steps, and no modality keeps any. Set audio.steps, say, to 50.")
        self.embeddings = nn.ModuleDict(
            {
                name: Embedding(width, options.kernel if name in widths.steps else 1, options)
                for name, width in (widths | widths.steps).items()
            }
        )
        targets = {name: Target([other for other in widths if other != name], options) for name in widths}
        self.targets, self.width = nn.ModuleDict(targets), sum(target.width for target in targets.values())
        self.dense = nn.Sequential(
            nn.Linear(self.width, self.width), nn.ReLU(), nn.Dropout(options.dropout), nn.Linear(self.width, self.width)
        )

    def forward(self, batch: Batch) -> Encoding:
        embedded = {}
        for name, embedding in self.embeddings.items():
            if name in batch.steps:
                steps, lengths = batch.steps[name], batch.lengths[name]
            else:
                steps, lengths = batch.features[name][:, :, None], batch.present[name].long()
            embedded[name] = embedding(steps.flatten(0, 1), lengths.flatten())
        joined = torch.cat([target(*embedded[name], embedded) for name, target in self.targets.items()], dim=-1)
        return Encoding((joined + self.dense(joined)).unflatten(0, batch.valid.shape))
