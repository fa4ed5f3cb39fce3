"""A model that trains in stages, with a part for each way in which a weight may be frozen."""

import os
import random

import numpy as np
import torch
from torch import nn

import scmm

PRETRAINED = "TOY_PRETRAINED"  # in the environment: the seed of the encoder, as if it were a download


class Staged(scmm.Model):
    """`late` is trained from epoch 2, `early` until then, and `teacher` follows `late` by hand from epoch 3."""

    class Options(scmm.Options):
        noise: float = 0.0

    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.width, drawn = 8, torch.Generator().manual_seed(int(os.environ.get(PRETRAINED, 0)))
        self.encoder = nn.Parameter(torch.randn(widths["text"], 4_096, generator=drawn))  # frozen by no_grad alone
        self.projection = nn.Linear(16, 8).requires_grad_(False)  # random, so it differs between seeds
        self.early, self.late = nn.Linear(8, 8), nn.Linear(8, 8).requires_grad_(False)
        self.teacher = nn.Linear(8, 8).requires_grad_(False)

    def parameter_groups(self):
        return [{"params": self.late.parameters(), "lr": 0.05}]

    def forward(self, batch):
        if self.training and self.epoch == 2:
            self.early.requires_grad_(False), self.late.requires_grad_(True)
        if self.training and self.epoch >= 3:
            self.teacher.weight.data.lerp_(self.late.weight.data, 0.1)
        with torch.no_grad():
            encoded = (batch.features["text"] @ self.encoder)[..., :16]
        hidden = self.early(self.projection(encoded))
        noise = self.options.noise * self.training and random.random() + np.random.random()
        return scmm.Encoding((self.late(hidden) + self.teacher(hidden) + noise) * self.epoch)

    def loss_terms(self, batch, encoding, labels):
        return {"first": encoding.vectors[batch.valid].square().mean() / 100} if self.epoch == 1 else {}
