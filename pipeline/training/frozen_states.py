"""The states of a fine-tuned encoder's frozen layers in the cache, which all epochs, folds and settings share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from scmm.extractors.audio.finetuned import Cached
from scmm.extractors.finetuning.tuned import TunedOptions
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction.encoding import Encoder, not_finite
from scmm.pipeline.extraction.inputs import Clips
from scmm.pipeline.extraction.jobs import Outcome, Outcomes, Piece
from scmm.pipeline.extraction.runners import LocalRunner, run_in_pool
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.runtime.resources import use_threads, worker_count
from scmm.pipeline.storage.cache import Cache, Codec, Failure, Results, open_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest

Windows = list[np.ndarray]  # of one input: each one's states, steps × width
_STATES, _FAILURE = b"s", b"p"
_WINDOWS_AT_ONCE = 32
_STEPS_A_SECOND = 50  # in Whisper and wav2vec 2.0


@contextmanager
def frozen_states(spec: ExtractorSpec) -> Iterator["StateCache | None"]:
    """None for an extractor that caches none."""
    options = spec.options
    if not isinstance(options, TunedOptions) or options.cached_layers is None:
        yield None
        return
    # They are always computed in float32 and without dropout, so nothing of the training shapes them.
    key = digest(
        [
            spec.modality,
            spec.identity["files"] or [options.model, options.revision],
            options.cached_layers,
            spec.software,
        ]
    )
    label = f"{spec.label}, below layer {options.cached_layers + 1}"
    with open_cache(use_entry("states", key, label), Codec(_encoded, _decoded)) as cache:
        yield StateCache(cache, spec, label)


class StateCache:
    """The encoders' `FrozenStates`."""

    def __init__(self, cache: Cache[Windows | Failure], spec: ExtractorSpec, label: str) -> None:
        self.cache, self.spec, self.label = cache, spec, label

    def get(self, key: str) -> Windows | None:
        found = self.cache.get([key]).get(key)
        return None if isinstance(found, Failure) else found

    def put(self, key: str, windows: Windows) -> None:
        self.cache.put(key, _checked(windows))

    def fill(self, keys: Sequence[str], compute: Callable[[list[str]], Windows]) -> None:
        def in_batches(missing: list[str]) -> Results[Windows | Failure]:
            self.spec.check_files_unchanged()  # the weights have been loaded by now
            for first in range(0, len(missing), _WINDOWS_AT_ONCE):
                some = missing[first : first + _WINDOWS_AT_ONCE]
                yield from ((key, _checked([states])) for key, states in zip(some, compute(some), strict=True))

        self.cache.fill(keys, in_batches, self.label)

    def fill_from_clips(self, keys: Sequence[str], clips: Clips, load: Callable[[], LocalRunner]) -> None:
        def compute(missing: list[str]) -> Results[Windows | Failure]:
            runner = load()
            self.spec.check_files_unchanged()
            decoder = runner.decoder
            assert decoder
            encoder, timeout = _FrozenEncoder(runner.extractor), self.spec.section.timeout
            return clips.run(missing, lambda jobs: run_in_pool(decoder, encoder, jobs, timeout))

        self.cache.fill(keys, compute, self.label)


class FromFrozenStates(LocalRunner):
    """Runs only the layers that have learned, where the others' states are in the cache."""

    def __init__(self, spec: ExtractorSpec, clips: Clips | None) -> None:
        super().__init__(spec)
        self.clips = clips

    def run(self, jobs: list[Any]) -> Outcomes:
        with frozen_states(self.spec) as frozen:
            if frozen and self.clips:
                frozen.fill_from_clips(keys := [key for job in jobs for key in job], self.clips, lambda: self)
                use_threads(worker_count())
                yield from self.encoder().encode(_pieces(keys, frozen.cache))
                return
            if frozen:
                self.extractor.reader.frozen = frozen
            yield from self.on_every_core(jobs)


def _pieces(keys: list[str], cache: Cache[Windows | Failure]) -> Iterator[Piece | Outcome]:
    for key in keys:
        (windows,) = cache.read([key])
        for number, states in enumerate(() if isinstance(windows, Failure) else windows):
            yield Piece(key, number, Cached(states), len(states) / _STEPS_A_SECOND)
        yield Outcome(key, windows if isinstance(windows, Failure) else None)


class _FrozenEncoder(Encoder):
    """Runs the frozen layers alone, and keeps every step."""

    extractor: Any

    def run(self, batch: list[Any]) -> Windows:
        return self.extractor.run_frozen(batch)

    def add(self, summary: Windows | None, output: np.ndarray) -> Windows:
        return [*(summary or ()), output]

    def finish(self, summary: Windows, note: str | None) -> Windows | Failure:
        return _checked(summary)


def _checked(windows: Windows) -> Windows | Failure:
    return windows if all(np.isfinite(states).all() for states in windows) else not_finite()


def _encoded(windows: Windows | Failure) -> bytes:
    """Their count, where each ends, and all their steps."""
    if isinstance(windows, Failure):
        return _FAILURE + windows.cause.encode()
    ends = np.array([len(windows), *np.cumsum([len(states) for states in windows])], "<i4")
    return _STATES + ends.tobytes() + HalfSteps.of(np.concatenate(windows)).to_bytes()


def _decoded(stored: bytes) -> Windows | Failure:
    if stored.startswith(_FAILURE):
        return Failure(stored[1:].decode())
    count = int.from_bytes(stored[1:5], "little")
    states = HalfSteps.from_bytes(stored[5 + 4 * count :]).in_float32()
    return [states[start:end] for start, end in pairwise([0, *np.frombuffer(stored, "<i4", count, offset=5)])]
