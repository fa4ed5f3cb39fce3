"""What the trainer asks of a user's own loss."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from scmm.options import Options as BaseOptions


class Loss(nn.Module, ABC):
    """One task's loss, in place of the built-in one. Any parameters that it has are trained with the model."""

    Options: ClassVar[type[BaseOptions]] = BaseOptions
    kinds: ClassVar[tuple[str, ...]] = ("class",)
    """Those of `class`, `multilabel` and `continuous` that it is for. Other tasks keep their built-in loss."""

    def __init__(self, options: Any, train_labels: Tensor) -> None:
        """`train_labels` has all of train's labelled rows, for a loss that needs the classes' frequencies."""
        super().__init__()
        self.options = options

    @abstractmethod
    def forward(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One number, or one for each of a batch's N labelled rows, which are averaged.

        For classes, N × classes logits and N class numbers. For multi-label, N × classes logits, and as many 0s and
        1s. For a continuous task, N predictions and N labels, in the label's unit.
        """
