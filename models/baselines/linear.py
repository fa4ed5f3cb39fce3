"""The simplest baseline: the concatenated features go straight to the task heads, by default with no context."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from scmm.models.baselines.options import LinearOptions
from scmm.models.contract import Batch, Encoding, Model, Widths


class Linear(Model):
    Options = LinearOptions

    def __init__(self, options: LinearOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = sum(widths.values())
        # Stands in for a missing modality, which amounts to one more linear feature: its absence.
        self.absent = nn.ParameterDict({name: nn.Parameter(torch.zeros(width)) for name, width in widths.items()})

    def forward(self, batch: Batch) -> Encoding:
        filled = [
            torch.where(batch.present[name][..., None], features, self.absent[name])
            for name, features in batch.features.items()
        ]
        vectors = torch.cat(filled, dim=-1)
        return Encoding(
            self._shares(batch) @ vectors if self.options.speaker_mean or self.options.dialogue_mean else vectors
        )

    def _shares(self, batch: Batch) -> Tensor:
        """B × T × T: how much of each turn's vector a turn gets. They sum to 1."""
        own = torch.eye(batch.valid.shape[1], device=batch.valid.device)
        dialogue = batch.valid[:, None, :].float()
        speaker = dialogue * (batch.speakers[:, :, None] == batch.speakers[:, None, :])
        means = ((self.options.speaker_mean, speaker), (self.options.dialogue_mean, dialogue))
        return normalize(own + sum(weight * normalize(turns, p=1, dim=-1) for weight, turns in means), p=1, dim=-1)
