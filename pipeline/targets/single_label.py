"""One class a row. A label is its class's number, or -1."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scmm.pipeline.targets.calibration import best_temperature
from scmm.pipeline.targets.charts import Chart, Colouring, Groups, confusion_of
from scmm.pipeline.targets.class_names import renaming_of, settle_classes
from scmm.pipeline.targets.measures import class_scores, macro, weighted_f1
from scmm.pipeline.targets.packed_cells import answer_text
from scmm.pipeline.targets.task import Cell, Task

if TYPE_CHECKING:
    from scmm.models.task_heads import TaskHead


class SingleLabel(Task):
    kind = "class"
    selectable = ("weighted_f1", "macro_f1", "accuracy")
    baseline_name = "the majority class"

    @classmethod
    def settle(
        cls, name: str, cells: Sequence[Cell], declared: tuple[str, ...] | None, relabel: Mapping[str, str | None]
    ) -> tuple[Self, list[str | None]]:
        classes, settled = settle_classes(name, cells, [[cell.text] for cell in cells], declared, relabel)
        return cls(name, classes), [some[0] if some else None for some in settled]

    def classes_in(self, label: str | None) -> list[str]:
        return [label] if label else []

    def renamed(self, cell: str, renamings: Mapping[str, str]) -> str:
        label = answer_text(cell, self.kind) or cell
        if (ours := renaming_of(label, renamings, self.classes)) in (*self.classes, ""):
            return ours
        tied = [renaming_of(name, renamings, self.classes) for name in label.split(":")]
        return ":".join(tied) if set(tied) <= set(self.classes) else cell

    def encode(self, cells: Iterable[str | None]) -> np.ndarray:
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers.get(cell, -1) for cell in cells], np.int64)

    def labelled(self, labels: np.ndarray) -> np.ndarray:
        return labels >= 0

    def describe(self, labels: np.ndarray) -> dict[str, str]:
        counts = np.bincount(labels, minlength=len(self.classes))
        return {name: f"{count:,}" for name, count in zip(self.classes, counts, strict=True)}

    def flaw(self, labels: np.ndarray) -> str | None:
        return f'has the one class "{self.classes[0]}"' if len(self.classes) < 2 else None

    def head(self, width: int) -> "TaskHead":
        from scmm.models.task_heads import ClassHead

        return ClassHead(width, len(self.classes))

    def groups(self, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        return labels

    def dev_losses(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(logits, 1, np.float64) - logits[np.arange(len(labels)), labels]

    def temperature(self, logits: np.ndarray, labels: np.ndarray) -> float:
        logits = logits.astype(np.float64)
        right, mean = logits[np.arange(len(labels)), labels], logits.mean(1)

        def cross_entropy(temperature: float, smoothing: float) -> float:
            expected = (1 - smoothing) * right + smoothing * mean
            return (np.logaddexp.reduce(logits / temperature, axis=1) - expected / temperature).mean()

        return best_temperature(len(labels), cross_entropy)

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def _lowered(self, thresholds: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return self.outputs(-shifts[None])[0]

    def decide(self, outputs: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """The likeliest class, or under class weights the one that is the most times above its threshold."""
        return (outputs / thresholds if thresholds.size else outputs).argmax(1)

    def value(self, predicted: Any) -> str:
        return self.classes[predicted]

    def text(self, predicted: Any) -> str:
        return self.classes[predicted]

    def forecasts(self, outputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest class's, whichever is predicted (Guo et al. 2017)."""
        return outputs.max(1, keepdims=True), (outputs.argmax(1) == labels)[:, None]

    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> Any:
        """Each class's hits, then its support, then how often it was predicted."""
        from scipy.sparse import csr_array

        count, rows = len(self.classes), np.tile(np.arange(len(labels)), 3)
        columns = np.concatenate([labels, count + labels, 2 * count + predicted])
        ones = np.concatenate([labels == predicted, np.ones(2 * len(labels))])
        return csr_array((ones, (rows, columns)), shape=(len(labels), 3 * count))

    def class_scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        return class_scores(*np.split(totals, 3, axis=-1))

    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        (hits, support, _), by_class = np.split(totals, 3, axis=-1), self.class_scores(totals)
        return {
            "weighted_f1": weighted_f1(by_class),
            "macro_f1": macro(by_class, "f1"),
            "accuracy": hits.sum(-1) / np.maximum(support.sum(-1), 1),
            "macro_precision": macro(by_class, "precision"),
            "macro_recall": macro(by_class, "recall"),
        }

    def baseline(self, train: np.ndarray) -> Any:
        return np.bincount(train).argmax()

    def confusions(self, labels: np.ndarray, predicted: np.ndarray) -> list[tuple[str, str]]:
        return [(self.classes[label], self.classes[answer]) for label, answer in zip(labels, predicted, strict=True)]

    def charts(self, labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> list[Chart]:
        return [confusion_of(([pair] for pair in self.confusions(labels, predicted)), classes)]

    def colouring(self, labels: np.ndarray) -> Colouring:
        return Groups(self.classes, labels)

    def errors(self, labels: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, str]:
        return labels != predicted, "another class than the label"
