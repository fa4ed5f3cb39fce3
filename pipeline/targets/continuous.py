"""A number a row, or NaN."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.formats.values import parse_number, plain
from scmm.pipeline.targets.charts import Agreement, Chart, Colouring, Histogram, seeded_sample
from scmm.pipeline.targets.class_names import class_name
from scmm.pipeline.targets.task import Cell, Task

if TYPE_CHECKING:
    from scmm.models.task_heads import TaskHead

_GROUPS = 5
_LARGEST = 1e15  # its square must fit in float32
_COMMA_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def _spelt(name: str) -> str:
    """One spelling for -99, -99.0 and -99,00."""
    return name if (number := parse_number(name)) is None else repr(number)


def _may_group_thousands(texts: Sequence[str]) -> bool:
    """Whether the other cells leave it open that 1,234 is over a thousand."""
    if any("." in text for text in texts):
        return True
    has_decimal_comma = any("," in text and not _COMMA_OR_THOUSANDS.fullmatch(text) for text in texts)
    return not has_decimal_comma and any(re.fullmatch(r"[+-]?\d{3}", text) for text in texts)


class Continuous(Task):
    kind = "continuous"
    selectable = ("pearson", "ccc", "mae")
    baseline_name = "train's mean"
    charts_note = "On the dashed line, a prediction is exact."

    @classmethod
    def settle(
        cls, name: str, cells: Sequence[Cell], declared: tuple[str, ...] | None, relabel: Mapping[str, str | None]
    ) -> tuple[Self, list[str | None]]:
        if declared and not relabel and any(parse_number(one) is None for one in declared):
            raise ScmmError(
                f"{name} is continuous in corpus.targets, but has the classes {', '.join(declared)}. "
                "Give each its number in corpus.relabel, or take it out of corpus.targets."
            )
        renamings = {_spelt(theirs): ours for theirs, ours in relabel.items()}
        written = [_spelt(class_name(cell.text, tuple(relabel))) for cell in cells]
        known = {*written, *map(_spelt, declared or ())}
        for theirs in (theirs for theirs in relabel if _spelt(theirs) not in known):
            raise ScmmError(f'params.yaml, corpus.relabel.{name}: no row has "{theirs}". Mend it, or take it out.')
        texts = [renamings.get(one, one) for one in written]
        may_group_thousands = _may_group_thousands([plain(cell.text) for cell in cells])
        values: list[str | None] = []
        for cell, text in zip(cells, texts, strict=True):
            value = parse_number(text) if text else None
            if text and (value is None or abs(value) > _LARGEST):
                raise ScmmError(
                    f'{cell.origin}: {name} is "{cell.text}", but a continuous task needs a number within '
                    f"±{_LARGEST:g}. Leave the cell empty if it has none."
                )
            if may_group_thousands and _COMMA_OR_THOUSANDS.fullmatch(plain(cell.text)):
                raise ScmmError(
                    f'{cell.origin}: {name} is "{cell.text}", where other rows have a decimal point or are '
                    "in the hundreds. Write it without the comma."
                )
            values.append(None if value is None else repr(value))
        return cls(name), values

    def renamed(self, cell: str, renamings: Mapping[str, str]) -> str:
        """A word can be given a number. A number can only be dropped, since `2=1` may be meant for another task."""
        for theirs, ours in renamings.items():
            is_allowed = not ours or (parse_number(theirs) is None and parse_number(ours) is not None)
            if is_allowed and _spelt(theirs) == _spelt(normal_name(cell)):
                return ours
        return cell

    def encode(self, cells: Iterable[str | None]) -> np.ndarray:
        return np.array([float(cell or "nan") for cell in cells])

    def describe(self, labels: np.ndarray) -> dict[str, str]:
        summaries: dict[str, Any] = {"lowest": np.min, "mean": np.mean, "highest": np.max, "deviation": np.std}
        return {name: f"{summary(labels):.4g}" if len(labels) else "" for name, summary in summaries.items()}

    def flaw(self, labels: np.ndarray) -> str | None:
        return None if np.ptp(labels) else f"is {labels[0]:g} in every train row"

    def head(self, width: int) -> "TaskHead":
        from scmm.models.task_heads import ContinuousHead

        return ContinuousHead(width)

    def groups(self, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Rows in the same fifth of train's values. Equal values stay together, in the fifth of their middle rank."""
        ranked = np.sort(train)
        ranks = (np.searchsorted(ranked, labels, "left") + np.searchsorted(ranked, labels, "right")) / 2
        return np.where(np.isnan(labels), -1, np.minimum(_GROUPS * ranks // len(ranked), _GROUPS - 1)).astype(np.int64)

    def dev_losses(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (logits[:, 0] - labels) ** 2 / (labels.var() or 1)

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def decide(self, outputs: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        return outputs[:, 0].astype(np.float64)

    def value(self, predicted: Any) -> float:
        return float(predicted)

    def text(self, predicted: Any) -> str:
        return f"{predicted:.9g}"

    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> Any:
        origin = labels[0] if len(labels) else 0  # no measure depends on it, and it keeps the sums of squares exact
        x, y = labels - origin, predicted - origin
        return np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y, abs(x - y), (x - y) ** 2])

    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """A correlation with a constant is 0."""
        x, y, xx, yy, xy, error, squared_error = np.moveaxis(totals[..., 1:8] / np.maximum(totals[..., :1], 1), -1, 0)
        x_variance, y_variance = xx - x * x, yy - y * y
        vary = (x_variance > 1e-11 * xx) & (y_variance > 1e-11 * yy)
        covariance = np.where(vary, xy - x * y, 0)
        return {
            "mae": error,
            "pearson": (covariance / np.sqrt(np.where(vary, x_variance * y_variance, 1))).clip(-1, 1),
            "ccc": 2 * covariance / np.where(vary, x_variance + y_variance + (x - y) ** 2, 1),  # Lin 1989
            "rmse": np.sqrt(squared_error),
        }

    def baseline(self, train: np.ndarray) -> Any:
        return train.mean()

    def confusions(self, labels: np.ndarray, predicted: np.ndarray) -> list[tuple[str, str]]:
        """In five equal parts of the labels' range."""
        edges = np.linspace(labels.min(), labels.max(), _GROUPS + 1)
        names = [f"{part + 1}: {edges[part]:.4g} to {edges[part + 1]:.4g}" for part in range(_GROUPS)]
        return [(names[one], names[other]) for one, other in np.digitize([labels, predicted], edges[1:-1]).T]

    def charts(self, labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> list[Chart]:
        rows, reach = seeded_sample(len(labels)), abs(predicted - labels).max() or 1
        counts, edges = np.histogram(predicted - labels, min(41, int(len(labels) ** 0.5) + 4) | 1, (-reach, reach))
        return [
            Agreement("Predictions against labels", "Label", "Prediction", labels[rows], predicted[rows]),
            Histogram("Errors", "Prediction − label", "Answers", edges, counts),
        ]

    def colouring(self, labels: np.ndarray) -> Colouring:
        return labels

    def errors(self, labels: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, str]:
        limit = labels.std()
        return abs(predicted - labels) > limit, f"a miss by more than {limit:.3g}, the labels' standard deviation"
