"""The rows of JSON, JSON Lines and Parquet files, whose values have types and may nest.

JSON goes through the standard parser. pandas and pyarrow give a column one type, which turns "007" into 7, or rounds a
long id in a column with gaps.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.pipeline.formats.label_studio import annotation_rows, is_export
from scmm.pipeline.formats.text import read_text
from scmm.pipeline.runtime.console import say, some

Record = dict[str, Any]
Knows = Callable[[str], str | None]  # the caller's name for a header, if it has one

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff\x1a]*")
_SPLIT = re.compile(r"train(ing)?|dev(elopment)?|val(id|idation)?|test(ing)?", re.IGNORECASE)
_EMBEDDED_MEDIA = re.compile(r"(.+)\.(?:bytes|array\..+)")  # beside `path`, as Hugging Face stores a file
_BATCH_ROWS = 4_096


def json_records(path: Path, knows: Knows) -> Iterator[tuple[str, Record]]:
    """Each row with its place. In JSON Lines, a row's number is its line's."""
    rows = list(_json_values(path))
    if len(rows) == 1:
        rows = list(enumerate(_rows_in(rows[0][1], knows, path.name) or [], 1))
    header = None
    if rows and isinstance(rows[0][1], list) and _known(rows[0][1], knows):
        header = rows.pop(0)[1]
    for number, row in rows:
        origin = f"{path.name}, row {number}"
        if header and isinstance(row, list):
            yield origin, _named(header, row, origin)
        elif not isinstance(row, dict):
            raise ScmmError(
                f"{origin}: {json.dumps(row)[:60]} names no columns. "
                'Write each row as an object, such as {"text": "Hi.", "emotion": "joy"}.'
            )
        elif is_export(row):
            yield from ((origin, one) for one in annotation_rows(row, origin))
        else:
            yield origin, row


def _json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value at the top, with its line. People save one value or many under either suffix."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            is_a_row = text.startswith('{"', start)  # a line that is cut short fails only in the next
            raise ScmmError(
                f"{path.name}, line {line if is_a_row else error.lineno}: this is not valid JSON ({error}). "
                "Mend it, or save the file again."
            ) from error
        except (ValueError, RecursionError) as error:
            raise ScmmError(f"{path.name}, from line {line}: {error}. Mend it, or save the file again.") from error
        yield line, value


def _object(pairs: Sequence[tuple[str, Any]]) -> Record:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f'"{Counter(key for key, _ in pairs).most_common(1)[0][0]}" is twice in one object')
    return found


def _known(names: Iterable[Any], knows: Knows) -> int:
    return len({knows(name) for name in names if isinstance(name, str)} - {None})


def _keys(rows: Iterable[Any]) -> dict[str, None]:
    return dict.fromkeys(key for row in rows if isinstance(row, dict) for key in row)


def _named(header: list[Any], row: Any, origin: str) -> Record:
    if not isinstance(row, list) or len(row) != len(header):
        raise ScmmError(f"{origin}: this is not a list of {len(header)} cells. Give each column a cell, even if null.")
    for name, count in Counter(map(str, header)).items():
        if count > 1:
            raise ScmmError(f"{origin}: the column {name} appears twice. Rename or remove one.")
    return dict(zip(map(str, header), row, strict=True))


def _rows_in(value: Any, knows: Knows, file: str) -> list[Any] | None:
    """Whichever way round they are stored: the side that names more known columns is the header."""
    match value:
        case list():
            return value
        case {"schema": {"fields": _}, "data": list(rows)}:  # pandas' orient "table"
            return _with_index(rows, knows, "index")
        case {"columns": list(header), "data": list(rows)} if not _keys(rows):  # its "split" and "tight"
            rows = [_named(header, row, f"{file}, row {number}") for number, row in enumerate(rows, 1)]
            index = value.get("index")
            return _keyed(index, rows, knows) if isinstance(index, list) and len(index) == len(rows) else rows
        case dict() if is_export(value):
            return [value]
        case dict():
            return _rows_in_object(value, knows, file)
    return None


def _rows_in_object(whole: Record, knows: Knows, file: str) -> list[Any] | None:
    parts, outer = list(whole.values()), _known(whole, knows)
    if all(isinstance(part, dict) for part in parts):
        inner = _known(keys := _keys(parts), knows)
        if inner > outer:
            return _keyed(list(whole), parts, knows)
        if outer > inner:
            rows = [{name: column.get(key) for name, column in whole.items()} for key in keys]
            return _keyed(list(keys), rows, knows)
        if outer:
            raise ScmmError(f"{file}: {some(whole)} could be its rows or its columns. Save it as a list of objects.")
    elif all(isinstance(part, list) for part in parts) and outer > max(_known(_keys(part), knows) for part in parts):
        if len({len(part) for part in parts}) > 1:
            lengths = some(f"{name} has {len(part):,}" for name, part in whole.items())
            raise ScmmError(f"{file}: the columns differ in length: {lengths}. Give each row a cell, even if null.")
        return [dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True)]
    return _wrapped_rows(whole, knows, file) or ([whole] if outer else None)


def _wrapped_rows(whole: Record, knows: Knows, file: str) -> list[Any]:
    """Those under one key, or under a key for each split."""
    inside = {key: _rows_in(part, knows, file) or [] for key, part in whole.items()}
    tables = {key: rows for key, rows in inside.items() if _known(_keys(rows), knows)}
    if len(tables) > 1:  # a description, such as {"id": "my corpus"}, is no table
        tables = {key: rows for key, rows in tables.items() if rows[0] is not whole[key]}
    if len(tables) > 1 and not all(map(_SPLIT.fullmatch, tables)):
        raise ScmmError(f"{file} has rows under {some(tables)}. Put them in one list, with a column that says which.")
    if tables and (others := [key for key, rows in inside.items() if key not in tables and _keys(rows)]):
        say(f"{file}: the rows under {some(tables)} are read, and not {some(others)}.")
    shared = {key: part for key, part in whole.items() if knows(key) not in (None, "id") and not inside[key]}
    return [
        shared | ({"split": key} if _SPLIT.fullmatch(key) else {}) | row if isinstance(row, dict) else row
        for key, rows in tables.items()
        for row in rows
    ]


def _keyed(keys: Sequence[Any], rows: list[Any], knows: Knows) -> list[Any]:
    """The keys become the column id, or key if there is an id. Row numbers say nothing, unless key is asked for."""
    if knows("key"):
        column = "key"
    elif all(isinstance(key, int) for key in keys) or set(map(str, keys)) == set(map(str, range(len(rows)))):
        return rows
    else:
        column = "key" if "id" in map(str.casefold, _keys(rows)) else "id"
    return [{column: key} | row for key, row in zip(keys, rows, strict=True)]


def _with_index(rows: list[Any], knows: Knows, name: str) -> list[Any]:
    """pandas saves an index that has no name as a column with this one."""
    if knows(name) or not all(isinstance(row, dict) and name in row for row in rows):
        return rows
    return _keyed([row.pop(name) for row in rows], rows, knows)


def parquet_records(path: Path, knows: Knows, limit: int) -> Iterator[tuple[str, Record]]:
    """Each row with its place. `limit` is in bytes, once unpacked."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            _named(schema.names, schema.names, path.name)  # of two namesakes, pyarrow would keep the last
            rows = _parquet_rows(file, path, limit)
            described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise ScmmError(f"{path.name} is damaged, or not Parquet ({error}). Download or save it again.") from error
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:  # evenly spaced numbers are only described
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == len(rows):  # the description outlives a filter
                rows = [{index["name"]: number} | row for number, row in zip(numbers, rows, strict=True)]
    features = described.get("info", {}).get("features")
    for number, row in enumerate(_with_index(rows, knows, "__index_level_0__"), 1):
        origin = f"{path.name}, row {number}"
        yield origin, _with_class_names(row, features, origin)


def _parquet_rows(file: Any, path: Path, limit: int) -> list[Record]:
    import pyarrow as pa

    leaves = [column.path for column in file.schema]
    media = {leaf: match[1] for leaf in leaves if (match := _EMBEDDED_MEDIA.fullmatch(leaf))}
    media = {leaf: column for leaf, column in media.items() if f"{column}.path" in leaves}
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(number) for group in groups for number in range(len(leaves))]
    for column in {media.get(chunk.path_in_schema) for chunk in chunks if _has_values(chunk)} - {None}:
        say(f"{path.name}: of {column}, only the path is read. Save the media that it holds as files of those names.")
    chunks = [chunk for chunk in chunks if chunk.path_in_schema not in media]
    too_large = ScmmError(f"{path} unpacks to more than the limit of {limit >> 20} MB.")
    stated = sum(chunk.total_uncompressed_size for chunk in chunks)
    if max(stated, sum(chunk.num_values for chunk in chunks)) > limit:
        raise too_large
    # A repeated value is stored once, so only reading shows the true size. No value is larger than `stated`.
    rows, size, batch_rows = [], 0, min(_BATCH_ROWS, limit // max(stated, 1))
    for batch in file.iter_batches(batch_rows, columns=[leaf for leaf in leaves if leaf not in media]):
        columns = [one.dictionary_decode() if pa.types.is_dictionary(one.type) else one for one in batch.columns]
        if (size := size + sum(one.nbytes for one in columns)) > limit:
            raise too_large
        # Widened directly, the float32 0.1 would read 0.10000000149.
        columns = [one.cast("string").cast("float64") if one.type == pa.float32() else one for one in columns]
        rows += pa.record_batch(columns, batch.schema.names).to_pylist()
    return rows


def _has_values(chunk: Any) -> bool:
    return bool(chunk.num_values > (chunk.statistics.null_count or 0 if chunk.statistics else 0))


def _with_class_names(value: Any, feature: Any, origin: str) -> Any:
    """Hugging Face stores a class as its number, and -1 for no label."""
    match feature, value:
        case {"_type": "ClassLabel", "names": list(names)}, int():
            if not -1 <= value < len(names):
                raise ScmmError(f"{origin}: there is no class {value} among {some(names)}. Mend the label.")
            return None if value == -1 else names[value]
        case ({"feature": inner} | [inner], list()):
            named = [_with_class_names(one, inner, origin) for one in value]
            return None if named == [None] else named
        case dict(), dict():
            return {key: _with_class_names(one, feature.get(key), origin) for key, one in value.items()}
    return value
