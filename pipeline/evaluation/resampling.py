"""Confidence intervals and paired tests, by a bootstrap over dialogues and over seeds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from scmm.pipeline.storage.files import require
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.training.scores import overall_scores

RESAMPLES = 2_000
_MAX_BATCH_ELEMENTS = 10_000_000  # bounds the memory of a batch of resamples


@dataclass(frozen=True)
class Resampled:
    scores: np.ndarray  # for each resample, the mean over seeds, tasks and folds
    rows: str  # a digest of what was scored; two variants are paired only if it is the same

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.scores, [0.025, 0.975]).clip(0, 1)  # widening for few seeds can pass them
        return float(low), float(high)


def resample(predictions: Path, split: str, measure: str) -> Resampled:
    """Variants with the same dialogues draw the same ones, which pairs them. Each draws its own seeds."""
    columns = ["id", "dialogue", "split", "task", "seed", "fold", "label", "prediction"]
    table = pd.read_csv(require(predictions), usecols=columns, dtype=str, na_filter=False)  # "NA" may be a class
    table = table[(table.split == split) & (table.label != "")]
    table["dialogue_number"], dialogues = pd.factorize(table.dialogue, sort=True)
    by_seed = [
        [_bootstrap(rows, len(dialogues), measure) for _, rows in of_seed.groupby(["task", "fold"], sort=False)]
        for _, of_seed in table.groupby("seed", sort=False)
    ]
    scores = np.mean(by_seed, axis=1)
    random = np.random.default_rng(int(digest(table.prediction.tolist()), 16))
    drawn = np.take_along_axis(scores, random.integers(len(scores), size=scores.shape), axis=0)
    # Drawing from n seeds understates their variance by (n - 1) / n.
    widened = scores.mean(0) + (drawn.mean(0) - scores.mean(0)) * np.sqrt(len(scores) / max(1, len(scores) - 1))
    scored = table[["id", "dialogue", "task", "label"]].drop_duplicates()
    return Resampled(widened, digest(sorted(scored.to_numpy().tolist())))


def _bootstrap(rows: pd.DataFrame, dialogues: int, measure: str) -> np.ndarray:
    """The score of each resample of the dialogues."""
    numbers, names = pd.factorize(pd.concat([rows.label, rows.prediction]), sort=True)
    classes, random, scores = len(names), np.random.default_rng(0), []
    cells = ([classes, 1] @ numbers.reshape(2, -1), rows.dialogue_number)
    confusions = csr_array((np.ones(len(rows)), cells), shape=(classes**2, dialogues))  # a column for each dialogue
    batch_size = max(1, _MAX_BATCH_ELEMENTS // max(classes**2, dialogues))
    for done in range(0, RESAMPLES, batch_size):
        draws = random.integers(dialogues, size=(min(batch_size, RESAMPLES - done), dialogues))
        counts = np.array([np.bincount(draw, minlength=dialogues) for draw in draws])
        scores.append(overall_scores((confusions @ counts.T).T.reshape(-1, classes, classes))[measure])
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
