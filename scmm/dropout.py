"""Dropout that is quick on a CPU, where PyTorch's own spends a random number on each value."""

import math

import torch
from torch import Tensor, nn


def dropout(states: Tensor, chance: float) -> Tensor:
    if not chance or states.device.type != "cpu":
        return nn.functional.dropout(states, chance)
    # Four draws from each random number.
    draws = torch.empty(math.ceil(states.numel() / 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = draws[: states.numel()].view(states.shape).float().ge_((chance - 0.5) * 2**16)
    return states * kept.div_(1 - chance)


class Dropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        return dropout(states, self.p * self.training)
