"""§3.5: self-adaptive path selection."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from scmm.models.scmm.options import ScmmOptions
from scmm.models.stacked import linear, stacked

Selected = tuple[Tensor, dict[str, Tensor]]


class Selection(nn.Module, ABC):
    def forward(self, paths: dict[str, Tensor]) -> Selected:
        """From B × T × d for each path, to B × T × d and each path's weight, B × T."""
        selected, weights = self.together([self], {name: path[None] for name, path in paths.items()})
        return selected.squeeze(0), {name: weight.squeeze(0) for name, weight in weights.items()}

    @staticmethod
    @abstractmethod
    def together(selections: Sequence[Any], paths: dict[str, Tensor]) -> Selected:
        """The same for M selections at once, with M as every tensor's first axis."""


class AdaptiveSelection(Selection):
    """Eq. 9: softmax(Q^p [X_1, X_2, X_3]ᵀ / √d) [X_1, X_2, X_3], for each utterance."""

    def __init__(self, width: int, scale: float = 1) -> None:
        super().__init__()
        self.divisor = math.sqrt(width) / scale
        self.query = nn.Parameter(torch.randn(width) / math.sqrt(width))

    @staticmethod
    def together(selections: Sequence[Any], paths: dict[str, Tensor]) -> Selected:
        candidates = torch.stack([path.float() for path in paths.values()])
        queries = stacked(selections, "query").unflatten(1, (*[1] * (candidates.ndim - 3), -1))
        weights = ((candidates * queries).sum(-1) / selections[0].divisor).softmax(0)
        return (weights[..., None] * candidates).sum(0), dict(zip(paths, weights.unbind(), strict=True))


class LinearSelection(Selection):
    """Table 5's ablation: the paths concatenated, and reduced by a linear layer."""

    def __init__(self, width: int, paths: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(paths * width, width)

    @staticmethod
    def together(selections: Sequence[Any], paths: dict[str, Tensor]) -> Selected:
        return linear([one.reduce for one in selections], torch.cat(list(paths.values()), dim=-1)), {}


def path_selection(options: ScmmOptions) -> Selection:
    if options.selection == "adaptive":
        return AdaptiveSelection(options.width, options.selection_scale)
    return LinearSelection(options.width, options.direct_full + options.local_partial + options.global_biased)
