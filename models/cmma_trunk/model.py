"""The trunk of CMMA's baselines (Zhang et al. 2023), reconstructed: the supplement does not describe it."""

import torch
from torch import nn

from scmm.models.cmma_trunk.options import CmmaTrunkOptions
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import BiRnn


class CmmaTrunk(Model):
    """A recurrent context encoder a modality, concatenation, and dense layers."""

    Options = CmmaTrunkOptions

    def __init__(self, options: CmmaTrunkOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.contexts = nn.ModuleDict({name: BiRnn(nn.GRU, width, options.hidden) for name, width in widths.items()})
        self.dense = nn.Sequential(nn.Dropout(options.dropout))
        for inputs in [2 * options.hidden * len(widths)] + [options.width] * (options.layers - 1):
            self.dense.extend([nn.Linear(inputs, options.width), nn.ReLU(), nn.Dropout(options.dropout)])

    def forward(self, batch: Batch) -> Encoding:
        contexts = [self.contexts[name](features, batch.valid) for name, features in batch.features.items()]
        return Encoding(self.dense(torch.cat(contexts, dim=-1)))
