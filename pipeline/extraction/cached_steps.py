"""One extractor's steps in the cache. They have an entry of their own, so the vectors' keys know nothing of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction import probe
from scmm.pipeline.storage.store import Store

_ROWS_PER_BLOCK = 32  # a row can take megabytes


class CachedSteps:
    def __init__(self, store: Store, keys: Sequence[str | None]) -> None:
        """`keys` has each row's."""
        self.store, self.keys, self.wanted = store, keys, set(keys)
        self.width = 0
        self.lengths: dict[str, int] = {}  # by key, of those that are known to be whole

    def follow(self, vectors_probe: np.ndarray | None) -> None:
        """Drops steps that another output of the extractor gave than the cached vectors'."""
        if vectors_probe is None:
            return
        found = self.store.get([probe.KEY])
        if found and not probe.has_moved(np.frombuffer(found[probe.KEY], "<f4"), vectors_probe):
            return
        if found:
            self.store.clear()
            self.lengths = {}
        self.store.put(probe.KEY, vectors_probe.astype("<f4").tobytes())
        self.store.commit()

    def missing(self, keys: Sequence[str]) -> list[str]:
        unseen = [key for key in keys if key in self.wanted and key not in self.lengths]
        for key, steps in zip(unseen, self.read(unseen), strict=True):
            if steps is not None:
                self.lengths[key], self.width = steps.values.shape
        return [key for key in unseen if key not in self.lengths]

    def keep(self, key: str, steps: HalfSteps) -> None:
        if key in self.wanted:
            self.store.put(key, steps.to_bytes())

    def read(self, keys: Sequence[str | None]) -> Iterator[HalfSteps | None]:
        for first in range(0, len(keys), _ROWS_PER_BLOCK):
            some = keys[first : first + _ROWS_PER_BLOCK]
            found = self.store.get(set(filter(None, some)))
            yield from (HalfSteps.from_bytes(found[key]) if key in found else None for key in some)
