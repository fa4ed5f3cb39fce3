"""Intervals and paired tests of any measure, by leaving out one dialogue at a time. docs/method.md has the method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from scmm.pipeline.artifacts.result_tables import read_result
from scmm.pipeline.evaluation.uncertainty import Interval, Uncertainty, Variance, bounded_interval, excess
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.targets.measures import range_of
from scmm.pipeline.targets.task import Task

METHOD = "a jackknife over dialogues"
_FEWEST_TO_DIFFER = 6  # fewer dialogues all lean one way by chance in over 5% of cases
_MAX_BATCH_ELEMENTS = 1_000_000  # bounds the memory for many dialogues and classes


class Measures(Protocol):
    """What the jackknife needs of a task, or of anything else whose statistics add up over rows."""

    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> Any: ...

    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]: ...

    def class_scores(self, totals: np.ndarray) -> dict[str, np.ndarray]: ...


class Answers(NamedTuple):
    """One seed's in one fold, for labelled rows. Every seed answers the same rows."""

    seed: int
    fold: int
    dialogues: np.ndarray  # a number for each row, from 0
    labels: np.ndarray
    predicted: np.ndarray


class Fold(NamedTuple):
    """A fold's answers, summed by dialogue."""

    dialogues: np.ndarray  # their numbers
    sizes: np.ndarray  # their rows
    totals: Sequence[Any]  # for each seed, dialogues × the task's statistics, dense or sparse


@dataclass(frozen=True)
class Resampled:
    """A score, which is a mean over seeds and folds, and how it moves with each of them and with each dialogue."""

    by_seed: np.ndarray
    by_fold: dict[int, float]
    left_out: np.ndarray  # seeds × dialogues: the score without that dialogue
    weights: np.ndarray  # each dialogue's share of the score
    rows: float  # how many equally weighted rows the score rests on
    limits: Interval  # of the measure
    scored: str = ""  # a digest of the rows and labels; two scores are paired only if it is the same
    bias: float = 0  # how far chance may have raised the score

    @property
    def score(self) -> float:
        return float(self.by_seed.mean())

    @property
    def interval(self) -> Interval | None:
        """At 95%. One dialogue says nothing of how dialogues differ, and so gives none."""
        if len(self.weights) < 2:
            return None
        uncertainty = _uncertainty(self, [self], has_long_tail=self.limits != (0, 1))
        ends = bounded_interval(self.score, uncertainty, self.limits, self.rows, _effective_count(self.weights))
        return ends and (max(self.limits[0], ends[0] - self.bias), ends[1])


def resample(predictions: Path, split: str, measures: dict[Task, str]) -> Resampled:
    """The mean of the tasks' measures, from a predictions.csv."""
    columns = ["id", "dialogue", "split", "task", "seed", "fold", "label", "prediction"]
    table = read_result(predictions, columns, lambda column: column in columns)
    table = table[(table.split == split) & (table.label != "") & table.task.isin([task.name for task in measures])]
    table["number"], dialogues = pd.factorize(table.dialogue, sort=True)
    table["seed"], table["fold"] = pd.factorize(table.seed, sort=True)[0], table.fold.astype(int)
    of_tasks = []
    for task, measure in measures.items():
        networks: Any = table[table.task == task.name].groupby(["seed", "fold"])
        answers = [
            Answers(seed, fold, rows.number.to_numpy(), task.encode(rows.label), task.encode(rows.prediction))
            for (seed, fold), rows in networks
        ]
        if answers:
            of_tasks.append(jackknife(task, folds_of(task, answers), len(dialogues), measure)[measure])
    scored = table[["id", "dialogue", "task", "label"]].drop_duplicates()
    return replace(_mean_over_tasks(of_tasks), scored=digest(sorted(scored.to_numpy().tolist())))


def folds_of(task: Measures, answers: Iterable[Answers]) -> dict[int, Fold]:
    folds: dict[int, Fold] = {}
    for some in sorted(answers, key=lambda some: (some.fold, some.seed)):
        dialogues, places, sizes = np.unique(some.dialogues, return_inverse=True, return_counts=True)
        membership = csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
        earlier = folds[some.fold].totals if some.fold in folds else ()
        folds[some.fold] = Fold(dialogues, sizes, [*earlier, membership @ task.statistics(some.labels, some.predicted)])
    return folds


def jackknife(task: Measures, folds: dict[int, Fold], dialogues: int, *measures: str) -> dict[str, Resampled]:
    """For these measures, or all. A dialogue leaves all its folds at once, and an emptied fold leaves the mean."""
    totals = np.array([[own.sum(0) for own in fold.totals] for fold in folds.values()])  # folds × seeds × statistics
    scores = {name: values for name, values in task.scores(totals).items() if name in measures or not measures}
    sums = {name: np.repeat(values.sum(0)[:, None], dialogues, 1) for name, values in scores.items()}
    remaining, weights, sizes = np.full(dialogues, len(folds)), np.zeros(dialogues), np.ones(dialogues)
    for place, fold in enumerate(folds.values()):
        if len(fold.dialogues) > 1:
            without = _scores_without_each(task, totals[place], fold)
        else:
            without = dict.fromkeys(scores, np.zeros(1))
            remaining[fold.dialogues] -= 1
        for name, values in scores.items():
            sums[name][:, fold.dialogues] += without[name] - values[place, :, None]
        weights[fold.dialogues] += fold.sizes / fold.sizes.sum() / len(folds)
        sizes[fold.dialogues] = np.maximum(sizes[fold.dialogues], fold.sizes)
    rows, of_folds = 1 / (weights**2 / sizes).sum(), np.array([fold.sizes.sum() for fold in folds.values()])
    return {
        name: Resampled(
            by_seed=values.mean(0),
            by_fold=dict(zip(folds, values.mean(1).tolist(), strict=True)),
            left_out=sums[name] / np.maximum(remaining, 1),
            weights=weights,
            rows=float(rows) * _worth_of_a_row(task, name, totals[:, 0], of_folds),
            limits=range_of(name),
        )
        for name, values in scores.items()
    }


def _scores_without_each(task: Measures, totals: np.ndarray, fold: Fold) -> dict[str, np.ndarray]:
    """Seeds × the fold's dialogues, for each measure."""
    batch_size, batches = max(1, _MAX_BATCH_ELEMENTS // totals.size), []
    for start in range(0, len(fold.dialogues), batch_size):
        left = [own[start : start + batch_size] for own in fold.totals]
        dense = np.array([one.toarray() if issparse(one) else one for one in left])
        batches.append(task.scores(totals[:, None] - dense))
    return {measure: np.hstack([batch[measure] for batch in batches]) for measure in batches[0]}


def _worth_of_a_row(task: Measures, measure: str, totals: np.ndarray, rows: np.ndarray) -> float:
    """Under 1 where a measure rests on some of the rows: on those with any class, or mostly on the rarest classes.

    Both arrays are by fold.
    """
    if not measure.startswith(("macro_", "micro_", "weighted_")):
        return 1
    support = task.class_scores(totals)["support"]
    counted = support.sum(1)
    if measure.startswith("macro_"):
        counted = (support > 0).sum(1) ** 2 / ((support > 0) / support.clip(1)).sum(1).clip(1 / rows)
    return float((counted.clip(1, rows) / rows).mean())


def _mean_over_tasks(tasks: Sequence[Resampled]) -> Resampled:
    def mean(name: str) -> np.ndarray:
        return np.mean([getattr(one, name) for one in tasks], 0)

    folds, (low, high) = sorted({fold for one in tasks for fold in one.by_fold}), mean("limits").tolist()
    return Resampled(
        by_seed=mean("by_seed"),
        by_fold={fold: float(np.mean([one.by_fold.get(fold, one.score) for one in tasks])) for fold in folds},
        left_out=mean("left_out"),
        weights=mean("weights"),
        rows=len(tasks) ** 2 / sum(1 / one.rows for one in tasks),
        limits=(low, high),
    )


def paired_p_value(variant: Resampled, reference: Resampled) -> float | None:
    """Two-sided, for two trainings whose seeds are independent. None for different rows, or for one dialogue."""
    dialogues = len(variant.weights)
    if variant.scored != reference.scored or dialogues < 2:
        return None
    difference = _difference(variant, reference)
    p = _of_difference(difference, [variant, reference]).p_value(difference.score)
    return max(p, 2.0 ** (1 - dialogues))  # the chance that all dialogues lean one way


def paired_interval(variant: Resampled, reference: Resampled) -> Interval | None:
    """At 95%, of the difference that `paired_p_value` tests."""
    if variant.scored != reference.scored:
        return None
    return _interval_of(_difference(variant, reference), [variant, reference])


def difference_interval(first: Resampled, second: Resampled) -> Interval | None:
    """At 95%, of the first score less the second, where the same networks gave both."""
    difference = replace(
        _difference(first, second), by_seed=first.by_seed - second.by_seed, left_out=first.left_out - second.left_out
    )
    return _interval_of(difference, [difference])


def _interval_of(difference: Resampled, trainings: Sequence[Resampled]) -> Interval | None:
    if len(difference.weights) < _FEWEST_TO_DIFFER:
        return None
    reach, (lowest, highest) = _of_difference(difference, trainings).reach, difference.limits
    return max(lowest, difference.score - reach), min(highest, difference.score + reach)


def _difference(first: Resampled, second: Resampled) -> Resampled:
    """Of the means over seeds."""
    has_same_folds, span = first.by_fold.keys() == second.by_fold.keys(), first.limits[1] - first.limits[0]
    return replace(
        first,
        by_seed=np.array([first.score - second.score]),
        by_fold={fold: score - second.by_fold[fold] for fold, score in first.by_fold.items() if has_same_folds},
        left_out=(first.left_out.mean(0) - second.left_out.mean(0))[None],
        weights=(first.weights + second.weights) / 2,
        limits=(-span, span),
    )


def _of_difference(difference: Resampled, trainings: Sequence[Resampled]) -> Uncertainty:
    """A few dialogues may agree exactly by chance, so allow at least for one that shows no difference."""
    return _uncertainty(difference, trainings).at_least((difference.score / len(difference.weights)) ** 2)


def _uncertainty(of: Resampled, trainings: Sequence[Resampled], has_long_tail: bool = False) -> Uncertainty:
    """The dialogues' variance, and what folds and each training's seeds add to it."""
    left_out = of.left_out.mean(0)
    degrees = min(_effective_count(of.weights) - 1, _degrees_by_kurtosis(left_out))
    if has_long_tail:  # an error or a correlation can hang on rare dialogues, which a few may not include
        degrees -= min(4, (degrees - 1) / 2)
    of_dialogues = float(_jackknife_variance(left_out))
    parts = [Variance(of_dialogues, max(1, degrees), of_dialogues)]
    if (folds := len(of.by_fold)) > 1:
        beyond = max(0, float(np.var(list(of.by_fold.values()), ddof=1)) / folds - of_dialogues)
        parts.append(Variance(beyond, folds - 1, beyond))
    for one in trainings:
        if (seeds := len(one.by_seed)) > 1:
            # Seeds differ also because each is lucky on other dialogues, which is counted already.
            counted = _jackknife_variance(one.left_out - one.left_out.mean(0)).sum() / (seeds - 1) / seeds
            parts.append(excess(one.by_seed.var(ddof=1) / seeds, seeds - 1, counted))
    return Uncertainty.of_sum(parts)


def _jackknife_variance(left_out: np.ndarray) -> np.ndarray:
    return (left_out.shape[-1] - 1) * left_out.var(-1)


def _effective_count(weights: np.ndarray) -> float:
    """Kish 1965."""
    return float(1 / (weights**2).sum())


def _degrees_by_kurtosis(left_out: np.ndarray) -> float:
    """A variance that comes from a few dialogues, as with rare classes, is known no better than from those alone."""
    squares = (left_out - left_out.mean()) ** 2
    return float(2 * len(squares) * squares.mean() ** 2 / squares.var()) if squares.var() else np.inf


def holm(p_values: dict[str, float]) -> dict[str, float]:
    """Corrected for the number of comparisons (Holm 1979)."""
    names = sorted(p_values, key=p_values.__getitem__)
    scaled = [min(1, p_values[name] * (len(names) - rank)) for rank, name in enumerate(names)]
    return dict(zip(names, np.maximum.accumulate(scaled).tolist(), strict=True))
