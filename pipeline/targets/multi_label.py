"""Any number of classes a row. A label is a 0 or a 1 for each class, or NaN for each."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.formats.values import is_blank, plain
from scmm.pipeline.targets.calibration import best_temperature
from scmm.pipeline.targets.charts import Chart, Colouring, Groups, confusion_of
from scmm.pipeline.targets.class_names import BOTH, SEPARATOR, bare_name, class_name, renaming_of, settle_classes
from scmm.pipeline.targets.measures import class_scores, macro, weighted_f1
from scmm.pipeline.targets.packed_cells import answer_text
from scmm.pipeline.targets.task import Cell, Task
from scmm.pipeline.targets.wording import worded

if TYPE_CHECKING:
    from scmm.models.task_heads import TaskHead

_NONE = "none"  # the set without any class; an empty cell is unlabelled
_BRACKETED = re.compile(r"[\[({](.*)[\])}]", re.DOTALL)
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_NUMBERS = re.compile(r"[\d.\s-]+")
_NUMPY_NUMBER = re.compile(r"np\.\w+\(([\d.-]+)\)")
_FLAG = re.compile(r"[01](?:\.0*)?|true|false")


def split_cell(text: str) -> list[str]:
    """Also as Python, JSON and NumPy write a list, which is what pandas saves."""
    if bracketed := _BRACKETED.fullmatch(text := text.strip()):
        inner = _NUMPY_NUMBER.sub(r"\1", bracketed[1])
        unquoted = inner.split() if _NUMBERS.fullmatch(inner) else [inner]
        text = ";".join(map(_unquoted, _QUOTED.finditer(inner))) or ";".join(unquoted)
    names = map(str.strip, SEPARATOR.split(text))
    return [name for name in names if bare_name(plain(name)) != _NONE and plain(name) not in ("", "set()")]


def _unquoted(quoted: re.Match[str]) -> str:
    with suppress(ValueError):  # JSON writes é as \u00e9
        return json.loads(quoted[0]).encode().decode()
    return quoted[2]


def _refuse_flags(task: str, cells: Sequence[Cell], written: Sequence[list[str]]) -> None:
    """`[0, 1, 0]` in every row would be read as the two classes 0 and 1."""
    given = [(cell, names) for cell, names in zip(cells, written, strict=True) if not is_blank(cell.text)]
    counts = {len(names) for _, names in given}
    if len(counts) == 1 and max(counts) > 1 and all(_FLAG.fullmatch(plain(one)) for _, some in given for one in some):
        raise ScmmError(
            f'{given[0][0].origin}: {task} is "{given[0][0].text[:60]}", which is a yes or no for each class. '
            'Write the names of those that apply, as in "joy; fear", or none.'
        )


class MultiLabel(Task):
    kind = "multilabel"
    selectable = ("micro_f1", "macro_f1")
    baseline_name = "the commonest labels"
    charts_note = "A label that was found is on the diagonal. A missed one pairs with each wrong one, or with none."

    @classmethod
    def settle(
        cls, name: str, cells: Sequence[Cell], declared: tuple[str, ...] | None, relabel: Mapping[str, str | None]
    ) -> tuple[Self, list[str | None]]:
        if declared:
            declared = tuple(one for one in declared if normal_name(one) != _NONE)
        relabel = {theirs: None if ours == _NONE else ours for theirs, ours in relabel.items()}
        for one in (one for one in (*(declared or ()), *relabel.values()) if one and SEPARATOR.search(one)):
            raise ScmmError(f'{name} is multi-label, so its class "{one}" cannot have a comma, a semicolon or a bar.')
        written = [split_cell(cell.text) for cell in cells]
        _refuse_flags(name, cells, written)
        classes, settled = settle_classes(name, cells, written, declared, relabel, BOTH)
        places = {one: place for place, one in enumerate(classes)}
        spelt = ("; ".join(sorted(set(some), key=places.__getitem__)) or _NONE for some in settled)
        are_labelled = (class_name(bare_name(cell.text), declared or ()) for cell in cells)
        return cls(name, classes), [text if known else None for known, text in zip(are_labelled, spelt, strict=True)]

    def classes_in(self, label: str | None) -> list[str]:
        return label.split("; ") if label and label != _NONE else []

    def renamed(self, cell: str, renamings: Mapping[str, str]) -> str:
        if (label := answer_text(cell, self.kind)) is None:
            return cell
        known = {theirs: ours for theirs, ours in renamings.items() if ours in (*self.classes, "", _NONE)}
        names = filter(None, (renaming_of(name, known, self.classes) for name in split_cell(label)))
        return cell if is_blank(cell) else "; ".join(names) or _NONE

    def encode(self, cells: Iterable[str | None]) -> np.ndarray:
        cells, places = list(cells), {name: place for place, name in enumerate(self.classes)}
        labels = np.zeros((len(cells), len(places)), np.float32)
        for row, cell in zip(labels, cells, strict=True):
            if not cell:
                row[:] = np.nan
            else:
                row[[places[name] for name in self.classes_in(cell)]] = 1
        return labels

    def describe(self, labels: np.ndarray) -> dict[str, str]:
        counts = dict(zip(self.classes, labels.sum(0), strict=True))
        counts |= {"(none)": (labels.sum(1) == 0).sum(), "(several)": (labels.sum(1) > 1).sum()}
        return {name: f"{count:,.0f}" for name, count in counts.items()}

    def flaw(self, labels: np.ndarray) -> str | None:
        return None if (labels != labels[0]).any() else "has the same labels in every train row"

    def head(self, width: int) -> "TaskHead":
        from scmm.models.task_heads import MultiLabelHead

        return MultiLabelHead(width, len(self.classes))

    def groups(self, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Rows with the very same set of labels."""
        numbers = {row.tobytes(): number for number, row in enumerate(np.unique(train, axis=0))}
        return np.array([numbers.get(row.tobytes(), -1) for row in labels])

    def dev_losses(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (np.logaddexp(0, logits, dtype=np.float64) - logits * labels).mean(1)

    def temperature(self, logits: np.ndarray, labels: np.ndarray) -> float:
        def cross_entropy(temperature: float, smoothing: float) -> float:
            return self.dev_losses(logits / temperature, labels + smoothing * (0.5 - labels)).mean()

        return best_temperature(len(labels), cross_entropy)

    def thresholds(self, outputs: np.ndarray, labels: np.ndarray, measure: str) -> np.ndarray:
        """Those with the best `measure`. For micro F1 that is one for all classes, and for macro F1 one each."""
        thresholds = np.full(len(self.classes), _best_threshold(outputs.ravel(), labels.ravel()), np.float32)
        for place in np.flatnonzero(labels.any(0)) if measure == "macro_f1" else ():
            thresholds[place] = _best_threshold(outputs[:, place], labels[:, place])
        return thresholds

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits))

    def _lowered(self, thresholds: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return thresholds / (thresholds + (1 - thresholds) * np.exp(shifts))

    def decide(self, outputs: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        return (outputs > thresholds).astype(np.float32)

    def value(self, predicted: Any) -> tuple[str, ...]:
        return tuple(self.classes[place] for place in np.flatnonzero(predicted))

    def text(self, predicted: Any) -> str:
        return "; ".join(self.value(predicted)) or _NONE

    def forecasts(self, outputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return outputs, labels > 0

    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> Any:
        """Each class's hits, its support and how often it was predicted; then whether all is right, and 1."""
        from scipy.sparse import csr_array, hstack

        whole = np.column_stack([(labels == predicted).all(1), np.ones(len(labels))])
        return hstack([csr_array(part) for part in (labels * predicted, labels, predicted, whole)], "csr")

    def class_scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        return class_scores(*np.split(totals[..., :-2], 3, axis=-1))

    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """As in scikit-learn, accuracy asks for a row's whole set."""
        by_class = self.class_scores(totals)
        micro = class_scores(*(counts.sum(-1) for counts in np.split(totals[..., :-2], 3, axis=-1)))
        return {
            "micro_f1": micro["f1"],
            "macro_f1": macro(by_class, "f1"),
            "weighted_f1": weighted_f1(by_class),
            "accuracy": totals[..., -2] / np.maximum(totals[..., -1], 1),
            "micro_precision": micro["precision"],
            "micro_recall": micro["recall"],
        }

    def baseline(self, train: np.ndarray) -> Any:
        """As many of the commonest as give train's best micro F1."""
        shares = train.mean(0)
        return (shares > _best_threshold(np.broadcast_to(shares, train.shape).ravel(), train.ravel())).astype(
            np.float32
        )

    def confusions(self, labels: np.ndarray, predicted: np.ndarray) -> list[tuple[str, str]]:
        """A label that was found pairs with itself. Each missed one pairs with each wrong one, or else with none."""
        pairs = []
        for label, answer in zip(labels > 0, predicted > 0, strict=True):
            missed, wrong = self.value(label & ~answer), self.value(answer & ~label)
            pairs += [(name, name) for name in self.value(label & answer)]
            if missed or wrong or not label.any():
                pairs += [(one, other) for one in missed or [_NONE] for other in wrong or [_NONE]]
        return pairs

    def charts(self, labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> list[Chart]:
        return [confusion_of(map(self.confusions, labels[:, None], predicted[:, None]), [*classes, _NONE])]

    def colouring(self, labels: np.ndarray) -> Colouring:
        """By the whole set of labels."""
        known, numbers = self.labelled(labels), np.full(len(labels), -1)
        sets, numbers[known] = np.unique(labels[known], axis=0, return_inverse=True)
        return Groups([worded(self.value(one)) for one in sets], numbers)

    def errors(self, labels: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, str]:
        return (labels != predicted).any(1), "a set with a missing or an extra class"


def _best_threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Midway between the two probabilities at which F1 peaks."""
    if not labels.any():
        return 0.5
    order = np.argsort(-probabilities, kind="stable")
    ranked, hits = np.append(probabilities[order], np.float32(0)), np.cumsum(labels[order], dtype=np.float64)
    f1 = class_scores(hits, hits[-1], np.arange(1, len(hits) + 1))["f1"]
    last = np.where(ranked[:-1] > ranked[1:], f1, 0).argmax()  # equal probabilities cannot be told apart
    return float(min((ranked[last] + ranked[last + 1]) / 2, np.nextafter(ranked[last], np.float32(0))))
