"""§3.4: the modal-interaction paths.

A group of modalities is named by its initials, as in the paper: `at` is audio with text. With two modalities
there is one pair; with one, that modality stands in for the pair.
"""

from itertools import combinations

import torch
from torch import Tensor, nn

from scmm.models.layers import Transformer, window_mask
from scmm.models.scmm.options import ScmmOptions


def primary_of(modalities: str) -> str:
    """Text, or audio where there is no text."""
    return next(initial for initial in "tav" if initial in modalities)


class Groups(nn.Module):
    """Eq. 6 for each group: Concat(U^x, U^y) W + b. Then the groups, concatenated and reduced to d."""

    def __init__(self, groups: list[str], width: int) -> None:
        super().__init__()
        self.groups = groups
        self.mix = nn.ModuleList(nn.Linear(len(group) * width, width) for group in groups)
        self.reduce = nn.Linear(len(groups) * width, width)

    def forward(self, features: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """From B × T × d for each modality, to B × T × d and each group's own B × T × d."""
        mixed = {
            group: mix(torch.cat([features[initial] for initial in group], dim=-1))
            for group, mix in zip(self.groups, self.mix, strict=True)
        }
        return self.reduce(torch.cat(list(mixed.values()), dim=-1)), mixed


class FullInteraction(nn.Linear):
    """Eq. 5: U_f = Concat(U^a, U^t, U^v) W_f + b_f."""

    def __init__(self, modalities: str, width: int) -> None:
        super().__init__(len(modalities) * width, width)

    def forward(self, features: dict[str, Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat([features[initial] for initial in sorted(features)], dim=-1))


class PartialInteraction(Groups):
    """U_p, from every pair: U^av, U^at and U^vt."""

    def __init__(self, modalities: str, width: int) -> None:
        ordered = [initial for initial in "avt" if initial in modalities]
        super().__init__(["".join(pair) for pair in combinations(ordered, 2)] or [modalities], width)


class BiasedInteraction(nn.Module):
    """U_b: the primary modality paired with each other one, then a Transformer under a local mask."""

    def __init__(self, modalities: str, options: ScmmOptions) -> None:
        super().__init__()
        self.options, primary, width = options, primary_of(modalities), options.width
        self.pairs = Groups([other + primary for other in modalities if other != primary] or [primary], width)
        self.transformer = Transformer(
            width, options.heads, options.biased_layers, options.feed_forward * width, options.dropout
        )

    def forward(self, features: dict[str, Tensor], valid: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        joined, pairs = self.pairs(features)
        # Eq. 8, with the mask inverted: as printed it hides the neighbours.
        near = window_mask(valid.shape[1], self.options.window_past, self.options.window_future, valid.device)
        return self.transformer(joined, valid, near), pairs  # Eq. 7
