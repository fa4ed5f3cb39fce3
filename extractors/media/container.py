"""Opens media files, and nothing else that FFmpeg could open."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Stream

from scmm.extractors.media.span import UnusableMedia

# Playlists are left out: they would have FFmpeg open other files, or URLs.
_FORMATS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mxf,dv,ogg,wav,w64,flac,mp3,aac,aiff,au,caf,amr,nistsphere"
_LATEST_SEEK = 1e7  # seconds; keeps a timestamp within 64 bits


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Raises UnusableMedia for a fault in the content, and OSError or MemoryError for one that may pass."""
    if path.stat().st_size == 0:
        raise UnusableMedia("the file is empty")
    try:
        # Python reads the file, so FFmpeg sees no name to take for a URL, and its errors are all about content.
        with (
            _MediaFile(path) as file,
            av.open(
                file,
                "r",
                container_options={"format_whitelist": _FORMATS},
                # Probing would otherwise decode a picture or more, only to throw it away.
                options={"skip_frame": "all"},
                metadata_errors="ignore",
            ) as container,
        ):
            yield container
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise UnusableMedia(f"the file cannot be decoded ({error.strerror})") from error


def packets_of(container: InputContainer, stream: Stream) -> Iterator[av.Packet]:
    """A stream's packets, up to the end of the file or the point where it was cut off."""
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except MemoryError:
        raise
    except av.FFmpegError:
        return


def packets_from(path: Path, container: InputContainer, stream: Stream, time: float) -> Iterator[av.Packet]:
    """Seeks, and gives a stream's packets from a keyframe at or before the timestamp `time`, or else all of them."""
    tick, origin = float(stream.time_base or 1), origin_of(container)
    time = min(time, origin + (container.duration / av.time_base if container.duration else _LATEST_SEEK))
    # Matroska's cues list only the picture's keyframes, and seeking by another stream would read up to the target.
    guide = None if stream.type == "audio" and format_of(container) == "matroska" else stream
    # Raw samples are cut into packets from wherever a seek lands, so aim at where a packet starts anyway.
    first = next(packets_of(container, stream), None)
    step = (first and first.duration) or 1
    margin = 0.0
    while (target := time - margin) > origin:
        margin = 2 * margin + 1  # for the next try, if this one lands too late or past the end
        try:
            container.seek(int(target / tick) // step * step if guide else int(target * av.time_base), stream=guide)
        except MemoryError:
            raise
        except av.FFmpegError:
            continue
        packets = packets_of(container, stream)
        first = next(packets, None)
        if first and first.is_keyframe and not first.is_discard and first.pts is not None and first.pts * tick <= time:
            yield from chain([first], packets)
            return
    with open_media(path) as again:  # a seek to 0:00 may miss packets that come before it
        yield from packets_of(again, again.streams[stream.index])


def format_of(container: InputContainer) -> str:
    """The first of FFmpeg's names for it: mov for .mp4, matroska for .webm."""
    return container.format.name.split(",")[0]


def origin_of(container: InputContainer) -> float:
    """The timestamp that a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def duration_of(path: Path) -> float | None:
    """The length that a file's header gives, or None if it has none."""
    try:
        with open_media(path) as container:
            return None if container.duration is None else container.duration / av.time_base
    except UnusableMedia:
        return None


class _MediaFile(io.FileIO):
    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return -1  # a damaged header pointed outside the file, which is for FFmpeg to report
