"""One score for several tasks, by which epochs and a study's variants are ranked."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.targets.single_label import SingleLabel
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


def check_settings(settings: TrainSection, tasks: Sequence[Task]) -> None:
    """Refuses a setting that none of these tasks would use."""
    used = selection_name(tasks, settings.select_by).split("/")
    asked = [settings.select_by] if isinstance(settings.select_by, str) else settings.select_by
    for measure in (one for one in asked if one not in used and one != SingleLabel.selectable[0]):  # the key's default
        choices = "; ".join(f"{task.name}: {', '.join(task.selectable)}" for task in tasks)
        raise ScmmError(
            f"params.yaml, train.select_by: no task would be selected by {measure}. The tasks' measures are {choices}."
        )
    if "mae" in used and len(used) > 1:
        raise ScmmError(
            f"params.yaml, train.select_by: mae is in the labels' unit, and cannot be averaged with "
            f"{next(one for one in used if one != 'mae')}. Use pearson or ccc."
        )
    if not any(task.classes for task in tasks) and (settings.loss == "focal" or settings.label_smoothing):
        raise ScmmError(
            "params.yaml, train: focal loss and label smoothing need classes, and every task is continuous."
        )
