"""Joins a recording's rows of a label table to its cues: by number, by time, or to all of them."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.tables import Row
from scmm.pipeline.formats.values import is_blank, parse_number, plain, time_in, whole_number_in


class CueFinder:
    def __init__(self, cues: list[Cue], file: str) -> None:
        self.cues, self.file = cues, file
        self._starts, self._ends = np.array([(cue.start, cue.end) for cue in cues]).T
        self._numbered: dict[int, list[int]] = defaultdict(list)
        for place, cue in enumerate(cues):
            for number in cue.numbers:
                self._numbered[number].append(place)

    def places(self, row: Row) -> list[int]:
        """Of the cues that the row labels. Only a row with times can have none."""
        span = span_in(row)
        if not is_blank(row["cue"]):
            places = self._by_number(row, span)
        else:
            places = self._by_time(*span) if span else list(range(len(self.cues)))
        speaker = plain(row["speaker"])
        return [place for place in places if speaker and plain(self.cues[place].speaker) == speaker] or places

    def nearest(self, row: Row) -> int:
        return int(self._overlaps(*span_in(row) or (0, 0)).argmax())

    def _overlaps(self, start: float, end: float) -> np.ndarray:
        """In seconds, and negative across a gap."""
        return (np.minimum(self._ends, end) - np.maximum(self._starts, start)).round(6)

    def _by_time(self, start: float, end: float) -> list[int]:
        overlaps = self._overlaps(start, end)
        covered = (overlaps > ((self._ends - self._starts) / 2).round(6)) | (
            (start <= self._starts) & (self._starts < end) & (self._ends <= self._starts)  # a cue of no length
        )
        return np.flatnonzero(covered if covered.any() else overlaps > round((end - start) / 2, 6)).tolist()

    def _by_number(self, row: Row, span: tuple[float, float] | None) -> list[int]:
        if not (places := self._numbered.get(whole_number_in(row, "cue"), [])):
            first, last = min(self._numbered), max(self._numbered)
            raise row.refuse("cue", f"{self.file} has no text under that number. Its cues run from {first} to {last}.")
        cue = self.cues[places[0]]
        if span and not (places := [place for place in places if self._touches(place, *span)]):
            raise row.refuse(
                "cue",
                f"In {self.file} it runs from {cue.start:g} to {cue.end:g} s, but the row from {span[0]:g} to "
                f"{span[1]:g} s. Correct one, or remove its column.",
            )
        if len({self.cues[place].start for place in places}) > 1:
            raise row.refuse("cue", f"{self.file} has that number more than once. Number it anew, or label by time.")
        return places

    def _touches(self, place: int, start: float, end: float) -> bool:
        cue = self.cues[place]
        return cue.start < end and (start < cue.end or start <= cue.start)


def span_in(row: Row) -> tuple[float, float] | None:
    start, end = time_in(row, "start"), time_in(row, "end")
    if start is None and end is None:
        return None
    if start is None or end is None:
        if not is_blank(row["cue"]):
            return None
        raise row.refuse("end" if end is None else "start", "Give both times, or neither for the whole recording.")
    if end <= start:
        if not is_blank(row["cue"]):  # copied from a cue of no length
            return None
        raise row.refuse("end", f"It must be after the start, {row['start']}.")
    return start, end


def is_absent(name: str) -> bool:
    """R and pandas write NA and NaN for a gap, but people are called Na and Nan."""
    return is_blank(name) and name not in ("Na", "Nan")


def agreed(rows: Collection[Row], column: str, cue: str) -> str:
    """What the rows of one cue say in a column. A blank gives way to a value."""
    first, *others = distinct(rows, column) or [next((row for row in rows if row[column]), Row("", {}))]
    for other in others:
        advice = "Correct or remove one."
        if any(is_blank(row["cue"]) and is_blank(row["start"]) for row in (first, other)):
            advice = "A row with nothing under cue, start and end is of its whole recording."
        raise ScmmError(
            f'{other.origin}: {column} is "{other[column]}" for {cue}, but {first.origin} has "{first[column]}". '
            + advice
        )
    return first[column]


def distinct(rows: Collection[Row], column: str) -> list[Row]:
    """The first row with each of the column's values."""
    firsts: dict[float | str, Row] = {}
    for row in rows:
        if not (is_absent if column == "speaker" else is_blank)(row[column]):
            number = parse_number(row[column])
            firsts.setdefault(plain(row[column]) if number is None else number, row)
    return list(firsts.values())
