"""Extractors that learn from the corpus."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor


@dataclass(frozen=True)
class Examples:
    """The texts of one split, and for each task their class numbers, -1 where unlabelled."""

    texts: list[str]
    labels: dict[str, np.ndarray]
    classes: dict[str, tuple[str, ...]]


class FittedExtractor(Extractor):
    """A text extractor that first learns from the train split. Its options have `tasks` and `seed`."""

    def __init__(self, options: Any, device: str, folder: Path) -> None:
        """Load what `fit` saved in `folder`."""
        super().__init__(options, device)

    @classmethod
    @abstractmethod
    def fit(
        cls, options: Any, train: Examples, dev: Examples, folder: Path, device: str, report: Callable[[str], None]
    ) -> None:
        """Learn from `train`, select on `dev`, and save into `folder`. `report` shows a line of progress."""
