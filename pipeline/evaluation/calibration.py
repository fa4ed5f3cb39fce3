"""Whether probabilities come true as often as they say: the expected calibration error, and its diagram's data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.metrics import resampled_scores
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.evaluation.resampling import Resampled
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.targets.task import Task

_EDGES = np.arange(16) / 15  # as in Guo et al. 2017, where an edge is in the bin below it
_MEAN_GAP, _CLEAR_GAP = np.sqrt(2 / np.pi), 3  # in standard deviations


class Bin(NamedTuple):
    start: float
    end: float
    size: float  # how many probabilities one seed has in it
    confidence: float  # the mean probability
    accuracy: float  # the share that came true


@dataclass(frozen=True)
class Calibration:
    """Of one task on one split. The error is a mean over seeds and folds, and the bins pool them."""

    split: str
    task: Task
    error: Resampled
    bins: list[Bin]  # those with any probability in them


@dataclass(frozen=True)
class _CalibrationError:
    task: Task

    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """For each bin: how many of a row's probabilities it has, then their sum, then how many came true."""
        probabilities, came_true = self.task.forecasts(predicted, labels)
        count = len(_EDGES) - 1
        cells = np.digitize(probabilities, _EDGES[1:-1], right=True) + count * np.arange(len(labels))[:, None]
        summed = (None, probabilities.ravel(), came_true.ravel())
        return np.hstack([np.bincount(cells.ravel(), one, count * len(labels)).reshape(-1, count) for one in summed])

    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        counts, expected, true = np.split(totals, 3, axis=-1)
        return {"ece": abs(true - expected).sum(-1) / np.maximum(counts.sum(-1), 1)}

    def class_scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        return {}


def calibrations(predictions: Sequence[Predictions], manifest: Manifest) -> list[Calibration]:
    """For each split and task that has labels and probabilities."""
    grouped: dict[tuple[str, Task], list[Predictions]] = {}
    for some in predictions:
        if some.task.classes and some.outputs.size and some.labelled.any():
            grouped.setdefault((some.split, some.task), []).append(replace(some, given=some.outputs))
    return [_calibration(split, task, networks, manifest) for (split, task), networks in grouped.items()]


def _calibration(split: str, task: Task, networks: list[Predictions], manifest: Manifest) -> Calibration:
    measures, seeds = _CalibrationError(task), len({some.seed for some in networks})
    totals = np.array([measures.statistics(*pooled([some])).sum(0).reshape(3, -1) for some in networks])
    bins = [
        Bin(start, end, count / seeds, expected / count, true / count)
        for start, end, count, expected, true in np.vstack([_EDGES[:-1], _EDGES[1:], totals.sum(0)]).T.tolist()
        if count
    ]
    error, bias = resampled_scores(measures, networks, manifest)["ece"], np.mean([_bias(*own) for own in totals])
    return Calibration(split, task, replace(error, bias=float(bias)), bins)


def _bias(counts: np.ndarray, expected: np.ndarray, true: np.ndarray) -> float:
    """Chance gives even a calibrated bin a gap, which counts whatever its sign. A clear gap gains nothing by it."""
    deviations = np.sqrt(expected * (1 - expected / np.maximum(counts, 1)).clip(0))
    return _MEAN_GAP * deviations[abs(true - expected) < _CLEAR_GAP * deviations].sum() / counts.sum()


def write_calibration(folder: Path, found: Sequence[Calibration], marks: dict[str, int] | None = None) -> None:
    """`marks` are those of the scores."""

    def write(name: str, columns: Sequence[str], lines: Iterable[tuple[Calibration, Sequence[object]]]) -> None:
        marked = ([one.split, one.task.name, *cells, *(marks or {}).values()] for one, cells in lines)
        write_csv(folder / name, ("split", "task", *columns, *(marks or {})), marked)

    errors = ((one, ["ece", one.error.score, *(one.error.interval or ("", ""))]) for one in found)
    write("calibration.csv", ("measure", "score", "low", "high"), errors)
    bins = ((one, [round(value, 6) for value in own]) for one in found for own in one.bins)
    write("reliability.csv", ("from", "to", "count", "confidence", "accuracy"), bins)
