"""What is known of a measure by its name, and the F1 that classes and labels share."""

import numpy as np

_TITLES = {
    "weighted_f1": "Weighted F1",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "accuracy": "Accuracy",
    "pearson": "Pearson r",
    "ccc": "CCC",
    "mae": "MAE",
    "ece": "ECE",
    "acc2": "Acc-2",
    "f1": "F1",
    "acc3": "Acc-3",
    "acc5": "Acc-5",
    "acc7": "Acc-7",
}
_RANGES = {"pearson": (-1.0, 1.0), "ccc": (-1.0, 1.0), "mae": (0.0, np.inf), "rmse": (0.0, np.inf)}


def title_of(measure: str) -> str:
    return _TITLES.get(measure, measure)


def range_of(measure: str) -> tuple[float, float]:
    return _RANGES.get(measure, (0.0, 1.0))


def is_share(measure: str) -> bool:
    """Whether it is written in %."""
    return measure not in _RANGES


def merit(measure: str, score: float) -> float:
    """Higher is better."""
    return -score if measure in ("loss", "mae", "rmse", "ece") else score


def class_scores(hits: np.ndarray, support: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    """From counts to scores of the same shape. 0/0 is 0."""
    return {
        "precision": hits / np.maximum(predicted, 1),
        "recall": hits / np.maximum(support, 1),
        "f1": 2 * hits / np.maximum(support + predicted, 1),
        "support": support,
    }


def macro(by_class: dict[str, np.ndarray], measure: str) -> np.ndarray:
    """The mean over the classes that the scored rows have, so that every system divides by the same number.

    A class without rows scores 0 and adds nothing. To answer it is still wrong: the row's own class is missed.
    """
    return by_class[measure].sum(-1) / np.maximum((by_class["support"] > 0).sum(-1), 1)


def weighted_f1(by_class: dict[str, np.ndarray]) -> np.ndarray:
    return (by_class["f1"] * by_class["support"]).sum(-1) / np.maximum(by_class["support"].sum(-1), 1)
