"""What a kind of target brings: how its labels are read, learned, scored and written. No other code asks for the kind.

Three arrays recur, each with a row an utterance. `labels` are the true values, in the kind's own form. `outputs` are
rows × `width`: probabilities, or values in the label's unit. `predicted` is what they decide, in the form of `labels`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from scmm.pipeline.targets.charts import Chart, Colouring

if TYPE_CHECKING:
    from scmm.models.task_heads import TaskHead

NO_THRESHOLDS = np.zeros(0, np.float32)


class Cell(NamedTuple):
    """A label as the corpus has it."""

    text: str
    origin: str
    may_train: bool


@dataclass(frozen=True)
class Task(ABC):
    name: str
    classes: tuple[str, ...] = ()

    kind: ClassVar[str]
    selectable: ClassVar[tuple[str, ...]]
    """The measures that can pick an epoch. The first is the default."""
    baseline_name: ClassVar[str]
    charts_note: ClassVar[str] = ""
    """How to read its charts."""

    # Reading

    @classmethod
    @abstractmethod
    def settle(
        cls, name: str, cells: Sequence[Cell], declared: tuple[str, ...] | None, relabel: Mapping[str, str | None]
    ) -> tuple[Self, list[str | None]]:
        """The task, and each cell as the manifest spells it; None where it is unlabelled."""

    def classes_in(self, label: str | None) -> list[str]:
        """Of a cell as the manifest spells it."""
        return []

    @abstractmethod
    def renamed(self, cell: str, renamings: Mapping[str, str]) -> str:
        """Another corpus's cell in this task's terms. A renaming to "" drops the name."""

    @abstractmethod
    def encode(self, cells: Iterable[str | None]) -> np.ndarray:
        """From the manifest's spelling to `labels`."""

    def labelled(self, labels: np.ndarray) -> np.ndarray:
        return ~np.isnan(labels).any(tuple(range(1, labels.ndim)))

    @abstractmethod
    def describe(self, labels: np.ndarray) -> dict[str, str]:
        """The lines that `prepare` prints of one split's labelled rows."""

    def flaw(self, labels: np.ndarray) -> str | None:
        """Why there is nothing to learn from these labelled rows."""
        return None

    # Learning

    @property
    def width(self) -> int:
        return len(self.classes) or 1

    @abstractmethod
    def head(self, width: int) -> "TaskHead": ...

    @abstractmethod
    def groups(self, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        """A class for each row, or -1, for what needs classes: the contrastive loss. `train` is labelled rows'."""

    @abstractmethod
    def dev_losses(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each labelled row, the kind's plain loss, whichever loss trains."""

    def selection_measure(self, select_by: str | Sequence[str]) -> str:
        asked = [select_by] if isinstance(select_by, str) else select_by
        asked = sorted(asked, key="macro_f1".__eq__)  # two kinds have it, so it is for the one with no other named
        return next((measure for measure in asked if measure in self.selectable), self.selectable[0])

    def temperature(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """From dev's labelled rows."""
        return 1

    def thresholds(self, outputs: np.ndarray, labels: np.ndarray, measure: str) -> np.ndarray:
        """From dev's labelled rows."""
        return NO_THRESHOLDS

    # Answering

    @abstractmethod
    def outputs(self, logits: np.ndarray) -> np.ndarray: ...

    def calibrated(
        self, logits: np.ndarray, temperature: float, thresholds: np.ndarray, class_weights: Sequence[float] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """A network's outputs, and the thresholds that decide them.

        A class's weight in the loss multiplies its odds. That is taken out of the probabilities and put into the
        thresholds, so the prediction stays the weighted one, and need not be the likeliest.
        """
        if not class_weights:
            return self.outputs(logits / temperature), thresholds
        shifts = np.log(class_weights)
        return self.outputs((logits - shifts) / temperature), self._lowered(thresholds, shifts / temperature)

    def _lowered(self, thresholds: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Those that decide as before, once each class's logit has lost its shift."""
        return thresholds

    @abstractmethod
    def decide(self, outputs: np.ndarray, thresholds: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def value(self, predicted: Any) -> Any:
        """One row's, for Python and JSON."""

    @abstractmethod
    def text(self, predicted: Any) -> str:
        """One row's, as the manifest spells a label."""

    def probabilities(self, outputs: np.ndarray) -> dict[str, float]:
        """One row's, by class."""
        return dict(zip(self.classes, outputs.tolist(), strict=False))

    # Scoring

    def forecasts(self, outputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a kind with classes: the probabilities to judge, and whether each came true. Both are rows × K."""
        raise NotImplementedError

    @property
    def shown(self) -> tuple[str, ...]:
        """The measures that a short table has."""
        return self.selectable

    @abstractmethod
    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> Any:
        """Labelled rows × S, dense or sparse. Its sum over any rows gives their scores, so resampling is a product."""

    @abstractmethod
    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """From ... × S to ... for every measure."""

    def class_scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """From ... × S to ... × classes for precision, recall, F1 and support."""
        return {}

    def totals(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        known = self.labelled(labels)
        return np.asarray(self.statistics(labels[known], predicted[known]).sum(0), np.float64)

    @abstractmethod
    def baseline(self, train: np.ndarray) -> Any:
        """The one answer for every row that a model must beat, from labelled rows."""

    @abstractmethod
    def confusions(self, labels: np.ndarray, predicted: np.ndarray) -> list[tuple[str, str]]:
        """Labelled rows as the (label, prediction) pairs of a confusion matrix."""

    # Showing

    @abstractmethod
    def charts(self, labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> list[Chart]:
        """Of all seeds' labelled rows. There is room for these classes alone."""

    @abstractmethod
    def colouring(self, labels: np.ndarray) -> Colouring:
        """For a point a row."""

    @abstractmethod
    def errors(self, labels: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, str]:
        """Which labelled rows count as wrong, and words that complete "An error is"."""
