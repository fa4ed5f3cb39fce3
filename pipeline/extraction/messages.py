"""What passes between the featurizer, the decoders and the extractor."""

from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Excerpt, Span
from scmm.pipeline.artifacts.steps import HalfSteps


@dataclass(frozen=True, slots=True)
class Job:
    """The clips to cut from one file, by their cache keys, in order of time."""

    path: Path
    spans: dict[str, Span]
    decoded: Sequence[np.ndarray] | None = None  # as in Clip
    rate: int | None = None  # likewise
    then: tuple[Excerpt, ...] = ()  # the further pieces of a clip that has several, which is then the job's only one
    # To find who is talking, by key: the clip's sound, and its face tracks if they are cached.
    sounds: dict[str, list[Excerpt]] = field(default_factory=dict)
    tracks: dict[str, bytes] = field(default_factory=dict)

    def only(self, keys: Collection[str]) -> "Job":
        spans, sounds, tracks = (
            {key: value for key, value in by_key.items() if key in keys}
            for by_key in (self.spans, self.sounds, self.tracks)
        )
        return replace(self, spans=spans, sounds=sounds, tracks=tracks)  # type: ignore[arg-type]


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
    seconds: float = 0  # of sound


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of a clip. From a decoder it has no vector yet."""

    key: str
    vector: np.ndarray | None = None
    problem: str | None = None
    lasting: bool = True  # False for a hang or a crash, which another run may not meet
    steps: HalfSteps | None = None
    layers: int = 1  # that lie side by side in the vector, and in each step
    tracks: bytes | None = None  # of the clip's faces, if they were not cached
    note: str | None = None  # of the search for the speaker. Beside a problem, it says that the user chose to mask.


Outcomes = Generator[list[Outcome], None, None]  # a few at a time; closing it stops the work
