"""Finds the columns that look like one of our fields, by their header or their values, and would else be ignored."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise, permutations
from pathlib import Path, PurePosixPath

from scmm.errors import ScmmError
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES
from scmm.pipeline.corpora.doubts import Doubt, unknown_splits
from scmm.pipeline.corpora.mapping import ANY_COLUMN, FILE_FIELDS, Mapped
from scmm.pipeline.corpora.table_files import split_like, split_named
from scmm.pipeline.formats.tables import Table
from scmm.pipeline.formats.text import composed
from scmm.pipeline.formats.time_columns import time_columns, with_times
from scmm.pipeline.formats.values import header_key, is_blank, parse_number, parse_time
from scmm.pipeline.storage.walking import walk

_NUMBER = "(?:id|no|nr|num|number|idx|index|name|key)"
_SPLIT = re.compile(
    r".*(?:split|partition).*|(?:sub)?set|(?:is|in)?(?:train|test|dev|val|valid|holdout)(?:ing|ation|set)?"
)
_DIALOGUE = re.compile(rf"(?:dialog(?:ue)?|dial?|dlg|conv(?:ersation|o)?){_NUMBER}?")
_SCENE = re.compile(
    rf".*(?:dialog|conversation).*|(?:scene|meeting|call|chat|thread|interview|talk|dyad|interaction|discussion|exchange){_NUMBER}?"
)
_RECORDING = re.compile(rf"(?:session|episode|recording|video){_NUMBER}?")  # which need not be of a conversation
_TURN = re.compile(rf"(?:utterance|utt|turn|line|sentence|message){_NUMBER}|order|position")
_TIME = re.compile(
    r".*time.*|(?:start|begin|onset|offset|end|stop|finish).*|.*(?:start|begin|end|stop)|t[s012]?|xm(?:in|ax)|in|out"
)
_MOMENT = re.compile(r"(?:start|begin|onset).*|time(?:stamp|code)?s?|t[s0]?")
_RANGE = re.compile(
    r"([\[(]?)(?P<start>\d[\d:.]*(?:,\d{3})?)( ?(?:-->|[-–,;]|to) ?)(?P<end>\d[\d:.]*(?:,\d{3})?)([\])]?)"
)
_LENGTH = re.compile(r"(?:clip|seg|segment|audio|video)?len(?:gth)?(?:s|secs?|seconds|ms)?")
_MENTIONED = {
    "text": re.compile(r"(?:utterance|sentence|transcript(?:ion)?|message|comment|content)s?(?:text)?"),
    "speaker": re.compile(rf"(?:speaker|spkr?|actor|participant|character){_NUMBER}?"),
}
_MEDIA_SUFFIXES = (*SOUND_SUFFIXES, *VIDEO_SUFFIXES, ".flv", ".wmv", ".mpg", ".sph")
_MOST_SPLITS = 10
_SAMPLE = 200  # rows, spread over the table, that show what kind of value a column has

Groups = list[tuple[str, ...]]  # for each row, its split and its cells in some columns


def like_a_split(mapped: Mapped) -> Iterator[Doubt]:
    settings, has_none = mapped.source.settings, mapped.lacks("split")
    # Hugging Face calls the one table of a corpus train, whatever splits it holds.
    is_of_one_table = (
        not (has_none or settings.files or "split" in (*mapped.headers, *settings.columns))
        and len(set(mapped.cells("split"))) == 1
    )
    names = settings.split.names
    if not (has_none or is_of_one_table) or (settings.split.cross_validates and not names):
        return
    for column in mapped.spare:
        counts = Counter(cell for cell in mapped.cells(column) if not is_blank(cell))
        if not (2 if is_of_one_table else 1) <= len(counts) <= _MOST_SPLITS:
            continue
        splits = [split for value in counts if (split := split_named(value, names) or split_like(value))]
        if all(len(value) <= 2 for value in counts) and len(set(splits)) < max(2, len(counts)):  # tr may be Turkish
            splits = []
        by_values = 2 * len(splits) >= len(counts) and set(splits) != {"dev"}  # "valid" alone may be a quality check
        by_header = len(counts) > 1 and column != settings.split.by and _SPLIT.fullmatch(header_key(column))
        if by_values or by_header or {"train", "test"} <= set(splits):
            yield Doubt(f"{column} looks like the split.", {"split": column})
            yield from unknown_splits(mapped, column)
            return
    if names and has_none:
        yield Doubt("corpus.split.names is set, but no column is the split.", {"split": ANY_COLUMN})


def like_a_dialogue(mapped: Mapped) -> Iterator[Doubt]:
    """A header that can mean nothing else, such as Dialogue_ID, is read at once, and with it the turns' numbers."""
    if not mapped.lacks("dialogue"):
        return
    groups = {column: names for column in mapped.spare if _groups_rows(mapped, names := _groups(mapped, column))}
    if len(certain := [column for column in groups if _DIALOGUE.fullmatch(header_key(column))]) == 1:
        turn = _turn_column(mapped, groups[certain[0]])
        if turn or not mapped.lacks("turn") or _lie_together(groups[certain[0]]):
            mapped.read_as("dialogue", certain[0])
            if turn:
                mapped.read_as("turn", turn)
            return
    split = mapped.source.settings.split
    groups = {column: names for column, names in groups.items() if column not in (split.by, split.column)}
    scenes = [column for column in groups if _SCENE.fullmatch(header_key(column)) or column in certain]
    recordings = [column for column in groups if _RECORDING.fullmatch(header_key(column))]
    evident = scenes or [column for column in groups if _holds_conversations(mapped, groups[column])]
    if not (columns := evident or recordings):
        return
    if not _lie_together(_groups(mapped, *columns)):  # a scene's number may restart in each episode and season
        columns = [name for name in groups if name in (*columns, *recordings) or header_key(name) in ("season", "show")]
    settling = {"dialogue": columns if len(columns) > 1 else columns[0]}
    if turn := _turn_column(mapped, _groups(mapped, *columns)):
        settling["turn"] = turn
    is_drawn_by_row = split.by == "dialogue" and not split.column and (mapped.lacks("split") or bool(split.folds))
    sentence = f"{' or '.join(evident or recordings)} looks like the dialogue."
    yield Doubt(sentence, settling, stops=bool(evident) or is_drawn_by_row)


def like_an_order(mapped: Mapped) -> Iterator[Doubt]:
    """Numbers or times by which a dialogue's turns are in another order than their rows."""
    if not (mapped.spare and mapped.lacks("turn") and "dialogue" in mapped.table.columns):
        return
    dialogues = _groups(mapped, "dialogue")
    if (turn := _turn_column(mapped, dialogues)) and not _rise_within(dialogues, mapped.cells(turn)):
        yield Doubt(f"{turn} looks like the turn, and the rows are in another order.", {"turn": turn})
    elif not turn and not any(name in mapped.table.columns for name in FILE_FIELDS):
        for doubt in like_times(mapped, are_needed=False):
            if (start := doubt.columns.get("start")) and not _rise_within(dialogues, mapped.cells(str(start))):
                yield doubt


def _groups(mapped: Mapped, *columns: str) -> Groups:
    return list(zip(mapped.cells("split"), *map(mapped.cells, columns), strict=True))


def _groups_rows(mapped: Mapped, names: Groups) -> bool:
    """Rows that differ, and not the rows that several annotators gave one utterance."""
    filled = [name for name in names if name[1]]
    if 2 * len(filled) <= len(names) or len(set(filled)) == len(filled):
        return False
    content = [mapped.cells(name) for name in ("text", *FILE_FIELDS) if name in mapped.table.columns]
    times = map(mapped.cells, ("start", *time_columns(mapped.table).get("start", ())))
    return not content or len(set(zip(names, *content, *times, strict=True))) > len(set(names))


def _lie_together(names: list) -> bool:
    return sum(1 for _ in groupby(names)) == len(set(names))


def _holds_conversations(mapped: Mapped, names: Groups) -> bool:
    """Its rows lie together, and in most of its groups people take turns, or the turns count from the start."""
    if len({name[1:] for name in names}) < 3 or not _lie_together(names):
        return False
    if "turn" in mapped.table.columns or _turn_column(mapped, names):
        turns = mapped.cells(_turn_column(mapped, names) or "turn")
        if len(set(turns)) < len(turns) == len(set(zip(names, turns, strict=True))):
            return True
    column = _mentioned(mapped, "speaker") or "speaker"
    runs = groupby(zip(names, mapped.cells(column), strict=True), lambda pair: pair[0])
    speakers = [[speaker for _, speaker in run] for _, run in runs]
    return 2 * sum(not _lie_together(run) for run in speakers) > len(speakers)


def _turn_column(mapped: Mapped, dialogues: Groups) -> str | None:
    for column in mapped.spare if mapped.lacks("turn") else ():
        if _TURN.fullmatch(header_key(column)) and all(map(_is_whole, set(turns := mapped.cells(column)))):
            places = set(zip(dialogues, turns, mapped.cells("annotator"), strict=True))
            return column if len(places) == len(turns) else None
    return None


def _is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,15}(?:\.0)?", cell))


def _rise_within(dialogues: Groups, cells: list[str]) -> bool:
    by_dialogue = defaultdict(list)
    for dialogue, cell in zip(dialogues, cells, strict=True):
        if (number := parse_time(cell)) is not None:
            by_dialogue[dialogue].append(number)
    return all(first < second for listed in by_dialogue.values() for first, second in pairwise(dict.fromkeys(listed)))


def like_files(mapped: Mapped, root: Path) -> Iterator[Doubt]:
    """A column is tried against the files that are there, which also shows the folder and the suffix that it lacks."""
    if not mapped.lacks("media") or not (mapped.lacks("audio") or mapped.lacks("video")):
        return
    on_disk: dict[str, list[str]] = defaultdict(list)  # by name, with and without the suffix
    columns = [*mapped.spare, *(name for name in ("id", "dialogue") if name in mapped.table.columns)]
    for path in walk(root) if columns else ():
        for name in (path.name, path.stem) if path.suffix.lower() in _MEDIA_SUFFIXES else ():
            on_disk[composed(name)].append(composed(path.relative_to(root).as_posix()))
    found: dict[str, tuple[str, str, bool]] = {}
    for column in columns:
        cells = [cell.replace("\\", "/") for cell in _sample(mapped.table, column) if not is_blank(cell)]
        have_suffixes = 2 * sum(cell.lower().endswith(_MEDIA_SUFFIXES) for cell in cells) > len(cells)
        files = [(cell, file) for cell in set(cells) for file in on_disk.get(PurePosixPath(cell).name, ())]
        are_there = 2 * len({cell for cell, _ in files}) > len(set(cells))
        # Ids, ratings and counts may well equal the names of files.
        stops = have_suffixes or (column in mapped.spare and not all(map(_is_whole, cells)))
        stops = are_there and (stops or bool(re.search("file|path|clip|wav|audio|video|media", column)))
        for given, file in (
            _patterns(mapped.table, column, on_disk) if are_there else [(column, cells[0])] if have_suffixes else ()
        ):
            modality = "audio" if file.lower().endswith(SOUND_SUFFIXES) else "video"
            if mapped.lacks(modality) and (modality not in found or stops > found[modality][2]):
                found[modality] = column, given, stops
    for modality, (column, given, stops) in found.items():
        name = "media" if len(found) == 1 and mapped.lacks("audio", "video") else modality
        yield Doubt(f"{column} looks like the name of each row's {name} file.", {name: given}, stops=stops)


def _patterns(table: Table, column: str, on_disk: dict[str, list[str]]) -> list[tuple[str, str]]:
    """What leads from the column to the files, each with one of its files. That which fits most rows is first.

    A folder may be named after another cell. Then train/1.wav and test/1.wav are different rows' files.
    """
    files = defaultdict(list)
    for row in table.rows[:: len(table.rows) // _SAMPLE + 1]:
        cell = row[column].replace("\\", "/")
        for file in sorted(on_disk.get(PurePosixPath(cell).name, ())):
            before, name, after = file.rpartition(cell)
            if not (name and (before or after)):
                files[column].append(file)
                continue
            fields = {row[one]: f"{{{one}}}" for one in reversed(table.columns) if row[one]}
            by_cells = "/".join(fields.get(folder, folder) for folder in before.split("/"))
            for folders in dict.fromkeys((before, by_cells)):
                files[f"{folders}{{{column}}}{after}"].append(file)
    ranked = sorted(files, key=lambda given: (-len(files[given]), -len(set(files[given]))))
    return [(given, files[given][0]) for given in ranked]


def stand_ins(mapped: Mapped) -> Table:
    """The table with only the columns that may give its times: no task, and none for a time that is null."""
    table = mapped.table.without(mapped.source.tasks)
    found = time_columns(table) if mapped.ruled_out & {"start", "end"} else {}
    unwanted = (role for role in found if role.replace("duration", "end") in mapped.ruled_out)
    table = table.without([name for role in unwanted for name in found[role]])
    return table.without(mapped.spare) if {"start", "end"} <= mapped.ruled_out else table


def like_times(mapped: Mapped, are_needed: bool) -> Iterator[Doubt]:
    """Where rows share a file, times `are_needed`, and two columns side by side will do if one is the later."""
    candidates = stand_ins(mapped)
    known = time_columns(candidates)
    has = {role.replace("duration", "end") for role in known}
    if not (wanted := [name for name in ("start", "end") if mapped.lacks(name) and name not in has]):
        return
    taken = {name for names in known.values() for name in names}
    times, telling = {}, {"start", "end"}
    for column in (name for name in mapped.spare if name not in taken and not name.startswith("episode")):
        cells = _sample(mapped.table, column)
        seconds, filled = list(map(parse_time, cells)), [cell for cell in cells if not is_blank(cell)]
        if filled and sum(one is not None for one in seconds) > 0.9 * len(filled):
            if _TIME.fullmatch(header_key(column)) or any(parse_number(cell) is None for cell in filled):
                telling.add(column)
            if column in telling or (are_needed and _differ_within_files(mapped, cells)):
                times[column] = seconds
    pairs: list[tuple[str, ...]] = list(permutations([name for name in times if name in telling], 2))
    pairs += [pair for neighbours in pairwise(times) for pair in permutations(neighbours)]
    if len(wanted) == 1 and times:
        pairs = [("start", column) if wanted == ["end"] else (column, "end") for column in times]
        with suppress(ScmmError):  # if they are to cut the media, that is where they are refused
            candidates = with_times(candidates)
        times |= {name: list(map(parse_time, _sample(candidates, name))) for name in ("start", "end")}
    for pair in sorted(pairs, key=lambda pair: not telling.issuperset(pair)):
        if _is_earlier(times[pair[0]], times[pair[1]]):
            columns = {name: column for name, column in zip(("start", "end"), pair, strict=True) if name in wanted}
            verb = "look" if len(wanted) > 1 else "looks"
            yield Doubt(f"{' and '.join(columns.values())} {verb} like the {' and the '.join(wanted)}.", columns)
            return
    if are_needed and (doubt := _like_a_range(mapped) if len(wanted) > 1 else _like_a_length(mapped, wanted)):
        yield doubt
    elif (
        are_needed and len(wanted) > 1 and (moments := [name for name in times if _MOMENT.fullmatch(header_key(name))])
    ):
        yield Doubt(f"{moments[0]} looks like a time in the file.", {"start": moments[0], "end": ANY_COLUMN})


def _like_a_range(mapped: Mapped) -> Doubt | None:
    """Both times in one cell: 1.5-2.5, 0:01 --> 0:02 or [1.5, 2.5]."""
    for column in mapped.spare:
        cells = [cell for cell in _sample(mapped.table, column) if not is_blank(cell)]
        ranges = [match for cell in cells if (match := _RANGE.fullmatch(cell)) and parse_time(cell) is None]
        if len(ranges) > 0.9 * len(cells):
            starts, ends = ([parse_time(match[name]) for match in ranges] for name in ("start", "end"))
            is_telling = _TIME.fullmatch(header_key(column)) or re.search("[.:]", cells[0])  # 18-25 may be an age
            if is_telling and _is_earlier(starts, ends):
                before, _, mark, _, after = ranges[0].groups()
                return Doubt(
                    f"{column} looks like the start and the end.", {f"{before}{{start}}{mark}{{end}}{after}": column}
                )
    return None


def _like_a_length(mapped: Mapped, wanted: list[str]) -> Doubt | None:
    for column in mapped.spare if wanted == ["end"] else ():
        if _LENGTH.fullmatch(header_key(column)):
            return Doubt(f"{column} looks like the duration. If it is not, set end to null.", {"duration": column})
    return None


def _differ_within_files(mapped: Mapped, cells: list[str]) -> bool:
    files = (_sample(mapped.table, name) for name in ("media", "audio", "video", "recording", "file"))
    return len(set(zip(cells, *files, strict=True))) > 0.9 * len(cells)


def _is_earlier(starts: list[float | None], ends: list[float | None]) -> bool:
    earlier = [start < end for start, end in zip(starts, ends, strict=True) if start is not None and end is not None]
    return sum(earlier) > 0.9 * len(earlier)


def like_text_or_speakers(mapped: Mapped) -> Iterator[Doubt]:
    for name in _MENTIONED:
        if column := _mentioned(mapped, name):
            yield Doubt(f"{column} looks like the {name}.", {name: column}, stops=False)


def _mentioned(mapped: Mapped, field: str) -> str | None:
    columns = mapped.spare if mapped.lacks(field) else ()
    return next((column for column in columns if _MENTIONED[field].fullmatch(header_key(column))), None)


def _sample(table: Table, column: str) -> list[str]:
    return [row[column] for row in table.rows[:: len(table.rows) // _SAMPLE + 1]]
