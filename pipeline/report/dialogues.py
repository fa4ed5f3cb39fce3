"""The report's dialogues: a seeded sample that fits a size limit."""

from collections import defaultdict
from typing import Any

import numpy as np
from markupsafe import escape

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.predictions import Predictions

_MAX_BYTES = 6_000_000  # of the page
_HTML_BYTES_PER_TURN, _HTML_BYTES_PER_TASK = 100, 90
_MAX_TEXT_LENGTH, _MAX_NAME_LENGTH, _MAX_TURNS = 600, 60, 300


def sample_dialogues(predictions: list[Predictions], manifest: Manifest) -> dict[str, Any]:
    """From one seed's predictions on one split."""
    indices: dict[int, dict[str, tuple[Predictions, int]]] = defaultdict(dict)  # by row, then by task
    for some in predictions:
        for index, row in enumerate(some.rows.tolist()):
            indices[row].setdefault(some.task.name, (some, index))
    grouped = defaultdict(list)
    for row in sorted(indices):
        grouped[manifest.utterances[row].dialogue].append(row)
    names, chosen, size = list(grouped), {}, 0
    for number in np.random.default_rng(0).permutation(len(names)):
        rows = grouped[names[number]]
        turns = [_turn(manifest, row, indices[row]) for row in rows[:_MAX_TURNS]]
        size += sum(map(_html_bytes, turns)) + _HTML_BYTES_PER_TASK * (4 + len(turns[0]["answers"]))
        if size > _MAX_BYTES:
            break
        chosen[number] = {"name": _truncate(names[number]), "turns": turns, "more": len(rows) - len(turns)}
    tasks = list(dict.fromkeys(some.task.name for some in predictions))
    return {"shown": [chosen[number] for number in sorted(chosen)], "total": len(names), "tasks": tasks}


def _turn(manifest: Manifest, row: int, indices: dict[str, tuple[Predictions, int]]) -> dict[str, Any]:
    utterance, answers = manifest.utterances[row], []
    for task, (some, index) in indices.items():
        probabilities, label = some.outputs[index], utterance.labels.get(task, "")
        prediction = manifest.classes[task][probabilities.argmax()]
        verdict = "unlabelled" if not label else "right" if label == prediction else "wrong"
        answer = {"prediction": _truncate(prediction), "label": _truncate(label), "verdict": verdict}
        answers.append(answer | {"share": round(100 * float(probabilities.max()))})
    speaker, text = _truncate(utterance.speaker), _truncate(utterance.text, _MAX_TEXT_LENGTH)
    return {"speaker": speaker, "text": text, "answers": answers}


def _html_bytes(turn: dict[str, Any]) -> int:
    words = [turn["speaker"], turn["text"], *(one["prediction"] + one["label"] for one in turn["answers"])]
    return len(escape("".join(words)).encode()) + _HTML_BYTES_PER_TURN + _HTML_BYTES_PER_TASK * len(turn["answers"])


def _truncate(text: str, length: int = _MAX_NAME_LENGTH) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
