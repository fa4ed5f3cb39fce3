"""Layers that several baselines share, other than those on a graph."""

import torch
from torch import Tensor, nn


def one_hot(numbers: Tensor, count: int) -> Tensor:
    """... to ... × count, in float32. Numbers past the last count as the last."""
    return (numbers.clamp(max=count - 1)[..., None] == torch.arange(count, device=numbers.device)).float()


def masked_softmax(scores: Tensor, allowed: Tensor) -> Tensor:
    """Over the last axis, in float32. A row in which nothing is allowed is all zeros."""
    return scores.float().masked_fill(~allowed, torch.finfo(torch.float32).min).softmax(-1) * allowed


def dense(inputs: int, width: int, dropout: float, layers: int = 1) -> nn.Sequential:
    """ReLU layers, then dropout."""
    stack = nn.Sequential()
    for size in [inputs] + [width] * (layers - 1):
        linear = nn.Linear(size, width)
        # Torch's default shrinks the signal at each layer, and a small corpus has too few steps to undo that.
        nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
        stack.extend([linear, nn.ReLU()])
    return stack.append(nn.Dropout(dropout))


class History:
    """The t states that a recurrence has made so far, each B × d, for it to attend to.

    Autograd keeps every copy, and stacking all states at each turn would take gigabytes at 1,000 turns. So only the
    latest few are stacked anew.
    """

    _BLOCK = 32

    def __init__(self) -> None:
        self.parts: list[Tensor] = []  # the older states and the latest, each B × turns × d

    def append(self, state: Tensor) -> None:
        if self.parts and self.parts[-1].shape[1] < self._BLOCK:
            self.parts[-1] = torch.cat([self.parts[-1], state[:, None]], dim=1)
        else:
            self.parts = [self.states(), state[:, None]] if self.parts else [state[:, None]]

    def states(self) -> Tensor:
        """B × t × d."""
        return torch.cat(self.parts, dim=1)

    def scores(self, query: Tensor) -> Tensor:
        """From B × d to its product with each state, B × 1 × t."""
        return torch.cat([query[:, None] @ part.mT for part in self.parts], dim=-1)

    def mix(self, weights: Tensor) -> Tensor:
        """From B × k × t to k weighted sums of the states, B × k × d."""
        shares = weights.split([part.shape[1] for part in self.parts], dim=-1)
        first, *rest = (share @ part for share, part in zip(shares, self.parts, strict=True))
        return sum(rest, first)


class MatchingAttention(nn.Linear):
    """Each turn becomes Σ_j softmax_j((W h_i + b)ᵀ h_j) h_j, over its whole dialogue. B × T × d to the same."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width)
        # With a random W every turn starts as its dialogue's mean, and the turns cannot be told apart.
        nn.init.eye_(self.weight)

    def forward(self, turns: Tensor, valid: Tensor) -> Tensor:  # type: ignore[override]
        return masked_softmax(super().forward(turns) @ turns.mT, valid[:, None]) @ turns
