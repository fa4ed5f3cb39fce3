"""What a model says of one utterance."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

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
    """By task: the likeliest class, a continuous task's float, or a multi-label task's tuple of classes."""
    probabilities: dict[str, dict[str, float]]
    """By task and class: calibrated on dev, as the mean over the model's seeds and folds. Empty if continuous."""
    modalities: tuple[str, ...]
    """Those that the utterance had, of the ones that the model reads."""
    trained_on: str = ""
    """A sentence that says what the model was trained on."""


class Ensemble:
    """What all of a model's networks answer together, by task."""

    def __init__(self, predictions: list[Predictions]) -> None:
        by_task = defaultdict(list)
        for some in predictions:
            by_task[some.task].append(some)
        means = {task: averaged(group) for task, group in by_task.items()}
        self.outputs = {task: mean.outputs for task, mean in means.items()}
        self.predicted = {task: mean.predicted for task, mean in means.items()}


def answer(row: Utterance, ensemble: Ensemble, number: int, modalities: tuple[str, ...], trained_on: str) -> Prediction:
    """`row` is the ensemble's row of that number."""
    clip = row.clips.get("video") or row.clips.get("audio")
    meant = row.extra.get("media"), parse_time(row.extra.get("start", "")), parse_time(row.extra.get("end", ""))
    file, start, end = (clip.file, clip.span.start, clip.span.end) if clip else meant
    labels = {task.name: task.value(predicted[number]) for task, predicted in ensemble.predicted.items()}
    probabilities = {task.name: task.probabilities(outputs[number]) for task, outputs in ensemble.outputs.items()}
    name = row.extra.get("id") or row.id
    return Prediction(name, file, start, end, row.speaker, row.text, labels, probabilities, modalities, trained_on)
