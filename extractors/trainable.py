"""What the training loop asks of a network. The fitted extractors and the dialogue model each declare one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from scmm.errors import ScmmError
from scmm.extractors.fitted import Examples

Sample = tuple[Any, list[np.ndarray]]  # an encoder's input, and each task's labels of the rows that it gives vectors


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    section: str  # of params.yaml, for messages
    epochs: int
    select_by: str | tuple[str, ...]  # measures on dev, or "loss"
    select_from_epoch: int = 1
    patience: float = math.inf
    tie_margin: float = math.inf  # of two epochs with one dev score, the later wins if its loss is this much lower
    schedule: str = "constant"  # or the learning rate warms up, and then has a "linear" or "cosine" decay to zero
    warmup: float = 0.1  # the share of steps in which it rises
    clip_norm: float = 0
    averaging: float = 0  # the decay of the moving average of weights that is scored and kept
    mixed_precision: bool = False


class Trainable(ABC):
    module: Any  # an nn.Module, on its device
    optimizer: torch.optim.Optimizer
    settings: LoopSettings
    # Gives `module` as it was before training. Without it, the same weights must be frozen throughout.
    rebuild: Callable[[], nn.Module] | None = None

    @abstractmethod
    def batches(self, epoch: int, /) -> Sequence[Any]:
        """Epochs count from 1. All batches are held at once, so each names its rows and the loss gathers them."""

    @abstractmethod
    def loss_terms(self, batch: Any, /) -> dict[str, Tensor]:
        """Their sum is minimised, and each is logged."""

    @abstractmethod
    def dev_logits(self, module: Any) -> list[tuple[Any, np.ndarray, np.ndarray]]:
        """Each task, with its logits and its labels. `module` may be an averaged copy."""

    def parts(self, batch: Any, /) -> Sequence[tuple[Any, Mapping[str, float] | None]]:
        """Those whose gradients add up to the batch's, each with what its terms are multiplied by."""
        return [(batch, None)]

    def set_epoch(self, module: Any, epoch: int) -> None:
        """Before each epoch, for the module and its averaged copy, and at the end with the epoch that is kept."""


class EncoderTraining(Trainable):
    """An extractor's encoder under a linear head for each task. A batch is a list of samples."""

    dev_batches: list[list[Sample]]
    head_dropout = 0.0

    def add_heads(
        self, encoder: nn.Module, width: int, train: Examples, device: str, class_weighting: float = 0
    ) -> None:
        self.tasks, heads = train.tasks, nn.ModuleList(task.head(width) for task in train.tasks)
        for task, head, labels in zip(self.tasks, heads, train.labels, strict=True):
            if not len(known := labels[task.labelled(labels)]):
                raise ScmmError(
                    f"No train row that this extractor can read has a label for {task.name}, which it learns."
                )
            head.fit(label_tensor(known), class_weighting)  # type: ignore[operator]
        self.module, self.device = nn.ModuleDict({"encoder": encoder, "heads": heads}).to(device), device

    def task_losses(self, batch: list[Sample], scale: float) -> dict[str, Tensor]:
        """Each task's loss, summed over the rows."""
        tasks = zip(self.tasks, self.module.heads, self._logits(self.module, batch), _labels(batch), strict=True)
        return {
            task.name: head.losses(logits, label_tensor(labels).to(self.device))[0].sum() * (scale / head.mean_weight)
            for task, head, logits, labels in tasks
        }

    def dev_logits(self, module: Any) -> list[tuple[Any, np.ndarray, np.ndarray]]:
        by_task = zip(*(self._logits(module, batch) for batch in self.dev_batches), strict=True)
        labels = _labels([sample for batch in self.dev_batches for sample in batch])
        return list(zip(self.tasks, (torch.cat(parts).cpu().numpy() for parts in by_task), labels, strict=True))

    def _logits(self, module: Any, batch: list[Sample]) -> list[Tensor]:
        vectors = module.encoder([given for given, _ in batch])
        with torch.autocast(vectors.device.type, enabled=False):
            return [head(dropout(vectors, self.head_dropout, module.training)) for head in module.heads]

    @abstractmethod
    def save(self, folder: Path, dev_scores: list[float]) -> None:
        """Write what the extractor loads. `module` now has the best epoch's weights; there is a score an epoch."""


def label_tensor(labels: np.ndarray) -> Tensor:
    return torch.from_numpy(labels.astype(np.float32) if labels.dtype.kind == "f" else labels)


def _labels(samples: list[Sample]) -> list[np.ndarray]:
    return [np.concatenate(parts) for parts in zip(*(labels for _, labels in samples), strict=True)]


def row_samples(inputs: Iterable[Any], examples: Examples) -> list[Sample]:
    """For an encoder that reads each row alone."""
    return [(given, [labels[row : row + 1] for labels in examples.labels]) for row, given in enumerate(inputs)]


def labelled_samples(samples: Iterable[Sample], examples: Examples, what: str) -> list[Sample]:
    """Those with any label. `what` names their input, for the error."""
    kept = [
        (given, by_task)
        for given, by_task in samples
        if any(task.labelled(some).any() for task, some in zip(examples.tasks, by_task, strict=True))
    ]
    if not kept:
        raise ScmmError(f"Fine-tuning needs rows with both {what} and a label, in train and in dev.")
    return kept


def in_batches(samples: list[Sample], size: int) -> list[list[Sample]]:
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def seed_epoch(seed: int, epoch: int) -> np.random.Generator:
    """Seeds torch, and gives a generator for shuffling."""
    random = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(random.integers(2**63)))
    return random
