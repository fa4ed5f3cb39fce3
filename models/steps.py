"""Steps on their way to a model: made on demand, and pooled by attention."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import torch
from torch import Tensor, nn

_ATTENTION_WIDTH = 128


class OnDemand(Mapping[str, Tensor]):
    """Each value is made when it is first asked for."""

    def __init__(self, names: Iterable[str], make: Callable[[str], Tensor]) -> None:
        self._made: dict[str, Tensor | None] = dict.fromkeys(names)
        self._make = make

    def __getitem__(self, name: str) -> Tensor:
        if (value := self._made[name]) is None:
            value = self._made[name] = self._make(name)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._made

    def __iter__(self) -> Iterator[str]:
        return iter(self._made)

    def __len__(self) -> int:
        return len(self._made)


def step_mask(lengths: Tensor, steps: int) -> Tensor:
    """From ... to ... × steps: False past each length."""
    return torch.arange(steps, device=lengths.device) < lengths[..., None]


class AttentionPooling(nn.Module):
    """Σ_s softmax_s(vᵀ tanh(W x_s + b)) x_s. It starts as the mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, _ATTENTION_WIDTH)
        self.query = nn.Parameter(torch.zeros(_ATTENTION_WIDTH))

    def forward(self, steps: Tensor, lengths: Tensor) -> Tensor:
        """From ... × S × width, zero past the lengths, to ... × width."""
        scores = (self.keys(steps).tanh() @ self.query).float()
        hidden = ~step_mask(lengths, steps.shape[-2])
        weights = scores.masked_fill(hidden, torch.finfo(scores.dtype).min).softmax(-1)
        return (weights[..., None, :] @ steps).squeeze(-2).float()
