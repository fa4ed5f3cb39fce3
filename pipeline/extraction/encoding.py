"""Batches pieces across clips, runs the extractor, and pools each clip's steps, which it keeps too if asked."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.contract import Extractor, TokenExtractor
from scmm.extractors.memory import check_memory
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction.messages import Outcome, Piece
from scmm.pipeline.extraction.step_counts import StepSpool

_SECONDS_ON_CPU, _SECONDS_ON_GPU = 30, 240  # of sound in a batch, whose memory grows with it


class Encoder:
    """Holds one batch and a running summary of each open clip, however long the clips are."""

    def __init__(self, extractor: Extractor, pooling: str = "mean", steps: int = 0) -> None:
        self.extractor, self.pooling, self.steps = extractor, pooling, steps
        self.queue: list[Piece | Outcome] = []
        self.batch: list[Any] = []
        self.summaries: dict[str, _Summary] = {}

    def feed(self, message: Piece | Outcome) -> list[Outcome]:
        self.queue.append(message)
        if isinstance(message, Piece):
            self.batch.append(message.item)
        is_full = len(self.batch) >= self.extractor.batch_size or self._holds_enough_sound(message)
        return self.flush() if is_full or not self.batch else []

    def flush(self) -> list[Outcome]:
        outputs = self._extract()
        outcomes = []
        for message in self.queue:
            if isinstance(message, Piece):
                if message.number == 0:
                    self.summaries[message.key] = _Summary(self.extractor.width, StepSpool() if self.steps else None)
                self.summaries[message.key].add(*next(outputs))
                continue
            summary = self.summaries.pop(message.key, None)
            pooled = message if message.problem or not summary else self._pooled(message.key, summary)
            outcomes.append(pooled if pooled.problem else replace(pooled, tracks=message.tracks, note=message.note))
        self.queue, self.batch = [], []
        return outcomes

    def _holds_enough_sound(self, latest: Piece | Outcome) -> bool:
        if not (isinstance(latest, Piece) and latest.seconds):
            return False
        most = _SECONDS_ON_CPU if self.extractor.device == "cpu" else _SECONDS_ON_GPU
        return sum(message.seconds for message in self.queue if isinstance(message, Piece)) >= most

    def _extract(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each piece, what is pooled and what is kept."""
        if not self.batch:
            return
        name, width = type(self.extractor).__name__, self.extractor.width
        if self.steps and isinstance(self.extractor, TokenExtractor):
            for vector, tokens in self.extractor.extract_with_tokens(self.batch):
                yield np.asarray(vector, np.float64)[None], tokens
            return
        outputs = self.extractor.extract(self.batch)
        if outputs is None or len(outputs) != len(self.batch):
            raise ScmmError(f"{name}.extract must return one result for each of its {len(self.batch)} inputs.")
        for output in outputs:
            steps = np.atleast_2d(np.asarray(output, np.float64))
            if steps.ndim != 2 or steps.shape[1] != width or not len(steps):
                raise ScmmError(f"{name}.extract gave the shape {np.shape(output)}, but its width is {width}.")
            yield steps, steps

    def _pooled(self, key: str, summary: "_Summary") -> Outcome:
        if not np.isfinite(summary.mean.astype(np.float32)).all():
            check_memory()
            return Outcome(key, problem="the extractor gave values that are not finite")
        spread = np.sqrt(summary.squares / summary.count)
        parts = {"mean": [summary.mean], "max": [summary.peak], "mean_std": [summary.mean, spread]}
        layers = self.extractor.layers_to_mix  # a layer's mean and deviation stay together
        vector = np.hstack([part.reshape(layers, -1) for part in parts[self.pooling]]).ravel().astype(np.float32)
        if summary.spool:
            return replace(with_steps(key, vector, summary.spool.averaged_down(self.steps)), layers=layers)
        return Outcome(key, vector, layers=layers)


def with_steps(key: str, vector: np.ndarray, steps: np.ndarray) -> Outcome:
    if not np.isfinite(steps).all():  # not cached, or it would also mask the vector where no steps are asked for
        return Outcome(key, problem="the extractor gave steps that are not finite", lasting=False)
    return Outcome(key, vector, steps=HalfSteps.of(steps))


class _Summary:
    """Count, mean, squared deviations and maximum, merged as in Chan et al. 1979."""

    def __init__(self, width: int, spool: StepSpool | None) -> None:
        self.count, self.spool = 0, spool
        self.mean, self.squares, self.peak = np.zeros(width), np.zeros(width), np.full(width, -np.inf)

    @np.errstate(invalid="ignore", over="ignore")
    def add(self, steps: np.ndarray, kept: np.ndarray) -> None:
        if self.spool:
            self.spool.add(kept)
        mean, total = steps.mean(0), self.count + len(steps)
        shift = mean - self.mean
        self.squares += ((steps - mean) ** 2).sum(0) + shift**2 * self.count * len(steps) / total
        self.mean += shift * (len(steps) / total)
        self.peak = np.maximum(self.peak, steps.max(0))
        self.count = total
