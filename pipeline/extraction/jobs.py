"""What passes between the featurizer, the decoders and the extractor."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Excerpt
from scmm.pipeline.artifacts.steps import HalfSteps


@dataclass(frozen=True, slots=True)
class ClipInput:
    excerpts: Sequence[Excerpt] = ()  # its pieces, which is usually one
    decoded: Sequence[np.ndarray] | None = None  # from a live source, in their place: a waveform, or frames
    rate: int | None = None  # of that waveform
    # To find who is talking: the clip's sound, and its face tracks if they are cached.
    sound: Sequence[Excerpt] = ()
    tracks: bytes | None = None


# Inputs by their cache keys. A job of clips has spans of one file in order of time, or else one clip of several pieces.
# A job of turns is a dialogue, or one text alone.
ClipJob = dict[str, ClipInput]
TextJob = dict[str, Turn]


@dataclass(frozen=True, slots=True)
class Piece:
    """One input for the extractor: a text, a window of sound or a frame. Piece 0 starts a clip afresh."""

    key: str
    number: int
    item: Any
    seconds: float = 0  # of sound


@dataclass(frozen=True, slots=True)
class Vector:
    values: np.ndarray
    layers: int = 1  # that lie side by side in the values, and in each step
    steps: HalfSteps | None = None
    note: str | None = None  # of the search for the speaker


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of an input. From a decoder its value is None or a Failure, and an encoder fills it in."""

    key: str
    value: Any = None
    note: str | None = None  # as in Vector
    tracks: bytes | None = None  # of the clip's faces, if they were not cached


Outcomes = Generator[Outcome | None, None, None]  # None only shows that the work goes on. Closing it stops the work.
