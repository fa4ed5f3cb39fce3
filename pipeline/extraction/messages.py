"""What passes between the featurizer, the decoders and the extractor."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.steps import HalfSteps


@dataclass(frozen=True, slots=True)
class Job:
    """The clips to cut from one file, by their cache keys, in order of time."""

    path: Path
    spans: dict[str, Span]
    decoded: Sequence[np.ndarray] | None = None  # as in Clip
    rate: int | None = None  # likewise


@dataclass(frozen=True, slots=True)
class TextJob:
    """A text and its key, or a dialogue's turns and the key of each."""

    keys: list[str]
    content: str | list[Turn]


@dataclass(frozen=True, slots=True)
class Piece:
    """One input for the extractor: a text, a window of sound or a frame. Piece 0 starts a clip afresh."""

    key: str
    number: int
    item: Any


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of a clip. From a decoder it has no vector yet."""

    key: str
    vector: np.ndarray | None = None
    problem: str | None = None
    lasting: bool = True  # False for a hang or a crash, which another run may not meet
    steps: HalfSteps | None = None
    layers: int = 1  # that lie side by side in the vector, and in each step


Outcomes = Generator[list[Outcome], None, None]  # a few at a time; closing it stops the work
