"""`corpus.corrections`: a table that gives rows another clip or span, or masks their media. Nothing else changes."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from scmm.errors import ScmmError
from scmm.extractors.media.span import LONGEST_UTTERANCE, Span
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Corrections, Utterance
from scmm.pipeline.corpora.corpus import Corpus, unused_columns
from scmm.pipeline.corpora.durations import durations
from scmm.pipeline.corpora.media_checks import CORRECTION
from scmm.pipeline.corpora.table import files_in, find_media, split_in
from scmm.pipeline.formats.tables import SUFFIXES, Row, Table, read_table, require_columns
from scmm.pipeline.formats.text import composed
from scmm.pipeline.formats.time_columns import with_times
from scmm.pipeline.formats.values import is_blank, plain, time_in, whole_number_in
from scmm.pipeline.runtime.console import some
from scmm.pipeline.runtime.environment import find_file
from scmm.pipeline.storage.hashing import path_digest

COLUMNS = ("id", "media", "audio", "video", "start", "end", "mask")
REMARKS = ("text", "heard", "note")  # for whoever reads the table
MASKED = "it is masked"
FAIR_COLUMNS = ("split", "Dialogue ID", "Utterance ID", "Original Dialogue ID", "Original Utterance ID")
ALIASES = dict.fromkeys(("file", "clip", "path", "filename"), "media")
_MASKS = {
    **dict.fromkeys(("audio", "sound"), ("audio",)),
    **dict.fromkeys(("video", "picture"), ("video",)),
    **dict.fromkeys(("both", "all", "yes", "true", "1"), MEDIA),
    **dict.fromkeys(("no", "none", "false", "0", "and"), ()),
}
_TWIN = re.compile(r"^final_videos_test_?", re.IGNORECASE)


@dataclass
class _Correction:
    """A row's."""

    origin: str
    pieces: dict[str, list[Clip | None]] = field(default_factory=lambda: defaultdict(list))  # None: no such file
    masked: set[str] = field(default_factory=set)

    def add(self, modality: str, piece: Clip | None, line: Row) -> None:
        if piece and piece in self.pieces[modality]:
            raise ScmmError(f"{line.origin}: an earlier line has this very piece, which would play twice. Remove one.")
        self.pieces[modality].append(piece)


def apply_corrections(corpus: Corpus, given: Path, root: Path) -> Corrections:
    path = find_file(given, "corpus.corrections")
    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        raise ScmmError(f"params.yaml, corpus.corrections: {path} is not a table. Give one of {', '.join(SUFFIXES)}.")
    table = read_table(path, (), (*COLUMNS, *REMARKS, *FAIR_COLUMNS), ALIASES, may_be_empty=True)
    rows = {row.id: row for row in corpus.utterances}
    if set(FAIR_COLUMNS) <= set(table.columns):
        corrections = _of_meld_fair(with_times(table), rows, root, corpus.notes)
    else:
        seems_meld_fairs = "id" not in table.columns and not set(FAIR_COLUMNS[3:]).isdisjoint(table.columns)
        require_columns(path.name, FAIR_COLUMNS if seems_meld_fairs else ["id"], table.columns)
        corrections = _by_id(with_times(table), rows, root)
    timing = [name for name in table.columns if re.match("start|end", name)]
    unused = unused_columns(table.columns, (*COLUMNS, *REMARKS, *FAIR_COLUMNS, *timing))
    corpus.notes += [f"{path.name}: {note}" for note in unused]
    pieces = (piece for one in corrections.values() for listed in one.pieces.values() for piece in listed)
    files = {piece.file for piece in pieces if piece}
    found = durations(root / file for file in files)
    lengths, moved, masked = {file: found[root / file] for file in files}, 0, 0
    for name, correction in corrections.items():
        before = dict((row := rows[name]).clips)
        _correct(row, correction, lengths)
        if any(clip != before.get(modality) for modality, clip in row.clips.items()):
            corpus.stated_seconds.pop(row.origin, None)
            moved += 1
        else:
            masked += row.clips != before
    masks = {modality: [name for name, one in corrections.items() if modality in one.masked] for modality in MEDIA}
    return Corrections(path.name, path_digest(path), moved, masked, masks)


def _correct(row: Utterance, correction: _Correction, lengths: dict[str, float | None]) -> None:
    for modality in MEDIA:
        pieces = correction.pieces.get(modality, [])
        cause = (flaw := _flaw(pieces, lengths)) and f"{flaw}, so the row's {modality} is left as it is"
        if modality in correction.masked:
            cause = MASKED if row.clips.pop(modality, None) else None
        elif pieces and not cause:
            row.clips[modality] = _joined(list(filter(None, pieces)), lengths, correction.origin)
            row.problems = [problem for problem in row.problems if problem[0] != modality]
        if cause:
            row.problems.append((f"{modality} {CORRECTION}", f"{correction.origin}: {cause}"))


def _flaw(pieces: list[Clip | None], lengths: dict[str, float | None]) -> str | None:
    for piece in pieces:
        if not piece:
            return "a piece is of a clip that the corpus lacks"
        seconds = lengths[piece.file]
        if seconds is None and len(pieces) > 1 and piece.span.end is None:
            return f"a piece has no end, and the length of {piece.file} is unknown"
        if seconds is not None and (piece.span.start or 0) >= seconds:
            return f"{piece.file} ends at {seconds:.2f} s, before a piece of it starts"
    return None


def _joined(pieces: list[Clip], lengths: dict[str, float | None], origin: str) -> Clip:
    if len(pieces) == 1:
        return pieces[0]
    pieces = [replace(one, span=replace(one.span, end=one.span.end or lengths[one.file])) for one in pieces]
    if sum((one.span.end or 0) - (one.span.start or 0) for one in pieces) > LONGEST_UTTERANCE:
        raise ScmmError(f"{origin}: this row's pieces are longer than the limit of {LONGEST_UTTERANCE} s together.")
    return Clip.joined(pieces)


def _by_id(table: Table, rows: dict[str, Utterance], root: Path) -> dict[str, _Correction]:
    corrections: dict[str, _Correction] = {}
    for line in table.rows:
        if not (row := rows.get(composed(line["id"]))):
            raise line.refuse("id", f"The corpus has no such row. Its ids are as {some(rows, 2)}.")
        correction = corrections.setdefault(row.id, _Correction(line.origin))
        correction.masked |= _masked(line)
        start, end = _times(line)
        files = _named_files(line, root)
        if not files and (start, end) != (None, None):  # another span of its own files
            files = _own_files(line, row)
        elif not files and is_blank(line["mask"]):
            raise ScmmError(f"{line.origin}: it corrects nothing. Give media, a start and an end, or a mask.")
        for modality, file in files.items():
            own = row.clips[modality].span if modality in row.clips else Span()  # its channel and crop stay
            correction.add(modality, Clip(file, replace(own, start=start, end=end)), line)
    return corrections


def _own_files(line: Row, row: Utterance) -> dict[str, str]:
    if not row.clips:
        raise ScmmError(f"{line.origin}: {row.id} has no media for these times to be in. Name a file under media.")
    if len({clip.span.start or 0 for clip in row.clips.values()}) > 1:
        files = " and ".join(clip.file for clip in row.clips.values())
        raise ScmmError(f"{line.origin}: {files} have different clocks. Write one line with audio, and one with video.")
    return {modality: clip.file for modality, clip in row.clips.items()}


def _masked(line: Row) -> set[str]:
    words = [] if is_blank(line["mask"]) else re.split(r"[\s,;+&/|]+", plain(line["mask"]))
    if not _MASKS.keys() >= set(words):
        raise line.refuse("mask", "Write audio, video or both, or leave it empty.")
    return {modality for word in words for modality in _MASKS[word]}


def _named_files(line: Row, root: Path) -> dict[str, str]:
    files = {}
    for modality, column, file in files_in(line):
        if not (found := find_media(root, file)):
            raise line.refuse(column, f"There is no such file in {root}.")
        files[modality] = found
    return files


def _times(line: Row) -> tuple[float | None, float | None]:
    start, end = time_in(line, "start"), time_in(line, "end")
    if end is not None and end <= (start or 0):
        raise ScmmError(f"{line.origin}: it ends at {end:g} s, which is not after its start at {start or 0:g} s.")
    return start, end


def _of_meld_fair(table: Table, rows: dict[str, Utterance], root: Path, notes: list[str]) -> dict[str, _Correction]:
    """Carneiro et al. 2023. A line is a piece of the clip of one row, which is where another's words are."""
    corrections: dict[str, _Correction] = {}
    unknown: dict[str, None] = {}
    for line in table.rows:
        numbers = [whole_number_in(line, column) for column in FAIR_COLUMNS[1:]]
        name, source = (f"{split_in(line, table)}/dia{numbers[at]}_utt{numbers[at + 1]}" for at in (0, 2))
        start, end = _times(line)
        if start is None or end is None:
            raise ScmmError(f"{line.origin}: each piece needs a Start Time and an End Time.")
        if name not in rows:
            unknown[name] = None
            continue
        correction = corrections.setdefault(name, _Correction(line.origin))
        clips = rows[source].clips if source in rows else {}
        for modality in (modality for modality in MEDIA if modality in clips or modality in rows[name].clips):
            file = _as_published(clips[modality].file, root) if modality in clips else None
            correction.add(modality, Clip(file, Span(start, end)) if file else None, line)
    if unknown and not corrections:
        raise ScmmError(f"{table.rows[0].origin}: this is MELD-FAIR's table, and the corpus has none of its rows.")
    if unknown:
        _refuse_other_splits(corrections, unknown, rows)
        notes.append(f"The corrections name {len(unknown):,} rows that the corpus lacks: {some(unknown, 2)}.")
    return corrections


def _refuse_other_splits(
    corrections: dict[str, _Correction], unknown: dict[str, None], rows: dict[str, Utterance]
) -> None:
    """Dialogue numbers restart in each split, so after a re-split the same number is another dialogue."""
    for split in sorted({name.partition("/")[0] for name in unknown}):
        own = [name for name, row in rows.items() if row.split == split]
        if 0 < 2 * len(named := [name for name in own if name in corrections]) < len(own):
            raise ScmmError(
                f"{corrections[named[0]].origin}: this table's {split} split is not the corpus's. It has only "
                f"{len(named):,} of those {len(own):,} rows, and others that the corpus lacks, so {named[0]} may be "
                "another utterance there. Give its lines the corpus's splits, and remove those of other rows."
            )


def _as_published(file: str, root: Path) -> str:
    """MELD-FAIR's times are of the clip with the plain name, where the reader may have taken its twin."""
    path = PurePosixPath(file)
    return find_media(root, str(path.with_name(_TWIN.sub("", path.name)))) or file
