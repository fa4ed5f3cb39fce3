"""Brings an utterance's steps to another count: down to `steps`, or up to that of another extractor."""

from collections.abc import Iterable, Sequence
from tempfile import SpooledTemporaryFile

import numpy as np

from scmm.pipeline.artifacts.steps import HalfSteps

STEPS_VERSION = 1  # raised when steps come to be taken, averaged or rounded differently
_BYTES_IN_MEMORY = 1 << 23


def averaged_down(blocks: Iterable[np.ndarray], total: int, most: int) -> np.ndarray:
    """Step i of n is the mean of the steps from ⌊i × total / n⌋ up to the next such. `blocks` has them in order."""
    if total <= most:
        return np.concatenate(list(blocks))
    edges, sums, first = np.arange(most + 1) * total // most, None, 0
    for block in blocks:
        sums = np.zeros((most, block.shape[1])) if sums is None else sums
        inside = (edges - first).clip(0, len(block))
        for part in np.flatnonzero(np.diff(inside)):
            sums[part] += block[inside[part] : inside[part + 1]].sum(0, np.float64)
        first += len(block)
    return (sums / np.diff(edges)[:, None]).astype(np.float32)


class StepSpool:
    """A clip's steps until it ends, since the equal parts depend on their number. A long clip's wait on disk."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self.count = self.width = 0

    @np.errstate(over="ignore")
    def add(self, steps: np.ndarray) -> None:
        self.file.write(steps.astype(np.float32).tobytes())
        self.count, self.width = self.count + len(steps), steps.shape[1]

    @np.errstate(invalid="ignore")
    def averaged_down(self, most: int) -> np.ndarray:
        self.file.seek(0)
        size = max(1, _BYTES_IN_MEMORY // (4 * self.width)) * 4 * self.width
        contents = iter(lambda: self.file.read(size), b"")
        blocks = (np.frombuffer(content, np.float32).reshape(-1, self.width) for content in contents)
        return averaged_down(blocks, self.count, most)

    def __del__(self) -> None:  # a clip may be given up at any point
        self.file.close()


def joined(parts: Sequence[HalfSteps]) -> HalfSteps:
    """As many steps as the longest has. Each other one gives the step that it has at the middle of each."""
    if len(parts) == 1:
        return parts[0]
    count = max(len(part.values) for part in parts)
    values = [part.values[(2 * np.arange(count) + 1) * len(part.values) // (2 * count)] for part in parts]
    return HalfSteps(np.hstack(values), np.concatenate([part.exponents for part in parts]))
