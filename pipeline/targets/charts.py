"""Plain descriptions of charts. Each holds all its data, and the report draws it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str


class Groups(NamedTuple):
    """Each point's number among the names, or -1 where it is unlabelled."""

    names: Sequence[str]
    numbers: np.ndarray


Colouring = Groups | np.ndarray  # the latter are values on a scale, or NaN


class Curve(NamedTuple):
    name: str
    number: int  # curves with the same number look the same in every chart
    values: Sequence[float]  # from epoch 1
    kept_epoch: int


@dataclass(frozen=True)
class Curves(Chart):
    curves: Sequence[Curve]
    has_legend: bool


@dataclass(frozen=True)
class Confusion(Chart):
    names: Sequence[str]
    counts: np.ndarray  # labels × predictions
    row_totals: np.ndarray  # with the predictions that are not among the names


@dataclass(frozen=True)
class Agreement(Chart):
    labels: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class Histogram(Chart):
    edges: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Shares(Chart):
    """In %, each with a range."""

    names: Sequence[str]
    means: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


@dataclass(frozen=True)
class Embedding(Chart):
    points: np.ndarray  # rows × 2
    colouring: Colouring


def mean_confusion(by_seed: Sequence[Iterable[tuple[str, str]]], names: Sequence[str]) -> Confusion:
    """From each seed's (label, prediction) pairs."""
    pairs = Counter(pair for some in by_seed for pair in some)
    totals = Counter(label for label, _ in pairs.elements())
    counts = np.array([[pairs[label, answer] for answer in names] for label in names]) / len(by_seed)
    row_totals = np.array([totals[label] for label in names]) / len(by_seed)
    return Confusion("Confusions", "Prediction", "Label", names, counts, row_totals)


def seeded_sample(rows: int, most: int = 1_000) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
