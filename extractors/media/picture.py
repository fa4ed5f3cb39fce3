"""Samples frames from the picture of a file, decoding as few others as the codec allows."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from scmm.extractors.media.container import Reader, frames_of, read_media
from scmm.extractors.media.display import as_shown, cropped
from scmm.extractors.media.span import (
    LARGEST_FRAME,
    LONGEST_UTTERANCE,
    STARTS_LATE,
    TOO_LONG,
    Span,
    SpanEnd,
    UnusableMedia,
)
from scmm.extractors.memory import check_memory

# Packets come in decoding order, in which this many frames can come before one that is shown earlier.
_REORDERING = 16
_SEEKABLE = ("mov", "matroska", "ogg")
_NOT_CODED_BYTES = 7  # an MPEG-4 packet this small only says that the frame before stays on screen
_LONGEST_LEAD = 0.5  # seconds before the picture starts in which its first frame stands in

Pictures = Iterator[tuple[int, np.ndarray | SpanEnd]]
_Decoded = tuple[av.VideoFrame, Fraction | None]  # a frame, and its pixel aspect ratio


@dataclass
class _Index:
    """What the first pass learns without decoding. A packet's number is its place in the pass."""

    times: list[float]  # when each frame appears, ascending
    packets: list[int]  # the packet that holds each of those frames
    end: float
    keyframes: list[int]
    timestamps: list[int]  # each packet's
    exact: bool  # whether a decoded frame carries its packet's timestamp


def decode_picture(path: Path, spans: Sequence[Span], fps: float, picks: Sequence[Sequence[int]] = ()) -> Pictures:
    """For each span, by its number: cropped RGB frames as a player shows them, in order, then a SpanEnd.

    A span is cut into max(1, round(length × fps)) equal parts, and gives the frame on screen at the middle
    of each. `picks` has, for each span, the numbers of the parts to give in place of all, in order.
    """
    with read_media(path, "video") as reader:
        stream = _picture_stream(reader)
        usable = {}
        for number, span in enumerate(spans):
            if reader.is_too_long(span):
                yield number, SpanEnd(TOO_LONG)
            else:
                usable[number] = span
        if not usable:
            return
        since = min(span.start or 0 for span in usable.values())
        until = max(span.end or np.inf for span in usable.values())
        index = _read_index(reader, _packets(reader, since), until)
        if since and not index.exact and _is_seekable(reader):
            since = 0  # frames without timestamps can only be counted from the start
            index = _read_index(reader, _reread(reader, since), until)
        wanted_by: dict[int, list[int]] = defaultdict(list)
        last_wanted: dict[int, list[int]] = defaultdict(list)
        for number, span in usable.items():
            try:
                frames = _choose_frames(index, span, fps)
            except UnusableMedia as problem:
                yield number, SpanEnd(str(problem))
                continue
            if picks:
                frames = [frames[min(part, len(frames) - 1)] for part in picks[number]]
            for frame in frames:
                wanted_by[frame].append(number)
            last_wanted[frames[-1]].append(number)

        unfinished = {number for numbers in last_wanted.values() for number in numbers}
        delivered: Counter[int] = Counter()
        converter = VideoReformatter()
        for frame, (picture, aspect) in _decode(stream, _reread(reader, since), index, set(wanted_by)):
            shown = as_shown(picture, aspect, converter)
            for number in (number for number in wanted_by[frame] if number in unfinished):
                try:
                    yield number, cropped(shown, spans[number].crop)
                    delivered[number] += 1
                except UnusableMedia as problem:
                    unfinished.remove(number)
                    yield number, SpanEnd(str(problem))
            for number in unfinished.intersection(last_wanted[frame]):
                unfinished.remove(number)
                yield number, SpanEnd()
        for number in sorted(unfinished):
            check_memory()
            yield number, SpanEnd(None if delivered[number] else "the utterance's frames cannot be decoded")


def _picture_stream(reader: Reader) -> av.VideoStream:
    if (stream := reader.picture) is None:
        raise UnusableMedia("the file has no picture")
    if stream.codec_context is None:
        raise UnusableMedia("there is no decoder for the file's picture")
    if stream.width * stream.height > LARGEST_FRAME:
        raise UnusableMedia(f"a frame of {stream.width}×{stream.height} is past the limit of 8192×4320")
    stream.codec_context.options = {"max_pixels": str(LARGEST_FRAME)}
    stream.codec_context.thread_count = 1  # the workers already fill the cores
    return stream


def _is_seekable(reader: Reader) -> bool:
    return reader.format in _SEEKABLE and not reader.may_restart


def _packets(reader: Reader, since: float) -> Iterator[av.Packet]:
    """The packets of every frame that is on screen from `since` on, and of those that they refer to."""
    stream = _picture_stream(reader)
    if since and _is_seekable(reader):
        return reader.packets_from(stream, reader.origin + since)
    return reader.packets(stream)


def _reread(reader: Reader, since: float) -> Iterator[av.Packet]:
    with reader.reopen() as again:
        yield from _packets(again, since)


def _read_index(reader: Reader, packets: Iterable[av.Packet], until: float) -> _Index:
    stream = _picture_stream(reader)
    tick, origin = float(stream.time_base or 0), reader.origin
    usual_length = 1 / float(stream.average_rate or stream.guessed_rate or 25)
    # AVI stores no presentation times: FFmpeg guesses them, wrongly where frames are reordered.
    exact = reader.format not in ("avi", "asf", "mpeg")
    is_seekable = _is_seekable(reader)
    not_coded_bytes = _NOT_CODED_BYTES if stream.codec_context.name == "mpeg4" else 0
    shown, keyframes, timestamps = [], [], []
    beyond, end, time = 0, 0.0, -usual_length
    for number, packet in enumerate(packets):
        exact = exact and packet.pts is not None
        if not number and reader.format == "mpeg" and packet.pts is not None and packet.dts is not None:
            origin -= (packet.pts - packet.dts) * tick  # frames are shown this long after they are decoded
        stamp = packet.pts if exact else packet.dts
        time = time + usual_length if stamp is None else stamp * tick - origin
        timestamps.append(stamp or 0)
        if packet.is_keyframe:
            keyframes.append(number)
        if not packet.is_discard:  # cut off by an edit list, yet needed to decode later frames
            if not exact or packet.size > not_coded_bytes:
                shown.append((time, number))
            beyond += time > until
            if packet.is_keyframe and is_seekable:
                end = 0.0  # a reordered frame's duration can be another's, and a seek may not see it
            end = max(end, time + ((packet.duration or 0) * tick or usual_length))
        if beyond > _REORDERING:
            break
    if not shown:
        raise UnusableMedia("the file's picture has no frames")
    shown.sort()
    return _Index([t for t, _ in shown], [n for _, n in shown], end, keyframes, timestamps, exact)


def _choose_frames(index: _Index, span: Span, fps: float) -> list[int]:
    start, end = span.start or 0.0, min(span.end or index.end, index.end)
    if start >= end and span.start:
        raise UnusableMedia(f"{STARTS_LATE} {start} s, but the picture ends at {index.end:.2f} s")
    if end < index.times[0] - _LONGEST_LEAD:
        raise UnusableMedia(f"the utterance ends at {end} s, but the picture starts at {index.times[0]:.2f} s")
    if end - start > LONGEST_UTTERANCE:  # the header understated the length
        raise UnusableMedia(TOO_LONG)
    count = max(1, round((end - start) * fps))
    middles = (start + (part + 0.5) * (end - start) / count for part in range(count))
    return [max(0, bisect_right(index.times, middle + 1e-6) - 1) for middle in middles]


def _decode(
    stream: av.VideoStream, packets: Iterable[av.Packet], index: _Index, wanted: set[int]
) -> Iterator[tuple[int, _Decoded]]:
    """The wanted frames, each with its place in `index.times`."""
    if not wanted:
        return
    if index.exact:
        by_timestamp = {index.timestamps[index.packets[frame]]: frame for frame in wanted}
        for decoded in _decode_sparsely(stream, packets, index, {index.packets[frame] for frame in wanted}):
            if decoded[0].pts in by_timestamp:
                yield by_timestamp.pop(decoded[0].pts), decoded
        return
    waiting, on_screen = deque(sorted(wanted)), None
    for place, decoded in _decode_all(stream, packets):
        while waiting and waiting[0] <= place:
            frame = waiting.popleft()
            yield frame, on_screen if frame < place and on_screen else decoded
        if not waiting:
            return
        on_screen = decoded
    if on_screen:
        yield from ((frame, on_screen) for frame in waiting)


def _decode_all(stream: av.VideoStream, packets: Iterable[av.Packet]) -> Iterator[tuple[int, _Decoded]]:
    """Frames in the order shown. Each takes the place of the earliest packet that is still owed a frame."""
    decoder = _Decoder(stream)
    owed: deque[int] = deque()
    for place, packet in enumerate(packets):
        packet.pts = place
        owed.append(place)
        yield from ((owed.popleft(), decoded) for decoded in decoder.feed(packet) if owed)
        if len(owed) > stream.codec_context.reorder_depth:
            owed.pop()  # it is not coded, or damaged
    yield from zip(owed, decoder.feed(None), strict=False)


def _decode_sparsely(
    stream: av.VideoStream, packets: Iterable[av.Packet], index: _Index, wanted: set[int]
) -> Iterator[_Decoded]:
    """Decodes from the keyframe before each wanted packet up to it, less the frames that none refers to."""
    needed: set[int] = set()
    for number in sorted(wanted, reverse=True):
        group = bisect_right(index.keyframes, number) - 1
        # In an open group, frames shown before the keyframe also refer to the group before.
        if group >= 0 and index.timestamps[number] < index.timestamps[index.keyframes[group]]:
            group -= 1
        first = index.keyframes[group] if group >= 0 else 0
        if first not in needed or number not in needed:
            needed.update(range(first, number + 1))
    codec, decoder = stream.codec_context, _Decoder(stream)
    # AV1's decoder fixes what it skips when it opens.
    may_skip = codec.name in ("h264", "hevc", "mpeg2video", "mpeg4")
    for number, packet in zip(range(max(needed) + 1), packets, strict=False):
        if number in needed:
            if may_skip:
                codec.skip_frame = "DEFAULT" if number in wanted else "NONREF"
            yield from decoder.feed(packet)
            if number + 1 not in needed:
                yield from decoder.feed(None)
                codec.flush_buffers()


class _Decoder:
    """Notes each packet's pixel aspect ratio, which PyAV does not give for a frame."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.codec = stream.codec_context
        # The container's word overrides the codec's. MPEG streams have only the latter, which can change midway.
        self.stated_aspect = None if stream.container.format.name in ("mpegts", "mpeg") else stream.sample_aspect_ratio
        self.aspects: dict[int | None, Fraction | None] = {}

    def feed(self, packet: av.Packet | None) -> list[_Decoded]:
        frames = frames_of(self.codec, packet)
        if any(frame.is_corrupt for frame in frames):
            check_memory()  # a decoder conceals a failed allocation as it does damage
        aspect = self.stated_aspect or self.codec.sample_aspect_ratio
        if packet is not None:
            self.aspects[packet.pts] = aspect
        return [(frame, self.aspects.pop(frame.pts, aspect)) for frame in frames]
