"""Finds the utterances of recordings, holding a few minutes of their sound at most."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span, UnusableMedia
from scmm.extractors.memory import check_memory
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.runtime.console import say
from scmm.pipeline.speech.recogniser import WINDOW, Recogniser, Stretch, packed
from scmm.pipeline.speech.voice_activity import VoiceDetector, stretches_of
from scmm.pipeline.speech.words import RATE, Hearing, Interval, Word, hearing_of, text_of
from scmm.pipeline.storage.cache import Codec
from scmm.pipeline.storage.hashing import digest, file_digests, library_versions

LONGEST_RECORDING = 24 * 3_600  # seconds
_VERSION = 3  # in the key of a whole recording's transcript: raise it when the same words give other ones
# In seconds: what Whisper hears around speech, how much of that a cue may keep, and where a window may be cut.
_CONTEXT, _MARGIN, _LATEST_PART = 1.0, 0.5, 6
_QUIET_STEP = RATE // 5  # samples
_BLOCK = 30  # seconds that are decoded at a time


@dataclass
class Transcript:
    """Of one file."""

    segments: Hearing = field(default_factory=list)
    speech: list[Interval] = field(default_factory=list)  # by the voice detector

    @property
    def cues(self) -> list[Cue]:
        """Whisper's own segments."""
        return [Cue(round(words[0].start, 2), round(words[-1].end, 2), text_of(words)) for words in self.segments]

    def to_bytes(self) -> bytes:
        return json.dumps([self.segments, self.speech]).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Transcript":
        segments, speech = json.loads(stored)
        return cls(hearing_of(segments), [(start, end) for start, end in speech])


class Transcriber:
    def __init__(self, model: str, language: str | None) -> None:
        """`model` is a size, a name on Hugging Face or a folder."""
        self.recogniser = Recogniser(model, language)

    @cached_property
    def _detector(self) -> VoiceDetector:
        return VoiceDetector()

    def transcribe(self, paths: Sequence[Path], on_progress: Callable[[int, float], object]) -> list[Transcript]:
        """Empty for a file without usable sound. `on_progress` is told a file's number and the seconds reached."""
        contents, detector = file_digests(paths), library_versions(["silero-vad"])
        keys = [digest([contents[path], _VERSION, detector]) for path in paths]
        with self.recogniser.cache(Codec(Transcript.to_bytes, Transcript.from_bytes)) as cache:
            known = cache.get(keys)
            found = [known.get(key, Transcript()) for key in keys]
            fresh = [number for number, key in enumerate(keys) if key not in known]
            # Files never share a window, or a clip's words would depend on its neighbours.
            windows = (window for n in fresh for window in packed(self._stretches(paths[n], n, found[n].speech)))
            for stretch, segments in self.recogniser.hear(windows):
                number, offset, first, last = stretch.owner
                if not segments:  # Whisper may skip what repeats the stretch before it in the window
                    ((_, segments),) = self.recogniser.hear([[stretch]])
                found[number].segments += _within_speech(segments, offset, first, last)
                on_progress(number, last)
            now = file_digests(paths)
            for number in fresh:
                if now[paths[number]] == contents[paths[number]]:  # a recording may still be growing
                    cache.put(keys[number], found[number])
        return found

    def _stretches(self, path: Path, number: int, speech: list[Interval]) -> Iterator[Stretch]:
        """Whisper is given only speech, since it invents words for hum, noise and silence. It is added to `speech`."""
        for offset, part in _parts(path):
            found = self._detector.speech(part)
            speech += [(round(offset + start, 3), round(offset + end, 3)) for start, end in found]
            for first, last in stretches_of(found, len(part) / RATE):
                lead = max(0, first - _CONTEXT)
                heard = part[round(lead * RATE) : round((last + _CONTEXT) * RATE)]
                key, times = xxhash.xxh3_128_hexdigest(heard.tobytes()), (offset + lead, offset + first, offset + last)
                yield Stretch(key, len(heard) / RATE, heard.copy, (number, *times))


def _within_speech(segments: Hearing, offset: float, first: float, last: float) -> Iterator[list[Word]]:
    """The stretch starts at `offset`, and its speech runs from `first` to `last`."""

    def placed(time: float) -> float:
        return round(min(max(offset + time, first - _MARGIN), last + _MARGIN), 3)

    for segment in segments:
        words = [word._replace(start=placed(word.start), end=placed(word.end)) for word in segment]
        start, end = words[0].start, words[-1].end
        if text_of(words) and round(start, 2) < round(end, 2) and start < last and end > first:
            yield words


def _parts(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Each one's start and samples. It is at most a window long, and ends at a quiet moment."""
    start, held = 0, np.zeros(0, np.float32)
    for block in _blocks(path):
        held = np.concatenate([held, block])
        while len(held) > WINDOW * RATE:
            earliest = (WINDOW - _LATEST_PART) * RATE
            quietest = held[earliest : WINDOW * RATE].reshape(-1, _QUIET_STEP).std(1).argmin()
            cut = earliest + int(quietest) * _QUIET_STEP + _QUIET_STEP // 2
            yield start / RATE, held[:cut]
            start, held = start + cut, held[cut:]
    yield start / RATE, held


def _blocks(path: Path) -> Iterator[np.ndarray]:
    """Silence takes the place of one that cannot be read, so that later words keep their times."""
    spans, expected = [Span(start, start + _BLOCK) for start in range(0, LONGEST_RECORDING, _BLOCK)], 0
    with suppress(UnusableMedia):  # the audio extractor reports why
        for number, content in decode_sound(path, spans, RATE):
            if not isinstance(content, np.ndarray):
                continue
            if number > expected:
                say(f"{path.name} has no usable sound from {expected * _BLOCK} s to {number * _BLOCK} s.")
                yield from (np.zeros(_BLOCK * RATE, np.float32) for _ in range(expected, number))
            yield content
            expected = number + 1
    check_memory()  # or what was lost for want of it would be cached as silence
