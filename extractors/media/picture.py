"""Samples frames from the picture of a file, decoding as few others as the codec allows."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from scmm.extractors.media.container import format_of, open_media, origin_of, packets_from, packets_of
from scmm.extractors.media.span import LARGEST_FRAME, LONGEST_UTTERANCE, TOO_LONG, Span, SpanEnd, UnusableMedia

# A smaller file's packets stay in memory between the two passes; a larger one is read again.
_HELD_BYTES = 32 << 20
# Packets come in decoding order, in which this many frames can come before one that is shown earlier.
_REORDERING = 16
_SEEKABLE = ("mov", "matroska", "ogg", "flv")


@dataclass
class _Index:
    """What the first pass learns without decoding. A packet's number is its place in the pass."""

    times: list[float]  # when each frame appears, ascending
    packets: list[int]  # the packet that holds each of those frames
    end: float
    keyframes: list[int]
    timestamps: list[int]  # each packet's
    exact: bool  # whether a decoded frame carries its packet's timestamp
    held: list[av.Packet] | None


def decode_picture(path: Path, spans: Sequence[Span], fps: float) -> Iterator[tuple[int, np.ndarray | SpanEnd]]:
    """For each span, by its number: upright, cropped RGB frames in order, then a SpanEnd.

    A span is cut into max(1, round(length × fps)) equal parts, and gives the frame on screen at the middle
    of each.
    """
    with open_media(path) as container:
        stream = _picture_stream(container)
        length = (container.duration or 0) / av.time_base
        usable = {}
        for number, span in enumerate(spans):
            if (span.end or length) - (span.start or 0) > LONGEST_UTTERANCE:
                yield number, SpanEnd(TOO_LONG)
            else:
                usable[number] = span
        if not usable:
            return
        since = min(span.start or 0 for span in usable.values())
        until = max(span.end or np.inf for span in usable.values())
        index = _read_index(stream, _packets(path, container, since), until)
        if since and not index.exact and format_of(container) in _SEEKABLE:
            since = 0  # frames without timestamps can only be counted from the start
            index = _read_index(stream, _reread(path, since), until)
        wanted_by: dict[int, list[int]] = defaultdict(list)
        last_wanted: dict[int, list[int]] = defaultdict(list)
        for number, span in usable.items():
            try:
                frames = _choose_frames(index, span, fps)
            except UnusableMedia as problem:
                yield number, SpanEnd(str(problem))
                continue
            for frame in frames:
                wanted_by[frame].append(number)
            last_wanted[frames[-1]].append(number)

        unfinished = {number for numbers in last_wanted.values() for number in numbers}
        delivered: Counter[int] = Counter()
        converter = VideoReformatter()
        for frame, picture in _decode(stream, index.held or _reread(path, since), index, set(wanted_by)):
            upright = _upright(picture, converter)
            for number in (number for number in wanted_by[frame] if number in unfinished):
                try:
                    yield number, _cropped(upright, spans[number].crop)
                    delivered[number] += 1
                except UnusableMedia as problem:
                    unfinished.remove(number)
                    yield number, SpanEnd(str(problem))
            for number in unfinished.intersection(last_wanted[frame]):
                unfinished.remove(number)
                yield number, SpanEnd()
        for number in sorted(unfinished):
            yield number, SpanEnd(None if delivered[number] else "the utterance's frames cannot be decoded")


def _picture_stream(container: InputContainer) -> av.VideoStream:
    for stream in container.streams.video:
        if stream.disposition & av.stream.Disposition.attached_pic:  # an album cover
            continue
        if stream.codec_context is None:
            raise UnusableMedia("there is no decoder for the file's picture")
        if stream.width * stream.height > LARGEST_FRAME:
            raise UnusableMedia(f"a frame of {stream.width}×{stream.height} is past the limit of 8192×4320")
        stream.codec_context.options = {"max_pixels": str(LARGEST_FRAME)}
        stream.codec_context.thread_count = 1  # the workers already fill the cores
        return stream
    raise UnusableMedia("the file has no picture")


def _packets(path: Path, container: InputContainer, since: float) -> Iterator[av.Packet]:
    """The packets of every frame that is on screen from `since` on, and of those that they refer to."""
    stream = _picture_stream(container)
    if since and format_of(container) in _SEEKABLE:
        return packets_from(path, container, stream, origin_of(container) + since)
    return packets_of(container, stream)


def _reread(path: Path, since: float) -> Iterator[av.Packet]:
    with open_media(path) as container:
        yield from _packets(path, container, since)


def _read_index(stream: av.VideoStream, packets: Iterable[av.Packet], until: float) -> _Index:
    container = cast(InputContainer, stream.container)
    tick, origin = float(stream.time_base or 0), origin_of(container)
    usual_length = 1 / float(stream.average_rate or stream.guessed_rate or 25)
    # AVI stores no presentation times: FFmpeg guesses them, wrongly where frames are reordered.
    exact = container.format.name not in ("avi", "asf", "mpeg")
    is_seekable = format_of(container) in _SEEKABLE
    shown, keyframes, timestamps = [], [], []
    held: list[av.Packet] | None = []
    size, beyond, end, time = 0, 0, 0.0, -usual_length
    for number, packet in enumerate(packets):
        exact = exact and packet.pts is not None
        stamp = packet.pts if exact else packet.dts
        time = time + usual_length if stamp is None else stamp * tick - origin
        timestamps.append(stamp or 0)
        if packet.is_keyframe:
            keyframes.append(number)
        if not packet.is_discard:  # cut off by an edit list, yet needed to decode later frames
            shown.append((time, number))
            beyond += time > until
            if packet.is_keyframe and is_seekable:
                end = 0.0  # a reordered frame's duration can be another's, and a seek may not see it
            end = max(end, time + ((packet.duration or 0) * tick or usual_length))
        size += packet.size
        if held is not None and size <= _HELD_BYTES:
            held.append(packet)
        else:
            held = None
        if beyond > _REORDERING:
            break
    if not shown:
        raise UnusableMedia("the file's picture has no frames")
    shown.sort()
    return _Index([t for t, _ in shown], [n for _, n in shown], end, keyframes, timestamps, exact, held)


def _choose_frames(index: _Index, span: Span, fps: float) -> list[int]:
    start, end = span.start or 0.0, min(span.end or index.end, index.end)
    if start >= end and span.start:
        raise UnusableMedia(f"the utterance starts at {start} s, but the picture ends at {index.end:.2f} s")
    if end - start > LONGEST_UTTERANCE:  # the header understated the length
        raise UnusableMedia(TOO_LONG)
    count = max(1, round((end - start) * fps))
    middles = (start + (part + 0.5) * (end - start) / count for part in range(count))
    return [max(0, bisect_right(index.times, middle + 1e-6) - 1) for middle in middles]


def _decode(
    stream: av.VideoStream, packets: Iterable[av.Packet], index: _Index, wanted: set[int]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """The wanted frames, each with its place in `index.times`."""
    if not wanted:
        return
    if index.exact:
        by_timestamp = {index.timestamps[index.packets[frame]]: frame for frame in wanted}
        for picture in _decode_sparsely(stream, packets, index, {index.packets[frame] for frame in wanted}):
            if picture.pts in by_timestamp:
                yield by_timestamp.pop(picture.pts), picture
        return
    last = max(wanted)
    for frame, picture in enumerate(_decode_all(stream, packets)):
        if frame in wanted:
            yield frame, picture
        if frame == last:
            return


def _decode_all(stream: av.VideoStream, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    for packet in packets:
        yield from _feed(stream.codec_context, packet)
    yield from _feed(stream.codec_context, None)


def _decode_sparsely(
    stream: av.VideoStream, packets: Iterable[av.Packet], index: _Index, wanted: set[int]
) -> Iterator[av.VideoFrame]:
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
    decoder = stream.codec_context
    # AV1's decoder fixes what it skips when it opens.
    may_skip = decoder.name in ("h264", "hevc", "mpeg2video", "mpeg4")
    for number, packet in zip(range(max(needed) + 1), packets, strict=False):
        if number in needed:
            if may_skip:
                decoder.skip_frame = "DEFAULT" if number in wanted else "NONREF"
            yield from _feed(decoder, packet)
            if number + 1 not in needed:
                yield from _feed(decoder, None)
                decoder.flush_buffers()


def _feed(decoder: Any, packet: av.Packet | None) -> list[av.VideoFrame]:
    try:
        return decoder.decode(packet)
    except av.InvalidDataError:
        return []  # a damaged packet costs its own frame


def _upright(picture: av.VideoFrame, converter: VideoReformatter) -> np.ndarray:
    pixels = converter.reformat(picture, format="rgb24", threads=1).to_ndarray()
    return np.rot90(pixels, round(picture.rotation / 90))


def _cropped(pixels: np.ndarray, crop: tuple[float, float, float, float] | None) -> np.ndarray:
    if crop is not None:
        height, width = pixels.shape[:2]
        scale = (width, height, width, height) if max(crop) <= 1 else (1, 1, 1, 1)
        left, top, across, down = (round(value * size) for value, size in zip(crop, scale, strict=True))
        if left + across > width + 1 or top + down > height + 1 or not across or not down:
            raise UnusableMedia(f"the crop does not fit in the frame of {width}×{height}")
        pixels = pixels[top : top + down, left : left + across]
    return np.ascontiguousarray(pixels)
