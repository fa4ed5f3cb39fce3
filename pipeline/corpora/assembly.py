"""Turns what any reader found into a checked manifest."""

from collections import Counter
from dataclasses import astuple, replace
from importlib import import_module
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Clip, Manifest, Utterance
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.corpus import Corpus, Source
from scmm.pipeline.corpora.corrections import apply_corrections
from scmm.pipeline.corpora.labels import settle_labels
from scmm.pipeline.corpora.media_checks import note_leaks, note_wrong_lengths
from scmm.pipeline.corpora.splitting import assign_splits
from scmm.pipeline.formats.text import composed
from scmm.pipeline.storage.hashing import digest, file_digests

LONGEST_DIALOGUE = 4_000  # turns; attention grows with the square of it
LONGEST_TEXT = 100_000  # characters
SYNTHETIC_MARK = "SYNTHETIC.txt"
_RESERVED_COLUMNS = ("audio.", "video.", "label.", "fold.")


def assemble(
    settings: CorpusSection, root: Path, tasks: tuple[str, ...], corpus: Corpus | None = None
) -> tuple[Manifest, list[str]]:
    """The manifest, and notes for the user. The rows of a `corpus` that is read already become the manifest's."""
    corpus = corpus or read_corpus(settings, root, tasks)
    rows = corpus.utterances
    corrections = apply_corrections(corpus, settings.corrections, root) if settings.corrections else None
    if settings.split.cross_validates:
        for row in rows:
            row.split = ""
    classes = settle_labels(corpus, settings, tasks)
    given = {row.split for row in rows}
    notes = corpus.notes + assign_splits(rows, settings.split)
    drawn = tuple(sorted({row.split for row in rows} - given))
    notes += _part_shared_dialogues(rows)
    manifest = replace(manifest_of(rows, classes, root), kinds=corpus.kinds, corrections=corrections, drawn=drawn)
    manifest.stated_media = _stated_digest(corpus)
    note_wrong_lengths(rows, corpus.stated_seconds, root)
    note_leaks(manifest)
    return manifest, notes


def read_corpus(settings: CorpusSection, root: Path, tasks: tuple[str, ...]) -> Corpus:
    reader = import_module(f"scmm.pipeline.corpora.{settings.format}")
    corpus: Corpus = reader.read(Source(root, tasks, settings))
    for row in corpus.utterances:
        row.id, row.dialogue, row.speaker = composed(row.id), composed(row.dialogue), composed(row.speaker)
    _refuse_repeats(corpus.utterances)
    _make_names_unique(corpus.utterances)
    return corpus


def manifest_of(rows: list[Utterance], classes: dict[str, tuple[str, ...]], root: Path) -> Manifest:
    """Checks the limits, hashes the media, and puts the rows in order."""
    _check_limits(rows)
    _hash_media(rows, root)
    put_in_order(rows)
    for row in rows:
        row.extra = {name: value for name, value in row.extra.items() if value}
    return Manifest(rows, classes, further_columns(rows), (root / SYNTHETIC_MARK).exists())


def further_columns(rows: list[Utterance]) -> tuple[str, ...]:
    """Those that are not empty."""
    names = {name for row in rows for name, value in row.extra.items() if value}
    return tuple(sorted(name for name in names if not name.startswith(_RESERVED_COLUMNS)))


def put_in_order(rows: list[Utterance]) -> None:
    first_seen = {name: place for place, name in enumerate(dict.fromkeys(row.dialogue for row in rows))}
    rows.sort(key=lambda row: (first_seen[row.dialogue], row.turn))


def _refuse_repeats(rows: list[Utterance]) -> None:
    first_rows: dict[tuple[str, str], Utterance] = {}
    for row in rows:
        for what in (f'the id "{row.id}"', f'turn {row.turn} of dialogue "{row.dialogue}"'):
            first = first_rows.setdefault((row.split, what), row)
            if first is not row:
                raise ScmmError(f"{row.origin}: {what} is already in {first.origin}. Remove or rename one.")


def _make_names_unique(rows: list[Utterance]) -> None:
    """Ids and dialogues keep their own names unless one recurs in another split."""
    for kind in ("id", "dialogue"):
        pairs = {(row.split, getattr(row, kind)) for row in rows}
        if len({name for _, name in pairs}) < len(pairs):
            for row in rows:
                setattr(row, kind, f"{row.split}/{getattr(row, kind)}")


def _part_shared_dialogues(rows: list[Utterance]) -> list[str]:
    sides = Counter(dialogue for dialogue, _ in {(row.dialogue, row.folds or row.split) for row in rows})
    shared = {dialogue for dialogue, count in sides.items() if count > 1}
    for row in rows:
        if row.dialogue in shared and not row.folds:
            row.dialogue = f"{row.split}/{row.dialogue}"
    return [f"{len(shared):,} dialogues span splits. Each split sees only its own turns."] if shared else []


def _stated_digest(corpus: Corpus) -> str:
    """Of what the tables say of the media, even the times beside a whole clip, and a row that a correction moves."""
    clips = ((row.id, name, clip) for row, stated in corpus.stated_clips for name, clip in stated.items())
    return digest(sorted(repr((row, name, composed(clip.file), astuple(clip.span))) for row, name, clip in clips))


def _check_limits(rows: list[Utterance]) -> None:
    dialogue, turns = Counter(row.dialogue for row in rows).most_common(1)[0]
    if turns > LONGEST_DIALOGUE:
        raise ScmmError(f'Dialogue "{dialogue}" has {turns:,} turns. Cut it: the limit is {LONGEST_DIALOGUE:,}.')
    for row in rows:
        if len(row.text) > LONGEST_TEXT:
            raise ScmmError(f"{row.origin}: the text is past the limit of {LONGEST_TEXT:,} characters.")


def _hash_media(rows: list[Utterance], root: Path) -> None:
    files = {piece.file for row in rows for clip in row.clips.values() for piece in clip.pieces}
    paths = {file: root / file for file in files}
    digests = file_digests(paths.values())
    for row in rows:
        row.clips = {
            name: Clip.joined([replace(piece, hash=digests[paths[piece.file]]) for piece in clip.pieces])
            for name, clip in row.clips.items()
        }
