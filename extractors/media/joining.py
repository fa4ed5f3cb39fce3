"""Decodes an utterance that is several excerpts, one after another, as if it were one clip."""

from collections.abc import Iterator, Sequence

import numpy as np

from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Excerpt, SpanEnd, UnusableMedia, evenly

_GRID = 25  # frames a second, among which those of a lower rate are picked


def joined_sound(excerpts: Sequence[Excerpt], rate: int) -> np.ndarray:
    return np.concatenate(
        [waveform for path, span in excerpts for waveform in _usable(decode_sound(path, [span], rate))]
    )


def joined_picture(excerpts: Sequence[Excerpt], fps: float, picks: Sequence[int] = ()) -> Iterator[np.ndarray]:
    """As `decode_picture`. Each excerpt has an end, and gives frames in proportion to its length."""
    grid = max(fps, _GRID)
    counts = [max(1, round(((span.end or 0) - (span.start or 0)) * grid)) for _, span in excerpts]
    wanted = np.array(evenly(sum(counts), grid, fps))
    wanted = wanted[list(picks)] if picks else wanted
    for (path, span), count in zip(excerpts, counts, strict=True):
        if own := wanted[(wanted >= 0) & (wanted < count)].tolist():
            yield from _usable(decode_picture(path, [span], grid, [own]))
        wanted = wanted - count


def _usable(decoded: Iterator[tuple[int, np.ndarray | SpanEnd]]) -> Iterator[np.ndarray]:
    for _, content in decoded:
        if not isinstance(content, SpanEnd):
            yield content
        elif content.problem:
            raise UnusableMedia(f"in one of its pieces, {content.problem}")
