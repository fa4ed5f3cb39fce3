"""Cuts new conversations into dialogues like those that a model has met."""

from collections import Counter

from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.corpora.assembly import LONGEST_DIALOGUE
from scmm.pipeline.corpora.pauses import cut_at_pauses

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
    scenes = (scene for turns in dialogues.values() for scene in cut_at_pauses(turns, longest))
    for count, scene in enumerate(scenes, 1):
        for row in scene:
            row.dialogue = str(count)
