"""Features in CSV and ARFF, as OpenFace, openSMILE and pandas write them, and as spreadsheets save them again."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.formats.text import mended, read_text
from scmm.pipeline.formats.values import is_blank, parse_time

SUFFIXES = (".csv", ".tsv", ".arff")
_NAMES = ("id", "uttid", "name", "file", "filename", "path", "filepath")  # the first that a table has names its rows
# The columns that say where a row is from, and what each is called here.
_BOOKKEEPING = {
    **dict.fromkeys(("frame", "frameindex"), "frame"),
    **dict.fromkeys(("start", "timestamp", "frametime"), "start"),
    **dict.fromkeys(("face", "faceid"), "face"),
    **{name: name for name in ("end", "success", "confidence")},
}
_UNUSED = re.compile(r"(unnamed\d+|index|level\d|framelength)?")
_ABOUT = re.compile(
    r"(class|label|target|category|emotion|sentiment|split|fold|speaker|gender|dialogue|utterance|turn|text)"
    r"(s|id|label|class|code|name)?"
)
_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(.*)""", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_ROWS_ABOVE_HEADER = 30

_Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class FeatureTable:
    columns: tuple[str, ...]  # of the features
    values: np.ndarray  # rows × columns
    names: list[str]  # a row's clip; empty if no column has it
    has_ids: bool  # whether that column is called id
    places: dict[str, np.ndarray]  # the bookkeeping columns that it has
    left_out: tuple[str, ...]  # labels and the like


def read_feature_table(path: Path, not_features: Collection[str] = ()) -> FeatureTable:
    """`not_features` names further columns to leave out."""
    lines = _lines(path)
    top = list(islice(lines, _ROWS_ABOVE_HEADER))
    if not top:  # OpenFace writes no header until it has a frame
        return FeatureTable((), np.empty((0, 0), np.float32), [], False, {}, ())
    if any(line.lower().startswith("@relation") for _, line in top):  # openSMILE's -O writes it under any name
        header, nominal, records = _arff(path, chain(top, lines))
    else:
        (header, records), nominal = _csv(path, top, lines), []
    keys, unwanted = list(map(_key, header)), set(map(_key, (*not_features, *nominal)))
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise ScmmError(f"{path}: the column {name} appears twice. Rename or remove one.")
    first = list(islice(records, 1))
    naming = next((keys.index(key) for key in _NAMES if key in keys), None)
    if naming is None and first and _UNUSED.fullmatch(keys[0]) and not first[0][1][0].strip().isdecimal():
        naming = 0  # the index of a data frame
    bookkeeping = {_BOOKKEEPING[key]: place for place, key in enumerate(keys) if key in _BOOKKEEPING}
    others = [
        place for place, key in enumerate(keys) if not (key in _NAMES or key in _BOOKKEEPING or _UNUSED.fullmatch(key))
    ]
    features = [place for place in others if keys[place] not in unwanted and not _ABOUT.fullmatch(keys[place])]
    if not features:
        raise ScmmError(f"{path} has no column of features. Its header is: {', '.join(header)[:200]}.")
    columns, numbers = tuple(header[place] for place in features), _Numbers()
    names, rows, places = [], [], []
    for number, cells in _checked(path, header, chain(first, records)):
        origin = f"{path}, line {number}"
        if naming is not None:
            names.append(mended(cells[naming]).strip().strip("'\""))
            if not names[-1]:
                raise ScmmError(f"{origin}: the row has no name. Name its clip, or remove it.")
        places.append([_place(origin, header[place], cells[place]) for place in bookkeeping.values()])
        rows.append(numbers.of(origin, columns, [cells[place] for place in features]))
    numbers.check_marks()
    return FeatureTable(
        columns,
        np.array(rows, np.float32).reshape(len(rows), len(columns)),
        names,
        "id" in keys,
        dict(zip(bookkeeping, np.array(places).reshape(len(rows), len(bookkeeping)).T, strict=True)),
        tuple(header[place] for place in sorted(set(others) - set(features))),
    )


@lru_cache(1 << 14)  # each file of a folder has the same thousands of columns
def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _lines(path: Path) -> _Lines:
    """Those that are not empty, with their numbers."""
    for number, match in enumerate(re.finditer(r"([^\r\n]*)(?:\r*\n|\r|$)", read_text(path)), 1):
        if (line := match[1].strip(" \ufeff\x00\x1a")).strip(',;\t" '):
            yield number, line


def _split(path: Path, lines: _Lines, separator: str, quote: str = '"') -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        try:
            yield number, next(csv.reader([line], delimiter=separator, quotechar=quote, skipinitialspace=True))
        except csv.Error as error:
            raise ScmmError(f"{path}, line {number} cannot be read ({error}). Write the file again.") from error


def _csv(path: Path, top: list[tuple[int, str]], rest: _Lines) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header is the first line with a column that is known here, or else the first line."""
    known = {*_NAMES, *_BOOKKEEPING}
    named = (place for place, (_, line) in enumerate(top) if known & set(map(_key, re.split("[,;\t]", line))))
    place = next(named, 0)
    separator = max(";\t,", key=top[place][1].rstrip(",").count)
    records = _split(path, chain(top[place:], rest), separator)
    number, header = next(records)
    header = [mended(cell).strip().strip("'") for cell in header]
    if any(re.fullmatch(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?", cell.lower()) for cell in header) or (
        place == 0 and all(cell.lstrip("-").isdecimal() for cell in header) and header != _counted(len(header))
    ):
        raise ScmmError(f"{path}, line {number}: there is no header, so times cannot be told from features. Add one.")
    return header, records


def _counted(count: int) -> list[str]:
    """What pandas calls columns that have no names."""
    return list(map(str, range(count)))


def _arff(path: Path, lines: _Lines) -> tuple[list[str], list[str], Iterator[tuple[int, list[str]]]]:
    """The attributes, those of them that are no numbers, and the rows."""
    header: list[str] = []
    nominal: list[str] = []
    for _, line in lines:
        if line.lower().startswith("@data") and header:
            return header, nominal, _split(path, (one for one in lines if one[1][0] != "%"), ",", "'")
        if match := _ATTRIBUTE.match(line.lstrip()):
            header.append(match[1].strip("'\""))
            if not match[2].lower().startswith(("numeric", "real", "integer")):
                nominal.append(header[-1])
    raise ScmmError(f"{path} has no @attribute lines with @data after them. Is it cut off?")


def _checked(
    path: Path, header: list[str], records: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[int, list[str]]]:
    """Without the headers of files that were joined to the first."""
    width = max(place for place, name in enumerate(header) if name) + 1
    names = set(header) - {""}
    for number, cells in records:
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise ScmmError(
                f"{path}, line {number}: there are {len(cells):,} cells for {width:,} columns. "
                "Is the file cut off, or were rows of other features added to it?"
            )
        last = cells[width - 1].strip()
        if last not in names or last.isdecimal():
            yield number, cells
        elif [cell.strip() for cell in cells[:width]] != header[:width]:
            raise ScmmError(f"{path}, line {number}: this is a second header, with other columns. Keep one.")


def _place(origin: str, column: str, cell: str) -> float:
    """A count, a flag or seconds. opensmile-python writes `0 days 00:00:01.5`, and NaT for the file's end."""
    try:
        if "day" in cell or "NaT" in cell or (_key(column) == "end" and is_blank(cell.strip())):
            import pandas as pd  # only here, since every stage imports this module

            time = pd.Timedelta(cell.strip().replace(",", ".") or "NaT")
            return np.inf if time is pd.NaT else time.total_seconds()
        number: float | None = float(cell.replace(",", "."))
    except ValueError:
        number = parse_time(cell)
    if number is None or not np.isfinite(number):
        raise ScmmError(f'{origin}: {column} is "{cell[:40]}". It needs a number, or remove the row.')
    return number


class _Numbers:
    """Reads a file's features, with a decimal point or a decimal comma, but not with both."""

    def __init__(self) -> None:
        self.has_point, self.has_decimal_comma = False, False
        self.first_comma = ""

    @np.errstate(over="ignore")
    def of(self, origin: str, columns: tuple[str, ...], cells: list[str]) -> np.ndarray:
        self.has_point = self.has_point or any("." in cell for cell in cells)
        try:
            return np.array(cells, np.float32)
        except ValueError:
            return np.array([self._one(origin, *pair) for pair in zip(columns, cells, strict=True)], np.float32)

    def _one(self, origin: str, column: str, cell: str) -> float:
        cell = cell.strip().replace("−", "-")
        if is_blank(cell) or cell in ("?", "-nan(ind)"):  # as ARFF and Windows write it
            return np.nan
        if "," in cell:
            self.first_comma = self.first_comma or f'{origin}: {column} is "{cell[:40]}"'
            self.has_decimal_comma = self.has_decimal_comma or not _THOUSANDS.fullmatch(cell)
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            raise ScmmError(
                f'{origin}: {column} is "{cell[:40]}", which is no number. Remove the column if it is no feature. '
                "If a spreadsheet changed it, use the file as it was first written."
            ) from None

    def check_marks(self) -> None:
        if self.first_comma and (self.has_point or not self.has_decimal_comma):
            raise ScmmError(
                f"{self.first_comma}, and the other cells do not show that the comma is a decimal mark. "
                "Write every number with a decimal point, and without marks for thousands."
            )
