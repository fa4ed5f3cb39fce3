"""Long recordings, each with subtitles, and `labels.csv`. A cue is an utterance, and a recording a dialogue."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.corpora.assembly import LONGEST_DIALOGUE
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES, Corpus, Source, unused_columns
from scmm.pipeline.corpora.cue_labels import CueFinder, agreed, distinct, is_absent
from scmm.pipeline.corpora.doubts import Doubt, settle, unknown_splits, with_named_splits
from scmm.pipeline.corpora.lookalikes import like_a_split, like_times, stand_ins
from scmm.pipeline.corpora.mapping import ANY_COLUMN, Mapped, read_mapped
from scmm.pipeline.corpora.pauses import cut_at_pauses
from scmm.pipeline.corpora.recordings import Recording, Recordings
from scmm.pipeline.corpora.table import attach_media, clips_in, further_columns
from scmm.pipeline.corpora.table_files import find_tables
from scmm.pipeline.formats.subtitles import read_subtitles
from scmm.pipeline.formats.tables import Row, Table
from scmm.pipeline.formats.time_columns import time_columns, with_times
from scmm.pipeline.formats.values import channel_in, crop_in, header_key, is_blank, plain
from scmm.pipeline.runtime.console import progress, some

_COLUMNS = ("recording", "cue", "start", "end", "split", "speaker", "dialogue", "channel", "crop")
_RECORDING_HEADERS = ("recording", "file", "filename", "media", "video", "audio")
_CUE_HEADER = re.compile(r"(?:cue|subtitle|caption)(?:id|no|nr|num|number|idx|index)")
_FROM_THE_FILES = ("id", "turn", "text", "media", "audio", "video")

Findings = dict[str, list[str]]  # what is named under each of the headings below
_UNMATCHED = "Labels whose times match no cue, which are left out"
_RENAMED = "Cues whose speaker in the subtitles gives way to the table's"
_DIFFERING = "Further columns that are left empty where a cue's rows differ in them"
_CUT = f"Recordings cut into dialogues of up to {LONGEST_DIALOGUE:,} cues; corpus.split.by: recording keeps them whole"


def read(source: Source) -> Corpus:
    recordings = Recordings(source.root)
    table, further, notes = _read_labels(source)
    listed: dict[Recording, list[Row]] = defaultdict(list)
    for row in table.rows:
        listed[recordings.named_in(row)].append(row)
    corpus = Corpus([], dict.fromkeys(source.tasks))
    findings: Findings = defaultdict(list)
    with progress("reading subtitles", len(listed), "file") as bar:
        for recording in filter(listed.__contains__, recordings.all):
            own = Table(table.columns, listed[recording])
            corpus.stated_clips += _read_recording(recording, own, further, source, findings)
            bar.update()
    corpus.utterances = [utterance for utterance, _ in corpus.stated_clips]
    ways = Counter(map(_way_of, table.rows))
    if 2 * len(findings[_UNMATCHED]) > ways["by time"]:
        raise ScmmError(
            f"Most labels with times match no cue: {some(findings[_UNMATCHED], 3)}. Times count from the start of each "
            "recording. A bare number is seconds, so name the columns start_ms and end_ms for milliseconds."
        )
    findings["Recordings with no row, which are left out"] = [one.name for one in recordings.all if one not in listed]
    findings["Recordings with no subtitles, which are left out"] = recordings.without_subtitles()
    labelled = sum(not all(map(is_blank, row.labels.values())) for row in corpus.utterances)
    corpus.notes = [
        f"{labelled:,} of the {len(corpus.utterances):,} cues in {len(listed):,} recordings have a label, from rows "
        f"joined {', '.join(f'{way} ({count:,})' for way, count in ways.items())}.",
        *(f"{heading}: {some(dict.fromkeys(names))}." for heading, names in findings.items() if names),
        *notes,
    ]
    return corpus


def _read_labels(source: Source) -> tuple[Table, list[str], list[str]]:
    """The table with its columns under their usual names, its further columns, and notes."""
    files, notes = find_tables(source, "labels")
    mapped = read_mapped(files, (*_COLUMNS, *_RECORDING_HEADERS), source)
    naming = next((name for name in _RECORDING_HEADERS if name in mapped.table.columns), "recording")
    notes += settle(mapped, _doubts(mapped, naming))
    table, left_out = with_named_splits(mapped.table, source.settings.split.names)
    others, timed = table.without(source.tasks), stand_ins(replace(mapped, table=table))
    used = {*_COLUMNS, naming, *(name for names in time_columns(timed).values() for name in names)}
    rows = []
    for row in with_times(timed).rows:
        channel_in(row, "channel"), crop_in(row, "crop")  # a fault is named here, where its row is known
        cells = {name: "" for name in ("speaker", "dialogue") if is_absent(row[name])}
        rows.append(replace(row, cells=row.cells | cells | {"recording": row[naming]}))
    further = [name for name in others.columns if name not in (*used, *_FROM_THE_FILES)]
    notes += left_out + further_columns(further) + unused_columns(others.columns, {*used, *further})
    return Table(table.columns, rows), further, notes


def _doubts(mapped: Mapped, naming: str) -> Iterator[Doubt]:
    """A row with no cue and no times labels its whole recording, so neither may be overlooked."""
    if naming not in (*mapped.table.columns, *mapped.absent):
        yield Doubt("There is no column recording.", {"recording": ANY_COLUMN})
    yield from unknown_splits(mapped, may_be_blank=True)
    yield from like_a_split(mapped)
    if mapped.lacks("cue"):
        if cues := [name for name in mapped.spare if _CUE_HEADER.fullmatch(header_key(name))]:
            yield Doubt(f"{cues[0]} looks like the cue's number.", {"cue": cues[0]})
        else:
            yield from like_times(mapped, are_needed=len(set(mapped.cells(naming))) < len(mapped.table.rows))


def _way_of(row: Row) -> str:
    return "by cue" if not is_blank(row["cue"]) else "to a whole recording" if is_blank(row["start"]) else "by time"


def _read_recording(
    recording: Recording, table: Table, further: list[str], source: Source, findings: Findings
) -> list[tuple[Utterance, dict[str, Clip]]]:
    """Each cue, with its clips as they are stated."""
    file = recording.chosen_subtitles(table.rows)
    finder = CueFinder(read_subtitles(source.root / file), file.as_posix())
    joined: list[list[Row]] = [[] for _ in finder.cues]
    problems = defaultdict(list)
    for row in table.rows:
        for place in (places := finder.places(row)):
            joined[place].append(row)
        if not places:
            findings[_UNMATCHED].append(row.origin)
            cause = f"{row.origin}: its times match no cue of {finder.file}, so it is left out. This is the nearest"
            problems[finder.nearest(row)].append(("label", cause))
    # What every row of a recording says holds for its other cues too.
    shared = {
        name: table.rows[0][name]
        for name in (*further, "channel", "crop")
        if len({plain(row[name]) for row in table.rows}) == 1
    }
    seen: Counter[int] = Counter()
    video, sound = recording.file(VIDEO_SUFFIXES), recording.file(SOUND_SUFFIXES)
    media = {"media": video or sound or f"{recording.name}.mp4", "audio": sound}  # one that is absent is listed
    utterances, stated = [], []
    for turn, (cue, rows) in enumerate(zip(finder.cues, joined, strict=True)):
        seen[number := cue.numbers[0]] += 1
        where = f"cue {number} of {finder.file}"
        utterance = Utterance(
            id=f"{recording.name}_{number}" + f".{seen[number]}" * (seen[number] > 1),
            split=agreed(rows, "split", where),
            dialogue=agreed(rows, "dialogue", where),
            turn=turn,
            speaker=agreed(rows, "speaker", where) or cue.speaker,
            text=cue.text,
            labels={task: agreed(rows, task, where) for task in source.tasks},
            extra={"recording": recording.name, "cue": str(number)},
            origin=" and ".join(row.origin for row in rows[:3]) or f"{finder.file}, cue {number}",
            problems=problems[turn],
        )
        if cue.speaker and plain(cue.speaker) != plain(utterance.speaker):
            findings[_RENAMED].append(utterance.id)
        for name in further:
            values = [row[name] for row in distinct(rows, name)] or [shared.get(name, "")]
            utterance.extra[name] = values[0] if len(values) == 1 else ""
            findings[_DIFFERING] += [name] * (len(values) > 1)
        view = {name: agreed(rows, name, where) or shared.get(name, "") for name in ("channel", "crop")}
        span = {"start": f"{cue.start:.6f}", "end": f"{cue.end:.6f}"} | view
        attach_media(utterance, Row(utterance.origin, media | span), source.root)
        clips = clips_in(Row(utterance.origin, span | {"media": file.name}))
        stated.append({modality: Clip("", clip.span) for modality, clip in clips.items()})
        utterances.append(utterance)
    _place_context(utterances, table)
    _name_dialogues(utterances, recording.name, findings)
    return list(zip(utterances, stated, strict=True))


def _place_context(utterances: list[Utterance], table: Table) -> None:
    """A cue with no split or dialogue has that of the cue before it, or at the start, that of the first with one."""
    for name in ("split", "dialogue"):
        given = (*(getattr(one, name) for one in utterances), *(row[name] for row in table.rows))
        latest = next(filter(None, given), "")
        if name == "split" and name in table.columns and not latest:
            raise table.rows[0].refuse(name, "Give each recording train, dev or test, or remove the column.")
        for utterance in utterances:
            setattr(utterance, name, latest := getattr(utterance, name) or latest)


def _name_dialogues(utterances: list[Utterance], recording: str, findings: Findings) -> None:
    for scene, turns in groupby(sorted(utterances, key=lambda one: one.dialogue), lambda one: one.dialogue):
        parts = cut_at_pauses(list(turns), LONGEST_DIALOGUE)
        findings[_CUT] += [recording] * (len(parts) > 1)
        for number, part in enumerate(parts, 1):
            for utterance in part:
                utterance.dialogue = recording + f"/{scene}" * bool(scene) + f"/{number}" * (len(parts) > 1)
