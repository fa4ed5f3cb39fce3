"""Cuts new conversations into dialogues like those that a model has met."""

from collections import Counter
from itertools import pairwise

from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.corpora.assembly import LONGEST_DIALOGUE

_ALWAYS_WHOLE = 50  # turns


def cut_for(blueprint: Blueprint, rows: list[Utterance]) -> None:
    """`rows` are in order."""
    if blueprint.longest_dialogue == 1:
        _cut_every(rows, 1)
    elif blueprint.settings.causal:  # later pauses must not decide where
        _cut_every(rows, LONGEST_DIALOGUE)
    else:
        cut_into_scenes(rows, max(_ALWAYS_WHOLE, blueprint.longest_dialogue))


def _cut_every(rows: list[Utterance], turns: int) -> None:
    seen: Counter[str] = Counter()
    for row in rows:
        seen[row.dialogue] += 1
        row.dialogue += f"/{(seen[row.dialogue] - 1) // turns}"


def cut_into_scenes(rows: list[Utterance], longest: int) -> None:
    """A model has met no dialogue of more than `longest` turns, so one that has is cut at its longest pauses."""
    dialogues: dict[str, list[Utterance]] = {}
    for row in rows:
        dialogues.setdefault(row.dialogue, []).append(row)
    waiting, count = list(dialogues.values()), 0
    while waiting:
        if len(turns := waiting.pop()) <= longest:
            count += 1
            for row in turns:
                row.dialogue = str(count)
            continue
        pauses, margin = [_pause(*pair) for pair in pairwise(turns)], max(1, len(turns) // 4)
        cut = max(range(margin, len(turns) - margin + 1), key=lambda n: (pauses[n - 1], -abs(2 * n - len(turns))))
        waiting += [turns[:cut], turns[cut:]]


def _pause(first: Utterance, second: Utterance) -> float:
    before, after = first.clips.get("audio"), second.clips.get("audio")
    return (after.span.start or 0) - (before.span.end or 0) if before and after else 0
