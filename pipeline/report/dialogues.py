"""The report's dialogues, as data for its script: a seeded sample that fits a size limit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.report.tables import first_answers
from scmm.pipeline.targets.wording import worded

_MAX_BYTES = 6_000_000  # of the page
_MAX_TEXT_LENGTH, _MAX_ANSWER_LENGTH, _MAX_NAME_LENGTH = 600, 200, 60

Answers = Mapping[str, tuple[Predictions, int, Any]]  # a row's, by task: whose, its place there, and what
Cells = Mapping[
    tuple[str, int], Sequence[str]
]  # by task and row: its cells in the confusion matrix, once for each seed


def sample_dialogues(predictions: list[Predictions], manifest: Manifest, cells: Cells) -> dict[str, Any]:
    """From one seed's predictions on one split."""
    answers: dict[int, dict[str, tuple[Predictions, int, Any]]] = defaultdict(dict)
    for some in predictions:
        for index, (row, predicted) in enumerate(zip(some.rows.tolist(), some.predicted, strict=True)):
            answers[row].setdefault(some.task.name, (some, index, predicted))
    wrong, meanings = _errors(predictions)
    grouped = defaultdict(list)
    for row in sorted(answers):
        grouped[manifest.utterances[row].dialogue].append(row)
    names, chosen, size = list(grouped), {}, 0
    for number in np.random.default_rng(0).permutation(len(names)):
        turns = []
        for row in grouped[names[number]]:
            turn = _turn(manifest, row, answers[row], wrong, cells)
            size += len(htmlsafe_json_dumps(turn, ensure_ascii=False).encode()) + _MAX_NAME_LENGTH
            if size > _MAX_BYTES:
                break
            turns.append(turn)
        if turns:
            more = len(grouped[names[number]]) - len(turns)
            chosen[number] = {"name": _truncate(names[number]), "turns": turns, "more": more}
        if size > _MAX_BYTES:
            break
    tasks = list(dict.fromkeys(some.task.name for some in predictions))
    shown = [chosen[number] for number in sorted(chosen)]
    return {"shown": shown, "total": len(names), "tasks": tasks, "error_meanings": meanings}


def _errors(predictions: list[Predictions]) -> tuple[dict[str, set[int]], dict[str, list[str]]]:
    """Each task's wrong rows, and the tasks by what an error is in them."""
    wrong, meanings = {}, defaultdict(list)
    for task in dict.fromkeys(some.task for some in predictions if some.labelled.any()):
        rows, labels, predicted = first_answers([some for some in predictions if some.task == task])
        is_wrong, meaning = task.errors(labels, predicted)
        wrong[task.name] = set(rows[is_wrong].tolist())
        meanings[meaning].append(task.name)
    return wrong, meanings


def _turn(manifest: Manifest, row: int, answers: Answers, wrong: dict[str, set[int]], cells: Cells) -> list[Any]:
    """Its id, speaker and text, and for each task its answer, a label that differs, a verdict and its cells."""
    utterance, said = manifest.utterances[row], []
    for name, (some, index, predicted) in answers.items():
        task, label = some.task, some.labels[index]
        is_labelled, value = task.labelled(label[None])[0], task.value(predicted)
        answer = worded(value, task.probabilities(some.outputs[index]))
        other = worded(task.value(label)) if is_labelled and task.value(label) != value else ""
        verdict = "unlabelled" if not is_labelled else "wrong" if row in wrong[name] else "right"
        said.append(
            [*(_truncate(text, _MAX_ANSWER_LENGTH) for text in (answer, other)), verdict, *cells.get((name, row), ())]
        )
    name, speaker = _truncate(utterance.id, _MAX_ANSWER_LENGTH), _truncate(utterance.speaker)
    return [name, speaker, _truncate(utterance.text, _MAX_TEXT_LENGTH), *said]


def _truncate(text: str, length: int = _MAX_NAME_LENGTH) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
