"""What the training loop asks of a network. The fitted extractors and the dialogue model each declare one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

Sample = tuple[Any, np.ndarray]  # an encoder's input, with the labels of the rows that it gives vectors: rows × tasks


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    section: str  # of params.yaml, for messages
    epochs: int
    select_by: str  # a measure on dev, or "loss"
    patience: float = math.inf
    tie_margin: float = math.inf  # of two epochs with one dev score, the later wins if its loss is this much lower
    warmup: float = 0  # the share of steps in which the learning rate rises, to then fall to zero; 0: a constant rate
    clip_norm: float = 0
    averaging: float = 0  # the decay of the moving average of weights that is scored and kept
    mixed_precision: bool = False


class Trainable(ABC):
    module: Any  # an nn.Module, on its device
    optimizer: torch.optim.Optimizer
    settings: LoopSettings

    @abstractmethod
    def batches(self, epoch: int, /) -> Sequence[Any]:
        """Epochs count from 1. All batches are held at once, so each names its rows and `loss` gathers them."""

    @abstractmethod
    def loss(self, batch: Any, /) -> Tensor: ...

    @abstractmethod
    def dev_logits(self, module: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each task, the logits (rows × classes) and labels (-1 for none). `module` may be an averaged copy."""


class EncoderTraining(Trainable):
    """An extractor's encoder under a linear head for each task. A batch is a list of samples."""

    dev_batches: list[list[Sample]]
    head_dropout = 0.0

    def add_heads(self, encoder: nn.Module, width: int, classes: dict[str, tuple[str, ...]], device: str) -> None:
        heads = nn.ModuleList(nn.Linear(width, len(names)) for names in classes.values())
        self.module, self.device = nn.ModuleDict({"encoder": encoder, "heads": heads}).to(device), device
        self.class_weights: list[Tensor | None] = [None] * len(heads)

    def task_losses(self, batch: list[Sample]) -> Tensor:
        """Each task's cross-entropy, summed over the rows."""
        labels = torch.from_numpy(np.concatenate([some for _, some in batch]).T.copy()).to(self.device)
        tasks = zip(self._logits(self.module, batch), labels, self.class_weights, strict=True)
        return torch.stack([cross_entropy(*task, ignore_index=-1, reduction="none").sum() for task in tasks])

    def dev_logits(self, module: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        by_task = zip(*(self._logits(module, batch) for batch in self.dev_batches), strict=True)
        labels = np.concatenate([some for batch in self.dev_batches for _, some in batch]).T
        return [(torch.cat(parts).cpu().numpy(), some) for parts, some in zip(by_task, labels, strict=True)]

    def _logits(self, module: Any, batch: list[Sample]) -> list[Tensor]:
        vectors = module.encoder([given for given, _ in batch])
        with torch.autocast(vectors.device.type, enabled=False):
            return [head(dropout(vectors, self.head_dropout, module.training)) for head in module.heads]

    @abstractmethod
    def save(self, folder: Path, dev_scores: list[float]) -> None:
        """Write what the extractor loads. `module` now has the best epoch's weights; there is a score an epoch."""


def in_batches(samples: list[Sample], size: int) -> list[list[Sample]]:
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def seed_epoch(seed: int, epoch: int) -> np.random.Generator:
    """Seeds torch, and gives a generator for shuffling."""
    random = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(random.integers(2**63)))
    return random
