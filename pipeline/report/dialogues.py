"""The report's dialogues: a seeded sample that fits a size limit."""

from collections import defaultdict
from typing import Any

import numpy as np
from markupsafe import escape

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.targets.wording import worded

_MAX_BYTES = 6_000_000  # of the page
_HTML_BYTES_PER_TURN, _HTML_BYTES_PER_TASK = 100, 60
_MAX_TEXT_LENGTH, _MAX_ANSWER_LENGTH, _MAX_NAME_LENGTH, _MAX_TURNS = 600, 200, 60, 300


def sample_dialogues(predictions: list[Predictions], manifest: Manifest) -> dict[str, Any]:
    """From one seed's predictions on one split."""
    indices: dict[int, dict[str, tuple[Predictions, int, Any]]] = defaultdict(dict)  # by row, then by task
    for some in predictions:
        for index, (row, predicted) in enumerate(zip(some.rows.tolist(), some.predicted, strict=True)):
            indices[row].setdefault(some.task.name, (some, index, predicted))
    wrong, meanings = _errors(predictions)
    grouped = defaultdict(list)
    for row in sorted(indices):
        grouped[manifest.utterances[row].dialogue].append(row)
    names, chosen, size = list(grouped), {}, 0
    for number in np.random.default_rng(0).permutation(len(names)):
        rows = grouped[names[number]]
        turns = [_turn(manifest, row, indices[row], wrong) for row in rows[:_MAX_TURNS]]
        size += sum(map(_html_bytes, turns)) + (_HTML_BYTES_PER_TASK + _MAX_NAME_LENGTH) * (
            3 + len(turns[0]["answers"])
        )
        if size > _MAX_BYTES:
            break
        chosen[number] = {"name": _truncate(names[number]), "turns": turns, "more": len(rows) - len(turns)}
    tasks = list(dict.fromkeys(some.task.name for some in predictions))
    shown = [chosen[number] for number in sorted(chosen)]
    return {"shown": shown, "total": len(names), "tasks": tasks, "error_meanings": meanings}


def _errors(predictions: list[Predictions]) -> tuple[dict[str, set[int]], dict[str, list[str]]]:
    """Each task's wrong rows, and the tasks by what an error is in them."""
    wrong, meanings = {}, defaultdict(list)
    for task in dict.fromkeys(some.task for some in predictions if some.labelled.any()):
        folds = [some for some in predictions if some.task == task]
        is_wrong, meaning = task.errors(*pooled(folds))
        wrong[task.name] = set(np.concatenate([some.rows[some.labelled] for some in folds])[is_wrong].tolist())
        meanings[meaning].append(task.name)
    return wrong, meanings


def _turn(
    manifest: Manifest, row: int, indices: dict[str, tuple[Predictions, int, Any]], wrong: dict[str, set[int]]
) -> dict[str, Any]:
    utterance, answers = manifest.utterances[row], []
    for name, (some, index, predicted) in indices.items():
        task, label = some.task, some.labels[index]
        is_labelled, value = task.labelled(label[None])[0], task.value(predicted)
        said = {
            "prediction": worded(value, task.probabilities(some.outputs[index])),
            "label": worded(task.value(label)) if is_labelled and task.value(label) != value else "",
            "verdict": "unlabelled" if not is_labelled else "wrong" if row in wrong[name] else "right",
        }
        answers.append({key: _truncate(text, _MAX_ANSWER_LENGTH) for key, text in said.items()})
    speaker, text = _truncate(utterance.speaker), _truncate(utterance.text, _MAX_TEXT_LENGTH)
    return {"speaker": speaker, "text": text, "answers": answers}


def _html_bytes(turn: dict[str, Any]) -> int:
    words = [turn["speaker"], turn["text"], *(one["prediction"] + one["label"] for one in turn["answers"])]
    return len(escape("".join(words)).encode()) + _HTML_BYTES_PER_TURN + _HTML_BYTES_PER_TASK * len(turn["answers"])


def _truncate(text: str, length: int = _MAX_NAME_LENGTH) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
