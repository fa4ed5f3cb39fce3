"""Confidence intervals and paired tests, by a bootstrap over dialogues and over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.result_tables import read_result
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.targets.measures import range_of
from scmm.pipeline.targets.task import Task

if TYPE_CHECKING:  # a study's table needs no torch
    from scmm.pipeline.evaluation.predictions import Predictions

RESAMPLES = 2_000
_FEWEST_DIALOGUES = 5  # resamples of fewer say nothing
_MAX_BATCH_ELEMENTS = 10_000_000  # bounds the memory of a batch of resamples


@dataclass(frozen=True)
class Resampled:
    scores: np.ndarray  # for each resample, the mean over seeds, tasks and folds
    rows: str  # a digest of what was scored; two variants are paired only if it is the same
    limits: tuple[float, float]  # of the measures

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.scores, [0.025, 0.975]).clip(*self.limits)  # widening for few seeds can pass them
        return float(low), float(high)


def resample(predictions: Path, split: str, measures: dict[Task, str]) -> Resampled:
    """Variants with the same dialogues draw the same ones, which pairs them. Each draws its own seeds."""
    columns = ["id", "dialogue", "split", "task", "seed", "fold", "label", "prediction"]
    table = read_result(predictions, columns, lambda column: column in columns)
    table = table[(table.split == split) & (table.label != "")]
    tasks = {task.name: (task, measure) for task, measure in measures.items()}
    table["dialogue_number"], dialogues = pd.factorize(table.dialogue, sort=True)
    by_seed = [
        [
            _bootstrap(rows, len(dialogues), *tasks[name])
            for (name, _), rows in of_seed.groupby(["task", "fold"], sort=False)
        ]
        for _, of_seed in table.groupby("seed", sort=False)
    ]
    widened = _over_seeds(np.mean(by_seed, axis=1), np.random.default_rng(int(digest(table.prediction.tolist()), 16)))
    scored = table[["id", "dialogue", "task", "label"]].drop_duplicates()
    lows, highs = zip(*map(range_of, measures.values()), strict=True)
    return Resampled(widened, digest(sorted(scored.to_numpy().tolist())), (min(lows), max(highs)))


def _bootstrap(rows: pd.DataFrame, dialogues: int, task: Task, measure: str) -> np.ndarray:
    """The score of each resample of the dialogues."""
    statistics = task.statistics(task.encode(rows.label), task.encode(rows.prediction))
    return _scores([_by_dialogue(statistics, rows.dialogue_number.to_numpy(), dialogues)], task, measure)[0]


def _by_dialogue(statistics: Any, numbers: np.ndarray, dialogues: int) -> Any:
    """Sums of the rows that have each number."""
    return (
        csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))), (dialogues, len(numbers))) @ statistics
    )


def _scores(totals: Sequence[Any], task: Task, measure: str) -> np.ndarray:
    """Each network's × resamples, from its totals by dialogue. All networks get the same dialogues."""
    random, dialogues, scores = np.random.default_rng(0), totals[0].shape[0], []
    batch_size = max(1, _MAX_BATCH_ELEMENTS // max(totals[0].shape))
    for done in range(0, RESAMPLES, batch_size):
        draws = random.integers(dialogues, size=(min(batch_size, RESAMPLES - done), dialogues))
        counts = np.array([np.bincount(draw, minlength=dialogues) for draw in draws])
        scores.append([task.scores(counts @ own)[measure] for own in totals])
    return np.hstack(scores)


def _over_seeds(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From seeds × resamples to each resample's mean over a draw of the seeds."""
    drawn = np.take_along_axis(scores, random.integers(len(scores), size=scores.shape), axis=0)
    # Drawing from n seeds understates their variance by (n - 1) / n.
    return scores.mean(0) + (drawn.mean(0) - scores.mean(0)) * np.sqrt(len(scores) / max(1, len(scores) - 1))


def difference_intervals(
    reference: "Sequence[Predictions]", others: "Sequence[Sequence[Predictions]]", manifest: Manifest, measure: str
) -> np.ndarray | None:
    """Others × 2: the 95% interval of the reference's score less each other's. None for too few dialogues.

    All are the same networks' answers for one task and split, by fold and seed, so both seeds and dialogues are paired.
    """
    names = [[manifest.utterances[row].dialogue for row in some.rows[some.labelled]] for some in reference]
    numbers = {name: number for number, name in enumerate(sorted({name for own in names for name in own}))}
    if len(numbers) < _FEWEST_DIALOGUES:
        return None
    task, seeds = reference[0].task, np.array([some.seed for some in reference])
    totals = [
        _by_dialogue(
            task.statistics(some.labels[some.labelled], some.predicted[some.labelled]),
            np.array([numbers[name] for name in own]),
            len(numbers),
        )
        for variant in (reference, *others)
        for some, own in zip(variant, names, strict=True)
    ]
    scores = _scores(totals, task, measure).reshape(-1, len(seeds), RESAMPLES)
    by_seed = np.stack([(scores[0] - scores[1:])[:, seeds == seed].mean(1) for seed in np.unique(seeds)], 1)
    return np.array([np.quantile(_over_seeds(one, np.random.default_rng(0)), [0.025, 0.975]) for one in by_seed])


def paired_p_value(variant: Resampled, reference: Resampled) -> float | None:
    """Two-sided: twice the share of resamples in which the difference has its rarer sign."""
    if variant.rows != reference.rows:
        return None
    difference = variant.scores - reference.scores
    rarer = min((difference <= 0).sum(), (difference >= 0).sum())
    return float(min(1, 2 * (rarer + 1) / (RESAMPLES + 1)))


def holm(p_values: dict[str, float]) -> dict[str, float]:
    """Corrected for the number of comparisons (Holm 1979)."""
    names = sorted(p_values, key=p_values.__getitem__)
    scaled = [min(1, p_values[name] * (len(names) - rank)) for rank, name in enumerate(names)]
    return dict(zip(names, np.maximum.accumulate(scaled).tolist(), strict=True))
