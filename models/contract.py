"""What the trainer asks of a model: tensors in, tensors out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from scmm.options import Options as BaseOptions

FIRST_NEW_ROW = 1_000_000_000  # past the end of any table, so that a look-up of new input in one fails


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
    steps: Mapping[str, Tensor] = field(default_factory=dict)
    """By modality that keeps steps, B × T × S × their width: in time order, standardised, and zero past their length.

    They are read from disk when they are first asked for, so a model that leaves them alone pays nothing.
    """
    lengths: dict[str, Tensor] = field(default_factory=dict)
    """For the same modalities, B × T: how many of the S steps the utterance has. 0 where it is absent."""
    labels: dict[str, Tensor] = field(default_factory=dict)
    """By task, and only for a loss: B × T classes or -1, B × T values or NaN, or B × T × labels of 0, 1 or NaN."""
    rows: Tensor = field(default_factory=lambda: torch.empty(0, 0, dtype=torch.int64))
    """B × T: the utterance's row in the workspace's table, or -1 on padding.

    The input of `predict`, `score` and online use is not in that table, and is numbered from 1,000,000,000.
    """
    # Raw input: B lists of T, for the modalities in `Model.reads`. The others' lists are empty.
    text: list[list[str]] = field(default_factory=list)
    """Empty where `present["text"]` is False."""
    waveforms: list[list[Tensor | None]] = field(default_factory=list)
    """Mono float32 samples within ±1, at `Model.sample_rate`. None where `present["audio"]` is False."""
    frames: list[list[Tensor | None]] = field(default_factory=list)
    """Frames × `Model.frame_size` × `Model.frame_size` × RGB, in uint8. None where `present["video"]` is False."""

    def concatenated(self) -> Tensor:
        """B × T × the sum of the widths."""
        if not self.features:
            return torch.zeros(*self.valid.shape, 0, device=self.valid.device)
        return torch.cat(list(self.features.values()), dim=-1)


class Widths(dict[str, int]):
    """By modality with an extractor, in the order text, audio, video: the width of `Batch.features`."""

    def __init__(self, pooled: Mapping[str, int], steps: Mapping[str, int] | None = None) -> None:
        super().__init__(pooled)
        self.classes: dict[str, tuple[str, ...]] = {}  # on their way to `Model.classes`
        self.steps = dict(steps or {})
        """By modality that keeps steps: the width of `Batch.steps`."""


@dataclass(frozen=True)
class Encoding:
    vectors: Tensor
    """B × T × the model's width: what the task heads classify."""
    details: dict[str, Tensor] = field(default_factory=dict)
    """Whatever `loss_terms` needs. Those named `weight.*`, of shape B × T, appear in the report."""


class Model(nn.Module, ABC):
    """Encodes each utterance in its dialogue. The task heads and their loss are shared by all models."""

    Options: ClassVar[type[BaseOptions]] = BaseOptions
    uses_context: ClassVar[bool] = True
    """False if an utterance's vector depends on no other utterance. `train.causal` then has nothing to hide."""
    reads: ClassVar[tuple[str, ...]] = ()
    """Of text, audio and video, those that it gets raw: as `Batch.text`, `Batch.waveforms` and `Batch.frames`."""
    sample_rate: ClassVar[int] = 16_000
    frame_size: ClassVar[int] = 224
    width: int
    classes: dict[str, tuple[str, ...]]
    """By task, in the order of their numbers in the labels. A continuous task has none."""
    epoch: int = 0
    """The epoch in training, from 1. A saved model has the one that was kept."""

    def __init__(self, options: Any, widths: dict[str, int]) -> None:
        """`widths` is a `Widths`. Set `self.width`."""
        super().__init__()
        self.options = options
        self.classes = dict(widths.classes) if isinstance(widths, Widths) else {}

    @abstractmethod
    def forward(self, batch: Batch) -> Encoding:
        """An utterance's vector must depend neither on padding nor on the other dialogues."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """As a PyTorch optimizer takes them. A weight that is in none has `train.learning_rate`."""
        return []

    def loss_terms(self, batch: Batch, encoding: Encoding, labels: Tensor) -> dict[str, Tensor]:
        """Added to the tasks' losses, and logged by name. `labels` is B × T: a class by the first task, or -1.

        For a continuous task that is the fifth of train's values that the label lies in, and for a multi-label one
        a number that equal sets of labels share. The labels themselves are in `batch.labels`.
        """
        term = self.auxiliary_loss(batch, encoding, labels)
        return {"auxiliary": term} if isinstance(term, Tensor) else {}

    def auxiliary_loss(self, batch: Batch, encoding: Encoding, labels: Tensor) -> Tensor | float:
        """The short way to add one term, which is logged as `auxiliary`."""
        return 0.0
