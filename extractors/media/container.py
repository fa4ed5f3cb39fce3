"""Opens media files, and nothing else that FFmpeg could open."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Stream

from scmm.extractors.media.span import UnusableMedia

# Playlists are left out: they would have FFmpeg open other files, or URLs.
_FORMATS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mxf,dv,ogg,wav,w64,flac,mp3,aac,aiff,au,caf,amr,nistsphere"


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
