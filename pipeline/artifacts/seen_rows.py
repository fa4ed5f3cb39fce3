"""Which rows a model has seen, as hashes of their content, since ids and splits start anew in each corpus.

One shared clip, vector or long passage shows a shared row. A short text recurs by chance, so only many of those do.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from scmm.pipeline.artifacts.integrity import blaming
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Manifest

SEEN_FILE = "seen.safetensors"
_PASSAGE_BYTES = 40  # of letters and digits, which is about ten words
_DIALOGUE_TURNS, _DIALOGUE_BYTES = 3, 20  # a whole dialogue counts as a passage from this size
_DISTINCT_VALUES = 8  # a vector with fewer may be a filler or a code
_TEXTS_BY_CHANCE, _SHARE_BY_CHANCE = 2, 0.1
_NO_LETTER = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class Marks:
    sure: frozenset[int] = frozenset()
    texts: frozenset[int] = frozenset()  # of single turns, without those that recur within their split

    def __or__(self, other: "Marks") -> "Marks":
        return Marks(self.sure | other.sure, self.texts | other.texts)


@dataclass(frozen=True)
class Seen:
    """By a fold's networks, their fitted extractors, and every model that they started from."""

    train: Marks = field(default_factory=Marks)
    dev: Marks = field(default_factory=Marks)


class MarkedCorpus:
    def __init__(self, manifest: Manifest, vectors: Mapping[str, np.ndarray]) -> None:
        """`vectors` are by modality. They stand in for a row's text or clip where the corpus has none."""

        def stand_in(modality: str, row: int) -> bytes:
            is_telling = modality in vectors and len(np.unique(vectors[modality][row])) >= _DISTINCT_VALUES
            return xxh3_64_digest(vectors[modality][row].tobytes()) if is_telling else b""

        self.manifest, rows = manifest, list(enumerate(manifest.utterances))
        self.letters = [_letters(row.text) or stand_in("text", number) for number, row in rows]
        self.vectors = [[stand_in(name, number) for name in MEDIA if name not in row.clips] for number, row in rows]

    def seen(self, fold: int, before: Seen) -> Seen:
        return Seen(before.train | self._marks(fold, "train"), before.dev | self._marks(fold, "dev"))

    def shared(self, fold: int, split: str, other: Marks, anyway: Sequence[str]) -> list[str]:
        """The ids of the split's rows that `other` has. What the splits `anyway` hold as well is no news."""
        sure = other.sure.difference(*(self._marks(fold, one).sure for one in anyway))
        found = {row for row, mark in self._sure_marks(fold, split, asking=True) if mark in sure}
        known = {mark for one in anyway for mark in self._text_marks(fold, one).values()}
        texts = {row: mark for row, mark in self._text_marks(fold, split).items() if mark not in known}
        distinct = set(texts.values())
        if len(distinct & other.texts) > _TEXTS_BY_CHANCE + _SHARE_BY_CHANCE * min(len(distinct), len(other.texts)):
            found |= {row for row, mark in texts.items() if mark in other.texts}
        return [self.manifest.utterances[row].id for row in sorted(found)]

    def _marks(self, fold: int, split: str) -> Marks:
        counts = Counter(self._text_marks(fold, split).values())
        sure = frozenset(mark for _, mark in self._sure_marks(fold, split, asking=False))
        return Marks(sure, frozenset(mark for mark, count in counts.items() if count == 1))

    def _text_marks(self, fold: int, split: str) -> dict[int, int]:
        rows = (row for dialogue in self.manifest.dialogues(fold, split) for row in dialogue)
        return {row: xxh3_64_intdigest(self.letters[row]) for row in rows if self.letters[row]}

    def _sure_marks(self, fold: int, split: str, asking: bool) -> Iterator[tuple[int, int]]:
        for dialogue in self.manifest.dialogues(fold, split):
            yield from self._passage_marks([row for row in dialogue if self.letters[row]])
            for row in dialogue:
                pieces = (piece for clip in self.manifest.utterances[row].clips.values() for piece in clip.pieces)
                names = (name.encode() for piece in pieces if piece.hash for name in _clip_marks(piece, asking))
                yield from ((row, xxh3_64_intdigest(name)) for name in (*names, *self.vectors[row]) if name)

    def _passage_marks(self, dialogue: list[int]) -> Iterator[tuple[int, int]]:
        """From each turn on, as many turns as it takes to make a passage."""
        for first, row in enumerate(dialogue):
            passage = b""
            for later in range(first, min(first + _PASSAGE_BYTES, len(dialogue))):
                if len(passage := passage + self.letters[dialogue[later]]) >= _PASSAGE_BYTES:
                    break
            is_a_dialogue = not first and len(dialogue) >= _DIALOGUE_TURNS and len(passage) >= _DIALOGUE_BYTES
            if is_a_dialogue or len(passage) >= _PASSAGE_BYTES:
                yield row, xxh3_64_intdigest(passage)


def _letters(text: str) -> bytes:
    """Without case, spacing and punctuation, in which copies of a corpus differ."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return (_NO_LETTER.sub("", text) or text.strip()).encode(errors="replace")


def _clip_marks(clip: Clip, asking: bool) -> list[str]:
    """A span leaves a mark on each of its seconds and asks for its middle one, so other cuts of a recording match."""
    whole, part = f"{clip.hash} whole", f"{clip.hash} part"
    if (end := clip.span.end) is None:
        return [whole, part] if asking else [whole]
    start = clip.span.start or 0
    seconds = {math.floor((start + end) / 2), *(() if asking else range(round(start), round(end)))}
    return [whole if asking else part, *(f"{clip.hash} {second}" for second in seconds)]


def write_seen(folder: Path, by_fold: Sequence[Seen]) -> None:
    """Each mark once, with a bit for each fold, split and kind."""
    sets = [marks for seen in by_fold for split in (seen.train, seen.dev) for marks in (split.sure, split.texts)]
    arrays = [np.fromiter(marks, np.uint64, len(marks)) for marks in sets]
    marks = np.unique(np.concatenate(arrays))
    bits = np.stack([np.packbits(np.isin(marks, own)) for own in arrays])
    folder.mkdir(exist_ok=True)
    (folder / SEEN_FILE).write_bytes(save({"marks": marks.view(np.int64), "bits": bits}))


def read_seen(folder: Path) -> list[Seen]:
    with blaming(file := folder / SEEN_FILE):
        stored = load_file(file)
        marks = stored["marks"].view(np.uint64)
        sets = [frozenset(marks[np.unpackbits(bits, count=len(marks)) > 0].tolist()) for bits in stored["bits"]]
        return [Seen(Marks(*sets[at : at + 2]), Marks(*sets[at + 2 : at + 4])) for at in range(0, len(sets), 4)]
