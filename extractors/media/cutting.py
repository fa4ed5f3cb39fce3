"""Resamples decoded sound, and cuts spans from it."""

from collections import deque
from collections.abc import Iterator

import numpy as np
import soxr

from scmm.extractors.media.mixing import Downmix
from scmm.extractors.media.span import LONGEST_UTTERANCE, STARTS_LATE, TOO_LONG, Span

Cuts = Iterator[tuple[int, np.ndarray | str]]
"""Once for each span, by its number: a waveform or a problem."""


class Cutter:
    """Resamples one channel, or the downmix, and keeps only the samples that open spans need."""

    def __init__(self, channel: int | None, rate: int, position: int) -> None:
        self.channel, self.rate = channel, rate
        self.waiting: deque[tuple[int, Span]] = deque()
        self.open: dict[int, tuple[Span, list[np.ndarray]]] = {}
        self.position = position
        self.source_rate = rate
        self.downmix = Downmix()
        self.resampler: soxr.ResampleStream | None = None

    def feed(self, block: np.ndarray, source_rate: int, layout: tuple[str, ...]) -> Cuts:
        if source_rate != self.source_rate:
            yield from self._drain()
            self.source_rate = source_rate
            self.resampler = soxr.ResampleStream(source_rate, self.rate, 1)
        if self.channel is None:
            mono = self.downmix(block, layout)
        else:  # a broadcast can drop to fewer channels midway
            mono = block[self.channel] if self.channel < len(block) else np.zeros_like(block[0])
        yield from self._cut(self.resampler.resample_chunk(mono) if self.resampler else mono)

    def finish(self, end: float | None) -> Cuts:
        """`end` is where the sound ends, if that is before this cutter's first sample."""
        yield from self._drain()
        end = self.position / self.rate if end is None else end
        for number in list(self.open):
            yield self._close(number)
        for number, span in self.waiting:
            late = f"{STARTS_LATE} {span.start} s, but the sound ends at {end:.2f} s"
            yield number, late if span.start else "the file's sound cannot be decoded"

    def _drain(self) -> Cuts:
        if self.resampler:
            yield from self._cut(self.resampler.resample_chunk(np.zeros(0, np.float32), last=True))

    def _cut(self, samples: np.ndarray) -> Cuts:
        before, self.position = self.position, self.position + len(samples)
        while self.waiting and round((self.waiting[0][1].start or 0) * self.rate) < self.position:
            number, span = self.waiting.popleft()
            self.open[number] = (span, [])
        for number, (span, parts) in list(self.open.items()):
            first = round((span.start or 0) * self.rate)
            last = self.position + 1 if span.end is None else round(span.end * self.rate)
            parts.append(samples[max(0, first - before) : max(0, last - before)])
            if last <= self.position:
                yield self._close(number)
            elif self.position - first > LONGEST_UTTERANCE * self.rate:  # the header understated the length
                del self.open[number]
                yield number, TOO_LONG

    def _close(self, number: int) -> tuple[int, np.ndarray | str]:
        waveform = np.concatenate(self.open.pop(number)[1])
        return number, waveform if len(waveform) else "the utterance has no length"
