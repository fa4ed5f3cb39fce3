"""Plain descriptions of charts. Each holds all its data, and the report draws it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

Table = tuple[Sequence[str], Iterable[Sequence[object]]]  # a header, and rows
_OTHERS = "(others)"


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    note: str = field(default="", kw_only=True)  # its split and seeds, and what its marks mean

    def table(self) -> Table:
        """What it shows, for a CSV file."""
        raise NotImplementedError

    @property
    def standalone(self) -> "Chart":
        """As it must be drawn away from the charts beside it."""
        return self

    def about(self, *sentences: str) -> Self:
        """With these before its own note."""
        return replace(self, note=" ".join(filter(None, (*sentences, self.note))))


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
    is_dotted: bool = False


@dataclass(frozen=True)
class Curves(Chart):
    curves: Sequence[Curve]
    has_legend: bool

    def table(self) -> Table:
        points = ((one, *point) for one in self.curves for point in enumerate(one.values, 1))
        rows = ((one.name, epoch, value, int(epoch == one.kept_epoch)) for one, epoch, value in points)
        return ("run", "epoch", self.y_label, "kept"), rows

    @property
    def standalone(self) -> Chart:
        return self if self.has_legend or len(self.curves) < 2 else replace(self, has_legend=True)


class Line(NamedTuple):
    name: str
    number: int  # as a curve's
    x: Sequence[float]
    y: Sequence[float]
    lows: Sequence[float] = ()  # of a band, with NaN where it has a gap
    highs: Sequence[float] = ()


@dataclass(frozen=True)
class Lines(Chart):
    lines: Sequence[Line]

    def table(self) -> Table:
        points = ((one.name, zip_longest(one.x, one.y, one.lows, one.highs, fillvalue=np.nan)) for one in self.lines)
        rows = ((name, *map(_cell, point)) for name, own in points for point in own)
        return ("name", self.x_label, self.y_label, "low", "high"), rows


@dataclass(frozen=True)
class Confusion(Chart):
    """The last name stands for all further classes, if there are any."""

    names: Sequence[str]
    members: Mapping[tuple[int, int], list[int]]  # by label and prediction, the places of those rows

    @property
    def counts(self) -> np.ndarray:
        """Labels × predictions."""
        numbers = range(len(self.names))
        return np.array([[len(self.members.get((label, answer), ())) for answer in numbers] for label in numbers])

    @property
    def largest(self) -> tuple[int, int]:
        """The count of the largest cell on the diagonal, and of the largest off it."""
        right = (counts := self.counts).diagonal()
        return int(right.max()), int((counts - np.diag(right)).max())

    @property
    def shades(self) -> np.ndarray:
        """From 0 to 1. Errors have a scale of their own, or the right answers would drown them."""
        return self.counts / np.where(np.eye(len(self.names)), *self.largest).clip(1)

    @property
    def most_confused(self) -> tuple[int, int] | None:
        """The label and the prediction of the largest error between two named classes."""
        errors = (cell for cell in sorted(self.members) if len({*cell}) > 1)
        named = [cell for cell in errors if _OTHERS not in (self.names[number] for number in cell)]
        return max(named, key=lambda cell: len(self.members[cell]), default=None)

    def table(self) -> Table:
        return ("label", *self.names), (
            (name, *row) for name, row in zip(self.names, self.counts.tolist(), strict=True)
        )


@dataclass(frozen=True)
class Agreement(Chart):
    labels: np.ndarray
    predicted: np.ndarray

    def table(self) -> Table:
        return ("label", "prediction"), zip(self.labels, self.predicted, strict=True)


@dataclass(frozen=True)
class Histogram(Chart):
    edges: np.ndarray
    counts: np.ndarray

    def table(self) -> Table:
        return ("from", "to", "count"), zip(self.edges[:-1], self.edges[1:], self.counts, strict=True)


@dataclass(frozen=True)
class Reliability(Chart):
    bins: np.ndarray  # a row a bin, with the table's columns

    def table(self) -> Table:
        return ("from", "to", "count", "confidence", "accuracy"), self.bins.tolist()


@dataclass(frozen=True)
class Shares(Chart):
    """In %, each with a range."""

    names: Sequence[str]
    means: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    def table(self) -> Table:
        return ("name", "mean", "low", "high"), zip(self.names, self.means, self.lows, self.highs, strict=True)


@dataclass(frozen=True)
class Embedding(Chart):
    points: np.ndarray  # rows × 2
    colouring: Colouring

    def table(self) -> Table:
        labels: Iterable[object]
        if isinstance(self.colouring, Groups):
            labels = (self.colouring.names[number] if number >= 0 else "" for number in self.colouring.numbers)
        else:
            labels = map(_cell, self.colouring)
        return ("x", "y", "label"), zip(*self.points.T, labels, strict=True)


def _cell(value: float) -> object:
    return "" if np.isnan(value) else value


def confusion_of(pairs_by_row: Iterable[Iterable[tuple[str, str]]], names: Sequence[str]) -> Confusion:
    """From each row's (label, prediction) pairs."""
    numbers, members = {name: number for number, name in enumerate(names)}, defaultdict(list)
    for place, pairs in enumerate(pairs_by_row):
        for label, answer in pairs:
            members[numbers.get(label, len(names)), numbers.get(answer, len(names))].append(place)
    others = [_OTHERS] * any(len(names) in cell for cell in members)
    note = "Blue is right and orange is wrong. In each, a larger count is stronger."
    return Confusion("Confusions", "Prediction", "Label", [*names, *others], dict(members), note=note)


def seeded_sample(rows: int, most: int = 1_000) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
