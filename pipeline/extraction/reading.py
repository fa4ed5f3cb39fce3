"""A job's sound or frames, whether its clips are spans of one file or one clip of several pieces."""

from collections.abc import Iterator, Sequence

import numpy as np

from scmm.extractors.media import picture, sound
from scmm.extractors.media.joining import joined_picture, joined_sound
from scmm.extractors.media.span import Excerpt, SpanEnd, UnusableMedia
from scmm.pipeline.extraction.messages import Job

Contents = Iterator[tuple[str, np.ndarray | SpanEnd]]  # by key. Every key gets a SpanEnd.
_Numbered = Iterator[tuple[int, np.ndarray | SpanEnd]]


def sounds_of(job: Job, rate: int) -> Contents:
    def joined() -> _Numbered:
        yield from enumerate([joined_sound(_excerpts(job), rate)])
        yield 0, SpanEnd()

    return _by_key(job, joined() if job.then else sound.decode_sound(job.path, list(job.spans.values()), rate))


def frames_of(job: Job, fps: float, picks: Sequence[Sequence[int]] = ()) -> Contents:
    """`picks` are as for `decode_picture`."""

    def joined() -> _Numbered:
        yield from ((0, frame) for frame in joined_picture(_excerpts(job), fps, *picks))
        yield 0, SpanEnd()

    return _by_key(
        job, joined() if job.then else picture.decode_picture(job.path, list(job.spans.values()), fps, picks)
    )


def _excerpts(job: Job) -> list[Excerpt]:
    (first,) = job.spans.values()
    return [(job.path, first), *job.then]


def _by_key(job: Job, decoded: _Numbered) -> Contents:
    keys, unfinished = list(job.spans), dict.fromkeys(job.spans)
    try:
        for number, content in decoded if keys else ():
            if isinstance(content, SpanEnd):
                del unfinished[keys[number]]
            yield keys[number], content
    except UnusableMedia as problem:
        yield from ((key, SpanEnd(str(problem))) for key in unfinished)
