"""Plugins that read raw input."""

from typing import ClassVar

import torch
from torch import nn

import scmm

_WORDS = 97


class Listener(scmm.Model):
    """Learned word vectors, a learned layer on the spectrum, and a frame's edges, each with the turn before."""

    reads = ("text", "audio")

    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.words, self.sound = nn.EmbeddingBag(_WORDS, 8), nn.Linear(33, 8)
        self.width = 2 * (17 + sum(widths.values()))

    def forward(self, batch):
        absent = [[None] * batch.valid.shape[1]] * len(batch.valid)
        lines = zip(batch.text or absent, batch.waveforms or absent, batch.frames or absent, strict=True)
        own = torch.stack([torch.stack(list(map(self.turn, *line))) for line in lines])
        own = nn.functional.dropout(torch.cat([own, batch.concatenated()], dim=-1), 0.1, self.training)
        return scmm.Encoding(torch.cat([own, nn.functional.pad(own, (0, 0, 1, 0))[:, :-1] / 4], dim=-1))

    def turn(self, text, waveform, frames):
        words = torch.tensor([sum(word.encode()) % _WORDS for word in (text or "").split()], dtype=torch.int64)
        spectrum = torch.zeros(33)
        if waveform is not None:
            spectrum = torch.fft.rfft(waveform.unfold(0, 64, 64)).abs().mean(0)
        edges = torch.zeros(1) if frames is None else frames.float().diff(dim=2).abs().mean()[None] / 10
        return torch.cat([self.words(words, torch.tensor([0]))[0], self.sound(spectrum), edges])


class Witness(Listener):
    """Keeps every batch that it is given where a test can find it."""

    reads, sample_rate, frame_size = ("text", "audio", "video"), 8_000, 32
    seen: ClassVar[list] = torch.__dict__.setdefault("seen_by_witness", [])  # each load of this file has its own class

    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.seen.append(("classes", self.classes))

    def forward(self, batch):
        self.seen.append(("training" if self.training else "answering", batch))
        return super().forward(batch)

    def loss_terms(self, batch, encoding, labels):
        self.seen.append(("loss", batch))
        return {}
