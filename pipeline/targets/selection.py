"""One score for several tasks, by which epochs and a study's variants are ranked."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scmm.pipeline.targets.task import Task


class DevScore(NamedTuple):
    measure: str
    score: float
    loss: float


def selection_name(tasks: Iterable[Task], select_by: str | Sequence[str]) -> str:
    """Such as `weighted_f1`, or `weighted_f1/pearson` for the mean of tasks with different measures."""
    return "/".join(dict.fromkeys(task.selection_measure(select_by) for task in tasks))


def score_dev(answers: Sequence[tuple[Task, np.ndarray, np.ndarray]], select_by: str | Sequence[str]) -> DevScore:
    """From each task's logits and labels to the score and the loss, each as the mean over labelled tasks.

    The measure "loss" is the loss over all labels at once.
    """
    scores, losses = [], []
    for task, logits, labels in answers:
        if (known := task.labelled(labels)).any():
            logits, labels, measure = logits[known], labels[known], task.selection_measure(select_by)
            outputs = task.outputs(logits)
            predicted = task.decide(outputs, task.thresholds(outputs, labels, measure))
            scores.append(task.scores(task.totals(labels, predicted))[measure])
            losses.append(task.dev_losses(logits, labels))
    name = "loss" if select_by == "loss" else selection_name((task for task, *_ in answers), select_by)
    if not losses:
        return DevScore(name, 0, 0)
    score = np.mean(np.concatenate(losses) if select_by == "loss" else scores)
    return DevScore(name, float(score), float(np.mean([some.mean() for some in losses])))
