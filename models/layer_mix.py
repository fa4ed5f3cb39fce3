"""A learned mix of an encoder's layers, as in ELMo (Peters et al. 2018) and SUPERB (Yang et al. 2021)."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from scmm.models.layout import Layout, Stack

# Adam moves a parameter by at most about the learning rate a step: 0.15 in 300 steps, too little for a logit.
_LOGIT_SCALE = 30

ZScores = Callable[[slice], Tensor]  # these columns of the raw values, standardised, in a new tensor


class LayerMix(nn.Module):
    """Σ_l softmax(a)_l z_l for each extractor of one modality, with the same weights for its vectors and steps."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.logits = nn.ParameterDict(
            {stack.extractor: torch.zeros(stack.layers) for stack in layout.vectors if stack.layers > 1}
        )

    def weights(self) -> dict[str, Tensor]:
        """By extractor."""
        return {name: (_LOGIT_SCALE * logits).softmax(0) for name, logits in self.logits.items()}

    def forward(self, z_scores: ZScores, of_steps: bool) -> Tensor:
        weights, mixed, end = self.weights(), [], 0
        for stack in self.layout.steps if of_steps else self.layout.vectors + self.layout.appended:
            layers = _columns(stack, end)
            end = layers[-1].stop
            is_mixed = stack.layers > 1
            mixed.append(_Sum.apply(weights[stack.extractor], z_scores, layers) if is_mixed else z_scores(layers[0]))
        return torch.cat(mixed, dim=-1)


def _columns(stack: Stack, start: int) -> list[slice]:
    return [slice(start + n * stack.width, start + (n + 1) * stack.width) for n in range(stack.layers)]


class _Sum(torch.autograd.Function):
    """Standardises a layer at a time, and again for the gradient: all layers' steps are too large to copy."""

    @staticmethod
    def forward(context: Any, weights: Tensor, z_scores: ZScores, layers: Sequence[slice]) -> Tensor:
        context.z_scores, context.layers = z_scores, layers
        total = z_scores(layers[0]).mul_(weights[0])
        for weight, columns in zip(weights[1:], layers[1:], strict=True):
            total.addcmul_(z_scores(columns), weight)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.stack([context.z_scores(columns).mul_(gradient).sum() for columns in context.layers]), None, None
