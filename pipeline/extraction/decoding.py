"""Decodes a job into the pieces that its extractor reads."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.extractors.faces import FaceDetector
from scmm.extractors.media.span import SpanEnd, UnusableMedia
from scmm.extractors.memory import check_memory
from scmm.pipeline.extraction.messages import Job, Outcome, Piece


class Decoder:
    def __init__(self, modality: str, settings: Any, extractor: Extractor) -> None:
        self.modality, self.settings, self.extractor = modality, settings, extractor
        # Imported here, so that the workers inherit it and a fully cached stage never pays for it.
        self.media = import_module(f"scmm.extractors.media.{'sound' if modality == 'audio' else 'picture'}")
        crops_faces = modality == "video" and settings.faces.detector != "none"
        self.faces = FaceDetector(settings.faces) if crops_faces else None

    def read(self, job: Job) -> Iterator[tuple[str, np.ndarray | SpanEnd]]:
        """The work that a damaged file can hang or crash. Every key gets a SpanEnd."""
        keys, spans = list(job.spans), list(job.spans.values())
        unfinished = dict.fromkeys(keys)
        if job.decoded is not None:
            decoded: list[Any] = [(0, content) for content in self._live(job.decoded, job.rate)]
        elif self.modality == "audio":
            decoded = self.media.decode_sound(job.path, spans, self.extractor.sample_rate)
        else:
            decoded = self.media.decode_picture(job.path, spans, self.settings.fps)
        try:
            for number, content in decoded:
                if isinstance(content, SpanEnd):
                    del unfinished[keys[number]]
                yield keys[number], content
        except UnusableMedia as problem:
            yield from ((key, SpanEnd(str(problem))) for key in unfinished)

    def _live(self, decoded: Sequence[np.ndarray], rate: int | None) -> list[np.ndarray | SpanEnd]:
        """Sound that has a `rate` is brought to this extractor's."""
        if rate:
            import soxr

            if not len(waveform := soxr.resample(decoded[0], rate, self.extractor.sample_rate)):
                return [SpanEnd("the waveform is shorter than one sample at the extractor's rate")]
            decoded = [waveform / np.abs(waveform).max(initial=1)]
        return [*decoded, SpanEnd()]

    def pieces(self, decoded: Iterator[tuple[str, np.ndarray | SpanEnd]]) -> Iterator[Piece | Outcome]:
        counts: Counter[str] = Counter()
        followers: dict[str, Any] = defaultdict(self.faces.follower) if self.faces else {}
        for key, content in decoded:
            if isinstance(content, SpanEnd):
                followers.pop(key, None)
                if content.problem:
                    check_memory()
                yield Outcome(key, problem=content.problem)
                continue
            if self.faces:
                content = followers[key].crop(content)
            for item in self._windows(content) if self.modality == "audio" else [content]:
                yield Piece(key, counts[key], self.extractor.preprocess(item))
                counts[key] += 1

    def _windows(self, waveform: np.ndarray) -> list[np.ndarray]:
        """Equal parts, so that no scrap is left at the end."""
        window = self.extractor.window
        longest = int(window * self.extractor.sample_rate) if window else len(waveform)
        return np.array_split(waveform, math.ceil(len(waveform) / longest))
