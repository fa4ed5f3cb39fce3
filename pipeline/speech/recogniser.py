"""The one recogniser: it packs stretches of sound into Whisper's windows, hears them on all cores, and caches them."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any, TypeVar

import numpy as np

from scmm.extractors.media.span import DECODER_VERSIONS
from scmm.pipeline.speech.whisper import FastWhisper, language_code, weights_of, windows_at_once
from scmm.pipeline.speech.whisper_names import full_name
from scmm.pipeline.speech.words import RATE, Hearing, Word, hearing_of
from scmm.pipeline.storage.cache import JSON, Cache, Codec, open_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, library_versions

VERSION = 1  # in the cache's keys: raise it when the same sound gives other words or times
# Whisper pads its input to 30 s, so a short clip alone costs as much. Speech in the last two it would hear twice.
WINDOW = 28  # seconds
_GAP = 0.6  # seconds of silence after a stretch, which keep its words apart from the next one's
_EDGE = 0.1  # seconds
_HEARINGS = Codec[Hearing](JSON.encode, lambda stored: hearing_of(JSON.decode(stored)))
_LANGUAGES = Codec[str](str.encode, bytes.decode)
T = TypeVar("T")


@dataclass(frozen=True)
class Stretch:
    """Sound of at most a window's length."""

    key: str  # of its content
    seconds: float
    read: Callable[[], np.ndarray]  # called only if its window is not cached
    owner: Any = None  # whatever tells the caller which one this is


def packed(stretches: Iterable[Stretch]) -> Iterator[list[Stretch]]:
    """In order, as many to a window as fit."""
    window: list[Stretch] = []
    for stretch in stretches:
        if window and sum(one.seconds + _GAP for one in window) + stretch.seconds > WINDOW:
            yield window
            window = []
        window.append(stretch)
    if window:
        yield window


class Recogniser:
    """It loads Whisper when a window is first missing from the cache, and keeps it."""

    def __init__(self, model: str, language: str | None) -> None:
        """`model` is a size, a name on Hugging Face or a folder. Without a language, each window's is detected."""
        self.model, self.language = full_name(model), language and language_code(language)
        if self.language == "yue":  # most models lack this one, and no words may be served for it, cached or not
            self._whisper.check_language(self.language)
        libraries = library_versions(["faster-whisper", "ctranslate2", "av", "soxr"])
        self._key = digest([weights_of(self.model), self.language, VERSION, DECODER_VERSIONS["audio"], libraries])

    @cached_property
    def _whisper(self) -> FastWhisper:
        return FastWhisper(self.model)

    def cache(self, codec: Codec[T]) -> AbstractContextManager[Cache[T]]:
        """Of all that depends on this model and language."""
        return open_cache(use_entry("speech", self._key, f"words heard by {self.model}"), codec)

    def count_cached(self, windows: Sequence[list[Stretch]], language: str | None = None) -> int:
        """Of their stretches."""
        with self.cache(_HEARINGS) as cache:
            return sum(len(window) for window in windows if not cache.missing([_key_of(window, language)]))

    def common_language(self, windows: Sequence[list[Stretch]]) -> str | None:
        """That of the first, the middle and the last, if it is one."""
        if self.language or not windows:
            return self.language
        heard = {f"language.{_key_of(windows[n], None)}": windows[n] for n in (0, len(windows) // 2, -1)}
        with self.cache(_LANGUAGES) as cache:
            codes = cache.fetch(heard, lambda keys: ((key, self._language_of(heard[key])) for key in keys))
        return found.pop() if len(found := set(codes.values())) == 1 else None

    def _language_of(self, window: list[Stretch]) -> str:
        return self._whisper.detect_language(_joined(window))

    def hear(self, windows: Iterable[list[Stretch]], language: str | None = None) -> Iterator[tuple[Stretch, Hearing]]:
        """Each stretch in order, with times from its own start. `language` takes the place of the recogniser's.

        Windows hold sound and come as it is decoded, so each is looked up when it comes.
        """
        waiting: deque[tuple[str, list[Stretch], Hearing | Future[Hearing]]] = deque()
        threads, spoken = ThreadPoolExecutor(windows_at_once()), language or self.language
        with self.cache(_HEARINGS) as cache:
            try:
                for window in windows:
                    known = cache.get([key := _key_of(window, language)])
                    heard = known[key] if known else threads.submit(self._whisper.hear, _joined(window), spoken)
                    waiting.append((key, window, heard))
                    if len(waiting) > 2 * windows_at_once():
                        yield from _finished(*waiting.popleft(), cache)
                while waiting:
                    yield from _finished(*waiting.popleft(), cache)
            finally:
                threads.shutdown(cancel_futures=True)


def _key_of(window: list[Stretch], language: str | None) -> str:
    return digest([[[stretch.key, round(stretch.seconds, 3)] for stretch in window], language])


def _starts(window: list[Stretch]) -> list[float]:
    return list(accumulate((stretch.seconds + _GAP for stretch in window[:-1]), initial=0.0))


def _joined(window: list[Stretch]) -> np.ndarray:
    starts = _starts(window)
    waveform = np.zeros(round((starts[-1] + window[-1].seconds) * RATE), np.float32)
    for start, stretch in zip(starts, window, strict=True):
        place = waveform[round(start * RATE) : round((start + stretch.seconds) * RATE)]
        samples = stretch.read()[: len(place)]
        place[: len(samples)] = samples
    return waveform


def _finished(
    key: str, window: list[Stretch], heard: Hearing | Future[Hearing], cache: Cache[Hearing]
) -> Iterator[tuple[Stretch, Hearing]]:
    if isinstance(heard, Future):
        cache.put(key, heard := heard.result())
    return zip(window, dealt(heard, _starts(window), [stretch.seconds for stretch in window]), strict=True)


def dealt(heard: Hearing, starts: Sequence[float], lengths: Sequence[float]) -> list[Hearing]:
    """A window's words, each to the stretch in or after which it ends. Whisper's starts take in the pause before."""

    def within(word: Word, number: int) -> Word:
        start, end = (round(min(max(0, time - starts[number]), lengths[number]), 3) for time in (word.start, word.end))
        return word._replace(start=start, end=end)

    shares: list[Hearing] = [[] for _ in starts]
    for segment in heard:
        homes = [max(0, bisect_left(starts, word.end) - 1) for word in segment]
        # A segment's first word is often drawn into the end of the stretch before.
        if len(segment) > 1 and (segment[0].end > starts[homes[0]] + lengths[homes[0]] - _EDGE):
            homes[0] = homes[1]
        for number, pairs in groupby(zip(homes, segment, strict=True), lambda pair: pair[0]):
            shares[number].append([within(word, number) for _, word in pairs])
    return shares
