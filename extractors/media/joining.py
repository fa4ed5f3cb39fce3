"""Decodes an utterance that is several excerpts, one after another, as if it were one clip.

A file's sound and picture seldom end together. An excerpt just past the end of one is silent, or holds the last frame.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import STARTS_LATE, Excerpt, Span, SpanEnd, UnusableMedia, evenly

_GRID = 25  # frames a second, among which those of a lower rate are picked
_LONGEST_HOLD = 1  # seconds


class _PastTheEnd(UnusableMedia):
    pass


def joined_sound(excerpts: Sequence[Excerpt], rate: int) -> np.ndarray:
    waveforms: list[np.ndarray] = []
    for path, span in excerpts:
        try:
            waveforms += _usable(decode_sound(path, [span], rate))
        except _PastTheEnd:
            waveforms.append(np.zeros(round(_seconds(span) * rate), np.float32))
    return np.concatenate(waveforms)


def joined_picture(excerpts: Sequence[Excerpt], fps: float, picks: Sequence[int] = ()) -> Iterator[np.ndarray]:
    """As `decode_picture`. Each excerpt has an end, and gives frames in proportion to its length."""
    grid = max(fps, _GRID)
    counts = [max(1, round(_seconds(span) * grid)) for _, span in excerpts]
    wanted = np.array(evenly(sum(counts), grid, fps))
    wanted = wanted[list(picks)] if picks else wanted
    for (path, span), count in zip(excerpts, counts, strict=True):
        if own := wanted[(wanted >= 0) & (wanted < count)].tolist():
            try:
                yield from _usable(decode_picture(path, [span], grid, [own]))
            except _PastTheEnd:
                earlier = replace(span, start=max(0, (span.start or 0) - _LONGEST_HOLD))
                yield from _usable(decode_picture(path, [earlier], grid, [[sys.maxsize] * len(own)]))
        wanted = wanted - count


def _seconds(span: Span) -> float:
    return max(0, (span.end or 0) - (span.start or 0))


def _usable(decoded: Iterator[tuple[int, np.ndarray | SpanEnd]]) -> Iterator[np.ndarray]:
    for _, content in decoded:
        if not isinstance(content, SpanEnd):
            yield content
        elif content.problem:
            raise (_PastTheEnd if content.problem.startswith(STARTS_LATE) else UnusableMedia)(
                f"in one of its pieces, {content.problem}"
            )
