"""Confidence intervals and paired tests, by a bootstrap over dialogues and over seeds."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from scmm.pipeline.storage.files import require
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.training.scores import overall_scores

RESAMPLES = 2_000
_CELLS_AT_ONCE = 10_000_000


@dataclass(frozen=True)
class Resampled:
    scores: np.ndarray  # one a resample: the mean over seeds, tasks and folds
    rows: str  # a digest of what was scored; two variants are paired only if it is the same

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.scores, [0.025, 0.975])
        return float(low), float(high)


def resample(predictions: Path, split: str, measure: str) -> Resampled:
    """Variants with the same dialogues draw the same ones, which pairs them. Each draws its own seeds."""
    with require(predictions).open(encoding="utf-8", newline="") as file:
        lines = [line for line in csv.DictReader(file) if line["split"] == split and line["label"]]
    dialogues = {name: number for number, name in enumerate(sorted({line["dialogue"] for line in lines}))}
    groups = defaultdict(list)
    for line in lines:
        groups[line["seed"], line["task"], line["fold"]].append(line)
    by_seed = defaultdict(list)
    for (seed, _, _), some in groups.items():
        by_seed[seed].append(_resampled_scores(some, dialogues, measure))
    scores = np.array([np.mean(parts, axis=0) for parts in by_seed.values()])
    random = np.random.default_rng(int(digest([line["prediction"] for line in lines]), 16))
    drawn = np.take_along_axis(scores, random.integers(len(scores), size=scores.shape), axis=0)
    # Drawing from n seeds understates their variance by (n - 1) / n.
    widened = scores.mean(0) + (drawn.mean(0) - scores.mean(0)) * np.sqrt(len(scores) / max(1, len(scores) - 1))
    scored = {(line["id"], line["dialogue"], line["task"], line["label"]) for line in lines}
    return Resampled(widened, digest(sorted(scored)))


def _resampled_scores(lines: list[dict[str, str]], dialogues: dict[str, int], measure: str) -> np.ndarray:
    names, numbers = np.unique([[line["label"], line["prediction"]] for line in lines], return_inverse=True)
    classes, count = len(names), len(dialogues)
    where = (numbers.reshape(-1, 2) @ [classes, 1], [dialogues[line["dialogue"]] for line in lines])
    cells = csr_array((np.ones(len(lines)), where), shape=(classes**2, count))  # each dialogue's confusion matrix
    random, scores = np.random.default_rng(0), []
    step = max(1, _CELLS_AT_ONCE // max(classes**2, count))
    for done in range(0, RESAMPLES, step):
        draws = [random.integers(count, size=count) for _ in range(min(step, RESAMPLES - done))]
        times = np.array([np.bincount(draw, minlength=count) for draw in draws])
        scores.append(overall_scores((cells @ times.T).T.reshape(-1, classes, classes))[measure])
    return np.concatenate(scores)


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
