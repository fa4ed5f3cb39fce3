"""The moving average of a network's weights, which dev scores and which is kept."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from scmm.errors import ScmmError


class MovingAverage:
    """A weight is its own average until its first gradient, so until then the copy shares its memory.

    PyTorch's `AveragedModel` would copy a frozen encoder too, and waits for the GPU at every step.
    """

    def __init__(self, source: nn.Module, decay: float) -> None:
        self.source, self.decay, self.steps = source, decay, 0
        try:
            self.module = _sharing_copy(source)
        except (TypeError, ValueError, RuntimeError) as error:  # a plugin may hold an open file, or a lazy layer
            raise ScmmError(
                f"params.yaml, train.averaging: it needs a copy of the model, which cannot be made ({error}). "
                "Set it to 0."
            ) from error
        self.shared = dict(source.named_parameters())
        self.averages: dict[str, Tensor] = {}
        self.followed: list[Tensor] = []

    def before_step(self) -> None:
        if woken := {name: weight for name, weight in self.shared.items() if weight.grad is not None}:
            self._follow(woken)

    def update(self) -> None:
        self.steps += 1
        if self.followed:
            # The decay warms up, or the random start would linger on a small corpus.
            average = get_ema_multi_avg_fn(min(self.decay, self.steps / (self.steps + 9)))
            average(list(self.averages.values()), self.followed, self.steps)

    def current(self) -> nn.Module:
        """The copy, with the source's buffers. A model may have put new tensors in place of those that were shared."""
        for (name, weight), own in zip(self.source.named_parameters(), self.module.parameters(), strict=True):
            own.requires_grad_(weight.requires_grad)  # PyTorch picks kernels by it, and those round differently
            if name in self.shared:
                own.data = weight.data
        for name, buffer in self.source.named_buffers(remove_duplicate=False):
            owner, _, attribute = name.rpartition(".")
            setattr(self.module.get_submodule(owner), attribute, buffer.detach())
        return self.module

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "averages": self.averages}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        self._follow(state["averages"])

    @torch.no_grad()
    def _follow(self, starts: Mapping[str, Tensor]) -> None:
        for name, start in starts.items():
            self.followed.append(weight := self.shared.pop(name))
            self.averages[name] = self.module.get_parameter(name)
            self.averages[name].data = start.to(weight.device, copy=True)
        for layer in self.module.modules():
            if isinstance(layer, nn.RNNBase):
                layer.flatten_parameters()  # for cuDNN


def _sharing_copy(source: nn.Module) -> nn.Module:
    views = {id(weight): nn.Parameter(weight.detach(), weight.requires_grad) for weight in source.parameters()}
    # `deepcopy` refuses a tensor that was computed from weights, such as the one that `weight_norm` leaves in a layer.
    held = (one for layer in source.modules() for one in vars(layer).values())
    computed = (one for one in held if isinstance(one, Tensor) and not one.is_leaf)
    return deepcopy(source, views | {id(one): one.detach() for one in (*source.buffers(), *computed)})
