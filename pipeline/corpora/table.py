"""A user's own corpus: `utterances.csv`, with media beside it."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Utterance
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, Corpus, Source, find_table
from scmm.pipeline.formats.tables import SUFFIXES, Row, Table, read_table
from scmm.pipeline.formats.values import (
    channel_in,
    crop_in,
    is_blank,
    plain,
    refuse_doubtful_times,
    time_in,
    whole_number_in,
)
from scmm.pipeline.runtime.console import some

_COLUMNS = (
    *("split", "dialogue", "turn", "speaker", "text", "media"),
    *("id", "audio", "video", "start", "end", "channel", "crop"),
)
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def read(source: Source) -> Corpus:
    path = find_table(list(source.root.iterdir()), source.root, "utterances", SUFFIXES)
    if path is None:
        raise ScmmError(f"{source.root} has no utterances.csv, .tsv or .xlsx, which the format table needs.")
    table = read_table(path, source.tasks, _COLUMNS)
    refuse_doubtful_times(table.rows, ("start", "end"))
    further = [name for name in table.columns if name not in (*_COLUMNS, *source.tasks)]
    turns_so_far: Counter[tuple[str, str]] = Counter()
    utterances = []
    for number, row in enumerate(table.rows):
        split, dialogue = _split(row, table), _dialogue(row, table, number)
        turn = whole_number_in(row, "turn") if "turn" in table.columns else turns_so_far[split, dialogue]
        turns_so_far[split, dialogue] += 1
        utterance = Utterance(
            id=row["id"] or f"{dialogue}_{turn}",
            split=split,
            dialogue=dialogue,
            turn=turn,
            speaker=row["speaker"],
            text=row["text"],
            labels={task: row[task] for task in source.tasks},
            extra={name: row[name] for name in further},
            origin=row.origin,
        )
        attach_media(utterance, row, source.root)
        utterances.append(utterance)
    notes = [f"Further columns, kept as they are: {', '.join(further)}."] if further else []
    if "dialogue" not in table.columns:
        notes.append("There is no dialogue column, so each row is a dialogue of its own.")
    return Corpus(utterances, dict.fromkeys(source.tasks), [*notes, *_doubtful_rows(table, source.tasks)])


def _doubtful_rows(table: Table, tasks: tuple[str, ...]) -> Iterator[str]:
    """Rows that are allowed, but are more often a footer or a slip."""
    content = ("text", "media", *MEDIA, *tasks)
    if bare := [row.origin for row in table.rows if not any(row[column] for column in content)]:
        yield f"Rows with no text, media or label, which still count as turns: {some(bare)}."
    if {"start", "end"} <= set(table.columns) and (
        halves := [row.origin for row in table.rows if is_blank(row["start"]) != is_blank(row["end"])]
    ):
        yield f"Rows with one time, which run from the file's start or to its end: {some(halves)}."


def _split(row: Row, table: Table) -> str:
    if "split" not in table.columns:
        return ""
    if plain(row["split"]) not in _SPLIT_NAMES:
        raise row.refuse("split", "The splits are train, dev and test.")
    return _SPLIT_NAMES[plain(row["split"])]


def _dialogue(row: Row, table: Table, number: int) -> str:
    if "dialogue" not in table.columns:
        return row["id"] or f"row{number + 1}"
    if not row["dialogue"]:
        raise row.refuse("dialogue", "Fill it in on every row, or remove the column.")
    return row["dialogue"]


def attach_media(utterance: Utterance, row: Row, root: Path) -> None:
    start, end = time_in(row, "start"), time_in(row, "end")
    spans = {
        "audio": Span(start, end, channel=channel_in(row, "channel")),
        "video": Span(start, end, crop=crop_in(row, "crop")),
    }
    for modality in MEDIA:
        column = "media" if is_blank(row[modality]) else modality
        file = row[column].replace("\\", "/")  # as typed on Windows
        is_only_sound = column == "media" and file.lower().endswith(SOUND_SUFFIXES)
        if is_blank(file) or (modality == "video" and is_only_sound):
            continue
        if _URL.match(file):
            raise row.refuse(column, "Media must be a local file: download it, and give its path.")
        if not os.path.isfile(root / file):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            utterance.problems.append((modality, f"{file} is missing"))
        elif end is not None and end <= (start or 0):
            cause = f"{row.origin}: it ends at {end:g} s, which is not after its start at {start or 0:g} s"
            utterance.problems.append((modality, cause))
        else:
            utterance.clips[modality] = Clip(file, spans[modality])
