"""Runs an encoder's frozen layers and its other layers apart, so that the former need run only once."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn


def rounded(states: Tensor) -> Tensor:
    """To the 11 bits that the cache keeps, at any magnitude, so that no vector depends on whether it was used."""
    mantissas, exponents = torch.frexp(states)
    return torch.ldexp(mantissas.half().float(), exponents)


class _Reached(Exception):
    """Ends a forward pass early."""


class LayerCut:
    """A cut below one layer. Both halves run in the library's own forward pass, which makes masks and positions."""

    def __init__(self, encoder: Any, depth: int) -> None:
        """A LookupError if the encoder has no one list of its layers."""
        self.encoder, self.depth = encoder, depth
        lists = [
            (parent, name, child)
            for parent in encoder.modules()
            for name, child in parent.named_children()
            if isinstance(child, nn.ModuleList) and len(child) == encoder.config.num_hidden_layers
        ]
        self.parent, self.name, self.layers = lists[0]

    def below(self, **inputs: Tensor) -> Tensor:
        """The states that reach the cut."""
        reached = []

        def stop(_: nn.Module, given: tuple[Any, ...]) -> None:
            reached.append(given[0])
            raise _Reached

        with self.layers[self.depth].register_forward_pre_hook(stop), suppress(_Reached):
            self.encoder(**inputs)
        return reached[0]

    @contextmanager
    def starting_from(self, states: Tensor) -> Iterator[None]:
        """The lower layers do no work, but keep their places, by which a decoder picks each layer's mask."""
        lower = self.layers[: self.depth]
        for layer in lower:
            layer.forward = lambda *_, **__: states
        try:
            with self.layers[self.depth].register_forward_pre_hook(lambda _, given: (states, *given[1:])):
                yield
        finally:
            for layer in lower:
                del layer.forward

    def above(self, states: Tensor, **inputs: Tensor) -> Tensor:
        """The last states, from those that `below` gives."""
        setattr(self.parent, self.name, self.layers[self.depth :])
        try:
            with self.layers[self.depth].register_forward_pre_hook(lambda _, given: (states, *given[1:])):
                return self.encoder(**inputs).last_hidden_state
        finally:
            setattr(self.parent, self.name, self.layers)
