"""A user's code that keeps to its device."""

import torch

import scmm
from tests.toy_steps import Letters


class TwoLayers(Letters):
    layers_to_mix = 2


class Reader(scmm.Model):
    reads = ("text", "audio", "video")

    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.layer, self.width = torch.nn.Linear(3, 4), 4

    def forward(self, batch):
        def describe(text, *media):
            means = (
                batch.valid.new_zeros((), dtype=torch.float32) if one is None else one.float().mean() for one in media
            )
            return torch.cat([torch.tensor([len(text)], device=batch.valid.device), *(one[None] for one in means)])

        lines = zip(batch.text, batch.waveforms, batch.frames, strict=True)
        return scmm.Encoding(self.layer(torch.stack([torch.stack(list(map(describe, *line))) for line in lines])))


class Weighted(scmm.Loss):
    def __init__(self, options, train_labels):
        super().__init__(options, train_labels)
        self.counts, self.scale = train_labels.bincount(), torch.nn.Parameter(torch.ones(1))

    def forward(self, outputs, labels):
        return torch.nn.functional.cross_entropy(self.scale * outputs, labels, 1 / self.counts)
