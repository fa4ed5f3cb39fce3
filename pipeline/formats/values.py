"""Times, numbers, channels and crops, in the spellings that people use."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from scmm.pipeline.formats.tables import Row

# What R, pandas and people write for "no value". Never applied to an utterance's text.
BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null"})

_LONGEST_NUMBER = 100  # characters; a longer one could overflow
_DECIMAL = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d{1,2})?"
# Thousands are grouped beyond doubt only by spaces or apostrophes, or beside the other mark.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:[ '’]\d{3})+(?:[.,]\d+)?|(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+)")
_DOUBTFUL = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)(?: ?([ap])\.?m\.?)?")
_CLOCK_WITH_MILLISECONDS = re.compile(r"(\d+:\d\d:\d\d):(\d{3})")
_DAYS = re.compile(r"(\d+) days?,? \+?(.+)|p(\d+)dt(.+)")  # a timedelta, as pandas, Python and ISO 8601 write it
_UNITS = re.compile(
    rf"(?:pt)?(?:({_DECIMAL}) ?h(?:ours?|rs?)? ?)?(?:({_DECIMAL}) ?m(?:in(?:ute)?s?)?(?!s) ?)?"
    rf"(?:({_DECIMAL}) ?(?:s|secs?|seconds?) ?)?(?:({_DECIMAL}) ?ms)?"
)
_SIDES = {"left": (0, 0, 0.5, 1.0), "right": (0.5, 0, 0.5, 1.0), "top": (0, 0, 1.0, 0.5), "bottom": (0, 0.5, 1.0, 0.5)}


def plain(text: str) -> str:
    """For comparing: letter case, spacing and full-width forms do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().replace("−", "-").split())


def header_key(header: str) -> str:
    """For comparing headers, in which punctuation does not count either."""
    return re.sub(r"[\W_]", "", plain(header)).casefold()


def plain_code(cell: str) -> str:
    """For comparing the names of folds and splits. Spreadsheets drop the zero of 01, and pandas writes 1 as 1.0."""
    return re.sub(r"^(-?)0*(\d+?)(?:[.,]0+)?$", r"\1\2", plain(cell))


def parse_number(text: str) -> float | None:
    """With a decimal point or a decimal comma. None if it is no number."""
    if len(text := plain(text)) > _LONGEST_NUMBER:
        return None
    if _GROUPED.fullmatch(text):
        text = text.replace(re.findall(r"[ '’.,]", text)[0], "")
    return float(text.replace(",", ".")) if re.fullmatch(f"[+-]?{_DECIMAL}", text) else None


def parse_time(text: str) -> float | None:
    """Seconds, from `83.5`, `83,5`, `1:23.5`, `00:01:23,500`, `1m 23.5s` or `0 days 00:01:23`. Else None."""
    if len(text) > _LONGEST_NUMBER:
        return None
    text = _CLOCK_WITH_MILLISECONDS.sub(r"\1.\2", plain(text))
    if (seconds := parse_number(text)) is not None:
        return round(seconds, 6) if seconds >= 0 else None
    if timedelta := _DAYS.fullmatch(text):
        days, within_day = filter(None, timedelta.groups())
        return None if (seconds := parse_time(within_day)) is None else 86_400 * int(days) + seconds
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, rest = (float((part or "0").replace(",", ".")) for part in clock.groups()[:3])
        if clock[4]:  # Excel shows 0:00:03 as 12:00:03 AM
            if not clock[1]:
                return None
            hours = hours % 12 + 12 * (clock[4] == "p")
        return None if clock[1] and minutes >= 60 else round(3600 * hours + 60 * minutes + rest, 6)
    if (units := _UNITS.fullmatch(text)) and any(units.groups()):
        parts = (float((part or "0").replace(",", ".")) for part in units.groups())
        return round(sum(part * unit for part, unit in zip(parts, (3600, 60, 1, 0.001), strict=True)), 6)
    return None


def is_blank(text: str) -> bool:
    return text.casefold() in BLANKS


def time_in(row: Row, column: str) -> float | None:
    if is_blank(row[column]) or row[column] == "NaT":  # pandas' missing time
        return None
    if (seconds := parse_time(row[column])) is None:
        raise row.refuse(column, "Write a time from the start of the file, as 83.5 or 0:01:23.5.")
    return seconds


def refuse_doubtful_times(rows: Iterable[Row], columns: Collection[str]) -> None:
    """`1,204` is 1.204 s or 1204 s. It takes the table's other times to show which mark is the decimal one."""
    doubtful, marks = [], set()
    for row in rows:
        for column in columns:
            if match := _DOUBTFUL.fullmatch(row[column]):
                doubtful.append((row, column, match[1]))
            elif ":" not in row[column]:
                marks.update(re.findall(r"([.,])\d+$", row[column]))
    for row, column, mark in doubtful:
        if mark not in (marks or "."):
            whole, part = row[column].split(mark)
            raise row.refuse(
                column, f"That could be a decimal or thousands: write {whole}{mark}{part}0 or {whole}{part}."
            )


def whole_number_in(row: Row, column: str) -> int:
    number = parse_number(row[column])
    if number is None or not number.is_integer() or not 0 <= number < 2**53:
        raise row.refuse(column, "It must be a whole number, from 0.")
    if _DOUBTFUL.fullmatch(row[column]):
        raise row.refuse(column, "Write it without a thousands separator or decimals.")
    return int(number)


def channel_in(row: Row, column: str) -> int | None:
    named = {"left": 0, "l": 0, "right": 1, "r": 1}
    if is_blank(row[column]):
        return None
    if plain(row[column]) in named:
        return named[plain(row[column])]
    if parse_number(row[column]) is None:
        raise row.refuse(column, "Write left, right, or a channel's number from 0.")
    return whole_number_in(row, column)


def crop_in(row: Row, column: str) -> tuple[float, float, float, float] | None:
    text = plain(row[column]).strip("()[] ")
    if is_blank(text):
        return None
    if text in _SIDES:
        return _SIDES[text]
    # Where spaces or semicolons part the numbers, a comma is a decimal mark.
    for separator in (r",? |; ?|:", r", ?"):
        numbers = [parse_number(part) for part in re.split(separator, text)]
        box = [number for number in numbers if number is not None and number >= 0]
        if len(numbers) == len(box) == 4:
            left, top, width, height = box
            if width and height and (max(box) > 1 or max(left + width, top + height) <= 1.001):
                return left, top, width, height
    raise row.refuse(
        column, "Write left, right, top, bottom, or `x y width height` within the frame, in pixels or fractions."
    )
