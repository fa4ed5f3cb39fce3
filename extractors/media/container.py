"""Opens media files, and nothing else that FFmpeg could open, and reads their packets."""

import errno
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Stream

from scmm.extractors.media.restarts import end_of, without_restarts
from scmm.extractors.media.span import LONGEST_UTTERANCE, Span, UnusableMedia
from scmm.extractors.media.tracks import picture_track, sound_tracks
from scmm.extractors.memory import check_memory

# Playlists are left out: they would have FFmpeg open other files, or URLs.
_FORMATS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mxf,dv,ogg,wav,w64,flac,mp3,aac,aiff,au,caf,amr,nistsphere"
_HEADERLESS = ("mpegts", "mpeg", "flv")  # a track is known only from its packets, and the clock may restart
_LONG_PROBE = {"analyzeduration": str(600 * av.time_base), "probesize": str(128 << 20)}
_LONGEST_GAP = 10.0  # seconds; as in FFmpeg, a longer jump in an MPEG stream is a new clock, and not lost signal
_LATEST_SEEK = 1e7  # seconds; keeps a timestamp within 64 bits
_MEMORY_TO_OPEN = 64 << 20  # bytes
_HEADER_TOLERANCE = 0.1  # seconds
_OGG_PAGE = re.compile(rb"OggS\0(.).{8}(.{4})", re.DOTALL)  # its flags and serial number
_LONGEST_OGG_PAGE = 65_307  # bytes


@contextmanager
def open_media(path: Path, **options: str) -> Iterator[InputContainer]:
    """Raises UnusableMedia for a fault in the content, and OSError or MemoryError for one that may pass."""
    if path.stat().st_size == 0:
        raise UnusableMedia("the file is empty")
    np.empty(_MEMORY_TO_OPEN, np.uint8)  # never touched; a MemoryError now, as PyAV crashes on one while opening
    container = None
    try:
        # Python reads the file, so FFmpeg sees no name to take for a URL, and its errors are all about content.
        with (
            _MediaFile(path) as file,
            av.open(
                file,
                "r",
                # Joined MPEG-TS parts may number their tracks differently.
                container_options={"format_whitelist": _FORMATS, "merge_pmt_versions": "1", **options},
                # Probing would otherwise decode a picture or more, only to throw it away.
                options={"skip_frame": "all"},
                metadata_errors="ignore",
            ) as container,
        ):
            yield container
    except av.FFmpegError as error:
        if container is not None and isinstance(error, MemoryError):
            raise
        check_memory()  # with room to spare, it was a damaged header that asked for too much
        raise UnusableMedia(f"the file cannot be decoded ({error.strerror})") from error


@contextmanager
def read_media(path: Path, kind: str | None = None) -> Iterator["Reader"]:
    """Probes further if a track of this `kind`, audio or video, may begin late."""
    with open_media(path) as container:
        reader = Reader(path, container)
        is_found = {
            "audio": reader.sounds and all(track.channels for track in reader.sounds),
            "video": reader.picture and reader.picture.codec_context,
        }
        if kind is None or is_found[kind] or reader.format not in _HEADERLESS:
            yield reader
            return
    with open_media(path, **_LONG_PROBE) as container:
        yield Reader(path, container, kind)


def duration_of(path: Path) -> float | None:
    """How many seconds a file plays for, whatever its header says. None if it cannot be read."""
    try:
        with read_media(path) as reader:
            return reader.measure()
    except UnusableMedia:
        check_memory()
        return None


def frames_of(decoder: Any, packet: av.Packet | None) -> list[Any]:
    """A damaged packet costs only its own frames. None drains the decoder."""
    try:
        return decoder.decode(packet)
    except av.InvalidDataError:
        check_memory()
        return []


class Reader:
    """An open file: the tracks that are played, and their packets on one clock."""

    def __init__(self, path: Path, container: InputContainer, late_kind: str | None = None) -> None:
        self.path, self.container, self._late_kind = path, container, late_kind
        self.format = container.format.name.split(",")[0]  # mov for .mp4, matroska for .webm
        self.picture, self.sounds = picture_track(container), sound_tracks(container)
        self.tracks: list[Stream] = [*filter(None, [self.picture]), *self.sounds]
        self.may_restart = self.format in _HEADERLESS or (self.format == "ogg" and _is_chained(path))
        self.stated_length = (container.duration or 0) / av.time_base
        self._peeked: list[av.Packet] = []
        self.origin = self._find_origin()
        """The timestamp that a player shows as 0:00."""

    def packets(self, *tracks: Stream) -> Iterator[av.Packet]:
        """From where reading has got to, up to the end of the file or the point where it was cut off."""
        if not self.may_restart:
            return self._demux(*tracks)
        joined = without_restarts(self._demux(*self.tracks), math.inf if self.format == "flv" else _LONGEST_GAP)
        wanted = {track.index for track in tracks}
        return (packet for packet in joined if packet.stream_index in wanted)

    def packets_from(self, track: Stream, time: float, *others: Stream) -> Iterator[av.Packet]:
        """Seeks, and gives packets from a keyframe of `track` at or before the timestamp `time`, or else all."""
        tick = float(track.time_base or 1)
        time = min(time, self.origin + (self.stated_length or _LATEST_SEEK))
        # Matroska's cues list only the picture's keyframes, and seeking by another track would read up to the target.
        guide = None if track.type == "audio" and self.format == "matroska" else track
        # Raw samples are cut into packets from wherever a seek lands, so aim at where a packet starts anyway.
        first = next(self._demux(track), None)
        step = (first and first.duration) or 1
        margin = 0.0
        while (target := time - margin) > self.origin:
            margin = 2 * margin + 1  # for the next try, if this one lands too late or past the end
            try:
                offset = int(target / tick) // step * step if guide else int(target * av.time_base)
                self.container.seek(offset, stream=guide)
            except av.FFmpegError:
                check_memory()
                continue
            key = next(self._demux(track), None)
            if key and key.is_keyframe and not key.is_discard and key.pts is not None and key.pts * tick <= time:
                yield from chain([key], self._demux(track, *others))
                return
        with self.reopen() as again:  # a seek to 0:00 may miss packets that come before it
            yield from again.packets(track, *others)

    @contextmanager
    def reopen(self) -> Iterator["Reader"]:
        with read_media(self.path, self._late_kind) as again:
            yield again

    def is_too_long(self, span: Span) -> bool:
        """A header that would rule a span out is checked first."""
        latest = (span.start or 0) + LONGEST_UTTERANCE
        return span.end > latest if span.end else self.stated_length > latest and self._length > latest

    def measure(self) -> float | None:
        """The length. It takes an intact index on trust, and reads only the last packets where it can seek."""
        if not self.tracks or (self.format == "mov" and self.stated_length and self._is_intact()):
            return self.stated_length or None
        if self.may_restart or self.format in ("mp3", "aac", "amr") or not self.stated_length:
            packets = self.packets(*self.tracks)
        else:
            packets = self.packets_from(self.tracks[0], self.origin + self.stated_length - 1, *self.tracks[1:])
        length = max((end for end in map(end_of, packets) if end is not None), default=self.origin) - self.origin
        return (self.stated_length if abs(length - self.stated_length) < _HEADER_TOLERANCE else length) or None

    @cached_property
    def _length(self) -> float:
        return duration_of(self.path) or 0

    def _is_intact(self) -> bool:
        last = [entries[len(entries) - 1] for track in self.tracks if len(entries := track.index_entries)]
        return all(entry.pos + entry.size <= self.path.stat().st_size for entry in last)

    def _demux(self, *tracks: Stream) -> Iterator[av.Packet]:
        indices = [track.index for track in tracks]
        peeked, self._peeked = self._peeked, []
        yield from (packet for packet in peeked if packet.stream_index in indices)
        try:
            yield from (packet for packet in self.container.demux(streams=indices) if packet.size)
        except av.FFmpegError:
            check_memory()

    def _find_origin(self) -> float:
        starts = [] if self.container.start_time is None else [self.container.start_time / av.time_base]
        if self.format == "mpegts" and len(self.container.streams.video) > 1:  # each programme has its own clock
            starts = [float(one.start_time * (one.time_base or 0)) for one in self.tracks if one.start_time] or starts
        if self.format == "matroska" and self.picture:  # a probe that decodes nothing misses the picture's start
            for packet in self._demux(*self.tracks):
                self._peeked.append(packet)
                time = float((packet.pts or 0) * packet.time_base)
                if packet.stream_index == self.picture.index or time > min(starts, default=math.inf) + 1:
                    return min([*starts, time])
        return min(starts, default=0.0)


def _is_chained(ogg: Path) -> bool:
    """Whether Ogg files were joined, each with its own clock: the last page's serial number is not one of the first."""
    with ogg.open("rb") as file:
        head = file.read(_LONGEST_OGG_PAGE)
        file.seek(max(0, ogg.stat().st_size - _LONGEST_OGG_PAGE))
        last = _OGG_PAGE.findall(file.read())[-1:]
    opening = takewhile(lambda page: page[0] == b"\x02", _OGG_PAGE.findall(head))  # each begins a stream
    return not (last and last[0][1] in (serial for _, serial in opening))


class _MediaFile(io.FileIO):
    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return -1  # a damaged header pointed outside the file, which is for FFmpeg to report
