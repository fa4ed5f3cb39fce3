"""Decodes the sound of a file once, and cuts it into utterances."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import av
import numpy as np
import soxr
from av.container import InputContainer

from scmm.extractors.media.container import open_media, origin_of, packets_of
from scmm.extractors.media.span import LONGEST_UTTERANCE, TOO_LONG, Span, SpanEnd, UnusableMedia

# The mean of ITU-R BS.775's stereo downmix, so that speech is as loud from 5.1 as from stereo.
_CHANNEL_GAINS = {"FL": 0.5, "FR": 0.5, "FC": 0.7071, "LFE": 0.0}
_SURROUND_GAIN = 0.3536
_UNDECLARED_SIX = ("FL", "FR", "FC", "LFE", "BL", "BR")
# Timestamps that jump by more than this mark lost sound, which becomes silence so that later times stay true.
_SHORTEST_GAP = 0.05

Sounds = Iterator[tuple[int, np.ndarray | SpanEnd]]


def decode_sound(path: Path, spans: Sequence[Span], rate: int) -> Sounds:
    """For each span, by its number: a mono float32 waveform within ±1, then a SpanEnd.

    Decoding always starts at the start of the file. Seeking is inexact in many formats, and a span's samples
    must not depend on which other spans were asked for.
    """
    with open_media(path) as container:
        if not container.streams.audio:
            raise UnusableMedia("the file has no sound")
        if container.streams.audio[0].codec_context is None:
            raise UnusableMedia("there is no decoder for the file's sound")
        length = (container.duration or 0) / av.time_base
        cutters: dict[int | None, _Cutter] = {}
        for number, span in sorted(enumerate(spans), key=lambda pair: pair[1].start or 0):
            channels = container.streams.audio[0].channels
            if (span.end or length) - (span.start or 0) > LONGEST_UTTERANCE:
                yield number, SpanEnd(TOO_LONG)
            elif span.channel is not None and span.channel >= channels:
                yield number, SpanEnd(f"there is no channel {span.channel}: the file has 0 to {channels - 1}")
            else:
                if span.channel not in cutters:
                    cutters[span.channel] = _Cutter(span.channel, rate)
                cutters[span.channel].waiting.append((number, span))
        for block, source_rate, layout in _blocks(container) if cutters else ():
            for cutter in cutters.values():
                yield from cutter.feed(block, source_rate, layout)
            if not any(cutter.waiting or cutter.open for cutter in cutters.values()):
                return
        for cutter in cutters.values():
            yield from cutter.finish()


def _blocks(container: InputContainer) -> Iterator[tuple[np.ndarray, int, tuple[str, ...]]]:
    """The sound from 0:00 without gaps, as samples (channels × time), their rate and the channels' names."""
    stream = container.streams.audio[0]
    clock = origin_of(container)
    tolerance = 0.002  # a late start is exact; only later timestamps jitter
    for packet in chain(packets_of(container, stream), [None]):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            continue  # the next timestamp shows the gap
        for frame in frames:
            rate, layout = frame.sample_rate, tuple(channel.name for channel in frame.layout.channels)
            gap = 0.0 if frame.time is None else frame.time - clock
            if gap > tolerance:
                silence = round(gap * rate)
                for done in range(0, silence, rate):
                    yield np.zeros((len(layout), min(rate, silence - done)), np.float32), rate, layout
                clock += silence / rate
            yield _as_floats(frame, len(layout)), rate, layout
            clock += frame.samples / rate
            tolerance = _SHORTEST_GAP


def _as_floats(frame: av.AudioFrame, channels: int) -> np.ndarray:
    samples: np.ndarray = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(-1, channels).T
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    return samples.astype(np.float32) / full_scale - (samples.dtype.kind == "u")


@cache
def _downmix(layout: tuple[str, ...]) -> np.ndarray:
    if layout == ("NONE",) * 6:
        layout = _UNDECLARED_SIX
    if len(layout) > 2 and "FC" in layout:
        return np.array([_CHANNEL_GAINS.get(name, _SURROUND_GAIN) for name in layout], np.float32)
    return np.full(len(layout), 1 / len(layout), np.float32)


class _Cutter:
    """Resamples one channel, or the downmix, and keeps only the samples that open spans need."""

    def __init__(self, channel: int | None, rate: int) -> None:
        self.channel, self.rate = channel, rate
        self.waiting: deque[tuple[int, Span]] = deque()
        self.open: dict[int, tuple[Span, list[np.ndarray]]] = {}
        self.position = 0
        self.source_rate = rate
        self.resampler: soxr.ResampleStream | None = None

    def feed(self, block: np.ndarray, source_rate: int, layout: tuple[str, ...]) -> Sounds:
        if source_rate != self.source_rate:
            yield from self._drain()
            self.source_rate = source_rate
            self.resampler = soxr.ResampleStream(source_rate, self.rate, 1)
        if self.channel is None:
            mono = _downmix(layout) @ block
        else:  # a broadcast can drop to fewer channels midway
            mono = block[self.channel] if self.channel < len(block) else np.zeros_like(block[0])
        yield from self._cut(self.resampler.resample_chunk(mono) if self.resampler else mono)

    def finish(self) -> Sounds:
        yield from self._drain()
        for number in list(self.open):
            yield from self._close(number)
        for number, span in self.waiting:
            late = f"the utterance starts at {span.start} s, but the sound ends at {self.position / self.rate:.2f} s"
            yield number, SpanEnd(late if span.start else "the file's sound cannot be decoded")

    def _drain(self) -> Sounds:
        if self.resampler:
            yield from self._cut(self.resampler.resample_chunk(np.zeros(0, np.float32), last=True))

    def _cut(self, samples: np.ndarray) -> Sounds:
        before, self.position = self.position, self.position + len(samples)
        while self.waiting and round((self.waiting[0][1].start or 0) * self.rate) < self.position:
            number, span = self.waiting.popleft()
            self.open[number] = (span, [])
        for number, (span, parts) in list(self.open.items()):
            first = round((span.start or 0) * self.rate)
            last = self.position + 1 if span.end is None else round(span.end * self.rate)
            parts.append(samples[max(0, first - before) : max(0, last - before)])
            if last <= self.position:
                yield from self._close(number)
            elif self.position - first > LONGEST_UTTERANCE * self.rate:  # the header understated the length
                del self.open[number]
                yield number, SpanEnd(TOO_LONG)

    def _close(self, number: int) -> Sounds:
        waveform = np.concatenate(self.open.pop(number)[1])
        if not len(waveform):
            yield number, SpanEnd("the utterance has no length")
        elif not np.isfinite(peak := np.abs(waveform).max()):
            yield number, SpanEnd("the sound has samples that are not numbers")
        else:
            yield number, waveform / max(peak, 1)  # scaled, since clipping would add harmonics
            yield number, SpanEnd()
