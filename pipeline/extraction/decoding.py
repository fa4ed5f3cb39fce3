"""Decodes a job into the pieces that its extractor reads."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.faces.following import Follower
from scmm.extractors.media.span import SpanEnd
from scmm.extractors.memory import check_memory
from scmm.pipeline.extraction.messages import Job, Outcome, Piece

Decoded = Iterator[tuple[str, np.ndarray | SpanEnd | Outcome | None]]  # None only shows that the work goes on


class Decoder:
    def __init__(self, modality: str, settings: Any, extractor: Extractor) -> None:
        # Imported here, so that the workers inherit them and a fully cached stage never pays for them.
        from scmm.pipeline.extraction import reading

        self.modality, self.settings, self.extractor, self.reading = modality, settings, extractor, reading
        self.detector, self.speakers = None, None
        if modality == "video" and settings.faces.finds_speaker:
            from scmm.pipeline.extraction.speaker_crops import SpeakerCrops

            self.speakers = SpeakerCrops(settings.faces, settings.fps)
        elif modality == "video" and settings.faces.detector != "none":
            self.detector = FaceDetector(settings.faces)

    def read(self, job: Job) -> Decoded:
        """The work that a damaged file can hang or crash. Every key gets a SpanEnd or an Outcome."""
        if job.decoded is not None:
            (key,) = job.spans
            yield from ((key, content) for content in self._live(job.decoded, job.rate))
        elif self.modality == "audio":
            yield from self.reading.sounds_of(job, self.extractor.sample_rate)
        else:
            yield from self.speakers.read(job) if self.speakers else self.reading.frames_of(job, self.settings.fps)

    def _live(self, decoded: Sequence[np.ndarray], rate: int | None) -> list[np.ndarray | SpanEnd]:
        """Sound that has a `rate` is brought to this extractor's."""
        if rate:
            import soxr

            if not len(waveform := soxr.resample(decoded[0], rate, self.extractor.sample_rate)):
                return [SpanEnd("the waveform is shorter than one sample at the extractor's rate")]
            decoded = [waveform / np.abs(waveform).max(initial=1)]
        return [*decoded, SpanEnd()]

    def pieces(self, decoded: Decoded) -> Iterator[Piece | Outcome]:
        counts: Counter[str] = Counter()
        detector = self.detector
        followers: dict[str, Follower] = defaultdict(lambda: Follower(detector.find)) if detector else {}
        for key, content in decoded:
            if isinstance(content, SpanEnd | Outcome):
                followers.pop(key, None)
                if content.problem:
                    check_memory()
                yield content if isinstance(content, Outcome) else Outcome(key, problem=content.problem)
            elif content is not None:
                content = followers[key].crop(content) if detector else content
                for item in self._windows(content) if self.modality == "audio" else [content]:
                    seconds = len(item) / self.extractor.sample_rate if self.modality == "audio" else 0
                    yield Piece(key, counts[key], self.extractor.preprocess(item), seconds)
                    counts[key] += 1

    def _windows(self, waveform: np.ndarray) -> list[np.ndarray]:
        """Equal parts, so that no scrap is left at the end."""
        window = self.extractor.window
        longest = int(window * self.extractor.sample_rate) if window else len(waveform)
        return np.array_split(waveform, math.ceil(len(waveform) / longest))
