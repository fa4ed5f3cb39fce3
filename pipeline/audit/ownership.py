"""Which stretches of a corpus's sound are some row's own speech, so that no repair takes them for another."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from scmm.pipeline.audit.listening import Heard, Source

_LEAD, _TAIL = 0.15, 0.25  # seconds kept around the words, whose times are rough
_ROUNDING = 0.01  # seconds


class Interval(NamedTuple):
    source: Source
    start: float
    end: float

    def shared_with(self, other: "Interval") -> float:
        """Seconds; below 0 if they are apart."""
        return min(self.end, other.end) - max(self.start, other.start)

    @property
    def seconds(self) -> float:
        return self.end - self.start


def intervals_of(words: Iterable[Heard]) -> Iterator[Interval]:
    """From the first word to the last, in each file."""
    for source, group in groupby(words, lambda heard: heard.source):
        run = [heard.word for heard in group]
        yield Interval(source, run[0].start, run[-1].end)


class Ownership:
    """By time, and not by word, since two hearings give different words for one sound. A row is its number."""

    def __init__(self) -> None:
        self._by_second: dict[tuple[Source, int], list[tuple[int, Interval]]] = defaultdict(list)

    def claim(self, row: int, intervals: Iterable[Interval]) -> None:
        for interval in intervals:
            for second in _seconds_of(interval):
                self._by_second[second].append((row, interval))

    def is_free(self, row: int, heard: Heard) -> bool:
        """A word may reach a little into another row's."""
        word = Interval(heard.source, heard.word.start, heard.word.end)
        others = self._of_others(row, word)
        return all(word.shared_with(other) < min(word.seconds, other.seconds) / 2 for other in others)

    def is_taken(self, row: int, interval: Interval) -> bool:
        return any(interval.shared_with(other) > _ROUNDING for other in self._of_others(row, interval))

    def around_others(self, row: int, words: Sequence[Heard]) -> list[Interval]:
        """The intervals of these words, with a gap wherever another row speaks between two."""
        runs = [[words[0]]]
        for heard in words[1:]:
            before = runs[-1][-1]
            if self._of_others(row, Interval(heard.source, before.word.middle, heard.word.middle)):
                runs.append([])
            runs[-1].append(heard)
        return [interval for run in runs for interval in intervals_of(run)]

    def widened(self, row: int, interval: Interval, lengths: Mapping[Source, float]) -> Interval:
        """With a margin, which ends halfway to another row's speech."""
        source, length = interval.source, lengths[interval.source]
        start, end = max(0, min(interval.start, length - _TAIL) - _LEAD), min(length, interval.end + _TAIL)
        for other in self._of_others(row, Interval(source, start - _TAIL, end + _TAIL)):
            if other.start + other.end < interval.start + interval.end:
                start = max(start, other.end, (other.end + interval.start) / 2)
            else:
                end = min(end, other.start, (interval.end + other.start) / 2)
        return Interval(source, start, end)

    def _of_others(self, row: int, interval: Interval) -> set[Interval]:
        """Those that touch it."""
        near = (claim for second in _seconds_of(interval) for claim in self._by_second.get(second, ()))
        return {other for owner, other in near if owner != row and interval.shared_with(other) >= 0}


def _seconds_of(interval: Interval) -> Iterator[tuple[Source, int]]:
    return ((interval.source, second) for second in range(int(interval.start), int(interval.end) + 1))
