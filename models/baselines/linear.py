"""The simplest baseline: the concatenated features go straight to the task heads, with no context."""

import torch
from torch import nn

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
        return Encoding(torch.cat(filled, dim=-1))
