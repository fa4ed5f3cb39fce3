"""Decodes the sound of a file, and cuts it into utterances.

A span's samples must not depend on which other spans are asked for, yet decoders and resamplers carry state. So each
span has an anchor, which follows from its start alone, and is cut from a pass that begins there with a new decoder.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import av
import numpy as np

from scmm.extractors.media.container import Reader, frames_of, read_media
from scmm.extractors.media.cutting import Cuts, Cutter
from scmm.extractors.media.mixing import sum_of_tracks
from scmm.extractors.media.span import TOO_LONG, Span, SpanEnd, UnusableMedia
from scmm.extractors.media.timeline import Clock, Timeline, copy_of, is_timed, new_decoder

_ANCHOR_INTERVAL = 10  # seconds
_WARM_UP = 1  # seconds from an anchor to its earliest span, in which the decoder and the resampler settle
_SEEK_MARGIN = 1  # seconds; the first timestamps after a seek may be guesses
_STRETCH = 0.5  # seconds that are mixed at a time: enough to tell whether channels cancel

_TIMED_BY_BIT_RATE = ("wav", "w64", "aiff", "au", "caf", "nistsphere", "avi")  # which is exact only for PCM
_SEEKABLE = ("mov", "matroska", "ogg", "flac", "mp3", "aac", "wav", "w64", "aiff", "au", "caf", "nistsphere")
# Every packet is read: the clock may restart, and a damaged AVI's index disagrees with its count of packets.
_SKIPPABLE = ("mpegts", "mpeg", "flv", "avi")

Sounds = Iterator[tuple[int, np.ndarray | SpanEnd]]


def decode_sound(path: Path, spans: Sequence[Span], rate: int) -> Sounds:
    """For each span, by its number: a mono float32 waveform within ±1, then a SpanEnd.

    Where several tracks are played, a span's channel counts through them in order.
    """
    with read_media(path, "audio") as reader:
        if not reader.sounds:
            has_sound = reader.container.streams.audio
            raise UnusableMedia("there is no decoder for the file's sound" if has_sound else "the file has no sound")
        tracks = range(len(reader.sounds))
        channels = [(track, channel) for track in tracks for channel in range(reader.sounds[track].channels)]
        by_tracks: dict[Sequence[int], dict[int, Span]] = defaultdict(dict)
        for number, span in sorted(enumerate(spans), key=lambda pair: pair[1].start or 0):
            if reader.is_too_long(span):
                yield number, SpanEnd(TOO_LONG)
            elif span.channel is None:
                by_tracks[tuple(tracks)][number] = span
            elif span.channel < len(channels):
                track, channel = channels[span.channel]
                by_tracks[track,][number] = replace(span, channel=channel)
            else:
                yield number, SpanEnd(f"there is no channel {span.channel}: the file has 0 to {len(channels) - 1}")
        unread = [reader]
        for played, group in by_tracks.items():
            with ExitStack() as stack:  # each track seeks for itself
                readers = [unread.pop() if unread else stack.enter_context(reader.reopen()) for _ in played]
                pairs = zip(readers, played, strict=True)
                yield from _mixed([_cut_track(one, one.sounds[track], group, rate) for one, track in pairs])


def _mixed(tracks: list[Cuts]) -> Sounds:
    """Reads the tracks in step. One that has ended before a span is silent in it."""
    pending: dict[int, list[np.ndarray | str]] = defaultdict(list)
    for number, cut in chain.from_iterable(zip(*tracks, strict=True)):
        pending[number].append(cut)
        if len(pending[number]) < len(tracks):
            continue
        cuts = pending.pop(number)
        waveforms = [cut for cut in cuts if not isinstance(cut, str)]
        problems = [cut for cut in cuts if isinstance(cut, str)]
        if TOO_LONG in problems or not waveforms:
            yield number, SpanEnd(TOO_LONG if TOO_LONG in problems else max(problems))
        elif not np.isfinite(peak := np.abs(waveform := sum_of_tracks(waveforms)).max()):
            yield number, SpanEnd("the sound has samples that are not numbers")
        else:
            yield number, waveform / max(peak, 1)  # scaled, since clipping would add harmonics
            yield number, SpanEnd()


def _cut_track(reader: Reader, stream: av.AudioStream, spans: dict[int, Span], rate: int) -> Cuts:
    """`spans` are in order of their starts."""
    has_anchors = _has_true_timestamps(reader, stream)
    passes: deque[_Pass] = deque()
    for number, span in spans.items():
        anchor = _anchor(span) if has_anchors else 0
        if not passes or passes[-1].anchor != anchor:
            passes.append(_Pass(anchor, rate))
        passes[-1].add(number, span)
    packets = reader.packets(stream)
    timeline = Timeline(reader.origin, float(stream.time_base or 0), reader.may_restart)
    template = copy_of(stream)  # reading can change a stream's parameters
    if passes[-1].anchor:
        packets = chain(timeline.calibrate(template, packets), packets)
    if passes[0].anchor and reader.format in _SEEKABLE:
        packets = reader.packets_from(stream, timeline.zero + passes[0].anchor - _SEEK_MARGIN)
    return _run(passes, template, packets, timeline)


def _has_true_timestamps(reader: Reader, stream: av.AudioStream) -> bool:
    if reader.format in _TIMED_BY_BIT_RATE:
        return stream.codec_context.name.startswith("pcm_")
    return reader.format in _SKIPPABLE or (reader.format in _SEEKABLE and not reader.may_restart)


def _anchor(span: Span) -> int:
    """A whole second, at which samples of every rate are in phase."""
    return max(0, int((span.start or 0) // _ANCHOR_INTERVAL) * _ANCHOR_INTERVAL - _WARM_UP)


def _run(waiting: deque["_Pass"], stream: av.AudioStream, packets: Iterator[av.Packet], timeline: Timeline) -> Cuts:
    """Gives each packet to the passes that have begun and are not done."""
    running: list[_Pass] = []
    end = 0.0
    for packet in packets:
        if packet.pts is not None:
            end = (packet.pts + (packet.duration or 0)) * timeline.tick - timeline.zero
        while waiting and (not waiting[0].anchor or waiting[0].anchor < end):
            running.append(waiting.popleft())
            running[-1].begin(stream, timeline)
        for one in running:
            yield from one.feed(packet)
        running = [one for one in running if one.unfinished]
        if not running and not waiting:
            return
    for one in running:
        yield from one.feed(None)
        yield from one.finish()
    for one in waiting:
        yield from one.finish(end)


class _Pass:
    """Decodes from an anchor to the end of the last span that has this anchor."""

    def __init__(self, anchor: int, rate: int) -> None:
        self.anchor, self.rate = anchor, rate
        self.cutters: dict[int | None, Cutter] = {}
        self.unfinished = 0
        self.stretch: list[np.ndarray] = []
        self.samples = 0  # in the stretch
        self.source: tuple[int, tuple[str, ...]] = (rate, ())  # its rate and layout

    def add(self, number: int, span: Span) -> None:
        cutter = self.cutters.setdefault(span.channel, Cutter(span.channel, self.rate, self.anchor * self.rate))
        cutter.waiting.append((number, span))
        self.unfinished += 1

    def begin(self, stream: av.AudioStream, timeline: Timeline) -> None:
        self.decoder = new_decoder(stream)
        self.clock = Clock(timeline, self.anchor)

    def feed(self, packet: av.Packet | None) -> Cuts:
        for frame in frames_of(self.decoder, packet):
            if self.anchor and self.clock.expected is None and not is_timed(frame, self.decoder):
                continue  # silence takes its place in the warm-up
            layout = tuple(channel.name for channel in frame.layout.channels)
            if (source := (frame.sample_rate, layout)) != self.source:
                yield from self._flush()
                self.source = source
            for block in _blocks(frame, len(layout), self.clock.advance(frame)):
                self.stretch.append(block)
                self.samples += block.shape[1]
                if self.samples >= _STRETCH * frame.sample_rate:
                    yield from self._flush()
                if not self.unfinished:
                    return

    def finish(self, end: float | None = None) -> Cuts:
        yield from self._flush()
        for cutter in self.cutters.values():
            yield from cutter.finish(end)

    def _flush(self) -> Cuts:
        if self.samples:
            block = np.concatenate(self.stretch, axis=1)
            for cut in chain.from_iterable(cutter.feed(block, *self.source) for cutter in self.cutters.values()):
                self.unfinished -= 1
                yield cut
        self.stretch, self.samples = [], 0


def _blocks(frame: av.AudioFrame, channels: int, gap: int) -> Iterator[np.ndarray]:
    """Samples (channels × time): silence for the gap, and then the frame's, less any overlap."""
    for done in range(0, gap, frame.sample_rate):
        yield np.zeros((channels, min(frame.sample_rate, gap - done)), np.float32)
    yield _as_floats(frame, channels)[:, max(0, -gap) :]


def _as_floats(frame: av.AudioFrame, channels: int) -> np.ndarray:
    if frame.format.name == "fltp":  # what most codecs give, and this is quicker than to_ndarray
        size = 4 * frame.samples
        planes = b"".join([memoryview(plane)[:size] for plane in cast(Any, frame.planes)])
        return np.frombuffer(planes, np.float32).reshape(channels, frame.samples)
    samples: np.ndarray = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(-1, channels).T
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    return samples.astype(np.float32) / full_scale - (samples.dtype.kind == "u")
