"""One extractor's vectors in the cache, and their steps if it has any."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction import probe
from scmm.pipeline.extraction.cached_steps import CachedSteps
from scmm.pipeline.extraction.extracted import ROWS_PER_BLOCK
from scmm.pipeline.extraction.filling import keep_all, tell_of_cache
from scmm.pipeline.extraction.messages import Outcome
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.store import Store

_VECTOR, _LAYERS, _PROBLEM, _NOTED = b"v", b"l", b"p", b"n"  # a note is a line before one of the others


def _packed(vector: np.ndarray, layers: int) -> bytes:
    """A vector of several layers has their count, which only the loaded model could tell otherwise."""
    return (_LAYERS + layers.to_bytes(4, "little") if layers > 1 else _VECTOR) + vector.astype("<f4").tobytes()


def _unpacked(value: bytes) -> tuple[np.ndarray, int]:
    if value.startswith(_NOTED):
        value = value.partition(b"\n")[2]
    if value.startswith(_LAYERS):
        return np.frombuffer(value, "<f4", offset=5), int.from_bytes(value[1:5], "little")
    return np.frombuffer(value, "<f4", offset=1), 1


class Vectors:
    def __init__(self, store: Store, label: str | None, steps: CachedSteps | None = None) -> None:
        """Without a label, it prints nothing."""
        self.store, self.label, self.steps = store, label, steps
        self.width, self.layers = 0, 1
        self.problems: dict[str, str] = {}  # by key
        self.notes: dict[str, str] = {}  # likewise, of the search for the speaker
        self.lack_only_steps: set[str] = set()  # their vectors stay, since another batch may round differently

    @property
    def probe(self) -> np.ndarray | None:
        """The probe's vector when this entry's vectors were computed."""
        found = self.store.get([probe.KEY])
        return _unpacked(found[probe.KEY])[0] if found else None

    def fill(
        self,
        keys: Sequence[str],
        compute: Callable[[list[str]], Any],
        take_probe: Callable[[], np.ndarray | None],
        tolerance: float,
    ) -> None:
        """Computes what is missing. `compute` yields lists of outcomes. Both are called only if needed."""
        if (missing := self._missing(keys)) and (now := take_probe()) is not None:
            if probe.has_moved(self.probe, now, tolerance):
                say(f"{self.label}: its output is not what it was, so its cached vectors are dropped.")
                self.store.clear()
                self.problems, self.notes, self.lack_only_steps, missing = {}, {}, set(), list(keys)
            if self.probe is None:
                self._keep(Outcome(probe.KEY, now))
                if self.steps:
                    self.steps.follow(now)
        if self.label:
            tell_of_cache(self.label, len(keys), len(missing))
        stores = [self.store, self.steps.store] if self.steps else [self.store]
        for _ in range(2):  # again, if the store turned out to be damaged meanwhile
            if not missing:
                return
            keep_all(compute(missing), self._keep, stores, self.label, len(missing))
            missing = self._missing(keys)
        if missing:
            raise self._vanished()

    def blocks(self, keys: Sequence[str | None]) -> Iterator[np.ndarray]:
        """A row for each key, a block at a time; zeros for None and for a key with a problem."""
        for first in range(0, len(keys), ROWS_PER_BLOCK):
            some = keys[first : first + ROWS_PER_BLOCK]
            usable = {row: key for row, key in enumerate(some) if key and key not in self.problems}
            found = self.store.get(set(usable.values()))
            block = np.zeros((len(some), self.width), np.float32)
            for row, key in usable.items():
                if key not in found:
                    raise self._vanished()
                block[row] = _unpacked(found[key])[0]
            yield block

    def steps_of(self, rows: np.ndarray) -> Iterator[HalfSteps]:
        for steps in self.steps.read([self.steps.keys[row] for row in rows]) if self.steps else ():
            if steps is None:
                raise self._vanished()
            yield steps

    def _keep(self, outcome: Outcome) -> None:
        if self.steps and outcome.steps:
            self.steps.keep(outcome.key, outcome.steps)
        note = _NOTED + f"{outcome.note}\n".encode() if outcome.note else b""
        if outcome.vector is not None:
            if outcome.key not in self.lack_only_steps:
                self.store.put(outcome.key, note + _packed(outcome.vector, outcome.layers))
        elif outcome.lasting:
            self.store.put(outcome.key, note + _PROBLEM + str(outcome.problem).encode())
        else:
            self.problems[outcome.key] = str(outcome.problem)

    def _missing(self, keys: Sequence[str]) -> list[str]:
        missing = []
        for first in range(0, len(keys), ROWS_PER_BLOCK):
            some = keys[first : first + ROWS_PER_BLOCK]
            found = self.store.get(some)
            for key, value in found.items():
                if value.startswith(_NOTED):
                    note, _, value = value[1:].partition(b"\n")
                    self.notes[key] = note.decode()
                if value.startswith(_PROBLEM):
                    self.problems[key] = value[1:].decode()
                else:
                    vector, self.layers = _unpacked(value)
                    self.width = len(vector)
            missing += [key for key in some if key not in found and key not in self.problems]
        if not self.steps:
            return missing
        self.steps.follow(self.probe)
        lacking = set(missing)
        self.lack_only_steps = set(self.steps.missing([key for key in keys if key not in self.problems])) - lacking
        return [key for key in keys if key in lacking or key in self.lack_only_steps]

    def _vanished(self) -> ScmmError:
        return ScmmError(f"Vectors vanished from {self.store.path} during the run. Check the disk and run again.")
