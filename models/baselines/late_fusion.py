"""Late fusion: each modality learns to answer alone, and the answers are averaged. It has no context."""

import torch
from torch import nn

from scmm.dropout import Dropout
from scmm.models.baselines.options import LateFusionOptions
from scmm.models.contract import Batch, Encoding, Model, Widths


class LateFusion(Model):
    """Nothing learns how far to trust a modality, so one that fits train too well cannot crowd out the others."""

    Options = LateFusionOptions
    uses_context = False

    def __init__(self, options: LateFusionOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = width = options.width
        self.branches = nn.ModuleDict(
            {
                name: nn.Sequential(nn.Linear(own, width), nn.GELU(), Dropout(options.dropout), nn.Linear(width, width))
                for name, own in widths.items()
            }
        )

    def forward(self, batch: Batch) -> Encoding:
        """The heads are linear, so the mean of the M modalities' vectors gives the mean of their logits."""
        vectors = torch.stack([branch(batch.features[name]) for name, branch in self.branches.items()])  # M × B × T × d
        counted = torch.stack([batch.present[name] for name in self.branches]).float()
        if self.training:  # one of a turn's modalities, at random
            draws = counted * (1 + torch.rand_like(counted))
            counted = counted * (draws == draws.amax(0))
        return Encoding((vectors * counted[..., None]).sum(0) / counted.sum(0).clamp(min=1)[..., None])
