"""Has the recogniser hear a corpus's files, and says which words lie in a clip or near it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span, UnusableMedia
from scmm.extractors.memory import check_memory
from scmm.pipeline.artifacts.manifest import Clip
from scmm.pipeline.corpora.durations import durations_by_hash
from scmm.pipeline.runtime.console import progress
from scmm.pipeline.speech.recogniser import WINDOW, Recogniser, Stretch, packed
from scmm.pipeline.speech.words import RATE, Word
from scmm.pipeline.storage.cache import tell_of_cache
from scmm.pipeline.storage.hashing import digest, file_digests

NEARBY = 15  # seconds around a span of a recording in which its words are looked for
_OVERLAP = 2  # seconds that are heard on either side of a block of a long file, so that no word is cut
_BLOCK = WINDOW - 2 * _OVERLAP


class Source(NamedTuple):
    """A file's sound, or one channel of it."""

    hash: str
    channel: int | None

    @classmethod
    def of(cls, piece: Clip) -> "Source":
        return cls(piece.hash, piece.span.channel)


class Heard(NamedTuple):
    source: Source
    word: Word  # with times in its file


class Listener:
    def __init__(self, recogniser: Recogniser, root: Path) -> None:
        self.recogniser, self.root = recogniser, root
        self.words: dict[Source, list[Word]] = defaultdict(list)
        self.lengths: dict[Source, float] = {}
        self.language: str | None = None  # for hearing again, since a few doubtful words do not tell it

    def hear_around(self, clips: Sequence[Clip], seconds: Sequence[float]) -> None:
        """Short files whole, and long ones near these clips, whose lengths are `seconds`."""
        pieces = [(piece, length) for clip, length in zip(clips, seconds, strict=True) for piece in clip.pieces]
        stated = durations_by_hash({self.root / piece.file: piece.hash for piece, _ in pieces})
        for piece, length in pieces:  # a header may not tell the length, or understate it
            reached = piece.span.end or (piece.span.start or 0) + length
            known = self.lengths.get(Source.of(piece), stated[self.root / piece.file] or 0)
            self.lengths[Source.of(piece)] = reached if reached > known + 1 or not known else known
        blocks = {stretch.key: stretch for piece, _ in pieces for stretch in self._blocks(piece)}
        for stretch, words in self._heard(windows := list(packed(blocks.values())), "listening"):
            source, offset, first, last = stretch.owner
            later = (word.later_by(offset) for word in words)
            self.words[source] += [word for word in later if first <= word.middle < last]
        for words in self.words.values():
            words.sort(key=lambda word: word.middle)
        self.language = self.recogniser.common_language(windows)

    def hear_again(
        self, clips: Sequence[Clip], seconds: Sequence[float], label: str, alone: bool = False
    ) -> list[list[Word]]:
        """Each clip as it is cut, packed with the others or in a window of its own. None is longer than a window."""
        stretches = [self._stretch(clip.pieces, length) for clip, length in zip(clips, seconds, strict=True)]
        return [words for _, words in self._heard([[one] for one in stretches] if alone else packed(stretches), label)]

    def within(self, clip: Clip, margin: float = 0) -> list[Heard]:
        found = []
        for piece in clip.pieces:
            words, times = self.words[source := Source.of(piece)], _times(piece, margin)
            first, last = (bisect_left(words, time, key=lambda word: word.middle) for time in times)
            found += [Heard(source, word) for word in words[first:last]]
        return found

    def _blocks(self, piece: Clip) -> Iterator[Stretch]:
        source, (start, end) = Source.of(piece), _times(piece, NEARBY)
        if (length := self.lengths[source]) <= WINDOW:
            whole = Clip(piece.file, Span(channel=source.channel), piece.hash)
            yield self._stretch([whole], length, (source, 0, 0, np.inf))
            return
        for first in range(int(max(0, start) // _BLOCK) * _BLOCK, int(np.ceil(min(end, length))), _BLOCK):
            lead, until = max(0, first - _OVERLAP), min(length, first + _BLOCK + _OVERLAP)
            block = Clip(piece.file, Span(lead, until, source.channel), piece.hash)
            yield self._stretch([block], until - lead, (source, lead, first, first + _BLOCK))

    def _stretch(self, pieces: Sequence[Clip], seconds: float, owner: object = None) -> Stretch:
        key = digest([[piece.hash, piece.span.start, piece.span.end, piece.span.channel] for piece in pieces])
        return Stretch(key, seconds, partial(self._read, pieces), owner)

    def _read(self, pieces: Sequence[Clip]) -> np.ndarray:
        from scmm.extractors.media.joining import joined_sound

        try:
            waveform = joined_sound([(self.root / piece.file, piece.span) for piece in pieces], RATE)
        except UnusableMedia:  # as where the sound ends before the picture
            check_memory()
            waveform = np.zeros(0, np.float32)
        for piece in pieces:  # its words would be cached under the old content
            if file_digests([path := self.root / piece.file])[path] != piece.hash:
                raise ScmmError(f"{path} changed while it was being read. Run again once it is complete.")
        return waveform

    def _heard(self, given: Iterable[list[Stretch]], label: str) -> Iterator[tuple[Stretch, list[Word]]]:
        if not (windows := list(given)):
            return
        count = sum(map(len, windows))
        tell_of_cache(label, count, count - self.recogniser.count_cached(windows, self.language))
        with progress(label, count, "clip") as bar:
            for stretch, segments in self.recogniser.hear(windows, self.language):
                yield stretch, [word for segment in segments for word in segment]
                bar.update()


def _times(piece: Clip, margin: float) -> tuple[float, float]:
    return (piece.span.start or 0) - margin, (piece.span.end or np.inf) + margin
