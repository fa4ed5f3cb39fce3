"""The part of a media file that an utterance is, and the limits on it."""

from dataclasses import dataclass
from pathlib import Path

DECODER_VERSIONS = {"audio": 2, "video": 2}
"""Part of every cached vector's key. Raise a decoder's number whenever its output moves, for any file or span."""

LONGEST_UTTERANCE = 1_200  # seconds; MELD's longest clip has 305
LARGEST_FRAME = 8_192 * 4_320  # pixels: 8K
TOO_LONG = f"the utterance is longer than the limit of {LONGEST_UTTERANCE} s; give it a start and an end"
STARTS_LATE = "the utterance starts at"  # how the problem begins, for a span past the end of the sound or the picture


class UnusableMedia(Exception):
    """The content of a file is at fault, so trying again would not help."""


@dataclass(frozen=True, slots=True)
class Span:
    """Times are seconds from the start of the file; None means its start or its end."""

    start: float | None = None
    end: float | None = None
    channel: int | None = None
    crop: tuple[float, float, float, float] | None = None
    """Left, top, width and height in the frame as shown: fractions if none is above 1, otherwise pixels."""


Excerpt = tuple[Path, Span]


@dataclass(frozen=True, slots=True)
class SpanEnd:
    """Follows a span's last piece. With a `problem`, its pieces are void."""

    problem: str | None = None


def evenly(available: int, rate: float, fps: float) -> list[int]:
    """The numbers of the frames to take at `fps`, of so many at `rate`: those at the middles of equal parts."""
    count = max(1, round(available / rate * fps))
    return [int((part + 0.5) * available / count) for part in range(count)]
