"""The states of a fine-tuned encoder's frozen layers in the cache, which all epochs, folds and settings share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from scmm.extractors.audio.finetuned import Cached
from scmm.extractors.finetuning.tuned import TunedOptions
from scmm.extractors.memory import check_memory
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.encoding import Encoder
from scmm.pipeline.extraction.filling import keep_all, tell_of_cache
from scmm.pipeline.extraction.inputs import Clips
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.extraction.messages import Outcome, Outcomes, Piece
from scmm.pipeline.extraction.pool import Pool
from scmm.pipeline.runtime.environment import worker_count
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.store import Store

_STATES, _PROBLEM = b"s", b"p"
_WINDOWS_AT_ONCE = 32
_STEPS_A_SECOND = 50  # in Whisper and wav2vec 2.0


@contextmanager
def frozen_states(choice: Choice) -> Iterator["StateCache | None"]:
    """None for an extractor that caches none."""
    options = choice.options
    if not isinstance(options, TunedOptions) or options.cached_layers is None:
        yield None
        return
    # They are always computed in float32 and without dropout, so nothing of the training shapes them.
    weights = choice.identity["files"] or [options.model, options.revision]
    key = digest([choice.modality, weights, options.cached_layers, choice.software])
    label = f"{choice.label}, below layer {options.cached_layers + 1}"
    with use_entry("states", key, label) as folder, Store(folder) as store:
        yield StateCache(store, choice, label)


class StateCache:
    """By an input's key, the states (steps × width) of each of its windows. They are read an input at a time."""

    def __init__(self, store: Store, choice: Choice, label: str) -> None:
        self.store, self.choice, self.label = store, choice, label
        self.problems: dict[str, Outcome] = {}  # of the clips that have no states
        self.is_checked = False

    def get(self, key: str) -> list[np.ndarray] | None:
        value = self.store.get([key]).get(key, b"")
        if not value.startswith(_STATES):
            return None
        count = int.from_bytes(value[1:5], "little")
        ends = np.frombuffer(value, "<i4", count, offset=5)
        states = HalfSteps.from_bytes(value[5 + 4 * count :]).in_float32()
        return [states[start:end] for start, end in pairwise([0, *ends])]

    def put(self, key: str, windows: list[np.ndarray]) -> None:
        self._keep(_outcome(key, windows))

    def fill(self, keys: Sequence[str], compute: Callable[[list[str]], list[np.ndarray]]) -> None:
        def in_batches(missing: list[str]) -> Outcomes:
            for first in range(0, len(missing), _WINDOWS_AT_ONCE):
                some = missing[first : first + _WINDOWS_AT_ONCE]
                yield [_outcome(key, [states]) for key, states in zip(some, compute(some), strict=True)]

        self._fill(keys, in_batches)

    def fill_from_clips(self, keys: Sequence[str], clips: Clips, load: Callable[[], LocalRunner]) -> None:
        def compute(missing: list[str]) -> Outcomes:
            jobs, runner = clips.jobs(missing), load()
            assert runner.decoder
            pool = Pool(runner.decoder, _FrozenEncoder(runner.extractor), worker_count(), self.choice.section.timeout)
            yield from clips.checked(pool.run(jobs))

        self._fill(keys, compute)

    def run(self, keys: Sequence[str], inputs: Any, runner: LocalRunner) -> Outcomes:
        """What `runner` gives for these keys, without running the frozen layers where their states are here."""
        extractor = runner.extractor
        if not isinstance(inputs, Clips):
            extractor.reader.frozen = self
            try:
                yield from runner.run(inputs.jobs(keys))
            finally:
                extractor.reader.frozen = None
            return
        import torch

        self.fill_from_clips(keys, inputs, lambda: runner)
        torch.set_num_threads(worker_count())
        encoder = Encoder(extractor, self.choice.pooling, self.choice.steps)
        for key in keys:
            for number, states in enumerate(windows := self.get(key) or []):
                yield encoder.feed(Piece(key, number, Cached(states), len(states) / _STEPS_A_SECOND))
            if windows or key in self.problems:
                yield encoder.feed(self.problems.get(key, Outcome(key)))
        yield encoder.flush()

    def _fill(self, keys: Sequence[str], compute: Callable[[list[str]], Outcomes]) -> None:
        missing = []
        for key in (keys := list(dict.fromkeys(keys))):
            value = self.store.get([key]).get(key, b"")
            if value.startswith(_PROBLEM):
                self.problems[key] = Outcome(key, problem=value[1:].decode())
            elif not value and key not in self.problems:
                missing.append(key)
        tell_of_cache(self.label, len(keys), len(missing))
        if missing:
            keep_all(compute(missing), self._keep, [self.store], self.label, len(missing))

    def _keep(self, outcome: Outcome) -> None:
        if not self.is_checked:
            self.choice.check_files_unchanged()  # the weights have been loaded by now
            self.is_checked = True
        if outcome.vector is not None and outcome.steps:
            ends = np.array([len(outcome.vector), *outcome.vector], "<i4")
            self.store.put(outcome.key, _STATES + ends.tobytes() + outcome.steps.to_bytes())
            return
        self.problems[outcome.key] = outcome
        if outcome.lasting:
            self.store.put(outcome.key, _PROBLEM + str(outcome.problem).encode())


def _outcome(key: str, windows: list[np.ndarray]) -> Outcome:
    """Its vector says where each window ends among its steps."""
    if not np.isfinite(states := np.concatenate(windows)).all():
        check_memory()
        return Outcome(key, problem="the extractor gave values that are not finite")
    return Outcome(key, np.cumsum([len(window) for window in windows]), steps=HalfSteps.of(states))


class _FrozenEncoder(Encoder):
    """Runs the frozen layers alone, and keeps every step."""

    def __init__(self, extractor: Any) -> None:
        super().__init__(extractor)
        self.run_frozen = extractor.run_frozen
        self.windows: dict[str, list[np.ndarray]] = defaultdict(list)

    def flush(self) -> list[Outcome]:
        states, outcomes = iter(self.run_frozen(self.batch)), []
        for message in self.queue:
            if isinstance(message, Piece):
                self.windows[message.key][message.number :] = [next(states)]
            else:
                windows = self.windows.pop(message.key, [])
                outcomes.append(message if message.problem or not windows else _outcome(message.key, windows))
        self.queue, self.batch = [], []
        return outcomes
