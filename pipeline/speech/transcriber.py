"""Finds the utterances of recordings, holding a few minutes of their sound at most."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import xxhash

from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span, UnusableMedia
from scmm.extractors.memory import check_memory
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.speech.recogniser import WINDOW, Recogniser, Stretch, packed
from scmm.pipeline.speech.voice_activity import VoiceDetector
from scmm.pipeline.speech.words import RATE, Hearing, text_of
from scmm.pipeline.storage.hashing import digest, file_digests, library_versions

LONGEST_RECORDING = 24 * 3_600  # seconds
_VERSION = 1  # in the key of a whole recording's utterances: raise it when the same words give other ones
# In seconds: what Whisper hears around speech, how much of that a cue may keep, and where a window may be cut.
_CONTEXT, _MARGIN, _LATEST_PART = 1.0, 0.5, 6
_QUIET_STEP = RATE // 5  # samples


class Transcriber:
    def __init__(self, model: str, language: str | None) -> None:
        """`model` is a name on Hugging Face or a folder."""
        self.recogniser = Recogniser(model, language)

    @cached_property
    def _detector(self) -> VoiceDetector:
        return VoiceDetector()

    def cues(self, paths: Sequence[Path]) -> Iterator[tuple[int, Cue]]:
        """Each with its file's number; none for a file without usable sound. Files never share a window."""
        contents, detector = file_digests(paths), library_versions(["silero-vad"])
        keys = [digest([contents[path], _VERSION, detector]) for path in paths]
        with self.recogniser.cache() as store:
            known = store.get(keys)
            fresh = {number: list[Cue]() for number, key in enumerate(keys) if key not in known}
            for number, key in enumerate(keys):
                yield from ((number, Cue(*cue)) for cue in json.loads(known.get(key, b"[]")))
            windows = chain.from_iterable(packed(self._stretches(paths[number], number)) for number in fresh)
            for stretch, segments in self.recogniser.hear(windows):
                number, *times = stretch.owner
                fresh[number] += (cues := list(_cues_of(segments, *times)))
                yield from ((number, cue) for cue in cues)
            now = file_digests(paths)
            for number, cues in fresh.items():
                if now[paths[number]] == contents[paths[number]]:  # a recording may still be growing
                    store.put(keys[number], json.dumps([(cue.start, cue.end, cue.text) for cue in cues]).encode())

    def _stretches(self, path: Path, number: int) -> Iterator[Stretch]:
        """Whisper is given only speech, since it invents words for hum, noise and silence."""
        for offset, part in _parts(path):
            for first, last in self._detector.stretches(part):
                lead = max(0, first - _CONTEXT)
                speech = part[round(lead * RATE) : round((last + _CONTEXT) * RATE)]
                key, times = xxhash.xxh3_128_hexdigest(speech.tobytes()), (offset + lead, offset + first, offset + last)
                yield Stretch(key, len(speech) / RATE, speech.copy, (number, *times))


def _cues_of(segments: Hearing, offset: float, first: float, last: float) -> Iterator[Cue]:
    """The stretch starts at `offset`, and its speech runs from `first` to `last`."""
    for words in segments:
        start, end = max(offset + words[0].start, first - _MARGIN), min(offset + words[-1].end, last + _MARGIN)
        if (text := text_of(words)) and round(start, 2) < round(end, 2) and start < last and end > first:
            yield Cue(round(start, 2), round(end, 2), text)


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
    spans = [Span(start, start + 30) for start in range(0, LONGEST_RECORDING, 30)]
    with suppress(UnusableMedia):  # the audio extractor reports why
        yield from (content for _, content in decode_sound(path, spans, RATE) if isinstance(content, np.ndarray))
    check_memory()  # or what was lost for want of it would be cached as silence
