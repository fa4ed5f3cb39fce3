"""What the training loop asks of a network. The fitted extractors and the dialogue model each declare one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch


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
    def loss(self, batch: Any, /) -> torch.Tensor: ...

    @abstractmethod
    def dev_logits(self, module: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each task, the logits (rows × classes) and labels (-1 for none). `module` may be an averaged copy."""


class ExtractorTraining(Trainable):
    @abstractmethod
    def save(self, folder: Path, dev_scores: list[float]) -> None:
        """Write what the extractor loads. `module` now has the best epoch's weights; there is a score an epoch."""


def seed_epoch(seed: int, epoch: int) -> np.random.Generator:
    """Seeds torch, and gives a generator for shuffling."""
    random = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(random.integers(2**63)))
    return random
