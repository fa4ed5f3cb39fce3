"""Every score, from confusion matrices, so that thousands of resamples are scored at once."""

import numpy as np

MEASURES = ("weighted_f1", "macro_f1", "accuracy", "macro_precision", "macro_recall")


def confusion_matrix(labels: np.ndarray, predictions: np.ndarray | np.integer, classes: int) -> np.ndarray:
    """Labels in rows and predictions in columns. A label of -1 is left out."""
    cells = (labels * classes + predictions)[labels >= 0]
    return np.bincount(cells, minlength=classes * classes).reshape(classes, classes)


def score_logits(tasks: list[tuple[np.ndarray, np.ndarray]], measure: str) -> tuple[float, float]:
    """From each task's logits and labels to `measure` and the cross-entropy, each as the mean over labelled tasks.

    The measure "loss" is the cross-entropy over all labels at once.
    """
    confusions, losses = [], []
    for logits, labels in tasks:
        if len(rows := np.flatnonzero(labels >= 0)):
            confusions.append(confusion_matrix(labels, logits.argmax(1), logits.shape[1]))
            losses.append(np.logaddexp.reduce(logits[rows], 1, np.float64) - logits[rows, labels[rows]])
    if not losses:
        return 0, 0
    scores = np.concatenate(losses) if measure == "loss" else [overall_scores(one)[measure] for one in confusions]
    return float(np.mean(scores)), float(np.mean([one.mean() for one in losses]))


def class_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """From ... × classes × classes to ... × classes. 0/0 is 0."""
    hits, support, predicted = np.diagonal(confusion, 0, -2, -1), confusion.sum(-1), confusion.sum(-2)
    return {
        "precision": hits / np.maximum(predicted, 1),
        "recall": hits / np.maximum(support, 1),
        "f1": 2 * hits / np.maximum(support + predicted, 1),
        "support": support,
    }


def overall_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """As in scikit-learn, a macro average is over the classes that occur as a label or as a prediction."""
    by_class = class_scores(confusion)
    total = np.maximum(by_class["support"].sum(-1), 1)
    occurring = np.maximum((by_class["support"] + confusion.sum(-2) > 0).sum(-1), 1)
    return {
        "weighted_f1": (by_class["f1"] * by_class["support"]).sum(-1) / total,
        "macro_f1": by_class["f1"].sum(-1) / occurring,
        "accuracy": np.trace(confusion, 0, -2, -1) / total,
        "macro_precision": by_class["precision"].sum(-1) / occurring,
        "macro_recall": by_class["recall"].sum(-1) / occurring,
    }
