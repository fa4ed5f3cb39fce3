"""Any corpus that has a row for each utterance, in one table or one a split, with media beside it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Utterance
from scmm.pipeline.corpora import lookalikes
from scmm.pipeline.corpora.annotators import one_row_an_utterance
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, Corpus, Source
from scmm.pipeline.corpora.doubts import Doubt, settle, unknown_splits, with_named_splits
from scmm.pipeline.corpora.durations import durations
from scmm.pipeline.corpora.mapping import Mapped, read_mapped
from scmm.pipeline.corpora.table_files import find_tables, split_named
from scmm.pipeline.corpora.turn_order import Turn, turn_numbers
from scmm.pipeline.formats.tables import Row, Table
from scmm.pipeline.formats.text import composed
from scmm.pipeline.formats.time_columns import time_columns, with_times
from scmm.pipeline.formats.values import (
    channel_in,
    crop_in,
    is_blank,
    parse_time,
    refuse_doubtful_times,
    time_in,
    whole_number_in,
)
from scmm.pipeline.runtime.console import some

_COLUMNS = (
    *("split", "dialogue", "turn", "speaker", "text", "media"),
    *("id", "audio", "video", "start", "end", "channel", "crop"),
)
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_TIME_SLACK = 0.25  # seconds by which a file's length and a time may differ through rounding


def read(source: Source) -> Corpus:
    files, notes = find_tables(source, "utterances")
    mapped = read_mapped(files, _COLUMNS, source)
    notes += settle(mapped, [*unknown_splits(mapped), *lookalikes.like_a_split(mapped), *doubts_about(mapped)])
    table, left_out = with_named_splits(mapped.table, source.settings.split.names)
    refuse_doubtful_times(table.rows, ("start", "end"))
    table, merged = one_row_an_utterance(table, source.tasks, source.settings)
    mapped, as_written = replace(mapped, table=table), table.rows
    further = table.without((*_COLUMNS, *source.tasks))
    corpus = Corpus([], dict.fromkeys(source.tasks), [*notes, *left_out, *merged])
    corpus.has_other_time_columns = bool(time_columns(lookalikes.stand_ins(mapped)))
    dialogues = [(row["split"], _dialogue(row, table, number)) for number, row in enumerate(table.rows)]
    turns = turns_of(mapped, dialogues, corpus.notes)
    table, timing = with_file_times(mapped, corpus)
    for row, stated, (split, dialogue), turn in zip(table.rows, as_written, dialogues, turns, strict=True):
        utterance = Utterance(
            id=row["id"] or f"{dialogue}_{turn}",
            split=split,
            dialogue=dialogue,
            turn=turn,
            speaker=row["speaker"],
            text=row["text"],
            labels={task: row[task] for task in source.tasks},
            extra={name: row[name] for name in further.columns},
            origin=row.origin,
        )
        attach_media(utterance, row, source.root)
        corpus.utterances.append(utterance)
        corpus.stated_clips.append((utterance, clips_in(stated)))
    corpus.notes += further_columns([name for name in mapped.spare if name in further.columns and name not in timing])
    if "dialogue" not in table.columns:
        corpus.notes.append("There is no dialogue column, so each row is a dialogue of its own.")
    corpus.notes += [*_doubtful_rows(table, source.tasks), *_shared_whole_files(corpus.utterances)]
    return corpus


def doubts_about(mapped: Mapped) -> Iterator[Doubt]:
    """What the rows would lose in silence: their dialogue, their files, or their times in those files."""
    yield from lookalikes.like_a_dialogue(mapped)
    yield from lookalikes.like_an_order(mapped)
    yield from (of_files := list(lookalikes.like_files(mapped, mapped.source.root)))
    if mapped.spare:
        files = [(file, row["annotator"]) for row in mapped.table.rows if (file := _file_of(row))]
        if files or any(doubt.stops for doubt in of_files):
            yield from lookalikes.like_times(mapped, are_needed=_are_shared(files))
    yield from lookalikes.like_text_or_speakers(mapped)


def turns_of(mapped: Mapped, dialogues: Sequence[Hashable], notes: list[str]) -> list[int]:
    """Each row's number in its dialogue. Times order the turns even where they do not cut the media."""
    table = mapped.table
    if "turn" in table.columns:
        return [whole_number_in(row, "turn") for row in table.rows]
    so_far: dict[Hashable, Iterator[int]] = defaultdict(count)
    by_row = [next(so_far[dialogue]) for dialogue in dialogues]
    timed = lookalikes.stand_ins(mapped)
    names = ("start", "end") if "start" in (*timed.columns, *time_columns(timed)) else ("episode_start", "episode_end")
    if not any(by_row) or (names[0] != "start" and names[0] not in timed.columns):
        return by_row
    with suppress(ScmmError):  # if they are to cut the media, that is where they are refused
        timed = with_times(timed)
    turns = []
    for row, dialogue in zip(timed.rows, dialogues, strict=True):
        start, end = (parse_time(row[name]) for name in names)
        turns.append(Turn(dialogue, row["speaker"], _file_of(row), 0 if start is None and end else start, end))
    by_time = turn_numbers(turns)
    if by_time != by_row:
        notes.append("Some dialogues' rows are not in order of time. Their turns are numbered by time.")
    return by_time


def further_columns(names: list[str]) -> list[str]:
    """A note that names them, if there are any."""
    return [f"Unused columns, unless corpus.split or text.columns names them: {', '.join(names)}."] if names else []


def with_file_times(mapped: Mapped, corpus: Corpus) -> tuple[Table, list[str]]:
    """The table with times from columns such as start_time, if they are times in the files, and those columns.

    Beside a clip for each row, they are more often times in the episode that the clips were cut from.
    """
    table, source, candidates = mapped.table, mapped.source, lookalikes.stand_ins(mapped)
    columns = [name for names in time_columns(candidates).values() for name in names]
    files = {number: file for number, file in enumerate(map(_file_of, table.rows)) if file} if columns else {}
    if not files:
        return table, []
    names, are_shared = " and ".join(columns), _are_shared(list(files.values()))
    try:
        timed = Table((*table.columns, "start", "end"), with_times(candidates).rows)
    except ScmmError as error:
        if are_shared or {"start", "end"} & set(table.columns):
            raise
        corpus.notes.append(f"Each row's clip is used whole, since {names} cannot cut it. {error}")
        return table, []
    spans = {
        number: (time_in(timed.rows[number], "start") or 0, time_in(timed.rows[number], "end")) for number in files
    }
    paths = {file: source.root / found for file in set(files.values()) if (found := find_media(source.root, file))}
    lengths, inside, late = durations(paths.values()), 0, []
    for number, (start, end) in spans.items():
        if files[number] in paths and (seconds := lengths[paths[files[number]]]):
            if (end or start) > seconds + _TIME_SLACK:
                late.append(f"{table.rows[number].origin}: {names} reach past the end of {files[number]}")
            else:
                inside += start > 0 or (end or seconds) < seconds - _TIME_SLACK
    if {"start", "end"} & set(table.columns) or (inside >= len(late) if are_shared else inside and not late):
        corpus.notes.append(f"The media is cut by {names}.")
        return timed, columns
    if are_shared or inside > len(late):
        raise ScmmError(
            f"{late[0]}, as in {len(late):,} rows in all. Settle it in corpus.columns, {source.place}. To use whole "
            f"files, add {{start: null}}. To cut by them, give start and end their columns, or a pattern such as "
            f'"{{{columns[0]}}} ms" for milliseconds.'
        )
    corpus.notes.append(
        f"Each row's clip is used whole. To cut it by {names}, give them as start and end in corpus.columns."
    )
    corpus.stated_seconds = {table.rows[n].origin: end - start for n, (start, end) in spans.items() if end}
    return table, []


def _file_of(row: Row) -> str:
    return next((row[name].replace("\\", "/") for name in ("media", *MEDIA) if not is_blank(row[name])), "")


def _are_shared(files: Sequence[Hashable]) -> bool:
    return 2 * sum(uses == 1 for uses in Counter(files).values()) < len(files)


def _shared_whole_files(rows: list[Utterance]) -> Iterator[str]:
    whole = ({clip.file for clip in row.clips.values() if clip.span == Span()} for row in rows)
    uses = Counter(file for files in whole for file in sorted(files))
    if shared := [file for file in uses if uses[file] > 1]:
        yield f"Files that several rows use whole, for want of a start and an end: {some(shared)}."


def _doubtful_rows(table: Table, tasks: tuple[str, ...]) -> Iterator[str]:
    """Rows that are allowed, but are more often a footer or a slip."""
    content = ("text", "media", *MEDIA, *tasks)
    if bare := [row.origin for row in table.rows if not any(row[column] for column in content)]:
        yield f"Rows with no text, media or label, which still count as turns: {some(bare)}."
    if {"start", "end"} <= set(table.columns) and (
        halves := [row.origin for row in table.rows if is_blank(row["start"]) != is_blank(row["end"])]
    ):
        yield f"Rows with one time, which run from the file's start or to its end: {some(halves)}."


def split_in(row: Row, table: Table) -> str:
    if not (split := split_named(row["split"], {})) and "split" in table.columns:
        raise row.refuse("split", "The splits are train, dev and test.")
    return split or ""


def _dialogue(row: Row, table: Table, number: int) -> str:
    if "dialogue" not in table.columns:
        return row["id"] or f"row{number + 1}"
    if not row["dialogue"]:
        raise row.refuse("dialogue", "Fill it in on every row, or set dialogue to null in corpus.columns.")
    return row["dialogue"]


def clips_in(row: Row) -> dict[str, Clip]:
    """By modality, whether or not the files exist."""
    start, end = time_in(row, "start"), time_in(row, "end")
    spans = {
        "audio": Span(start, end, channel=channel_in(row, "channel")),
        "video": Span(start, end, crop=crop_in(row, "crop")),
    }
    clips = {}
    for modality, column, file in files_in(row):
        if _URL.match(file):
            raise row.refuse(column, "Media must be a local file: download it, and give its path.")
        clips[modality] = Clip(file, spans[modality])
    return clips


def files_in(row: Row) -> Iterator[tuple[str, str, str]]:
    """Each modality for which the row names a file, with the column and the file."""
    for modality in MEDIA:
        column = "media" if is_blank(row[modality]) else modality
        file = row[column].replace("\\", "/")  # as typed on Windows
        is_only_sound = column == "media" and file.lower().endswith(SOUND_SUFFIXES)
        if not is_blank(file) and not (modality == "video" and is_only_sound):
            yield modality, column, file


def attach_media(utterance: Utterance, row: Row, root: Path) -> None:
    for modality, clip in clips_in(row).items():
        start, end = clip.span.start or 0, clip.span.end
        if not (found := find_media(root, clip.file)):
            utterance.problems.append((modality, f"{clip.file} is missing"))
        elif end is not None and end <= start:
            cause = f"{row.origin}: it ends at {end:g} s, which is not after its start at {start:g} s"
            utterance.problems.append((modality, cause))
        else:
            utterance.clips[modality] = Clip(found, clip.span)


def find_media(root: Path, file: str) -> str | None:
    """Its path as the disk spells it, where accents may be decomposed in some parts and not in others."""
    is_file = os.path.isfile  # Path.is_file raises on a name that is too long
    if not file.isascii() and not is_file(root / file):
        parts = file.split("/")
        for depth, part in enumerate(parts):
            if not part.isascii():
                with suppress(OSError):
                    folder = root / "/".join([*parts[:depth], "."])
                    parts[depth] = _names_in(folder, folder.stat().st_mtime_ns).get(composed(part), part)
        file = "/".join(parts)
    return file if is_file(root / file) else None


@lru_cache(maxsize=1_024)
def _names_in(folder: Path, _modified: int) -> dict[str, str]:
    return {composed(file.name): file.name for file in folder.iterdir()}
