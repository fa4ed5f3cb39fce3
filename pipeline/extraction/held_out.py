"""Joins what several fitted encoders gave, each for its own rows, into one extractor's part of the features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction.extracted import Part


def interleaved(parts: Sequence[Part]) -> Part:
    """No row is present in two of them. The first is that of the encoder that is saved."""
    owners, filled = np.argmax([part.present for part in parts], axis=0), [one for one in parts if one.present.any()]

    def steps(rows: np.ndarray) -> Iterator[HalfSteps]:
        own = [part.steps(rows[owners[rows] == number]) for number, part in enumerate(parts)]
        return (next(own[owners[row]]) for row in rows)

    return replace(
        (filled or parts)[0],
        present=np.any([part.present for part in parts], axis=0),
        problems=list(dict.fromkeys(problem for part in parts for problem in part.problems)),
        blocks=lambda: (np.sum(blocks, axis=0) for blocks in zip(*(part.blocks() for part in filled), strict=True)),
        steps=steps,
        step_counts=[count for part in parts for count in part.step_counts],
        probe=parts[0].probe,
    )
