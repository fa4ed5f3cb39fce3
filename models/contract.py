"""What the trainer asks of a model: tensors in, tensors out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from scmm.options import Options as BaseOptions


@dataclass(frozen=True)
class Batch:
    """B dialogues, padded at their ends to T turns."""

    features: dict[str, Tensor]
    """By modality, B × T × its width: standardised, and zero where absent."""
    present: dict[str, Tensor]
    """By modality, B × T: whether the utterance has it. False on padding."""
    valid: Tensor
    """B × T: False on padding."""
    speakers: Tensor
    """B × T: a dialogue's speakers, numbered from 0 in the order that they first speak."""
    speaker_count: int
    """More than any number in `speakers`, and known without waiting for the device."""

    def concatenated(self) -> Tensor:
        """B × T × the sum of the widths."""
        return torch.cat(list(self.features.values()), dim=-1)


@dataclass(frozen=True)
class Encoding:
    vectors: Tensor
    """B × T × the model's width: what the task heads classify."""
    details: dict[str, Tensor] = field(default_factory=dict)
    """Whatever `auxiliary_loss` needs. Those named `weight.*`, of shape B × T, appear in the report."""


class Model(nn.Module, ABC):
    """Encodes each utterance in its dialogue. The task heads and their loss are shared by all models."""

    Options: ClassVar[type[BaseOptions]] = BaseOptions
    width: int

    def __init__(self, options: Any, widths: dict[str, int]) -> None:
        """`widths` has the modalities in use, in the order text, audio, video. Set `self.width`."""
        super().__init__()
        self.options = options

    @abstractmethod
    def forward(self, batch: Batch) -> Encoding:
        """An utterance's vector must depend neither on padding nor on the other dialogues."""

    def auxiliary_loss(self, batch: Batch, encoding: Encoding, labels: Tensor) -> Tensor | float:
        """Added to the classification loss. `labels` is B × T: the first task's class, or -1."""
        return 0.0
