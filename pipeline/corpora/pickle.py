"""A corpus taken from a pickle of features, for those who have no media."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.corpora.corpus import Corpus, Source
from scmm.pipeline.formats.fields import CLASSES, MELD_SENTIMENTS, SUFFIXES, UNLABELLED, Dialogue, Fields, as_text
from scmm.pipeline.formats.mmsa import MULT_EMOTIONS, Mmsa, read_pickle
from scmm.pipeline.formats.text import mended
from scmm.pipeline.runtime.console import some
from scmm.pipeline.targets.sentiment import MOSEI_SCALE, SENTIMENT_SCORE, SimsScore

_SENTIMENTS = ("negative", "neutral", "positive")


def find_pickle(root: Path) -> Path:
    found = sorted(file for file in root.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
    if len(found) != 1:
        what = f"has {some(file.name for file in found) or 'none'}" if root.is_dir() else "is not a folder"
        raise ScmmError(f"params.yaml, corpus.root: name a folder that holds one .pkl file. {root} {what}.")
    return found[0]


def read(source: Source) -> Corpus:
    file = read_pickle(find_pickle(source.root))
    if isinstance(file, Mmsa):
        return _from_mmsa(file)
    dialogues = [dialogue for dialogue in file.dialogues if dialogue.split]
    rows = [row for dialogue in dialogues for row in _utterances(file, dialogue)]
    if not rows:
        raise ScmmError(f"{file.path} lists none of its dialogues as train or test.")
    if file.supplement:
        return _restored(rows, file.supplement, file.path)
    unlisted = [dialogue.name for dialogue in file.dialogues if not dialogue.split]
    notes = [f"Dialogues in neither train nor test, which are left out: {some(unlisted)}."] if unlisted else []
    corpus = Corpus(rows, {}, notes)
    for field in [name for name in ("labels", "sentiments") if name in file.fields]:
        numbers = [_number(label, file, dialogue) for dialogue in dialogues for label in file.column(field, dialogue)]
        task, usual = _task(file, field, max(numbers), source.tasks[0])
        names = dict(enumerate(usual)) or {number: str(number) for number in sorted(set(numbers) - {UNLABELLED})}
        for row, number in zip(rows, numbers, strict=True):
            row.labels[task] = names.get(number, "")
        corpus.classes[task] = tuple(names.values())
        if -1 in names:  # negative sentiment in some files, and no label in others
            notes.append(f"The label -1 is a class. If it means unlabelled, set corpus.relabel.{task} to {{-1: null}}.")
    return corpus


def _from_mmsa(file: Mmsa) -> Corpus:
    """A video is a dialogue with one speaker, as in the `mosei` format."""
    rows = []
    for split in file.splits:
        segments, sentences = file.segments(split), file.column(split, "raw_text")
        for place, ((name, video, turn), labels) in enumerate(zip(segments, _clip_labels(file, split), strict=True)):
            row = Utterance(name, split, video, turn, video, labels=labels, origin=f"{file.path.name}, {name}")
            if sentences is not None and sentences[place] is not None:
                row.text = mended(as_text(sentences[place])).strip()
            rows.append(row)
    if not rows:
        raise ScmmError(f"{file.path} has no clips.")
    if "emotions" in rows[0].labels:
        return Corpus(rows, dict.fromkeys(("emotions", "emotion"), MULT_EMOTIONS), kinds={"emotions": "multilabel"})
    # These files have two scales, so a score that is not on CH-SIMS's is on MOSEI's.
    scores = np.array([float(row.labels[SENTIMENT_SCORE]) for row in rows if row.labels])
    kind = MOSEI_SCALE if (scores < 0).any() and not SimsScore.holds(scores) else "continuous"
    return Corpus(rows, {SENTIMENT_SCORE: (), "sentiment": _SENTIMENTS}, kinds={SENTIMENT_SCORE: kind})


def _clip_labels(file: Mmsa, split: str) -> Iterator[dict[str, str]]:
    field = "regression_labels" if "regression_labels" in file.splits[split] else "labels"
    if field == "labels" and (emotions := file.emotions(split)) is not None:
        for names in (list(compress(MULT_EMOTIONS, shown)) for shown in emotions):
            yield {"emotions": "; ".join(names) or "none", "emotion": names[0] if len(names) == 1 else ""}
        return
    if (scores := file.numbers(split, field)) is None:
        raise ScmmError(f"{file.path} has no regression_labels or labels in {split}, so it can only supply vectors.")
    for score in scores:
        if np.isfinite(score):  # by way of its shortest spelling, or float32's 0.6 would be 0.6000000238418579
            yield {SENTIMENT_SCORE: str(float(str(score))), "sentiment": _SENTIMENTS[int(np.sign(score)) + 1]}
        else:
            yield {}


def _task(file: Fields, field: str, highest: int, wanted: str) -> tuple[str, tuple[str, ...]]:
    """The task that a field holds, and the names of its numbers where they are known."""
    if field == "sentiments":
        return "sentiment", MELD_SENTIMENTS if file.corpus == "meld" and highest < 3 else ()
    usual, is_emotion = CLASSES.get(file.corpus or "", ()), "sentiments" in file.fields
    # Alone, three classes or fewer are sentiment, whose numbering varies. IEMOCAP's four are the first of its six.
    if (is_emotion or highest >= 3) and highest < len(usual):
        return "emotion", usual[: 4 if highest == 3 and len(usual) == 6 else None]
    return "emotion" if is_emotion else wanted, ()


def _utterances(file: Fields, dialogue: Dialogue) -> Iterator[Utterance]:
    columns = dialogue.ids, dialogue.turns, file.column("speakers", dialogue), file.sentences(dialogue)
    for name, turn, speaker, sentence in zip(*columns, strict=True):
        row = Utterance(name, dialogue.split, dialogue.name, turn, text=sentence, origin=f"{file.path.name}, {name}")
        if np.ndim(speaker):  # one-hot, and numbered anew in each dialogue
            row.speaker = f"{dialogue.name}/{np.argmax(speaker)}"
        elif file.corpus == "iemocap":
            row.speaker = f"{dialogue.name[:5]}_{as_text(speaker)}"
        else:
            row.speaker = normalize("NFC", as_text(speaker))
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
    return Corpus(rows, dict(supplement["classes"]), kinds=dict(supplement["kinds"]))
