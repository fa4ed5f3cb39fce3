"""What a model says of one utterance."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.evaluation.predictions import Predictions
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
    labels: dict[str, str]
    """By task: the likeliest class."""
    probabilities: dict[str, dict[str, float]]
    """By task and class: calibrated on dev, as the mean over the model's seeds and folds."""
    modalities: tuple[str, ...]
    """Those that the utterance had, of the ones that the model reads."""


def mean_probabilities(predictions: list[Predictions]) -> dict[str, np.ndarray]:
    by_task = defaultdict(list)
    for some in predictions:
        by_task[some.task].append(some.probabilities)
    return {task: np.mean(networks, axis=0) for task, networks in by_task.items()}


def answer(
    row: Utterance, shares: dict[str, np.ndarray], classes: dict[str, tuple[str, ...]], modalities: tuple[str, ...]
) -> Prediction:
    clip = row.clips.get("video") or row.clips.get("audio")
    meant = row.extra.get("media"), parse_time(row.extra.get("start", "")), parse_time(row.extra.get("end", ""))
    file, start, end = (clip.file, clip.span.start, clip.span.end) if clip else meant
    labels = {task: classes[task][values.argmax()] for task, values in shares.items()}
    probabilities = {task: dict(zip(classes[task], values.tolist(), strict=True)) for task, values in shares.items()}
    name = row.extra.get("id") or row.id
    return Prediction(name, file, start, end, row.speaker, row.text, labels, probabilities, modalities)
