"""The utterances of a recording or of a folder of clips: from subtitles, a table, or speech recognition."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from scmm.errors import ScmmError
from scmm.extractors.media.container import duration_of
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.config.loading import validated
from scmm.pipeline.corpora.assembly import put_in_order
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES, Corpus, Source
from scmm.pipeline.corpora.doubts import Doubt, settle
from scmm.pipeline.corpora.lookalikes import like_text_or_speakers, like_times, stand_ins
from scmm.pipeline.corpora.mapping import ANY_COLUMN, Mapped, read_mapped
from scmm.pipeline.corpora.table import attach_media, doubts_about, turns_of, with_file_times
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.subtitles import SUFFIXES as SUBTITLE_SUFFIXES
from scmm.pipeline.formats.subtitles import read_subtitles
from scmm.pipeline.formats.tables import SUFFIXES as TABLE_SUFFIXES
from scmm.pipeline.formats.tables import Row, is_table
from scmm.pipeline.formats.text import composed
from scmm.pipeline.formats.time_columns import time_columns, with_times
from scmm.pipeline.formats.values import header_key, is_blank, refuse_doubtful_times, time_in, whole_number_in
from scmm.pipeline.prediction.diarization import Diarizer
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.speech.transcriber import LONGEST_RECORDING, Transcriber
from scmm.pipeline.storage.walking import walk

_COLUMNS = ("text", "start", "end", "speaker", "media", "audio", "video", "id", "dialogue", "turn", "channel", "crop")
_ALIASES = {"utterance": "text", "file": "media", "dialogueid": "dialogue", "utteranceid": "turn"}  # MELD's, and ours
_BY_TIME = "Turn by time"  # no header has a capital. It is not `turn`, which would name a clip as MELD does
_PLACE = "under corpus in a YAML file for --params (in Python, as the argument columns)"
_SPEECHLESS_SECONDS = 5
_MELD_CLIP = re.compile(r"(.*dia\d+)_utt\d+", re.IGNORECASE)


def read_utterances(
    media: Path,
    transcript: Path | None,
    listener: Callable[[], Transcriber] | None,
    diarizer: Diarizer | None = None,
    columns: Mapping[str, object] | None = None,
) -> list[Utterance]:
    """Their files are relative to `media`, or to its folder. Without a `listener`, clips get no text."""
    for path in (path for path in (media, transcript) if path and not path.exists()):
        raise ScmmError(f"{path} does not exist.")
    settings = validated(CorpusSection, {"format": "table", "columns": columns or {}}, source="predict")
    if columns and not is_table(transcript or media):
        raise ScmmError(f"{transcript or media} is no table, so it has no columns to map. Leave the mapping out.")
    rows: Iterable[Row]
    if is_table(media):
        if transcript:
            raise ScmmError(f"{media} is a table, which needs no transcript. To label a recording, name that first.")
        root, rows = media.parent, _in_dialogues(_table(media, media.parent, settings), media)
    elif media.is_dir():
        root, rows = media, _clips_in_table(media, transcript, settings) if transcript else _clips(media, listener)
    elif transcript and transcript.suffix.lower() not in SUBTITLE_SUFFIXES:
        root, rows = media.parent, _timed_table(media, transcript, settings)
    else:
        assert listener
        cues = read_subtitles(transcript, without_answers=True) if transcript else _heard(media, listener, diarizer)
        root, rows = media.parent, [_row_of(cue, media, number) for number, cue in enumerate(cues, 1)]
    if transcript and not media.is_dir():
        _refuse_times_past_the_end(list(rows), media, transcript)
    utterances: dict[tuple[str, int], Utterance] = {}
    for number, row in enumerate(rows):
        turn = whole_number_in(row, "turn") if row["turn"] else int(row.cells.pop(_BY_TIME, number))
        extra = {name: value for name, value in row.cells.items() if name == "id" or name not in _COLUMNS}
        dialogue = f"{row['split'].casefold()}/{row['dialogue']}"  # numbers may restart in each split
        utterance = Utterance(row.origin, "test", dialogue, turn, row["speaker"], row["text"], extra=extra)
        utterance.origin = row.origin
        attach_media(utterance, row, root)
        if not utterance.clips:  # its answer still says where it was meant to be
            extra |= {name: row[name] for name in ("media", "start", "end")}
        if (first := utterances.setdefault((dialogue, turn), utterance)) is not utterance:
            raise ScmmError(f"{row.origin}: turn {turn} of this dialogue is already in {first.origin}. Remove one.")
    put_in_order(ordered := list(utterances.values()))
    if diarizer and (transcript or media.is_dir() or is_table(media)):
        diarizer.name_speakers(ordered, root)
    return ordered


def _refuse_times_past_the_end(rows: list[Row], media: Path, transcript: Path) -> None:
    if not (seconds := duration_of(media)):
        return
    if 2 * (late := sum((time_in(row, "start") or 0) >= seconds for row in rows)) >= len(rows):
        raise ScmmError(
            f"{late:,} of the {len(rows):,} utterances in {transcript.name} start after {media.name} ends, at "
            f"{seconds:.1f} s. Check that they are this recording's. A bare number is read as seconds, so write "
            "milliseconds as `1500 ms`."
        )


def _row_of(cue: Cue, media: Path, number: int) -> Row:
    cells = {"text": cue.text, "speaker": cue.speaker, "start": f"{cue.start:.6f}", "end": f"{cue.end:.6f}"}
    return Row(f"utterance {number}", cells | {"media": media.name})


def _heard(media: Path, listener: Callable[[], Transcriber], diarizer: Diarizer | None) -> list[Cue]:
    seconds = duration_of(media)
    if seconds and seconds > LONGEST_RECORDING:
        raise ScmmError(f"{media} is longer than the limit of {LONGEST_RECORDING // 3_600} hours. Cut it.")
    with progress("transcribing", round(seconds or 0), "s") as bar:
        (heard,) = listener().transcribe([media], lambda _, reached: bar.update(int(reached) - bar.n))
    if heard.segments:
        return diarizer.utterances(heard, media) if diarizer else heard.cues
    if not seconds:
        raise ScmmError(f"{media} cannot be read as sound or video.")
    say(
        f"No speech was found in {media.name}, so it is labelled in speakerless parts of about {_SPEECHLESS_SECONDS} s."
    )
    parts = math.ceil(seconds / _SPEECHLESS_SECONDS)
    return [Cue(round(part * seconds / parts, 3), round((part + 1) * seconds / parts, 3), "") for part in range(parts)]


def _table(path: Path, media: Path, settings: CorpusSection) -> list[Row]:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        where, kinds = (
            ("of a folder", TABLE_SUFFIXES) if media.is_dir() else ("here", SUBTITLE_SUFFIXES + TABLE_SUFFIXES)
        )
        raise ScmmError(f"{path} cannot be the transcript {where}: give one of {', '.join(kinds)}.")
    mapped = read_mapped({path: ""}, (*_COLUMNS, "split"), Source(media, (), settings, _PLACE))
    # A corpus's mapping also names its labels, which new rows need not have.
    mapped.absent = {name: columns for name, columns in mapped.absent.items() if name in _COLUMNS}
    for column in list(mapped.spare):
        if (name := _ALIASES.get(header_key(column))) and mapped.lacks(name):
            mapped.read_as(name, column)
    corpus = Corpus([], {}, settle(mapped, _doubts(mapped, media)))
    table = with_file_times(mapped, corpus)[0] if media.is_dir() else with_times(stand_ins(mapped))
    further = dict.fromkeys((name for name in table.columns if name not in _COLUMNS), "")  # there, even if empty
    rows = [replace(row, cells=further | row.cells) for row in table.rows]
    refuse_doubtful_times(rows, ("start", "end"))
    if not any(row["text"] for row in rows):
        say(f"{path.name} has no words under the header text or utterance, so its utterances have none.")
    for column in ("dialogue", "turn"):
        if (empty := [row for row in rows if is_blank(row[column])]) and len(empty) < len(rows):
            raise empty[0].refuse(column, "Fill it in on every row, or remove the column.")
    if media.is_dir() and rows[0]["dialogue"] and not rows[0]["turn"]:
        dialogues = [(row["split"].casefold(), row["dialogue"]) for row in rows]
        turns = turns_of(replace(mapped, table=mapped.table.without(["turn"])), dialogues, corpus.notes)
        rows = [replace(row, cells=row.cells | {_BY_TIME: str(turn)}) for row, turn in zip(rows, turns, strict=True)]
    for note in corpus.notes:
        say(note)
    return rows


def _doubts(mapped: Mapped, media: Path) -> Iterator[Doubt]:
    if media.is_dir():
        yield from (doubt for doubt in doubts_about(mapped) if doubt.stops or mapped.lacks("id", "turn"))
        return
    yield from like_text_or_speakers(mapped)
    if of_times := list(like_times(mapped, are_needed=True)):
        yield from of_times
        return
    timed = {*mapped.table.columns, *mapped.absent, *time_columns(stand_ins(mapped))}
    if absent := [name for name in ("start", "end") if timed.isdisjoint({name, name.replace("end", "duration")})]:
        yield Doubt(f"There is no column {', '.join(absent)}.", dict.fromkeys(absent, ANY_COLUMN))


def _timed_table(media: Path, transcript: Path, settings: CorpusSection) -> list[Row]:
    rows = _table(transcript, media, settings)
    names = [PureWindowsPath(row["media"] or row["video"] or row["audio"]) for row in rows]
    if len(recordings := {name for name in names if name.name}) > 1:  # a whole corpus's table
        ours = _names_for(media, recordings, transcript)
        rows = [row for row, name in zip(rows, names, strict=True) if name in ours]
        say(f"{len(rows):,} of the {len(names):,} rows of {transcript.name} are of {media.name}.")
    for row in rows:
        for column in (column for column in ("start", "end") if is_blank(row[column])):
            raise row.refuse(column, "Each utterance of a recording needs both its times.")
    rows.sort(key=lambda row: time_in(row, "start") or 0)
    return [replace(row, cells=row.cells | {"media": media.name, "audio": "", "video": ""}) for row in rows]


def _names_for(media: Path, names: set[PureWindowsPath], transcript: Path) -> set[PureWindowsPath]:
    """Those with the recording's name, under any extension. Their folders decide between namesakes."""
    if not (namesakes := {name for name in names if composed(name.stem) == composed(media.stem)}):
        raise ScmmError(f"{transcript} is of several recordings, and no row names {media.name}.")
    if len(folders := {name.parent for name in namesakes}) > 1:
        folders = {one for one in folders if (transcript.parent / one.as_posix()).resolve() == media.parent.resolve()}
    if not folders:
        raise ScmmError(
            f"{transcript} names {media.stem} in several folders, and {media} is in none of them. "
            "Keep only this recording's rows."
        )
    return {name for name in namesakes if name.parent in folders}


def _files(folder: Path) -> dict[str, dict[str, str]]:
    """Each clip's media columns, by its path without the suffix, with numbers in their own order."""
    clips: dict[str, dict[str, str]] = {}
    for file in (file.relative_to(folder) for file in walk(folder)):
        if file.suffix.lower() in SOUND_SUFFIXES + VIDEO_SUFFIXES:
            column = "audio" if file.suffix.lower() in SOUND_SUFFIXES else "media"
            clips.setdefault(composed(file.with_suffix("").as_posix()), {}).setdefault(column, file.as_posix())
    if not clips:
        raise ScmmError(f"{folder} has no clips: {', '.join(VIDEO_SUFFIXES + SOUND_SUFFIXES)}.")
    return dict(sorted(clips.items(), key=lambda pair: re.sub(r"\d+", lambda digits: digits[0].zfill(12), pair[0])))


def _clips(folder: Path, listener: Callable[[], Transcriber] | None) -> Iterator[Row]:
    """A folder is a dialogue, unless its clips are named as MELD's are."""
    clips = _files(folder)
    paths, heard = [folder / files.get("audio", files.get("media", "")) for files in clips.values()], None
    if listener:
        with progress("transcribing", len(clips), "clip") as bar:
            heard = listener().transcribe(paths, lambda number, _: bar.update(number + 1 - bar.n))
    for number, (name, files) in enumerate(clips.items()):
        dialogue = meld[1] if (meld := _MELD_CLIP.fullmatch(name)) else name.rpartition("/")[0]
        text = " ".join(cue.text for cue in heard[number].cues) if heard else ""
        yield Row(name, files | {"dialogue": dialogue, "text": text})


def _in_dialogues(rows: list[Row], table: Path) -> list[Row]:
    if rows[0]["dialogue"]:
        return rows
    say(f"{table.name} names no dialogues, so each row is a dialogue of its own.")
    return [replace(row, cells=row.cells | {"dialogue": row.origin, "turn": ""}) for row in rows]


def _clips_in_table(folder: Path, transcript: Path, settings: CorpusSection) -> Iterator[Row]:
    clips = _files(folder)
    for row in _in_dialogues(_table(transcript, folder, settings), transcript):
        if row["media"] or row["audio"] or row["video"]:
            yield row
        elif row["id"] or (row["dialogue"] and row["turn"]):
            name = row["id"] or f"dia{row['dialogue']}_utt{whole_number_in(row, 'turn')}"
            yield replace(row, cells=row.cells | {"id": name} | clips.get(name, {"media": f"{name}.mp4"}))
        else:
            raise row.refuse(
                "media", f"Name each row's clip in {folder}, or give media its column in corpus.columns, {_PLACE}."
            )
