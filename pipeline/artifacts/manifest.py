"""The one table that every corpus becomes: a row an utterance."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.storage.files import damaged, read_json, replacing, require, write_csv, write_json
from scmm.pipeline.targets.kinds import kind_of
from scmm.pipeline.targets.sentiment import SCALES, SENTIMENT_SCORE, scale_of
from scmm.pipeline.targets.task import Task

SPLITS = ("train", "dev", "test")
MEDIA = ("audio", "video")
_PLAIN = ("id", "split", "dialogue", "turn", "speaker", "text")
_CLIP_TYPES = {
    "file": pa.string(),
    "hash": pa.string(),
    "start": pa.float64(),
    "end": pa.float64(),
    "channel": pa.int64(),
    "crop": pa.list_(pa.float64()),
}


@dataclass(frozen=True, slots=True)
class Clip:
    file: str  # relative to the corpus, so that moving the corpus changes nothing
    span: Span = field(default_factory=Span)
    hash: str = ""
    decoded: Sequence[np.ndarray] | None = None  # from a live source, in place of the file: a waveform, or frames
    rate: int | None = None  # of that waveform
    then: tuple["Clip", ...] = ()  # further pieces, played after this one. All pieces then have an end.

    @property
    def pieces(self) -> tuple["Clip", ...]:
        return (replace(self, then=()), *self.then) if self.then else (self,)

    @staticmethod
    def joined(pieces: Sequence["Clip"]) -> "Clip":
        return replace(pieces[0], then=tuple(pieces[1:]))


@dataclass(frozen=True)
class Corrections:
    """What `corpus.corrections` did."""

    file: str  # its name alone
    hash: str
    moved: int  # rows that have another clip or span
    masked: int  # other rows, which lost sound or picture
    masks: dict[str, list[str]]  # by modality, the ids that the table masks, with or without a clip

    @property
    def summary(self) -> str:
        parts = f"{self.moved:,} have another clip or span, and {self.masked:,} have media masked"
        return f"{self.moved + self.masked:,} rows were corrected by {self.file}: {parts}. No label was changed."


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    modality: str
    cause: str


@dataclass(slots=True)
class Utterance:
    id: str
    split: str
    dialogue: str
    turn: int
    speaker: str = ""
    text: str = ""
    clips: dict[str, Clip] = field(default_factory=dict)  # by modality
    labels: dict[str, str] = field(default_factory=dict)  # by task
    extra: dict[str, str] = field(default_factory=dict)  # further columns
    folds: tuple[str, ...] = ()  # under cross-validation, its split in each fold
    # Known only while the corpus is being read:
    origin: str = ""  # the file and row, for messages
    problems: list[tuple[str, str]] = field(default_factory=list)  # modality and cause


@dataclass
class Manifest:
    utterances: list[Utterance]
    classes: dict[str, tuple[str, ...]]  # by task
    columns: tuple[str, ...] = ()  # the further columns
    synthetic: bool = False
    kinds: dict[str, str] = field(default_factory=dict)  # by task, where it is not `class`
    corrections: Corrections | None = None
    drawn: tuple[str, ...] = ()  # the splits that `corpus.split` made, and the corpus itself lacks
    stated_media: str = ""  # a hash of the paths and spans in the corpus's tables; empty if it is unknown

    @property
    def fold_count(self) -> int:
        return len(self.utterances[0].folds) or 1

    def splits(self, fold: int) -> list[str]:
        return [row.folds[fold] if row.folds else row.split for row in self.utterances]

    def in_fold(self, fold: int) -> "Manifest":
        """With that fold's splits as its only ones."""
        splits = zip(self.utterances, self.splits(fold), strict=True)
        return replace(self, utterances=[replace(row, split=split, folds=()) for row, split in splits])

    def dialogues(self, fold: int, split: str) -> list[list[int]]:
        """The row numbers of each dialogue in turn order. No split sees another's rows, even as context."""
        grouped: dict[str, list[int]] = {}
        for number, row_split in enumerate(self.splits(fold)):
            if row_split == split:
                grouped.setdefault(self.utterances[number].dialogue, []).append(number)
        return list(grouped.values())

    def task(self, name: str) -> Task:
        """`kinds` may be a model's. Its scale counts only if these labels are on it too."""
        kinds = self.kinds
        if (scale := kinds.get(name)) in SCALES:
            is_new_input = all(row.split == "test" for row in self.utterances)
            if self.scale(name, "continuous" if is_new_input else kinds[name]) != scale:
                kinds = {name: "continuous"}
        return kind_of(name, kinds)(name, self.classes[name])

    def scale(self, task: str, stated: str) -> str:
        labels = {row.labels.get(task) for row in self.utterances}
        return scale_of(np.array([float(label) for label in labels if label]), stated)

    def labels(self, task: str) -> np.ndarray:
        """Each row's, in the form of the task's kind."""
        return self.task(task).encode(row.labels.get(task) for row in self.utterances)


def write_manifest(path: Path, manifest: Manifest) -> None:
    rows = manifest.utterances
    columns = {name: pa.array([getattr(row, name) for row in rows]) for name in _PLAIN}
    for modality in MEDIA:
        clips = [row.clips.get(modality) for row in rows]
        for name, kind in _CLIP_TYPES.items():
            columns[f"{modality}.{name}"] = pa.array([clip and _cell(clip, name) for clip in clips], kind)
        if any(clip and clip.then for clip in clips):
            further = [
                clip and [{name: _cell(one, name) for name in _CLIP_TYPES} for one in clip.then] for clip in clips
            ]
            columns[f"{modality}.then"] = pa.array(further, pa.list_(pa.struct(_CLIP_TYPES)))
    for task in manifest.classes:
        columns[f"label.{task}"] = pa.array([row.labels.get(task) for row in rows], pa.string())
    for fold in range(len(rows[0].folds)):
        columns[f"fold.{fold}"] = pa.array([row.folds[fold] for row in rows])
    for name in manifest.columns:
        columns[name] = pa.array([row.extra.get(name) for row in rows], pa.string())
    about = {
        "format": upgrades.FORMAT,
        "classes": manifest.classes,
        "columns": manifest.columns,
        "folds": len(rows[0].folds),
        "synthetic": manifest.synthetic,
        "kinds": manifest.kinds,
        "corrections": manifest.corrections and asdict(manifest.corrections),
        "drawn": manifest.drawn,
        "stated_media": manifest.stated_media,
    }
    with replacing(path) as draft:
        pq.write_table(pa.table(columns, metadata={"scmm": json.dumps(about)}), draft)


def read_manifest(path: Path) -> Manifest:
    try:
        # No threads: the extraction stages fork after reading.
        table = pq.ParquetFile(require(path)).read(use_threads=False)
        about = json.loads((table.schema.metadata or {})[b"scmm"])
    except (pa.ArrowInvalid, KeyError) as error:
        raise damaged(path, error) from error
    about = upgrades.manifest_record(path, about)

    def cells(names: Iterable[str]) -> Iterable[tuple[Any, ...]]:
        chosen = [table[name].to_pylist() for name in names]
        return zip(*chosen, strict=True) if chosen else [()] * table.num_rows

    def filled(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}

    tasks, columns = list(about["classes"]), tuple(about["columns"])
    utterances = [Utterance(*plain) for plain in cells(_PLAIN)]
    for row, labels, extra, folds in zip(
        utterances,
        cells(f"label.{task}" for task in tasks),
        cells(columns),
        cells(f"fold.{fold}" for fold in range(about["folds"])),
        strict=True,
    ):
        row.labels, row.extra, row.folds = filled(tasks, labels), filled(columns, extra), folds
    for modality in MEDIA:
        clips = cells(f"{modality}.{name}" for name in _CLIP_TYPES)
        further = cells([name] if (name := f"{modality}.then") in table.column_names else [])
        for row, first, then in zip(utterances, clips, further, strict=True):
            if first[0] is not None:
                row.clips[modality] = _clip(*first, then=tuple(_clip(*one.values()) for some in then for one in some))
    classes = {task: tuple(names) for task, names in about["classes"].items()}
    corrections = Corrections(**about["corrections"]) if about["corrections"] else None
    kinds, drawn, stated_media = about["kinds"], tuple(about["drawn"]), about["stated_media"]
    manifest = Manifest(utterances, classes, columns, about["synthetic"], kinds, corrections, drawn, stated_media)
    if kinds.get(SENTIMENT_SCORE) in ("continuous", *SCALES):
        kinds[SENTIMENT_SCORE] = manifest.scale(SENTIMENT_SCORE, kinds[SENTIMENT_SCORE])
    return manifest


def _cell(clip: Clip, name: str) -> Any:
    return getattr(clip if name in ("file", "hash") else clip.span, name)


def _clip(*cells: Any, then: tuple[Clip, ...] = ()) -> Clip:
    file, content, start, end, channel, crop = cells
    return Clip(file, Span(start, end, channel, crop and tuple(crop)), content, then=then)


def write_problems(path: Path, problems: Iterable[Problem]) -> None:
    write_json(path, [asdict(problem) for problem in problems])


def write_problem_table(path: Path, problems: Iterable[Problem]) -> None:
    write_csv(path, ("id", "modality", "cause"), map(astuple, problems))


def read_problems(path: Path) -> list[Problem]:
    return [Problem(**problem) for problem in read_json(path)]
