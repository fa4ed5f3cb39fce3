"""What a corpus reader is given, what it returns, and the helpers that all readers share."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.formats.tables import RECORD_SUFFIXES, SUFFIXES

SOUND_SUFFIXES = (".wav", ".flac", ".opus", ".ogg", ".m4a", ".mp3", ".aac", ".aiff")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi")


@dataclass(frozen=True)
class Source:
    root: Path
    tasks: tuple[str, ...]  # the tasks that the run needs; a reader may offer more
    settings: CorpusSection = field(default_factory=lambda: CorpusSection(format="table"))
    place: str = "under corpus in params.yaml"  # where this user writes those settings, for messages


@dataclass
class Corpus:
    """Rows as a reader found them: ids need be unique only within a split, and `split` may be empty."""

    utterances: list[Utterance]
    classes: dict[str, tuple[str, ...] | None]  # by task; None where the labels themselves must say
    notes: list[str] = field(default_factory=list)  # for `prepare` to print
    stated_seconds: dict[str, float] = field(default_factory=dict)  # of clips that are used whole, by the row's origin
    kinds: dict[str, str] = field(default_factory=dict)  # by task, where the corpus itself says that it is not `class`
    # Each row's clips by modality as its table has them, found or not. `file` is empty where it is found by name.
    stated_clips: list[tuple[Utterance, dict[str, Clip]]] = field(default_factory=list)
    has_other_time_columns: bool = False  # such as start_time: further columns, which may or may not cut the clips


def asked_for(further: Collection[str], usual: Collection[str], source: Source) -> list[str]:
    """A reader's further tasks enter a manifest only when named, so that the others' manifests stay as they are.

    Beside a task that the corpus lacks, all are offered, for the error to list.
    """
    is_mistaken = any(task not in (*usual, *further) for task in source.tasks)
    return [task for task in further if is_mistaken or task in (*source.tasks, *source.settings.targets)]


def unused_columns(columns: Collection[str], used: Collection[str]) -> list[str]:
    """A note that names them, if there are any."""
    unused = [name for name in columns if name not in used]
    return [f"Unused columns: {', '.join(unused)}."] if unused else []


def find_table(files: Collection[Path], root: Path, stem: str, suffixes: Collection[str] = SUFFIXES) -> Path | None:
    """The table of this name that lies nearest to the root."""
    found = [file for file in files if file.stem.casefold() == stem.casefold() and file.suffix.lower() in suffixes]
    found = [file for file in found if file.suffix.lower() not in RECORD_SUFFIXES] or found  # JSON may describe a CSV
    depth = min((len(file.parts) for file in found), default=0)
    nearest = [file for file in found if len(file.parts) == depth]
    if len(nearest) > 1 and len({file.read_bytes() for file in nearest}) > 1:
        names = " and ".join(str(file.relative_to(root)) for file in nearest)
        raise ScmmError(f"{root} has both {names}. Keep the one that is meant.")
    return nearest[0] if nearest else None
