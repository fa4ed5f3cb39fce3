"""What the recogniser hears."""

from collections.abc import Iterable
from typing import Any, NamedTuple

RATE = 16_000
Interval = tuple[float, float]  # a start and an end, in seconds


class Word(NamedTuple):
    text: str  # with its punctuation, and the space before it in a language that has one
    start: float
    end: float
    probability: float

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    def later_by(self, seconds: float) -> "Word":
        return self._replace(start=round(self.start + seconds, 3), end=round(self.end + seconds, 3))


Hearing = list[list[Word]]  # Whisper's segments, in order


def hearing_of(segments: list[list[list[Any]]]) -> Hearing:
    """From the plain lists that JSON gives back."""
    return [[Word(*word) for word in segment] for segment in segments]


def text_of(words: Iterable[Word]) -> str:
    return "".join(word.text for word in words).strip()
