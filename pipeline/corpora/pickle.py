"""A corpus taken from a pickle of features, for those who have no media."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.corpora.corpus import Corpus, Source
from scmm.pipeline.formats.fields import CLASSES, SUFFIXES, UNLABELLED, Dialogue, Fields
from scmm.pipeline.formats.text import mended
from scmm.pipeline.runtime.console import some


def find_pickle(root: Path) -> Path:
    found = sorted(file for file in root.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
    if len(found) != 1:
        what = f"has {some(file.name for file in found) or 'none'}" if root.is_dir() else "is not a folder"
        raise ScmmError(f"params.yaml, corpus.root: name a folder that holds one .pkl file. {root} {what}.")
    return found[0]


def read(source: Source) -> Corpus:
    file = Fields(find_pickle(source.root))
    dialogues = [dialogue for dialogue in file.dialogues if dialogue.split]
    rows = [row for dialogue in dialogues for row in _utterances(file, dialogue)]
    if not rows:
        raise ScmmError(f"{file.path} lists none of its dialogues as train or test.")
    if file.supplement:
        return _restored(rows, file.supplement, file.path)
    numbers = [_number(label, file, dialogue) for dialogue in dialogues for label in file.column("labels", dialogue)]
    usual = CLASSES.get(file.corpus or "", ())
    # Three classes or fewer are sentiment, whose numbering varies. IEMOCAP's four are the first of its six.
    if 3 <= max(numbers) < len(usual):
        task, names = "emotion", dict(enumerate(usual[: 4 if max(numbers) == 3 and len(usual) == 6 else None]))
    else:
        task, names = source.tasks[0], {number: str(number) for number in sorted(set(numbers) - {UNLABELLED})}
    for row, number in zip(rows, numbers, strict=True):
        row.labels[task] = names.get(number, "")
    unlisted = [dialogue.name for dialogue in file.dialogues if not dialogue.split]
    notes = [f"Dialogues in neither train nor test, which are left out: {some(unlisted)}."] if unlisted else []
    if -1 in names:  # negative sentiment in some files, and no label in others
        notes.append(f"The label -1 is a class. If it means unlabelled, set corpus.relabel.{task} to {{-1: null}}.")
    return Corpus(rows, {task: tuple(names.values())}, notes)


def _utterances(file: Fields, dialogue: Dialogue) -> Iterator[Utterance]:
    columns = dialogue.ids, dialogue.turns, file.column("speakers", dialogue), file.column("sentences", dialogue)
    for name, turn, speaker, sentence in zip(*columns, strict=True):
        row = Utterance(name, dialogue.split, dialogue.name, turn, origin=f"{file.path.name}, {name}")
        row.text = "" if sentence is None else str(sentence) if file.supplement else mended(str(sentence)).strip()
        if np.ndim(speaker):  # one-hot, and numbered anew in each dialogue
            row.speaker = f"{dialogue.name}/{np.argmax(speaker)}"
        elif file.corpus == "iemocap":
            row.speaker = f"{dialogue.name[:5]}_{speaker}"
        else:
            row.speaker = str(speaker)
        if file.corpus == "iemocap":
            row.extra["session"] = dialogue.name[4]
        yield row


def _number(label: Any, file: Fields, dialogue: Dialogue) -> int:
    if not isinstance(label, int | float | np.number) or not float(label).is_integer():
        raise ScmmError(f"{file.path}, dialogue {dialogue.key}: the label {label} is not a class's number.")
    return int(label)


def _restored(rows: list[Utterance], supplement: dict[str, Any], path: Path) -> Corpus:
    """An export says what the nine fields cannot."""
    for row in rows:
        if (kept := supplement["rows"].get(row.id)) is None:
            raise ScmmError(f"{path} was changed after its export: {row.id} is new. Export it again.")
        row.split, row.turn, row.speaker = kept["split"], kept["turn"], kept["speaker"]
        row.labels, row.extra = kept["labels"], kept["extra"]
    return Corpus(rows, dict(supplement["classes"]))
