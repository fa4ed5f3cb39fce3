"""A modality's steps: for each row of the manifest, its vectors in time order."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from scmm.errors import ScmmError

_TOP, _BOTTOM = 15, -9  # a column whose peak has a binary exponent between these is exact enough in float16 as it is
_LARGEST = np.finfo(np.float32).max
_VALUES_PER_BLOCK = 2_000_000


class HalfSteps(NamedTuple):
    """One row's steps in half precision: a value is `values × 2 ** exponents`.

    A column has an exponent other than 0 only where float16 would overflow or lose it. Since each row has its own,
    no row's outlier costs another its precision.
    """

    values: np.ndarray  # float16, steps × width
    exponents: np.ndarray  # int8, width

    @classmethod
    def of(cls, steps: np.ndarray) -> Self:
        steps = np.asarray(steps, np.float32)
        _, peaks = np.frexp(np.abs(steps).max(0, initial=0))
        exponents = np.where((peaks > _TOP) | (peaks < _BOTTOM), np.maximum(peaks - _TOP, -126), 0)
        return cls((steps * np.ldexp(np.float32(1), -exponents)).astype("<f2"), exponents.astype(np.int8))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        width = int.from_bytes(content[:4], "little")
        values = np.frombuffer(content, "<f2", offset=4 + width).reshape(-1, width)
        return cls(values, np.frombuffer(content, np.int8, width, offset=4))

    def to_bytes(self) -> bytes:
        return len(self.exponents).to_bytes(4, "little") + self.exponents.tobytes() + self.values.tobytes()

    def in_float32(self) -> np.ndarray:
        steps = self.values.astype(np.float32)
        if self.exponents.any():
            with np.errstate(over="ignore"):  # float32's largest number is rounded up, past itself
                steps *= np.ldexp(np.float32(1), self.exponents)
            steps.clip(-_LARGEST, _LARGEST, out=steps)
        return steps


class Steps:
    def __init__(self, values: np.ndarray, lengths: np.ndarray) -> None:
        """`values` has all rows' steps, one row's after another's. A row that lacks the modality has none."""
        self.values, self.lengths, self.width = values, lengths, values.shape[1]
        self.starts = np.cumsum(lengths) - lengths

    @staticmethod
    def of(rows: Iterable[np.ndarray], width: int) -> "Steps":
        parts = [np.empty((0, width), np.float32), *rows]
        return Steps(np.concatenate(parts), np.array([len(part) for part in parts[1:]], np.int64))

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The steps of these rows, one row's after another's, in float32."""
        parts = [self.values[self.starts[row] : self.starts[row] + self.lengths[row]] for row in rows]
        return np.concatenate([np.empty((0, self.width), np.float32), *parts])

    def in_blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        """These rows, so many at a time that their steps take a few megabytes."""
        size = max(1, _VALUES_PER_BLOCK // (self.width * max(1, int(self.lengths.max()))))
        return [rows[first : first + size] for first in range(0, len(rows), size)]


class StoredSteps(Steps):
    """Steps in a file. They are read, not mapped: each page of a map that was touched would stay resident."""

    def __init__(self, path: Path, lengths: np.ndarray, width: int, values_at: int, exponents_at: int) -> None:
        super().__init__(np.empty((0, width), np.float32), lengths)
        self.path, self.values_at, self.exponents_at = path.absolute(), values_at, exponents_at
        self.stamp = self._stamp()

    def read(self, rows: np.ndarray) -> np.ndarray:
        lengths, width = self.lengths[rows], self.width
        steps = np.empty((lengths.sum(), width), np.float32)
        with self.path.open("rb", buffering=0) as file:
            if self._stamp() != self.stamp:
                raise ScmmError(f"{self.path} has changed since it was opened. Start again, to read the new one.")
            for row, length, end in zip(map(int, rows), lengths.tolist(), np.cumsum(lengths), strict=True):
                file.seek(self.values_at + int(self.starts[row]) * width * 2)
                values = np.frombuffer(file.read(length * width * 2), "<f2").reshape(length, width)
                file.seek(self.exponents_at + row % len(self.lengths) * width)
                steps[end - length : end] = HalfSteps(values, np.frombuffer(file.read(width), np.int8)).in_float32()
        return steps

    def _stamp(self) -> tuple[int, int]:
        info = self.path.stat()
        return info.st_size, info.st_mtime_ns
