"""Puts the parts of a joined file, each with its own clock, one after the other. All tracks move together."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

import av

_JITTER = 0.1  # seconds that a track's clock may go back within a part
_LOOKAHEAD = 2.0  # seconds of a part in which its tracks are expected to begin
_LONGEST_PADDING = 0.3  # seconds of an encoder's delay and padding, by which sound outlasts its picture
_LONGEST_FRAME = 0.2  # seconds, where its length is guessed
_SORTED_PACKETS = 64


def without_restarts(packets: Iterable[av.Packet], longest_gap: float) -> Iterator[av.Packet]:
    """A part begins where a track's clock goes back, or where all jump by more than `longest_gap` seconds."""
    ends: dict[int, float] = {}  # of each track so far, on the joined clock
    for _, numbered in groupby(_numbered_by_part(_in_file_order(packets), longest_gap), itemgetter(0)):
        part = map(itemgetter(1), numbered)
        head = _head(part) if ends else []
        shift = _shift(head, ends)
        for packet in chain(head, part):
            if shift:
                ticks = round(shift / packet.time_base)
                packet.pts = None if packet.pts is None else packet.pts + ticks
                packet.dts = None if packet.dts is None else packet.dts + ticks
            if (end := end_of(packet)) is not None:
                ends[packet.stream_index] = max(end, ends.get(packet.stream_index, end))
            yield packet


def end_of(packet: av.Packet) -> float | None:
    """The timestamp, in seconds, at which it has been played."""
    start = _seconds(packet, packet.pts, packet.dts)
    return None if start is None else start + (packet.duration or 0) * float(packet.time_base)


def _seconds(packet: av.Packet, timestamp: int | None, substitute: int | None) -> float | None:
    ticks = substitute if timestamp is None else timestamp
    return None if ticks is None else ticks * float(packet.time_base)


def _in_file_order(packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    """FFmpeg holds a packet back until its track's next one begins, which may be in the next part."""
    heap: list[tuple[int, int, av.Packet]] = []
    positions: dict[int, int] = {}
    for number, packet in enumerate(packets):
        position = positions[packet.stream_index] = max(packet.pos or 0, positions.get(packet.stream_index, 0))
        heapq.heappush(heap, (position, number, packet))
        if len(heap) > _SORTED_PACKETS:
            yield heapq.heappop(heap)[2]
    yield from (packet for *_, packet in sorted(heap))


def _numbered_by_part(packets: Iterable[av.Packet], longest_gap: float) -> Iterator[tuple[int, av.Packet]]:
    part = 0
    latest: dict[int, float] = {}
    for packet in packets:
        if (time := _seconds(packet, packet.dts, packet.pts)) is not None:
            now = max(latest.values(), default=time)
            if not latest.get(packet.stream_index, now - longest_gap) - _JITTER <= time <= now + longest_gap:
                part, latest = part + 1, {}
            step = min(time - latest.get(packet.stream_index, time), _LONGEST_FRAME)
            if not packet.duration and step > 0:  # as in H.264 that states no frame rate
                packet.duration = round(step / packet.time_base)
            latest[packet.stream_index] = time
        yield part, packet


def _head(part: Iterator[av.Packet]) -> list[av.Packet]:
    head, first = [], math.inf
    for packet in part:
        head.append(packet)
        if (end := end_of(packet)) is not None and end - (first := min(first, end)) > _LOOKAHEAD:
            break
    return head


def _shift(head: list[av.Packet], ends: dict[int, float]) -> float:
    """The picture carries on without a gap, so that padding does not add up, unless real sound would be lost."""
    shifts: dict[str, float] = {}
    for packet in head:
        if (start := _seconds(packet, packet.pts, packet.dts)) is not None:
            end = max(ends.get(packet.stream_index, -math.inf), max(ends.values()) - _LONGEST_PADDING)
            shifts[packet.stream.type] = max(end - start, shifts.get(packet.stream.type, -math.inf))
    longest = max(shifts.values(), default=0.0)
    return shifts["video"] if longest - shifts.get("video", -math.inf) < _LONGEST_PADDING else longest
