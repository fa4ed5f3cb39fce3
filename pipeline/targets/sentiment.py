"""The task `sentiment_score`, on the two scales for which papers have measures of their own."""

from typing import Any, ClassVar

import numpy as np

from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.measures import class_scores, weighted_f1

SENTIMENT_SCORE = "sentiment_score"
MOSEI_SCALE, SIMS_SCALE = "continuous from -3 to 3", "continuous from -1 to 1"
_ROUNDING = 0.005  # of a label that is written with two decimals


class SentimentScore(Continuous):
    reach: ClassVar[int]

    @classmethod
    def holds(cls, labels: np.ndarray) -> bool:
        return bool((abs(labels) <= cls.reach + _ROUNDING).all())


class MoseiScore(SentimentScore):
    """With the accuracies that papers on CMU-MOSI and CMU-MOSEI give."""

    reach = 3

    @property
    def shown(self) -> tuple[str, ...]:
        return "mae", "pearson", "acc2", "acc7"

    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> Any:
        is_polar = labels != 0
        same_step = labels.clip(-3, 3).round() == predicted.clip(-3, 3).round()
        counts = [(labels >= 0) == (predicted >= 0), is_polar & ((labels > 0) == (predicted > 0)), is_polar, same_step]
        return np.column_stack([super().statistics(labels, predicted), *counts])

    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        rows, (same_side, same_pole, polar, same_step) = totals[..., 0].clip(1), np.moveaxis(totals[..., -4:], -1, 0)
        accuracies = {"acc2": same_pole / polar.clip(1), "acc2_with_zero": same_side / rows, "acc7": same_step / rows}
        return super().scores(totals) | accuracies


class SimsScore(SentimentScore):
    """With the classes into which MMSA's evaluation (github.com/thuiar/MMSA) cuts CH-SIMS."""

    reach = 1
    edges = ((-0.1, 0.1), (-0.7, -0.1, 0.1, 0.7))  # of three classes, and of five. An edge is in the class below it.

    @property
    def shown(self) -> tuple[str, ...]:
        return "mae", "pearson", "acc2", "f1", "acc3", "acc5"

    def statistics(self, labels: np.ndarray, predicted: np.ndarray) -> Any:
        same_class = [np.equal(*np.digitize([labels, predicted], edges, right=True)) for edges in self.edges]
        true, answered = (np.column_stack([values <= 0, values > 0]) for values in (labels, predicted))
        return np.column_stack([super().statistics(labels, predicted), *same_class, true & answered, true, answered])

    def scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        rows, (same_class, hits, support, answered) = totals[..., 0].clip(1), np.split(totals[..., -8:], 4, -1)
        return super().scores(totals) | {
            "acc2": hits.sum(-1) / rows,
            "f1": weighted_f1(class_scores(hits, support, answered)),
            "acc3": same_class[..., 0] / rows,
            "acc5": same_class[..., 1] / rows,
        }


SCALES: dict[str, type[SentimentScore]] = {MOSEI_SCALE: MoseiScore, SIMS_SCALE: SimsScore}


def scale_of(labels: np.ndarray, stated: str = "continuous") -> str:
    """The stated scale if it holds the labels, or else the one that they show. Otherwise plain `continuous`."""
    if stated in SCALES and SCALES[stated].holds(labels):
        return stated
    if not (labels < 0).any() or not (labels > 0).any():
        return "continuous"
    farthest = abs(labels).max()
    # MOSEI's labels are means of three ratings, and a few of six.
    in_sixths = (abs(labels - (6 * labels).round() / 6) <= _ROUNDING).all()
    if SimsScore.holds(labels):
        return SIMS_SCALE if farthest > SimsScore.edges[-1][-1] and not in_sixths else "continuous"
    return MOSEI_SCALE if farthest > 2 and MoseiScore.holds(labels) else "continuous"  # or it may be from -2 to 2
