"""Reads tables through `corpus.columns`, which fills each field from a column, several columns or a pattern."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.config.common import as_list, normal_name
from scmm.pipeline.config.corpus_section import PLACEHOLDER, Columns
from scmm.pipeline.config.rendering import inline
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.corpora.table_files import TableFiles, split_named
from scmm.pipeline.formats.headerless import read_headerless
from scmm.pipeline.formats.tables import Row, Table, read_table
from scmm.pipeline.formats.time_columns import in_seconds
from scmm.pipeline.formats.values import header_key

ANY_COLUMN = "COLUMN"  # in a refusal, for the user to replace
FILE_FIELDS = ("media", "audio", "video")
_NAMES = ("id", "dialogue", "speaker", "annotator")  # in which two things must not come to share a value
_NEVER_JOINED = ("turn", *FILE_FIELDS, "start", "end", "duration", "channel", "crop", "recording", "cue")
# These find the header row of a table that has none of our names, so that a refusal can say what it has.
_COMMON_HEADERS = ("utterance", "sentence", "label", "emotion", "sentiment", "file", "filename", "path", "dialogue_id")

Cells = dict[str, list[str]]  # by field, for each row


@dataclass
class Mapped:
    """A table under our names, and what it takes to say what is wrong with it."""

    table: Table
    source: Source
    name: str  # of its files
    headers: tuple[str, ...]  # as they were read
    spare: list[str]  # the columns that nothing gives a meaning
    ruled_out: set[str]  # the fields that are null
    absent: dict[str, list[str]]  # by field, the columns that it needs and the table lacks

    def lacks(self, *fields: str) -> bool:
        """Whether neither the table nor the settings speak of any of them."""
        return {*self.table.columns, *self.ruled_out, *self.absent}.isdisjoint(fields)

    def cells(self, column: str) -> list[str]:
        return _cells(self.table, column)

    def read_as(self, field: str, column: str) -> None:
        self.spare.remove(column)
        _store(self.table.rows, field, self.cells(column))
        self.table = Table((*self.table.columns, field), self.table.rows)


def read_mapped(files: TableFiles, fields: Collection[str], source: Source) -> Mapped:
    """The tables as one. A field whose columns are absent is left out, for one refusal to name with all else."""
    mapping = dict(source.settings.columns)
    if mapping.get("start", "") is None:
        mapping.setdefault("end", None)
    made = {field for key in mapping for field in _fields_of(key)}
    named = [name for given in mapping.values() for name in _columns_of(given)]
    # A column keeps our spelling if it has one of our names. A header of marks alone, such as #, keeps its own.
    known = {header_key(name): name for name in (*named, *fields, *source.tasks) if header_key(name)}.values()
    unmapped = [task for task in source.tasks if task not in made]
    numbers = set(named) - made - {"split"}
    is_by_number = bool(numbers) and all(map(str.isdecimal, numbers))
    tables = {
        path: (is_by_number and read_headerless(path, numbers, (*fields, *made)))
        or _read(path, unmapped, known, source)
        for path in files
    }
    tables = _spelt_alike(tables)
    headers = tuple(dict.fromkeys(name for table in tables.values() for name in table.columns))
    _refuse_other_headers(tables, [name for name in headers if name in known and (name in named or name not in made)])
    table = Table(headers, [row for one in tables.values() for row in one.rows])
    if any(files.values()) and not ("split" in made and mapping.get("split", "") is not None):
        table = _with_splits_of_files(table, tables, files, source)
        made.discard("split")
        mapping.pop("split", None)
    filled, absent = _filled(table, mapping, source)
    absent |= {task: [task] for task in unmapped if task not in headers}

    kept = (*fields, *source.tasks, source.settings.split.by, source.settings.split.column)
    renamed = {_column(given, headers) for key, given in mapping.items() if key in filled and _is_column(given)}
    dropped = [name for name in headers if name in made or (name in renamed and name not in kept)]
    for name in dropped:
        for row in table.rows:
            row.cells.pop(name, None)
    for field, cells in filled.items():
        _store(table.rows, field, cells)
    columns = (*table.without(dropped).columns, *filled)
    used = {*fields, *source.tasks, *made, *(_column(name, headers) for name in named)}
    return Mapped(
        Table(columns, table.rows),
        source,
        ", ".join(dict.fromkeys(path.name for path in list(files)[:3])),
        headers,
        spare=[name for name in columns if name not in used],
        ruled_out={field for field, given in mapping.items() if given is None},
        absent=absent,
    )


def _read(path: Path, required: Collection[str], known: Collection[str], source: Source) -> Table:
    with suppress(ScmmError):  # any fault but an absent column is raised again below
        return read_table(path, required, known)
    try:
        return read_table(path, (), (*known, *(name for name in _COMMON_HEADERS if not _column(name, known))))
    except ScmmError as error:
        if "with columns such as" not in str(error):
            raise
        example = inline(dict.fromkeys(("text", *source.tasks), ANY_COLUMN))
        raise ScmmError(
            f"{error} If it has headers of its own, name them in corpus.columns. If it has none, give the columns' "
            f"numbers from 1. Write it {source.place}:\n  columns: {example}"
        ) from error


def _spelt_alike(tables: dict[Path, Table]) -> dict[Path, Table]:
    """Dialogue_ID in one table and Dialogue ID in the next are one column."""
    alike: dict[Path, Table] = {}
    for path, table in tables.items():
        earlier = [name for one in alike.values() for name in one.columns if name not in table.columns]
        columns = list(table.columns)
        for place, name in enumerate(table.columns):
            if (first := _column(name, earlier)) and first not in columns:
                columns[place] = first
                _store(table.rows, first, [row.cells.pop(name, "") for row in table.rows])
        alike[path] = Table(tuple(columns), table.rows)
    return alike


def _refuse_other_headers(tables: dict[Path, Table], needed: Collection[str]) -> None:
    for path, table in tables.items():
        if lacking := [name for name in needed if name not in (*table.columns, "split")]:
            raise ScmmError(
                f"{path} has no column {', '.join(lacking)}, which the corpus's other tables have. Give it the same "
                f"headers, or leave it out of corpus.files. Its header has: {', '.join(table.columns)}."
            )


def _with_splits_of_files(whole: Table, tables: dict[Path, Table], files: TableFiles, source: Source) -> Table:
    """A table's own split column must agree with its file, but Hugging Face calls the one table of a corpus train."""
    settings = source.settings
    if "split" in whole.columns and "split" not in settings.columns and len(set(files.values())) == 1:
        return whole
    have_namesakes, rows = len({path.name for path in tables}) < len(tables), []
    for path, table in tables.items():
        for row in table.rows:
            stated = "" if "split" in settings.columns else row["split"]
            if stated and split_named(stated, settings.split.names) != split_named(files[path], {}):
                raise row.refuse(
                    "split",
                    f"The table is that of {files[path]}. Say which holds in corpus.columns, {source.place}: "
                    "{split: split} for the column, or {split: null} for the table.",
                )
            row.cells["split"] = stated or files[path]
            rows.append(Row(f"{path.parent.name}/{row.origin}", row.cells) if have_namesakes else row)
    return Table(tuple(dict.fromkeys((*whole.columns, "split"))), rows)


def _filled(table: Table, mapping: Columns, source: Source) -> tuple[Cells, dict[str, list[str]]]:
    """The fields that can be filled, and what the others lack. A name is the table's column, or else another field."""
    waiting = {key: given for key, given in mapping.items() if given is not None}
    filled: Cells = {}

    def unknown(key: str) -> list[str]:
        return [name for name in _columns_of(waiting[key]) if _column(name, (*table.columns, *filled)) is None]

    while key := next((key for key in waiting if not unknown(key)), None):
        given = waiting.pop(key)
        names = [_column(name, table.columns) or _column(name, filled) or "" for name in _columns_of(given)]
        parts = [_cells(table, name) if name in table.columns else filled[name] for name in names]
        if not _is_column(given):
            parts = list(map(_without_points, parts))
        if isinstance(given, tuple):
            if key in (*_NEVER_JOINED, *source.tasks):
                raise ScmmError(f'corpus.columns.{key}: give one column, or a pattern such as "{{a}}/{{b}}".')
            if key == "dialogue":
                _refuse_gaps(names, parts, table.rows)
            cells = _joined(key, parts)
        elif not _is_column(given):
            cells = _from_pattern(key, given, parts, table.rows)
        elif key in ("start", "end", "duration") and names[0] in table.columns:
            cells = in_seconds(table.rows, names[0])
        else:
            cells = parts[0]
        filled |= _taken_apart(key, cells, table.rows) if PLACEHOLDER.search(key) else {key: cells}
    return filled, {field: unknown(key) for key in waiting for field in _fields_of(key)}


def _without_points(cells: list[str]) -> list[str]:
    """Once a column has a gap, pandas saves all its whole numbers as 1.0."""
    are_whole = all(re.fullmatch(r"(?:\d+\.0)?", cell) for cell in cells)
    return [cell.removesuffix(".0") for cell in cells] if are_whole else cells


def _refuse_gaps(names: list[str], parts: list[list[str]], rows: Sequence[Row]) -> None:
    """A sheet's merged cells leave them, and they would tear a dialogue apart."""
    for name, cells in zip(names, parts, strict=True):
        if "" in cells:
            pattern = "_".join(f"{{{one}}}" for one in names)
            raise rows[cells.index("")].refuse(
                name,
                f"It is a part of the dialogue, so fill it in on every row. If it may be empty, set "
                f'corpus.columns.dialogue to "{pattern}".',
            )


def _joined(field: str, parts: list[list[str]]) -> list[str]:
    by_row = list(zip(*parts, strict=True))
    if field == "text":
        return [" ".join(filter(None, cells)) for cells in by_row]
    names = {cells: "_".join(cells) if any(cells) else "" for cells in set(by_row)}
    if len(set(names.values())) < len(names):  # a_b with c, and a with b_c
        for cells in filter(any, names):
            names[cells] = "_".join(cell.replace("%", "%25").replace("_", "%5F") for cell in cells)
    return [names[cells] for cells in by_row]


def _from_pattern(field: str, pattern: str, parts: list[list[str]], rows: Sequence[Row]) -> list[str]:
    """Empty where all its cells are. The pattern's names are replaced first, so `format` sees nothing but {}."""
    by_row, fill = list(zip(*parts, strict=True)), PLACEHOLDER.sub("{}", pattern).format
    filled = [fill(*cells).strip() if any(cells) else "" for cells in by_row]
    if field in _NAMES and len(set(filled)) < len(set(by_row)):
        firsts: dict[str, tuple[tuple[str, ...], Row]] = {}
        for row, name, cells in zip(rows, filled, by_row, strict=True):
            if (first := firsts.setdefault(name, (cells, row)))[0] != cells:
                raise ScmmError(
                    f'corpus.columns.{field}: "{pattern}" gives "{name}" for both {first[1].origin} and {row.origin}, '
                    "whose cells differ. Put another mark between the columns, or give them as a list."
                )
    return filled


def _taken_apart(pattern: str, cells: list[str], rows: Sequence[Row]) -> Cells:
    """A part ends where the mark that follows it first occurs, and the last part takes the rest."""
    first, *marks, last = map(re.escape, PLACEHOLDER.split(pattern)[::2])
    shape = re.compile(first + "".join(f"(?>(.+?){mark})" for mark in marks) + f"(.+){last}", re.IGNORECASE | re.DOTALL)
    fields = _fields_of(pattern)
    parts: Cells = {field: [] for field in fields}
    for row, cell in zip(rows, cells, strict=True):
        if not (match := shape.fullmatch(cell)) and cell:
            raise ScmmError(f'{row.origin}: "{cell}" does not fit "{pattern}" of corpus.columns. Correct one of them.')
        for field, listed in parts.items():
            listed.append(match[fields.index(field) + 1].strip() if match else "")
    return parts


def _fields_of(key: str) -> list[str]:
    return list(map(normal_name, PLACEHOLDER.findall(key) or [key]))


def _columns_of(given: str | tuple[str, ...] | None) -> list[str]:
    return [name for part in as_list(given or ()) for name in _fields_of(part)]


def _is_column(given: object) -> bool:
    return isinstance(given, str) and not PLACEHOLDER.search(given)


def _column(name: object, columns: Iterable[str]) -> str | None:
    """As in every header, case and punctuation do not count."""
    wanted = normal_name(str(name))
    return next((one for one in columns if (header_key(one) or one) == (header_key(wanted) or wanted)), None)


def _cells(table: Table, column: str) -> list[str]:
    return [row.cells.get(column, "") for row in table.rows]


def _store(rows: Sequence[Row], field: str, cells: list[str]) -> None:
    for row, cell in zip(rows, cells, strict=True):
        if cell:
            row.cells[field] = cell
