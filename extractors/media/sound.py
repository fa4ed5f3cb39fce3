"""Decodes the sound of a file, and cuts it into utterances.

A span's samples must not depend on which other spans are asked for, yet decoders and resamplers carry state. So each
span has an anchor, which follows from its start alone, and is cut from a pass that begins there with a new decoder.
"""

import io
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, takewhile
from pathlib import Path

import av
import numpy as np
import soxr
from av.container import InputContainer

from scmm.extractors.media.container import format_of, open_media, origin_of, packets_from, packets_of
from scmm.extractors.media.span import LONGEST_UTTERANCE, TOO_LONG, Span, SpanEnd, UnusableMedia

# The mean of ITU-R BS.775's stereo downmix, so that speech is as loud from 5.1 as from stereo.
_CHANNEL_GAINS = {"FL": 0.5, "FR": 0.5, "FC": 0.7071, "LFE": 0.0}
_SURROUND_GAIN = 0.3536
_UNDECLARED_SIX = ("FL", "FR", "FC", "LFE", "BL", "BR")
# Timestamps that jump by more than this mark lost sound, which becomes silence so that later times stay true.
_SHORTEST_GAP = 0.05
_SHORTEST_DELAY = 0.002  # a late start is exact; only later timestamps jitter
_SHORTEST_RESTART = 1.0

_ANCHOR_INTERVAL = 10  # seconds
_WARM_UP = 1  # seconds from an anchor to its earliest span, in which the decoder and the resampler settle
_SEEK_MARGIN = 1  # seconds; the first timestamps after a seek may be guesses
_LONGEST_HEAD = 1_000  # packets; an edit list can hide many
_OGG_PAGE = re.compile(rb"OggS\0(.).{8}(.{4})", re.DOTALL)  # its flags and serial number
_LONGEST_OGG_PAGE = 65_307  # bytes

_TIMED_BY_BIT_RATE = ("wav", "w64", "aiff", "au", "caf", "nistsphere", "avi")  # which is exact only for PCM
_SEEKABLE = ("mov", "matroska", "ogg", "flac", "mp3", "aac", "wav", "w64", "aiff", "au", "caf", "nistsphere")
# Every packet is read: the clock may restart, and a damaged AVI's index disagrees with its count of packets.
_SKIPPABLE = ("mpegts", "mpeg", "flv", "avi")

Sounds = Iterator[tuple[int, np.ndarray | SpanEnd]]


def decode_sound(path: Path, spans: Sequence[Span], rate: int) -> Sounds:
    """For each span, by its number: a mono float32 waveform within ±1, then a SpanEnd."""
    with open_media(path) as container:
        stream = _sound_stream(container)
        length = (container.duration or 0) / av.time_base
        has_anchors = _has_true_timestamps(path, container, stream)
        passes: deque[_Pass] = deque()
        for number, span in sorted(enumerate(spans), key=lambda pair: pair[1].start or 0):
            if (span.end or length) - (span.start or 0) > LONGEST_UTTERANCE:
                yield number, SpanEnd(TOO_LONG)
            elif span.channel is not None and span.channel >= stream.channels:
                yield number, SpanEnd(f"there is no channel {span.channel}: the file has 0 to {stream.channels - 1}")
            else:
                anchor = _anchor(span) if has_anchors else 0
                if not passes or passes[-1].anchor != anchor:
                    passes.append(_Pass(anchor, rate))
                passes[-1].add(number, span)
        if not passes:
            return
        packets, timeline = packets_of(container, stream), _Timeline(origin_of(container), float(stream.time_base or 0))
        if format_of(container) in _SKIPPABLE:
            packets = _without_restarts(packets, timeline.tick)
        template = _copy_of(stream)  # reading can change a stream's parameters
        if passes[-1].anchor:
            packets = chain(timeline.calibrate(template, packets), packets)
        if passes[0].anchor and format_of(container) in _SEEKABLE:
            packets = packets_from(path, container, stream, timeline.zero + passes[0].anchor - _SEEK_MARGIN)
        yield from _run(passes, template, packets, timeline)


def _sound_stream(container: InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise UnusableMedia("the file has no sound")
    if container.streams.audio[0].codec_context is None:
        raise UnusableMedia("there is no decoder for the file's sound")
    return container.streams.audio[0]


def _has_true_timestamps(path: Path, container: InputContainer, stream: av.AudioStream) -> bool:
    name = format_of(container)
    if name in _TIMED_BY_BIT_RATE:
        return stream.codec_context.name.startswith("pcm_")
    return name in _SEEKABLE + _SKIPPABLE and not (name == "ogg" and _is_chained(path))


def _is_chained(ogg: Path) -> bool:
    """Whether Ogg files were joined, each with its own clock: the last page's serial number is not one of the first."""
    with ogg.open("rb") as file:
        head = file.read(_LONGEST_OGG_PAGE)
        file.seek(max(0, ogg.stat().st_size - _LONGEST_OGG_PAGE))
        last = _OGG_PAGE.findall(file.read())[-1:]
    opening = takewhile(lambda page: page[0] == b"\x02", _OGG_PAGE.findall(head))  # each begins a stream
    return not (last and last[0][1] in (serial for _, serial in opening))


def _anchor(span: Span) -> int:
    """A whole second, at which samples of every rate are in phase."""
    return max(0, int((span.start or 0) // _ANCHOR_INTERVAL) * _ANCHOR_INTERVAL - _WARM_UP)


def _run(
    waiting: deque["_Pass"], stream: av.AudioStream, packets: Iterator[av.Packet], timeline: "_Timeline"
) -> Sounds:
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


def _without_restarts(packets: Iterator[av.Packet], tick: float) -> Iterator[av.Packet]:
    """Where the clock goes back, as it does between joined parts, the sound carries on."""
    shift, expected = 0, None
    for packet in packets:
        if packet.pts is not None:
            if expected is not None and (expected - packet.pts - shift) * tick > _SHORTEST_RESTART:
                shift = expected - packet.pts
            packet.pts += shift
            expected = packet.pts + (packet.duration or 0)
        yield packet


def _copy_of(stream: av.AudioStream) -> av.AudioStream:
    """With all of its parameters and an unused decoder, which PyAV gives only to a stream of an output."""
    return av.open(io.BytesIO(), "w", format="null").add_stream_from_template(stream, opaque=True)


def _new_decoder(stream: av.AudioStream) -> av.AudioCodecContext:
    """Flushing a used one would leave state behind, such as the generator of AAC's noise or AC-3's dither."""
    decoder = _copy_of(stream).codec_context
    decoder.options = {"pkt_timebase": str(stream.time_base)}
    return decoder


def _frames(decoder: av.AudioCodecContext, packet: av.Packet | None) -> list[av.AudioFrame]:
    try:
        return decoder.decode(packet)
    except av.InvalidDataError:
        return []  # the next timestamp shows the gap


def _is_timed(frame: av.AudioFrame, decoder: av.AudioCodecContext) -> bool:
    """Ogg can misplace the Vorbis frame between a long block and a short one, whose size is no power of two."""
    return frame.pts is not None and (decoder.name != "vorbis" or frame.samples.bit_count() == 1)


@dataclass
class _Timeline:
    """Ties timestamps to the count of samples from 0:00."""

    origin: float
    tick: float
    zero: float = 0.0  # the timestamp of sample 0, which an encoder's delay can move off the origin
    boundary: int = 0  # a sample at which a frame ends
    frame_size: int = 1

    def calibrate(self, stream: av.AudioStream, packets: Iterator[av.Packet]) -> list[av.Packet]:
        """Measures the third frame, which is clear of the encoder's delay. Returns the packets that it took."""
        decoder, clock, head, count = _new_decoder(stream), _Clock(self, 0), [], 0
        self.zero = self.origin
        for packet in islice(packets, _LONGEST_HEAD):
            head.append(packet)
            for frame in _frames(decoder, packet):
                count += 1
                self.boundary += clock.advance(frame) + frame.samples
                if count >= 3 and frame.pts is not None and _is_timed(frame, decoder):
                    self.zero = frame.pts * self.tick - (self.boundary - frame.samples) / frame.sample_rate
                    self.frame_size = frame.samples
                    return head
        return head

    def first_sample(self, frame: av.AudioFrame, timestamp: int) -> int:
        stamped = (timestamp * self.tick - self.zero) * frame.sample_rate
        # Matroska rounds timestamps to milliseconds, but frames of one size can only end at multiples of it.
        error = math.remainder(stamped + frame.samples - self.boundary, self.frame_size)
        return round(stamped - error if abs(error) <= 1.5 * self.tick * frame.sample_rate else stamped)


@dataclass
class _Clock:
    """Follows the frames of one pass."""

    timeline: _Timeline
    anchor: int
    expected: float | None = None  # the next frame's timestamp

    def advance(self, frame: av.AudioFrame) -> int:
        """How many samples are missing before the frame. Negative for a first frame that starts before the anchor."""
        rate, timeline, is_first = frame.sample_rate, self.timeline, self.expected is None
        if self.expected is None:
            self.expected = timeline.zero + self.anchor if self.anchor else timeline.origin
        if frame.pts is None:
            gap = 0
        elif is_first and self.anchor:
            gap = timeline.first_sample(frame, frame.pts) - self.anchor * rate
        else:
            late = frame.pts * timeline.tick - self.expected
            gap = round(late * rate) if late > (_SHORTEST_DELAY if is_first else _SHORTEST_GAP) else 0
        self.expected += (gap + frame.samples) / rate
        return gap


class _Pass:
    """Decodes from an anchor to the end of the last span that has this anchor."""

    def __init__(self, anchor: int, rate: int) -> None:
        self.anchor, self.rate = anchor, rate
        self.cutters: dict[int | None, _Cutter] = {}
        self.layouts: dict[str, tuple[str, ...]] = {}  # listing the channels at every frame is slow
        self.unfinished = 0

    def add(self, number: int, span: Span) -> None:
        cutter = self.cutters.setdefault(span.channel, _Cutter(span.channel, self.rate, self.anchor * self.rate))
        cutter.waiting.append((number, span))
        self.unfinished += 1

    def begin(self, stream: av.AudioStream, timeline: _Timeline) -> None:
        self.decoder = _new_decoder(stream)
        self.clock = _Clock(timeline, self.anchor)

    def feed(self, packet: av.Packet | None) -> Sounds:
        for frame in _frames(self.decoder, packet):
            if self.anchor and self.clock.expected is None and not _is_timed(frame, self.decoder):
                continue  # silence takes its place in the warm-up
            if (name := frame.layout.name) not in self.layouts:
                self.layouts[name] = tuple(channel.name for channel in frame.layout.channels)
            layout = self.layouts[name]
            for block in _blocks(frame, len(layout), self.clock.advance(frame)):
                for cutter in self.cutters.values():
                    for number, content in cutter.feed(block, frame.sample_rate, layout):
                        self.unfinished -= isinstance(content, SpanEnd)
                        yield number, content
                if not self.unfinished:
                    return

    def finish(self, end: float | None = None) -> Sounds:
        for cutter in self.cutters.values():
            yield from cutter.finish(end)


def _blocks(frame: av.AudioFrame, channels: int, gap: int) -> Iterator[np.ndarray]:
    """Samples (channels × time): silence for the gap, and then the frame's, less those before the anchor."""
    for done in range(0, gap, frame.sample_rate):
        yield np.zeros((channels, min(frame.sample_rate, gap - done)), np.float32)
    yield _as_floats(frame, channels)[:, max(0, -gap) :]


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

    def __init__(self, channel: int | None, rate: int, position: int) -> None:
        self.channel, self.rate = channel, rate
        self.waiting: deque[tuple[int, Span]] = deque()
        self.open: dict[int, tuple[Span, list[np.ndarray]]] = {}
        self.position = position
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

    def finish(self, end: float | None) -> Sounds:
        """`end` is where the sound ends, if that is before this cutter's first sample."""
        yield from self._drain()
        end = self.position / self.rate if end is None else end
        for number in list(self.open):
            yield from self._close(number)
        for number, span in self.waiting:
            late = f"the utterance starts at {span.start} s, but the sound ends at {end:.2f} s"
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
