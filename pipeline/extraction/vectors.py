"""One extractor's vectors in the cache, with their steps, and the probe that says they are still its output.

The probe is its vector for one fixed input. It shows a change that no key can see, as in a file that a plugin opens.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from scmm.extractors.fitted import Turn
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction.jobs import ClipInput, Outcomes, Vector
from scmm.pipeline.extraction.result import ROWS_PER_BLOCK
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.cache import Cache, Codec, Failure
from scmm.pipeline.storage.store import Store

_VECTOR, _LAYERS, _FAILURE, _NOTED = b"v", b"l", b"p", b"n"  # a note is a line before one of the others
_PROBE = "probe"
_PROBE_TEXT = "Oh no, what have you done? I was so happy, and now I am sad, afraid and angry! 你说什么？Well, it's 42."
_TOLERANCE = 0.02  # of the vector's length; well above what another device rounds differently, even in bfloat16
# For int8, and a language model held in bfloat16: two processors can differ by as much as each does from float32.
_COARSE_TOLERANCE = 0.25


class VectorCache(Cache[Vector | Failure]):
    def __init__(self, spec: ExtractorSpec, store: Store, steps: Store, stepped: Sequence[str | None]) -> None:
        """The keys `stepped` need steps too, if the extractor keeps any."""
        super().__init__(store, Codec(_encoded, _decoded))
        self.spec, self.stepped = spec, set(stepped) if spec.steps else set()
        self.steps = Cache(steps, Codec(HalfSteps.to_bytes, HalfSteps.from_bytes))
        self.step_shapes: dict[str, tuple[int, ...]] = {}  # by key, so that large steps are checked only once
        self.lack_only_steps: set[str] = set()  # their vectors stay, since another batch may round differently
        self._follow(steps, self.probe)  # a run without steps may have dropped the vectors

    @property
    def probe(self) -> np.ndarray | None:
        """The probe's vector when these vectors were computed."""
        return _probe_in(self.store)

    def follow(self, now: np.ndarray | None) -> None:
        """Drops all that was cached, if the probe's vector has moved since."""
        if self._follow(self.store, now):
            say(f"{self.spec.label}: its output is not what it was, so its cached vectors are dropped.")
        if self._follow(self.steps.store, now):
            self.step_shapes = {}

    def missing(self, keys: Sequence[str]) -> list[str]:
        lacking = set(super().missing(keys))
        unseen = [key for key in keys if key in self.stepped and key not in lacking and key not in self.step_shapes]
        self.step_shapes |= {key: steps.values.shape for key, steps in self.steps.found(unseen)}
        stepless = [key for key in unseen if key not in self.step_shapes]
        found = zip(stepless, self.read(stepless), strict=True)
        self.lack_only_steps = {key for key, value in found if isinstance(value, Vector)}
        return [key for key in keys if key in lacking or key in self.lack_only_steps]

    def put(self, key: str, value: Vector | Failure) -> None:
        if isinstance(value, Vector) and value.steps and key in self.stepped:
            self.steps.put(key, value.steps)
        if isinstance(value, Failure) or key not in self.lack_only_steps:
            super().put(key, value)

    def commit(self, only_if_due: bool = False) -> None:
        super().commit(only_if_due)
        self.steps.commit(only_if_due)

    def blocks(self, keys: Sequence[str | None], width: int) -> Iterator[np.ndarray]:
        """A row for each key, a block at a time, with zeros for None."""
        vectors = (value.values for value in self.read(list(filter(None, keys))) if isinstance(value, Vector))
        for first in range(0, len(keys), ROWS_PER_BLOCK):
            some = keys[first : first + ROWS_PER_BLOCK]
            yield np.array([next(vectors) if key else np.zeros(width) for key in some], np.float32)

    def steps_of(self, keys: Sequence[str]) -> Iterator[HalfSteps]:
        return self.steps.read([key for key in keys if key in self.stepped])

    def _follow(self, store: Store, now: np.ndarray | None) -> bool:
        """Whether it emptied the store."""
        if now is None or ((before := _probe_in(store)) is not None and not has_moved(self.spec, before, now)):
            return False
        if before is not None:
            store.clear()
        store.put(_PROBE, _encoded(Vector(now)))
        store.commit()
        return before is not None


def take_probe(spec: ExtractorSpec, run: Callable[[list[Any]], Outcomes]) -> np.ndarray | None:
    """None for an extractor that is random, or that cannot read made-up input."""
    try:
        first, second = (outcome.value for _ in range(2) for outcome in run([{_PROBE: _probe_input(spec)}]) if outcome)
    except MemoryError:
        raise
    except Exception:  # the real input will show whether it is broken
        return None
    is_read = isinstance(first, Vector) and isinstance(second, Vector)
    return first.values if is_read and not has_moved(spec, first.values, second.values) else None


def has_moved(spec: ExtractorSpec, before: np.ndarray, after: np.ndarray) -> bool:
    before, after = np.arcsinh(before), np.arcsinh(after)  # or a few huge values would hide the others
    is_coarse = spec.is_in_int8 or (spec.name == "llm" and spec.options.precision == "bfloat16")
    tolerance = _COARSE_TOLERANCE if is_coarse else _TOLERANCE
    return before.shape != after.shape or bool(np.linalg.norm(before - after) > tolerance * np.linalg.norm(before))


def _probe_input(spec: ExtractorSpec) -> Turn | ClipInput:
    """Saved models hold their probe's vector, so these inputs never change."""
    if spec.modality == "text":
        return Turn("Ann", _PROBE_TEXT)
    noise, time = np.random.RandomState(0).rand(24_000), np.arange(24_000) / 16_000  # its stream is frozen
    sound = 0.3 * np.sin(2 * np.pi * (150 + 60 * time) * time) + 0.1 * (noise - 0.5)
    frame = (256 * noise[:432]).astype(np.uint8).reshape(9, 16, 3).repeat(20, 0).repeat(20, 1)
    return ClipInput(decoded=[sound.astype(np.float32) if spec.modality == "audio" else frame])


def _probe_in(store: Store) -> np.ndarray | None:
    stored = store.get([_PROBE]).get(_PROBE)
    return None if stored is None else np.frombuffer(stored, "<f4", offset=len(stored) % 4)


def _encoded(value: Vector | Failure) -> bytes:
    """A vector of several layers has their count, which only the loaded model could tell otherwise."""
    if isinstance(value, Failure):
        return _FAILURE + value.cause.encode()
    note = _NOTED + f"{value.note}\n".encode() if value.note else b""
    kind = _LAYERS + value.layers.to_bytes(4, "little") if value.layers > 1 else _VECTOR
    return note + kind + value.values.astype("<f4").tobytes()


def _decoded(stored: bytes) -> Vector | Failure:
    note = b""
    if stored.startswith(_NOTED):
        note, _, stored = stored[1:].partition(b"\n")
    if stored.startswith(_FAILURE):
        return Failure(stored[1:].decode())
    layers, offset = (int.from_bytes(stored[1:5], "little"), 5) if stored.startswith(_LAYERS) else (1, 1)
    return Vector(np.frombuffer(stored, "<f4", offset=offset), layers, note=note.decode() or None)
