"""Reads steps for training, a batch or a block at a time, so that memory does not grow with the corpus."""

from collections.abc import Iterator

import numpy as np
import torch
import xxhash
from torch import Tensor

from scmm.pipeline.artifacts.steps import Steps


def padded_steps(steps: Steps, rows: np.ndarray) -> Tensor:
    """From B × T rows, with -1 for padding, to B × T × S × width."""
    lengths = np.where(rows >= 0, steps.lengths[rows], 0)
    padded = np.zeros((*rows.shape, max(1, lengths.max()), steps.width), np.float32)
    padded[np.arange(padded.shape[2]) < lengths[..., None]] = steps.read(rows[rows >= 0])
    return torch.from_numpy(padded)


def deviation_and_mean(steps: Steps, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """Over all steps of these rows."""
    count, (origin, sums, squares) = 0, np.zeros((3, steps.width))
    for block in _blocks(steps, rows):
        origin = origin if count else block[0].astype(np.float64)  # keeps the squares' sum exact enough
        shifted = block - origin
        count, sums, squares = count + len(block), sums + shifted.sum(0), squares + np.square(shifted).sum(0)
    variance = (squares / count - (sums / count) ** 2).clip(min=0)
    return torch.from_numpy(np.sqrt(variance)), torch.from_numpy(sums / count + origin)


def steps_digest(steps: Steps, rows: np.ndarray) -> bytes:
    hasher = xxhash.xxh3_128(steps.lengths[rows].astype(np.int64).tobytes())
    for block in _blocks(steps, rows):
        hasher.update(block.tobytes())
    return hasher.digest()


def _blocks(steps: Steps, rows: np.ndarray) -> Iterator[np.ndarray]:
    return filter(len, map(steps.read, steps.in_blocks(rows)))
