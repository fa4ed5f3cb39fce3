"""The report's dialogues: a seeded sample that fits a budget."""

from collections import defaultdict
from typing import Any

import numpy as np
from markupsafe import escape

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.predictions import Predictions

BUDGET = 6_000_000  # bytes of the page
_MARKUP_A_TURN, _MARKUP_A_TASK = 100, 90
_LONGEST_TEXT, _LONGEST_NAME, _MOST_TURNS = 600, 60, 300


def sample_dialogues(predictions: list[Predictions], manifest: Manifest) -> dict[str, Any]:
    """From one seed's predictions on one split."""
    places: dict[int, dict[str, tuple[Predictions, int]]] = defaultdict(dict)  # by row, then by task
    for some in predictions:
        for place, row in enumerate(some.rows.tolist()):
            places[row].setdefault(some.task, (some, place))
    grouped = defaultdict(list)
    for row in sorted(places):
        grouped[manifest.utterances[row].dialogue].append(row)
    names, chosen, spent = list(grouped), {}, 0
    for number in np.random.default_rng(0).permutation(len(names)):
        rows = grouped[names[number]]
        turns = [_turn(manifest, row, places[row]) for row in rows[:_MOST_TURNS]]
        spent += sum(map(_size, turns)) + _MARKUP_A_TASK * (4 + len(turns[0]["answers"]))
        if spent > BUDGET:
            break
        chosen[number] = {"name": _cut(names[number], _LONGEST_NAME), "turns": turns, "more": len(rows) - len(turns)}
    tasks = list(dict.fromkeys(some.task for some in predictions))
    return {"shown": [chosen[number] for number in sorted(chosen)], "total": len(names), "tasks": tasks}


def _turn(manifest: Manifest, row: int, places: dict[str, tuple[Predictions, int]]) -> dict[str, Any]:
    utterance, answers = manifest.utterances[row], []
    for task, (some, place) in places.items():
        shares, label = some.probabilities[place], utterance.labels.get(task, "")
        prediction = manifest.classes[task][shares.argmax()]
        answers.append(
            {
                "prediction": _cut(prediction, _LONGEST_NAME),
                "share": round(100 * float(shares.max())),
                "label": _cut(label, _LONGEST_NAME),
                "verdict": "unlabelled" if not label else "right" if label == prediction else "wrong",
            }
        )
    speaker, text = _cut(utterance.speaker, _LONGEST_NAME), _cut(utterance.text, _LONGEST_TEXT)
    return {"speaker": speaker, "text": text, "answers": answers}


def _size(turn: dict[str, Any]) -> int:
    words = [turn["speaker"], turn["text"], *(one["prediction"] + one["label"] for one in turn["answers"])]
    return len(escape("".join(words)).encode()) + _MARKUP_A_TURN + _MARKUP_A_TASK * len(turn["answers"])


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"
