"""What a model says of one utterance."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.evaluation.predictions import Predictions, averaged
from scmm.pipeline.formats.values import parse_time


@dataclass(frozen=True)
class Prediction:
    id: str
    """The table's own, or else the utterance's place in its source."""
    file: str | None
    start: float | None
    """Seconds into the file; None where the utterance is a whole clip."""
    end: float | None
    speaker: str
    text: str
    labels: dict[str, Any]
    """By task: a class, a continuous task's float, or a multi-label task's tuple of classes.

    The class is the likeliest, unless `train.class_weighting` favours a rarer one.
    """
    probabilities: dict[str, dict[str, float]]
    """By task and class: calibrated on dev, as the mean over the model's seeds and folds. Empty if continuous."""
    modalities: tuple[str, ...]
    """Those that the utterance had, of the ones that the model reads."""
    trained_on: str = ""
    """A sentence that says what the model was trained on."""


class Ensemble:
    """What all of a model's networks answer together."""

    def __init__(self, predictions: list[Predictions], trained_on: str) -> None:
        by_task = defaultdict(list)
        for some in predictions:
            by_task[some.task].append(some)
        means = {task: averaged(group) for task, group in by_task.items()}
        self.outputs = {task: mean.outputs for task, mean in means.items()}
        self.predicted = {task: mean.predicted for task, mean in means.items()}
        self.trained_on = trained_on

    def answer(self, row: Utterance, number: int, present: Mapping[str, np.ndarray]) -> Prediction:
        """For the row of that number. `present` says, by modality, which rows have it."""
        clip = row.clips.get("video") or row.clips.get("audio")
        meant = row.extra.get("media"), parse_time(row.extra.get("start", "")), parse_time(row.extra.get("end", ""))
        file, start, end = (clip.file, clip.span.start, clip.span.end) if clip else meant
        labels = {task.name: task.value(predicted[number]) for task, predicted in self.predicted.items()}
        shares = {task.name: task.probabilities(outputs[number]) for task, outputs in self.outputs.items()}
        name, modalities = row.extra.get("id") or row.id, tuple(one for one in present if present[one][number])
        return Prediction(name, file, start, end, row.speaker, row.text, labels, shares, modalities, self.trained_on)
