"""Decodes a job's clips into the pieces that their extractor reads."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.faces.following import Follower
from scmm.extractors.media.span import SpanEnd, UnusableMedia
from scmm.extractors.memory import check_memory
from scmm.pipeline.extraction.jobs import ClipInput, ClipJob, Outcome, Piece
from scmm.pipeline.storage.cache import Failure

# By key: a waveform or a frame, and at last an Outcome. None only shows that the work goes on.
Decoded = Iterator[tuple[str, np.ndarray | Outcome | None]]
_Numbered = Iterator[tuple[int, np.ndarray | SpanEnd]]


class Decoder:
    def __init__(self, modality: str, settings: Any, extractor: Extractor) -> None:
        # Imported here, so that the workers inherit the media libraries and a fully cached stage never loads them.
        import scmm.extractors.media.joining  # noqa: F401

        self.modality, self.settings, self.extractor = modality, settings, extractor
        self.detector, self.speakers = None, None
        if modality == "video" and settings.faces.finds_speaker:
            from scmm.pipeline.extraction.faces import SpeakerCrops

            self.speakers = SpeakerCrops(settings.faces, settings.fps)
        elif modality == "video" and settings.faces.detector != "none":
            self.detector = FaceDetector(settings.faces)

    def read(self, job: ClipJob) -> Decoded:
        """The work that a damaged file can hang or crash."""
        if (first := next(iter(job.values()))).decoded is not None:
            return _by_key(job, self._live(first))
        if self.modality == "audio":
            return _by_key(job, _sounds(list(job.values()), self.extractor.sample_rate))
        return self.speakers.read(job) if self.speakers else frames_of(job, self.settings.fps)

    def pieces(self, decoded: Decoded) -> Iterator[Piece | Outcome]:
        counts: Counter[str] = Counter()
        detector = self.detector
        followers: dict[str, Follower] = defaultdict(lambda: Follower(detector.find)) if detector else {}
        for key, content in decoded:
            if isinstance(content, Outcome):
                followers.pop(key, None)
                if content.value:
                    check_memory()  # decoders report a want of it as damage
                yield content
            elif content is not None:
                content = followers[key].crop(content) if detector else content
                for item in self._windows(content) if self.modality == "audio" else [content]:
                    seconds = len(item) / self.extractor.sample_rate if self.modality == "audio" else 0
                    yield Piece(key, counts[key], self.extractor.preprocess(item), seconds)
                    counts[key] += 1

    def _live(self, clip: ClipInput) -> _Numbered:
        """Sound that has a `rate` is brought to this extractor's."""
        contents = list(clip.decoded or ())
        if clip.rate:
            import soxr

            if not len(waveform := soxr.resample(contents[0], clip.rate, self.extractor.sample_rate)):
                raise UnusableMedia("the waveform is shorter than one sample at the extractor's rate")
            contents = [waveform / np.abs(waveform).max(initial=1)]
        yield from ((0, content) for content in contents)
        yield 0, SpanEnd()

    def _windows(self, waveform: np.ndarray) -> list[np.ndarray]:
        """Equal parts, so that no scrap is left at the end."""
        window = self.extractor.window
        longest = int(window * self.extractor.sample_rate) if window else len(waveform)
        return np.array_split(waveform, math.ceil(len(waveform) / longest))


def frames_of(job: ClipJob, fps: float, picks: Sequence[Sequence[int]] = ()) -> Decoded:
    """`picks` are as for `decode_picture`."""
    return _by_key(job, _frames(list(job.values()), fps, picks))


def _sounds(clips: list[ClipInput], rate: int) -> _Numbered:
    from scmm.extractors.media import joining, sound

    if len(excerpts := clips[0].excerpts) > 1:
        yield 0, joining.joined_sound(excerpts, rate)
        yield 0, SpanEnd()
    else:
        yield from sound.decode_sound(excerpts[0][0], [clip.excerpts[0][1] for clip in clips], rate)


def _frames(clips: list[ClipInput], fps: float, picks: Sequence[Sequence[int]]) -> _Numbered:
    from scmm.extractors.media import joining, picture

    if len(excerpts := clips[0].excerpts) > 1:
        yield from ((0, frame) for frame in joining.joined_picture(excerpts, fps, *picks))
        yield 0, SpanEnd()
    else:
        yield from picture.decode_picture(excerpts[0][0], [clip.excerpts[0][1] for clip in clips], fps, picks)


def _by_key(job: ClipJob, decoded: _Numbered) -> Decoded:
    keys, unfinished = list(job), dict.fromkeys(job)
    try:
        for number, content in decoded if keys else ():
            key = keys[number]
            if isinstance(content, SpanEnd):
                del unfinished[key]
                yield key, Outcome(key, Failure(content.problem) if content.problem else None)
            else:
                yield key, content
    except UnusableMedia as problem:
        yield from ((key, Outcome(key, Failure(str(problem)))) for key in unfinished)
