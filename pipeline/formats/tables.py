"""The one reader for every corpus's tables, as Excel and people save them."""

import csv
import datetime
import io
import json
import math
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import median_low
from typing import Any

from scmm.errors import ScmmError
from scmm.pipeline.formats.records import Knows, json_records, parquet_records
from scmm.pipeline.formats.text import MIXED_ENCODINGS, UNDECODED, composed, decoded, mended
from scmm.pipeline.runtime.console import say, some
from scmm.pipeline.storage.files import unescaped

RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
SUFFIXES = (".csv", ".tsv", ".xlsx", *RECORD_SUFFIXES)
LARGEST_TABLE = 500 << 20  # bytes; MELD's train table has 1 MB
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
# Colour codes, padding, and marks of no width, which make two names that look alike differ.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\x1a\u200b\u2060\ufeff]")
_DAMAGED_WORKBOOK = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, OSError, EOFError)
_SINGLE_VALUED = ("id", "split", "dialogue", "turn", "speaker", "text", "media", "audio", "video", "start", "end")
_PANDAS_DURATION = re.compile(r"P(\d+)DT(\d+)H(\d+)M(\d+(?:\.\d+)?)S")
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTE_ADVICE = "Close each quote, and double a quote inside a quoted cell."


@dataclass(frozen=True, slots=True)
class Row:
    origin: str  # "train.csv, row 212", numbered as a spreadsheet shows it
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def refuse(self, column: str, advice: str) -> ScmmError:
        value = f'"{self[column]}"' if self[column] else "empty"
        return ScmmError(f"{self.origin}: {column} is {value}. {advice}")


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: list[Row]

    def without(self, names: Collection[str]) -> "Table":
        """The rows keep those cells."""
        return Table(tuple(name for name in self.columns if name not in names), self.rows)


class _Record(list[str]):
    """A row of a text file that took several lines, or that cannot be parsed with this separator."""

    lines: tuple[list[str], ...] = ()  # the first and the last, split as if they had no quotes
    separator = ""
    fault = ""


@dataclass(frozen=True)
class _Reading:
    """A sheet, or a text file as one separator splits it."""

    name: str
    top: list[list[str]]
    rest: Iterator[list[str]]
    header_number: int
    known: frozenset[str]  # the columns that the header names


def read_table(
    path: Path,
    required: Collection[str],
    optional: Collection[str] = (),
    aliases: Mapping[str, str] = {},
    *,
    may_be_empty: bool = False,
) -> Table:
    """Every cell as text. Known columns get the spelling given here, and others their own in lower case.

    The header is the row near the top that names most of the known columns, which also settles the
    separator and the sheet.
    """
    if path.stat().st_size > LARGEST_TABLE:
        raise ScmmError(f"{path} is larger than the limit of {LARGEST_TABLE >> 20} MB for a table.")
    known = {_header_key(name): name for name in (*required, *optional)}
    known |= {_header_key(alias): name for alias, name in aliases.items()}
    if path.suffix.lower() in RECORD_SUFFIXES:
        return _table_of_records(path, known, required, may_be_empty)
    if is_workbook := path.suffix.lower() == ".xlsx":
        readings = [_reading(name, records, known) for name, records in _sheets(path)]
    else:
        text = decoded(path)
        readings = [_reading(separator, _records(text, separator), known) for separator in _SEPARATORS]
    best = max(readings, key=lambda reading: len(reading.known), default=None)
    if not best or not best.known:
        examples = ", ".join(list(dict.fromkeys(known.values()))[:6])
        raise ScmmError(
            f"{path.name} has no header row with columns such as {examples}. "
            "Add one, or if it is there, save the table as UTF-8 CSV."
        )
    header = best.top[best.header_number]
    columns = [_column_name(cell, known) for cell in header]
    _check_header(f"{path.name}, row {best.header_number + 1}", header, columns, required)
    records = dict(_records_below(path, best))
    width = max(number for number, name in enumerate(columns) if name) + 1
    if is_workbook:
        _check_other_sheets(path, best, readings, list(records.values()), columns, required)
    else:
        _check_alignment(records, columns, width, required)
    if not records and not may_be_empty:
        raise ScmmError(f"{path.name} has a header, but no rows.")
    return Table(tuple(filter(None, columns)), [_row(*record, columns, width) for record in records.items()])


def require_columns(origin: str, required: Collection[str], columns: Collection[str]) -> None:
    if absent := ", ".join(name for name in required if name not in columns):
        raise ScmmError(f"{origin}: there is no column {absent}. The header has: {', '.join(filter(None, columns))}.")


def _table_of_records(path: Path, known: Mapping[str, str], required: Collection[str], may_be_empty: bool) -> Table:
    knows = cache(lambda header: known.get(_header_key(header)))
    name_of = cache(lambda header: _column_name(header, known))
    is_parquet = path.suffix.lower() == ".parquet"
    columns: dict[str, None] = {}
    rows = []
    for origin, record in parquet_records(path, knows, LARGEST_TABLE) if is_parquet else json_records(path, knows):
        cells: dict[str, str] = {}
        for header, value in _flattened(record, knows):
            if name := name_of(header):
                columns[name] = None
                if cell := _value_text(value, name, origin):
                    if name in cells:
                        raise ScmmError(f"{origin}: the column {name} appears twice. Rename or remove one.")
                    cells[name] = cell
        if cells:
            rows.append(Row(origin, cells))
    if rows or not may_be_empty:
        if columns.keys().isdisjoint(known.values()):
            examples = ", ".join(list(dict.fromkeys(known.values()))[:6])
            found = f" It has: {some(columns, 20)}." if columns else ""
            raise ScmmError(f"{path.name} has no rows with columns such as {examples}.{found}")
        require_columns(path.name, required, columns)
        if not rows:
            raise ScmmError(f"{path.name} has a header, but no rows.")
    return Table(tuple(columns), rows)


def _flattened(record: Mapping[str, Any], knows: Knows, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object's members become columns such as `speaker.name`, unless it is asked for whole. A file is its path."""
    for key, value in record.items():
        header = prefix + key
        if not isinstance(value, dict):
            yield header, value
        elif knows(header) and not any(knows(f"{header}.{member}") for member in value):
            yield header, value.get("path", value or None)
        elif "path" in value and value.keys() <= {"path", "bytes", "array", "sampling_rate"}:
            yield header + ".path" * bool(knows(f"{header}.path")), value["path"]
        else:
            yield from _flattened(value, knows, f"{header}.")


def _value_text(value: Any, column: str, origin: str) -> str:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
        if column in _SINGLE_VALUED:
            raise ScmmError(
                f"{origin}: {column} is {value[:60]!a}, where one value is needed. Give each utterance a row of "
                f"its own. An object's member is a column such as {column}.name."
            )
    elif isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        value = "(binary data)" if UNDECODED.search(text) else text
    elif not isinstance(value, str):
        return "" if isinstance(value, float) and math.isnan(value) else _cell_text(value, None)
    elif duration := _PANDAS_DURATION.fullmatch(value):
        days, hours, minutes, seconds = map(float, duration.groups())
        return str(round(((24 * days + hours) * 60 + minutes) * 60 + seconds, 6))
    if not value.isascii() and _SURROGATE.search(value):
        raise ScmmError(f"{origin}: {column} has half of a character, as when an emoji is cut. Type it again.")
    return clean_cell(value)


def _column_name(header: str, known: Mapping[str, str]) -> str:
    return known.get(_header_key(header), composed(" ".join(clean_cell(header).split())).casefold())


def _reading(name: str, records: Iterator[list[str]], known: Mapping[str, str]) -> _Reading:
    top = list(islice(records, _ROWS_ABOVE_HEADER))
    named = [frozenset(known[key] for key in map(_header_key, record) if key in known) for record in top]
    header = max(named, key=len, default=frozenset())
    return _Reading(name, top, records, named.index(header) if named else 0, header)


def _header_key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", clean_cell(name))).casefold()


def _check_header(origin: str, header: list[str], columns: list[str], required: Collection[str]) -> None:
    _refuse_unreadable(origin, header)
    if isinstance(header, _Record) and len(header.lines[1]) >= len(header) <= len(header.lines[0]):
        raise ScmmError(f"{origin}: a quote opens here and closes in a later row. {_QUOTE_ADVICE}")
    require_columns(origin, required, columns)
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise ScmmError(f"{origin}: the column {name} appears twice. Rename or remove one.")


def _refuse_unreadable(origin: str, record: list[str]) -> None:
    if isinstance(record, _Record) and record.fault:
        raise ScmmError(f"{origin}: the row cannot be read ({record.fault}). {_QUOTE_ADVICE}")
    if UNDECODED.search("".join(record)):
        raise ScmmError(f"{origin}: {MIXED_ENCODINGS}")


def _records_below(path: Path, reading: _Reading) -> Iterator[tuple[str, list[str]]]:
    """Each row's place and clean cells, without empty rows and the headers of tables pasted below the first."""
    header = [clean_cell(cell).casefold() for cell in reading.top[reading.header_number]]
    names = set(header) - {""}
    below = chain(reading.top[reading.header_number + 1 :], reading.rest)
    for number, record in enumerate(below, reading.header_number + 2):
        _refuse_unreadable(origin := f"{path.name}, row {number}", record)
        record[:] = map(clean_cell, record)
        if 2 * len(names.intersection(map(str.casefold, record))) <= len(names):
            if any(record):
                yield origin, record
        elif any(_header_key(cell) != _header_key(name) for cell, name in zip_longest(record, header, fillvalue="")):
            raise ScmmError(f"{origin}: this is a second header, with other columns. Put all the rows under one.")


def _row(origin: str, cells: list[str], columns: list[str], width: int) -> Row:
    if any(cells[width:]):
        raise ScmmError(
            f"{origin}: there are more cells than the header's {width}. "
            "Put quotes around a cell that contains the separator."
        )
    named = zip(columns, cells, strict=False)
    return Row(origin, {name: unescaped(cell, name) for name, cell in named if name and cell})


def _check_alignment(
    records: Mapping[str, list[str]], columns: list[str], width: int, required: Collection[str]
) -> None:
    """A row of odd length or of several lines is judged by what the other rows have in each column."""
    odd = {origin: cells for origin, cells in records.items() if len(cells) != width or isinstance(cells, _Record)}
    if not odd:
        return
    values: Counter[tuple[int, str]] = Counter()  # by column and value
    misfits: dict[tuple[int, str], int] = {}  # for each of those, how near the best row with it is to full length
    for cells in records.values():
        for place in (place for place in enumerate(cells) if place[1]):
            values[place] += 1
            misfits[place] = min(misfits.get(place, width), abs(len(cells) - width))
    shortest = min((len(cells) for cells in records.values() if len(cells) > 1), default=width)
    for origin, cells in odd.items():
        if isinstance(cells, _Record) and _swallows_rows(cells, min(shortest, width), values):
            raise ScmmError(f"{origin}: a quote opens here and closes in a later row. {_QUOTE_ADVICE}")
        if not any(cells[width:]) and (shift := _shifted_cell(cells, width, misfits)):
            cell, found, meant = cells[shift[0]], columns[shift[0]], columns[shift[1]]
            if found in required and meant not in required:  # a label that a second, optional label column also has
                continue
            raise ScmmError(
                f'{origin}: there are {len(cells)} cells for {width} columns, and "{cell}" is under {found}, though '
                f"other rows have it under {meant}. Give each column a cell, even if empty, and put quotes around "
                "one that contains the separator."
            )
    if short := [origin for origin, cells in odd.items() if len(cells) < width]:
        say(f"Rows with too few cells, whose last columns are read as empty: {some(short)}.")


def _swallows_rows(record: _Record, shortest: int, values: Counter[tuple[int, str]]) -> bool:
    """Speech quoted over several turns parses as one cell, whose lines each look like a row."""
    first, last = record.lines
    if min(len(first), len(last)) < max(shortest, 2):
        return False
    if len(first) == len(last) == len(record) and (record.separator != "," or len(record) > 3):
        return True
    quoted = next((number for number, cell in enumerate(record) if "\n" in cell), 0)
    after = first[quoted + 1 + max(0, len(first) - len(record)) :]
    swallowed = chain(enumerate(last[:quoted]), enumerate(after, quoted + 1))
    places = ((number, clean_cell(cell)) for number, cell in swallowed)
    return any(values[place] > (place in enumerate(record)) for place in places)  # in another row than this


def _shifted_cell(cells: list[str], width: int, misfits: Mapping[tuple[int, str], int]) -> tuple[int, int] | None:
    """Where a cell stands, and where rows of a better length have it."""
    misfit = abs(lacking := width - len(cells))
    for found, cell in reversed(list(enumerate(cells))):
        is_telling = cell and (found == len(cells) - 1 or any(map(str.isalpha, cell)))  # numbers recur by chance
        if is_telling and misfits[found, cell] >= misfit:
            for meant in range(max(0, found + min(lacking, 0)), found + max(lacking, 0) + 1):
                if misfits.get((meant, cell), misfit) < misfit:
                    return found, meant
    return None


def _check_other_sheets(
    path: Path,
    best: _Reading,
    sheets: list[_Reading],
    records: list[list[str]],
    columns: list[str],
    required: Collection[str],
) -> None:
    """One with most of the same columns, or with rows as full and the same values, continues the table.

    A list of speakers has no label or text, and a codebook or a count has each label once.
    """
    others = [sheet for sheet in sheets if sheet is not best and any(map(any, sheet.top))]
    values = {
        place for cells in records for place in enumerate(cells[: len(columns)]) if columns[place[0]] in best.known
    }
    usual = median_low([sum(map(bool, cells)) for cells in records] or [0])
    for sheet in others:
        full = (enumerate(map(clean_cell, cells)) for cells in sheet.top if sum(map(bool, cells)) >= max(2, usual - 1))
        shared = Counter(place for places in full for place in places if place[1] and place in values)
        is_varied = len({number for number, _ in shared}) > 1 or shared.total() > len(shared)
        has_labels = is_varied and any(columns[number] in (required or best.known) for number, _ in shared)
        has_content = sheet.known & {"text", "media", "audio", "video", *required}
        if has_labels or (has_content and 2 * len(sheet.known & best.known) > len(best.known)):
            raise ScmmError(
                f"{path.name} has rows on the sheets {best.name} and {sheet.name}. "
                "Put all the rows on one sheet, and remove the other."
            )
    if others:
        say(f"{path.name}: the sheet {best.name} is read, and not {some(sheet.name for sheet in others)}.")


def clean_cell(cell: str) -> str:
    cell = mended(cell)  # MELD's older tables need it
    return (cell if cell.isprintable() else _INVISIBLE.sub("", cell)).strip()


def _records(text: str, separator: str) -> Iterator[list[str]]:
    lines: list[str] = []

    def remembered() -> Iterator[str]:
        for line in io.StringIO(text, newline=None):
            lines.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    while True:
        lines.clear()
        try:
            record = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if not (record := _typed_by_hand(lines, separator)):
                record = _Record()
                record.fault = str(error)
        if len(lines) > 1 and record:
            record = _Record(record)
            record.separator, record.lines = separator, (lines[0].split(separator), lines[-1].split(separator))
        yield record


def _typed_by_hand(lines: list[str], separator: str) -> list[str]:
    """A single line with spaces after a closing quote, or with quotes that are part of the text."""
    if len(lines) != 1 or lines[0].count('"') % 2:
        return []
    cell = re.compile(rf' *"((?:[^"]|"")*)" *(?:[{separator}]|$)|([^{separator}]*)(?:[{separator}]|$)')
    found = (match for match in cell.finditer(lines[0].rstrip("\n") + separator) if match[0])
    return [match[2] if match[1] is None else match[1].replace('""', '"') for match in found]


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_TABLE:
                raise ScmmError(f"{path} unpacks to more than the limit of {LARGEST_TABLE >> 20} MB.")
        values, typed = (
            openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=computed)
            for computed in (True, False)
        )
    except _DAMAGED_WORKBOOK as error:
        raise _not_a_workbook(path, error) from error
    for sheets in zip(values.worksheets, typed.worksheets, strict=True):
        yield f'"{sheets[0].title}"' + " (hidden)" * (sheets[0].sheet_state != "visible"), _sheet_records(path, sheets)


def _sheet_records(path: Path, sheets: tuple[Any, Any]) -> Iterator[list[str]]:
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs write a wrong size, which would drop rows
    try:  # a sheet is parsed only as it is read
        for pair in zip(*(sheet.iter_rows(values_only=True) for sheet in sheets), strict=True):
            yield list(map(_cell_text, *pair))
    except _DAMAGED_WORKBOOK as error:
        raise _not_a_workbook(path, error) from error


def _not_a_workbook(path: Path, error: Exception) -> ScmmError:
    return ScmmError(f"{path.name} is damaged, or not an Excel workbook ({error}). Save it again as .xlsx or CSV.")


def _cell_text(value: Any, typed: Any) -> str:
    if value is None or value == "#NAME?":  # a formula never computed, or text that Excel took for one
        return typed if isinstance(typed, str) else ""
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()
