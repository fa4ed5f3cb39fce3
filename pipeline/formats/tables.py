"""The one reader for every corpus's tables, as Excel and people save them."""

import csv
import datetime
import io
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.pipeline.formats.text import mended, read_text

SUFFIXES = (".csv", ".tsv", ".xlsx")
LARGEST_TABLE = 500 << 20  # bytes; MELD's train table has 1 MB
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
# Colour codes, padding, and marks of no width, which make two names that look alike differ.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\x1a\u200b\u2060\ufeff]")
_DAMAGED_WORKBOOK = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError)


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


def read_table(
    path: Path, required: Collection[str], optional: Collection[str] = (), aliases: Mapping[str, str] = {}
) -> Table:
    """Every cell as text. Known columns get the spelling given here, and others their own in lower case.

    The header is the row near the top that names most of the known columns, which also settles the
    separator and the sheet.
    """
    if path.stat().st_size > LARGEST_TABLE:
        raise ScmmError(f"{path} is larger than the limit of {LARGEST_TABLE >> 20} MB for a table.")
    known = {_header_key(name): name for name in (*required, *optional)}
    known |= {_header_key(alias): name for alias, name in aliases.items()}
    is_workbook = path.suffix.lower() == ".xlsx"
    readings = _sheets(path) if is_workbook else _separations(path)

    best: tuple[int, list[list[str]], int, Iterator[list[str]]] = (0, [], 0, iter(()))
    headers: Counter[frozenset[str]] = Counter()  # the known columns of each reading's best row
    for records in readings:
        top = _top_of(records)
        named = [frozenset(known[key] for key in map(_header_key, record) if key in known) for record in top]
        header = max(named, key=len, default=frozenset())
        headers[header] += 1
        if len(header) > best[0]:
            best = (len(header), top, named.index(header), records)
    matches, top, header_number, records = best
    if not matches:
        examples = ", ".join(list(dict.fromkeys(known.values()))[:6])
        raise ScmmError(
            f"{path.name} has no header row with columns such as {examples}. "
            "Add one, or if it is there, save the table as UTF-8 CSV."
        )
    if is_workbook and (sheets := headers[max(headers, key=len)]) > 1:
        raise ScmmError(f"{path.name} has {sheets} sheets with the same columns. Put all the rows on one sheet.")
    columns = [known.get(_header_key(cell), " ".join(cell.split()).casefold()) for cell in top[header_number]]
    _check_header(f"{path.name}, row {header_number + 1}", columns, required)
    below = _numbered(path, header_number + 2, top[header_number + 1 :], records)
    rows = [row for origin, record in below if (row := _row(origin, record, columns, top[header_number]))]
    if not rows:
        raise ScmmError(f"{path.name} has a header, but no rows.")
    return Table(tuple(filter(None, columns)), rows)


def _header_key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def _check_header(origin: str, columns: list[str], required: Collection[str]) -> None:
    if absent := [name for name in required if name not in columns]:
        found = ", ".join(filter(None, columns))
        raise ScmmError(f"{origin}: there is no column {', '.join(absent)}. The header has: {found}.")
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise ScmmError(f"{origin}: the column {name} appears twice. Rename or remove one.")


def _row(origin: str, record: list[str], columns: list[str], header: list[str]) -> Row | None:
    if record == header:  # of a second table, pasted below the first
        return None
    cells = [clean_cell(cell) for cell in record]
    if not any(cells):
        return None
    named = max(number for number, name in enumerate(columns) if name) + 1
    if any(cells[named:]):
        raise ScmmError(
            f"{origin}: there are more cells than the header's {named}. "
            "Put quotes around a cell that contains the separator."
        )
    return Row(origin, {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell})


def clean_cell(cell: str) -> str:
    cell = mended(cell)  # MELD's older tables need it
    return (cell if cell.isprintable() else _INVISIBLE.sub("", cell)).strip()


def _top_of(records: Iterator[list[str]]) -> list[list[str]]:
    return list(islice(records, _ROWS_ABOVE_HEADER))


def _numbered(path: Path, first: int, *parts: Iterable[list[str]]) -> Iterator[tuple[str, list[str]]]:
    for number, record in enumerate((record for part in parts for record in part), first):
        origin = f"{path.name}, row {number}"
        if isinstance(record, _Unreadable):
            raise ScmmError(f"{origin}: {record.reason}. Close each quote, and double a quote inside a quoted cell.")
        yield origin, record


class _Unreadable(list[str]):
    """Stands for a row that cannot be parsed, which matters only if this separator is the right one."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def _separations(path: Path) -> Iterator[Iterator[list[str]]]:
    text = read_text(path)
    for separator in _SEPARATORS:
        yield _records(text, separator)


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
            yield _typed_by_hand(lines, separator) or _Unreadable(f"the row cannot be read ({error})")
        else:
            joined = _are_whole_rows(lines, separator, len(record))
            yield _Unreadable("a quote opens here and closes in a later row") if joined else record


def _are_whole_rows(lines: list[str], separator: str, width: int) -> bool:
    """Speech quoted over several turns parses as one cell. Commas are too common in text to tell by."""
    counts = {line.count(separator) for line in lines}
    return len(lines) > 1 and width > 1 and separator != "," and counts == {width - 1}


def _typed_by_hand(lines: list[str], separator: str) -> list[str]:
    """A single line with spaces after a closing quote, or with quotes that are part of the text."""
    if len(lines) != 1 or lines[0].count('"') % 2:
        return []
    cell = re.compile(rf' *"((?:[^"]|"")*)" *(?:[{separator}]|$)|([^{separator}]*)(?:[{separator}]|$)')
    found = cell.finditer(lines[0].rstrip("\n"))
    return [match[2] if match[1] is None else match[1].replace('""', '"') for match in found]


def _sheets(path: Path) -> Iterator[Iterator[list[str]]]:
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
        yield _sheet_records(path, sheets)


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
