"""Batches pieces across clips, runs the extractor, and pools each clip's steps, which it keeps too if asked."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.contract import Extractor, TokenExtractor
from scmm.extractors.memory import check_memory
from scmm.pipeline.artifacts.raw import RawClip
from scmm.pipeline.artifacts.step_counts import StepSpool
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction.jobs import Outcome, Piece, Vector
from scmm.pipeline.storage.cache import Failure

_SECONDS_ON_CPU, _SECONDS_ON_GPU = 30, 240  # of sound in a batch, whose memory grows with it
_MOST_RAW_BYTES = 990_000_000  # SQLite holds no value of over a gigabyte


class Encoder(ABC):
    """From pieces to each clip's value. It holds one batch and a summary of each open clip, however long they are."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor
        self.queue: list[Piece | Outcome] = []
        self.batch: list[Piece] = []
        self.summaries: dict[str, Any] = {}

    def run(self, batch: list[Any]) -> Iterable[Any]:
        """An output for each piece."""
        return batch

    @abstractmethod
    def add(self, summary: Any, output: Any) -> Any:
        """A clip's summary with one more output. It is None before the first."""

    @abstractmethod
    def finish(self, summary: Any, note: str | None) -> Any:
        """A clip's value, or a Failure."""

    def encode(self, messages: Iterable[Piece | Outcome]) -> Iterator[Outcome]:
        for message in messages:
            yield from self.feed(message)
        yield from self.flush()

    def feed(self, message: Piece | Outcome) -> list[Outcome]:
        self.queue.append(message)
        if isinstance(message, Piece):
            self.batch.append(message)
        most_seconds = _SECONDS_ON_CPU if self.extractor.device == "cpu" else _SECONDS_ON_GPU
        is_full = len(self.batch) >= self.extractor.batch_size or sum(one.seconds for one in self.batch) >= most_seconds
        return self.flush() if is_full or not self.batch else []

    def flush(self) -> list[Outcome]:
        outputs, outcomes = iter(self.run([piece.item for piece in self.batch]) if self.batch else ()), []
        for message in self.queue:
            summary = self.summaries.pop(message.key, None)
            if isinstance(message, Piece):
                self.summaries[message.key] = self.add(summary if message.number else None, next(outputs))
            elif message.value or summary is None:
                outcomes.append(message)
            else:
                outcomes.append(replace(message, value=self.finish(summary, message.note)))
        self.queue, self.batch = [], []
        return outcomes


class VectorEncoder(Encoder):
    def __init__(self, extractor: Extractor, pooling: str = "mean", steps: int = 0) -> None:
        super().__init__(extractor)
        self.pooling, self.steps = pooling, steps

    def run(self, batch: list[Any]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each piece, what is pooled and what is kept."""
        name, width = type(self.extractor).__name__, self.extractor.width
        if self.steps and isinstance(self.extractor, TokenExtractor):
            for vector, tokens in self.extractor.extract_with_tokens(batch):
                yield np.asarray(vector, np.float64)[None], tokens
            return
        outputs = self.extractor.extract(batch)
        if outputs is None or len(outputs) != len(batch):
            raise ScmmError(f"{name}.extract must return one result for each of its {len(batch)} inputs.")
        for output in outputs:
            steps = np.atleast_2d(np.asarray(output, np.float64))
            if steps.ndim != 2 or steps.shape[1] != width or not len(steps):
                raise ScmmError(f"{name}.extract gave the shape {np.shape(output)}, but its width is {width}.")
            yield steps, steps

    def add(self, summary: "_Summary | None", output: tuple[np.ndarray, np.ndarray]) -> "_Summary":
        summary = summary or _Summary(self.extractor.width, StepSpool() if self.steps else None)
        summary.add(*output)
        return summary

    def finish(self, summary: "_Summary", note: str | None) -> Vector | Failure:
        if not np.isfinite(summary.mean.astype(np.float32)).all():
            return not_finite()
        spread = np.sqrt(summary.squares / summary.count)
        parts = {"mean": [summary.mean], "max": [summary.peak], "mean_std": [summary.mean, spread]}
        layers = self.extractor.layers_to_mix  # a layer's mean and deviation stay together
        values = np.hstack([part.reshape(layers, -1) for part in parts[self.pooling]]).ravel().astype(np.float32)
        vector = Vector(values, layers, note=note)
        return with_steps(vector, summary.spool.averaged_down(self.steps)) if summary.spool else vector


class RawEncoder(Encoder):
    """Joins a clip's pieces, and keeps them as they are."""

    def add(self, summary: list[np.ndarray] | None, output: np.ndarray) -> list[np.ndarray]:
        (summary := summary or []).append(output)
        return summary

    def finish(self, summary: list[np.ndarray], note: str | None) -> RawClip | Failure:
        if sum(piece.nbytes for piece in summary) > _MOST_RAW_BYTES:
            return Failure("it would take over a gigabyte raw; lower video.fps, frame_size or sample_rate")
        return RawClip(np.concatenate(summary), note)


def not_finite() -> Failure:
    check_memory()
    return Failure("the extractor gave values that are not finite")


def with_steps(vector: Vector, steps: np.ndarray) -> Vector | Failure:
    if not np.isfinite(steps).all():  # not cached, or it would also mask the vector where no steps are asked for
        return Failure("the extractor gave steps that are not finite", lasting=False)
    return replace(vector, steps=HalfSteps.of(steps))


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
