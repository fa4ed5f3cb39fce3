"""The table of corrections that the audit proposes: all that the one in use does, and the further repairs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.audit.judgement import Judgement
from scmm.pipeline.corpora.corrections import ALIASES, COLUMNS, FAIR_COLUMNS, REMARKS
from scmm.pipeline.formats.tables import read_table
from scmm.pipeline.formats.text import composed
from scmm.pipeline.formats.time_columns import time_columns, with_times
from scmm.pipeline.formats.values import is_blank, time_in
from scmm.pipeline.storage.files import write_csv, write_text
from scmm.pipeline.storage.hashing import path_digest

_BY_MODEL = "model-labelled"
Line = Mapping[str, object]
Lines = Mapping[str, Sequence[Line]]  # by a row's id


def lines_in_use(path: Path | None, rows: Sequence[Utterance]) -> Lines:
    """`rows` are already corrected by that table, so it has been checked."""
    if not path:
        return {}
    table = read_table(path, (), (*COLUMNS, *REMARKS, *FAIR_COLUMNS), ALIASES, may_be_empty=True)
    lines: dict[str, list[Line]] = defaultdict(list)
    if set(FAIR_COLUMNS) <= set(table.columns):  # its lines have no ids, so the clips that they gave are written out
        for row in rows:
            for line in _lines_of({name: clip for name, clip in row.clips.items() if clip.span.end}):
                lines[row.id].append({"id": row.id, **line, "text": row.text, "note": f"{_BY_MODEL}: MELD-FAIR"})
        return dict(lines)
    stand_ins = {column for columns in time_columns(table).values() for column in columns}
    for given in with_times(table).rows:
        times = {role: time_in(given, role) for role in ("start", "end")}
        cells = {column: cell for column, cell in given.cells.items() if column not in stand_ins}
        lines[composed(given["id"])].append(cells | {role: "" if at is None else at for role, at in times.items()})
    return dict(lines)


def placed_by_hand(in_use: Lines) -> set[str]:
    """The rows whose sound a person has chosen, which a model does not overrule."""

    def places_sound(line: Line) -> bool:
        return _has(line, "media", "audio") or (_has(line, "start", "end") and not _has(line, "video"))

    return {name for name, lines in in_use.items() if any(places_sound(one) and _is_by_hand(one) for one in lines)}


def proposed_lines(in_use: Lines, rows: Sequence[Utterance], judgements: Sequence[Judgement]) -> list[Line]:
    lines = dict(in_use)
    for row, judgement in zip(rows, judgements, strict=True):
        if judgement.repair:
            lines[row.id] = list(_repaired(row, judgement, in_use.get(row.id, ())))
    return [line for some in lines.values() for line in some]


def _repaired(row: Utterance, judgement: Judgement, earlier: Sequence[Line]) -> Iterator[Line]:
    """The repair takes the place of a model's earlier lines. A person's stay, and so does any mask."""
    clips = dict(judgement.repair)
    if any(not _is_by_hand(line) and _has(line, "media", "video") for line in earlier):
        clips = row.clips | clips
    if any(_is_by_hand(line) and _has(line, "video") for line in earlier):
        clips.pop("video", None)
    remarks = {"text": row.text, "heard": judgement.heard_in_repair, "note": _BY_MODEL}
    yield from ({"id": row.id, **line, **remarks} for line in _lines_of(clips))
    for line in earlier:
        if _is_by_hand(line):
            yield line
        elif _has(line, "mask"):
            yield {"id": row.id, "mask": line["mask"]}


def _lines_of(clips: Mapping[str, Clip]) -> Iterator[Line]:
    """A line a piece, under `media` where sound and picture are the same."""
    places = {
        modality: [(piece.file, piece.span.start, piece.span.end) for piece in clip.pieces]
        for modality, clip in clips.items()
    }
    if places and places.get("audio") == places.get("video"):
        places = {"media": places["audio"]}
    for column, pieces in places.items():
        yield from ({column: file, "start": start, "end": end} for file, start, end in pieces)


def _is_by_hand(line: Line) -> bool:
    return not str(line.get("note", "")).startswith(_BY_MODEL)


def _has(line: Line, *columns: str) -> bool:
    return any(not is_blank(str(line.get(column, ""))) for column in columns)


def write_corrections(folder: Path, lines: Sequence[Line], in_use: Path | None) -> Path:
    """A table that is in use, or that someone has edited, is never overwritten. Returns the one that was written."""
    record = folder / ".proposed"  # the hash of the table that the audit wrote last

    def is_free(path: Path) -> bool:
        if not path.exists():
            return not in_use or path.resolve() != in_use.resolve()
        is_used = in_use is not None and in_use.exists() and path.samefile(in_use)
        return not is_used and record.exists() and record.read_bytes() == f"{path.name} {path_digest(path)}".encode()

    names = (f"corrections-{number}.csv" if number > 1 else "corrections.csv" for number in count(1))
    path = next(folder / name for name in names if is_free(folder / name))
    header = tuple(dict.fromkeys([*COLUMNS, *REMARKS, *(column for line in lines for column in line)]))
    write_csv(path, header, ([line.get(name, "") for name in header] for line in lines))
    write_text(record, f"{path.name} {path_digest(path)}")
    return path
