"""A text table with no header row, whose columns go by their numbers from 1."""

import csv
import io
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.formats.tables import LARGEST_TABLE, RECORD_SUFFIXES, Row, Table, clean_cell
from scmm.pipeline.formats.text import MIXED_ENCODINGS, UNDECODED, decoded
from scmm.pipeline.formats.values import header_key, is_blank, parse_number
from scmm.pipeline.runtime.console import say

_ADVICE = "Without a header, every row needs the same cells. Mend the row, or add a header and map its names."


def read_headerless(path: Path, numbers: Collection[str], fields: Collection[str]) -> Table | None:
    """None if those numbers are the table's own headers. A header of words, which some copies add, is passed over."""
    if path.suffix.lower() in RECORD_SUFFIXES:
        return None
    if path.suffix.lower() == ".xlsx":
        raise ScmmError(f"{path.name}: a workbook's columns cannot go by number. Add a header, and map its names.")
    if path.stat().st_size > LARGEST_TABLE:
        raise ScmmError(f"{path} is larger than the limit of {LARGEST_TABLE >> 20} MB for a table.")
    rows = _rows(path)
    first = list(rows[0].cells.values())
    keys = {header_key(name) for name in fields}
    has_our_names = any(header_key(cell) in keys and _is_alone(rows, column) for column, cell in rows[0].cells.items())
    is_numbered = all(cell == str(number) for number, cell in enumerate(first))  # as pandas saves a frame without names
    if set(numbers) <= set(first) and (has_our_names or is_numbered):
        return None
    heads_numbers = any(_heads_numbers(rows, column) for column in rows[0].cells)
    if has_our_names != heads_numbers:
        raise ScmmError(f"{rows[0].origin} may be a header. If so, map its names and not numbers. If not, add one.")
    if has_our_names:
        say(f"{rows.pop(0).origin} is a header, so it is left out.")
    return Table(tuple(rows[0].cells), [Row(row.origin, {n: c for n, c in row.cells.items() if c}) for row in rows])


def _is_alone(rows: list[Row], column: str) -> bool:
    return all(row[column] != rows[0][column] for row in rows[1:])


def _heads_numbers(rows: list[Row], column: str) -> bool:
    first, *others = (row[column] for row in rows)
    is_word = not is_blank(first) and parse_number(first) is None
    return is_word and len(others) > 1 and all(parse_number(cell) is not None for cell in others)


def _rows(path: Path) -> list[Row]:
    """Under the separator that gives most rows one width, and of those the widest."""
    text, readings = decoded(path), []
    for separator in ",;\t|":
        with suppress(csv.Error):
            records = csv.reader(io.StringIO(text, newline=None), delimiter=separator, strict=True)
            filled = {number: cells for number, cells in enumerate(records, 1) if any(map(str.strip, cells))}
            for width, count in Counter(map(len, filled.values())).most_common(1):
                readings.append(((width > 1, count, width), separator, filled))
    if not readings or not (best := max(readings, key=lambda reading: reading[0]))[0][0]:
        raise ScmmError(f"{path.name} cannot be split into columns. Close each quote, and save it as UTF-8 CSV.")
    (_, _, width), separator, filled = best
    rows = []
    for number, cells in filled.items():
        origin = f"{path.name}, row {number}"
        if len(cells) != width:
            raise ScmmError(f"{origin}: there are {len(cells)} cells, where most rows have {width}. {_ADVICE}")
        if any("\n" in cell and cell.count(separator) >= width - 1 for cell in cells):
            raise ScmmError(f"{origin}: a quote opens here and closes in a later row. {_ADVICE}")
        if UNDECODED.search("".join(cells)):
            raise ScmmError(f"{origin}: {MIXED_ENCODINGS}")
        rows.append(Row(origin, {str(column): clean_cell(cell) for column, cell in enumerate(cells, 1)}))
    return rows
