"""Finds a table's start and end under the other headers that tools and people give them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from scmm.errors import ScmmError
from scmm.pipeline.formats.tables import Row, Table
from scmm.pipeline.formats.values import header_key, is_blank, parse_number, parse_time, refuse_doubtful_times, time_in

_HEADER = re.compile(
    r"(?:utterance|utt|segment|seg|turn|clip|speech|audio|video|media)?(?:time(?:stamp)?|t)?"
    r"(?:(?P<start>start(?:ed|ing)?|begin|onset|from|tmin)|(?P<end>end(?:ed|ing)?|stop|to|tmax)"
    r"|(?P<offset>offset)|(?P<duration>dur(?:ation)?))(?:time(?:stamp|code)?|ts|t|at)?(?:in)?"
    r"(?:s|secs?|seconds?|(?:h?h)?(?:mm)?ss(?:ms|msec|s+)?|hms|(?P<ms>ms|msecs?|millis|milliseconds?)"
    r"|(?P<minutes>mins?|minutes?)|(?P<count>frames?|samples?))?"
)
# Of any other header. "ss.ms" is seconds.
_UNIT = re.compile(r"(?<![a-z])(?:(?<!ss\W)(?P<ms>ms|msecs?|millis|milliseconds?)|(?P<count>frames?|samples?))\W*$")
_ROLES = ("start", "end", "offset", "duration")


def time_columns(table: Table) -> dict[str, list[str]]:
    """The columns that stand in for `start` and `end` where those are absent, by start, end or duration."""
    found: dict[str, list[str]] = {}
    for column in (name for name in table.columns if name not in ("from", "to") or _runs_from_to(table)):
        if (match := _parts(column)) and any(_seems_a_time(row[column]) for row in table.rows):
            found.setdefault(next(role for role in _ROLES if match[role]), []).append(column)
    offset = found.pop("offset", [])  # alone, it is more likely a delay between sound and picture
    if offset and any("onset" in column for column in found.get("start", ())):
        found.setdefault("end", offset)
    elif offset and "duration" in found:
        found.setdefault("start", offset)
    if "end" in found or "end" in table.columns or "start" not in found:
        found.pop("duration", None)
    return {role: columns for role, columns in found.items() if role == "duration" or role not in table.columns}


def with_times(table: Table) -> Table:
    """The table with `start` and `end` filled in, as seconds, from the columns that stand in for them."""
    found = time_columns(table)
    refuse_doubtful_times(table.rows, ["start", "end", *(column for columns in found.values() for column in columns)])
    rows = []
    for row in table.rows if found else ():
        times = {role: _agreed_seconds(row, columns) for role, columns in found.items()}
        if (duration := times.pop("duration", None)) is not None:
            times["end"] = (times.get("start") or time_in(row, "start") or 0) + duration
        rows.append(Row(row.origin, row.cells | {role: f"{at:.6f}" for role, at in times.items() if at is not None}))
    return Table((*table.columns, *(role.replace("duration", "end") for role in found)), rows) if found else table


def in_seconds(rows: Sequence[Row], column: str) -> list[str]:
    """The column's cells, converted if its header has another unit."""
    if not _unit_of(column):
        return [row[column] for row in rows]
    refuse_doubtful_times(rows, [column])
    return ["" if (seconds := _seconds(row, column)) is None else f"{seconds:.6f}" for row in rows]


def _seems_a_time(cell: str) -> bool:
    return cell[:1].isdigit() or (bool(cell) and parse_time(cell) is not None)


def _runs_from_to(table: Table) -> bool:
    """Otherwise these are a speaker and an addressee, who may have numbers too."""
    spans = [(parse_time(row["from"]), parse_time(row["to"])) for row in table.rows]
    forward = [(start, end) for start, end in spans if start is not None and end is not None and start < end]
    return len(forward) > 0.9 * len(spans) and (len(set(forward)) > 1 or "." in table.rows[0]["to"] or len(spans) == 1)


@lru_cache
def _unit_of(column: str) -> str | None:
    """None for seconds."""
    match = _parts(column) or _UNIT.search(column)
    return next((unit for unit in ("ms", "minutes", "count") if match and match.groupdict().get(unit)), None)


def _parts(column: str) -> re.Match[str] | None:
    return _HEADER.fullmatch(header_key(column))


def _agreed_seconds(row: Row, columns: list[str]) -> float | None:
    timed = [column for column in columns if _unit_of(column) != "count"] or columns
    times = [seconds for column in timed if (seconds := _seconds(row, column)) is not None]
    if times and max(times) - min(times) > 0.01:
        raise ScmmError(f"{row.origin}: {' and '.join(timed)} differ. Name the columns to cut by start and end.")
    return times[0] if times else None


def _seconds(row: Row, column: str) -> float | None:
    unit = _unit_of(column)
    if unit == "count" and not is_blank(row[column]):
        raise row.refuse(column, "Frames and samples are not read. Give seconds, in columns named start and end.")
    seconds = time_in(row, column)
    if seconds is None or parse_number(row[column]) is None:  # the cell has its own unit
        return seconds
    return seconds * (0.001 if unit == "ms" else 60 if unit == "minutes" else 1)
