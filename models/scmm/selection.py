"""§3.5: self-adaptive path selection."""

import math

import torch
from torch import Tensor, nn

from scmm.models.scmm.options import ScmmOptions

Selected = tuple[Tensor, dict[str, Tensor]]


class AdaptiveSelection(nn.Module):
    """Eq. 9: softmax(Q^p [X_1, X_2, X_3]ᵀ / √d) [X_1, X_2, X_3], for each utterance."""

    def __init__(self, width: int, scale: float = 1) -> None:
        super().__init__()
        self.divisor = math.sqrt(width) / scale
        self.query = nn.Parameter(torch.randn(width) / math.sqrt(width))

    def forward(self, paths: dict[str, Tensor]) -> Selected:
        """From B × T × d for each path, to B × T × d and each path's weight, B × T."""
        candidates = torch.stack([path.float() for path in paths.values()])
        weights = ((candidates * self.query).sum(-1) / self.divisor).softmax(0)
        return (weights[..., None] * candidates).sum(0), dict(zip(paths, weights.unbind(), strict=True))


class LinearSelection(nn.Module):
    """Table 5's ablation: the paths concatenated, and reduced by a linear layer."""

    def __init__(self, width: int, paths: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(paths * width, width)

    def forward(self, paths: dict[str, Tensor]) -> Selected:
        return self.reduce(torch.cat(list(paths.values()), dim=-1)), {}


def path_selection(options: ScmmOptions) -> AdaptiveSelection | LinearSelection:
    if options.selection == "adaptive":
        return AdaptiveSelection(options.width, options.selection_scale)
    return LinearSelection(options.width, options.direct_full + options.local_partial + options.global_biased)
