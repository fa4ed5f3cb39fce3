"""Says which row of the manifest each vector of a pickle belongs to."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.formats.fields import CLASSES, Dialogue, Fields
from scmm.pipeline.formats.mmsa import Mmsa, read_pickle


def from_pickle(path: Path, key: str, modality: str, manifest: Manifest) -> Iterator[tuple[str, Any]]:
    file, dialogues = read_pickle(path), defaultdict(list)
    if isinstance(file, Mmsa):
        yield from file.frames(key, modality)
        return
    file.check_key(key, modality)
    for row in sorted(manifest.utterances, key=lambda row: row.turn):
        # A dialogue that spans splits has the split before its name, and so has each of MELD's.
        name = row.dialogue if file.corpus == "meld" else row.dialogue.removeprefix(f"{row.split}/")
        dialogues[normalize("NFC", name)].append(row)
    for dialogue in file.dialogues:
        ids, rows = dialogue.ids, dialogues[normalize("NFC", dialogue.name)]
        if "ids" not in file.fields:
            ids = _ids_by_sentence(file, dialogue, rows)
        # MELD's utterance numbers have gaps. A file that counts straight through them goes by position.
        elif file.corpus == "meld" and dialogue.turns == list(range(len(rows))):
            ids = [row.id for row in rows]
        yield from zip(ids, file.vectors(key, dialogue), strict=True)


def _ids_by_sentence(file: Fields, dialogue: Dialogue, rows: list[Utterance]) -> list[str]:
    """Position is not enough, since IEMOCAP's pickles leave out the turns of other classes."""
    theirs, ours = list(map(_letters, file.sentences(dialogue))), [_letters(row.text) for row in rows]
    names = dict(enumerate(CLASSES.get(file.corpus or "", ())))
    their_labels = [names.get(label, label) for label in file.column("labels", dialogue)]
    our_labels = [row.labels.get("emotion") for row in rows]
    places = _pairs([*zip(theirs, their_labels, strict=True)], [*zip(ours, our_labels, strict=True)])
    places |= _pairs(theirs, ours)
    if len(theirs) == len(ours) and all(turn == place for turn, place in places.items()):
        return [row.id for row in rows]  # even where a sentence has been corrected since
    return [rows[places[turn]].id if turn in places else f"{dialogue.name}, turn {turn}" for turn in dialogue.turns]


def _pairs(theirs: Sequence[Hashable], ours: Sequence[Hashable]) -> dict[int, int]:
    """Their places to ours, in order, for each value that both have equally often."""
    places: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, values in enumerate((theirs, ours)):
        for place, value in enumerate(values):
            places[value][side].append(place)
    return dict(pair for both in places.values() if len(both[0]) == len(both[1]) for pair in zip(*both, strict=True))


def _letters(sentence: str) -> str:
    return re.sub(r"\W", "", normalize("NFC", sentence).casefold())
