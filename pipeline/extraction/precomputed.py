"""The extractor `precomputed`: vectors from a file, joined to the manifest by id."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Any
from unicodedata import normalize

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.artifacts.step_counts import averaged_down
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.pickle import find_pickle
from scmm.pipeline.corpora.pickled_vectors import from_pickle
from scmm.pipeline.corpora.tabled_vectors import from_tables
from scmm.pipeline.extraction.result import ROWS_PER_BLOCK, Part, splits_past_limit
from scmm.pipeline.formats.arrays import WithSteps, from_folder, from_npy, from_npz, squeezed
from scmm.pipeline.formats.csd import read_sequences
from scmm.pipeline.formats.feature_tables import SUFFIXES as TABLE_SUFFIXES
from scmm.pipeline.formats.fields import SUFFIXES
from scmm.pipeline.runtime.console import say, some
from scmm.pipeline.runtime.environment import cache_root, find_file, in_workspace
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.storage.walking import walk


@dataclass(frozen=True)
class Precomputed:
    modality: str
    file: Path
    key: str | None
    ids: Path | None
    pooling: str
    max_unusable: float
    tasks: tuple[str, ...]
    steps: int
    name = "precomputed"

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "extractor": "precomputed",
            "version": 4,  # raised when a file comes to be read or pooled differently
            "hash": path_digest(self.file),
            "ids": self.ids and path_digest(self.ids),
            "key": self.key,
            "pooling": self.pooling,
            **({"steps": self.steps} if self.steps else {}),
        }

    @contextmanager
    def featurize(self, manifest: Manifest, root: object) -> Iterator[Part]:
        """Its problems are the rows that were masked or mended."""
        # The system's folder for temporary files may be small, or in memory.
        with TemporaryFile(dir=cache_root() if self.steps and cache_root().is_dir() else None) as file:
            yield self._part(manifest, _Shelf(file))

    def _part(self, manifest: Manifest, shelf: "_Shelf") -> Part:
        vectors, causes, appended = self._join(manifest, shelf)
        rows = manifest.utterances
        lacking = {row.id for row in rows} - vectors.keys()
        for split, lost, count in splits_past_limit(rows, lacking, self.tasks, self.max_unusable):
            raise ScmmError(
                f"{self.file.name} has {self.modality} for only {count - len(lost):,} of the {count:,} rows in {split} "
                f"that need it, and lacks {some(lost, 3)}. "
                f"Check its ids, or raise {self.modality}.max_unusable ({self.max_unusable:g})."
            )
        found, total = Counter(row.split for row in rows if row.id in vectors), Counter(row.split for row in rows)
        absent = np.zeros_like(next(iter(vectors.values())))
        for name in manifest.corrections.masks.get(self.modality, ()) if manifest.corrections else ():
            vectors.pop(name, None)
            causes[name] = "corpus.corrections masks it"
        shares = ", ".join(f"{found[split]:,} of {count:,} in {split}" for split, count in total.items())
        say(f"{self.modality} from {self.file.name}: width {len(absent)}; {shares}.")
        problems = [
            Problem(row.id, self.modality, f"{self.file.name}: {causes.get(row.id, 'there is no vector for it')}")
            for row in rows
            if row.id in causes or row.id not in vectors
        ]
        blocks = [rows[first : first + ROWS_PER_BLOCK] for first in range(0, len(rows), ROWS_PER_BLOCK)]
        return Part(
            name=self.name,
            present=np.array([row.id in vectors for row in rows]),
            problems=problems,
            width=len(absent),
            appended=appended,
            blocks=lambda: (np.array([vectors.get(row.id, absent) for row in block]) for block in blocks),
            step_width=shelf.width,
            steps=lambda numbers: (shelf.get(rows[number].id) for number in numbers),
            step_counts=shelf.counts,
        )

    def _join(self, manifest: Manifest, shelf: "_Shelf") -> tuple[dict[str, np.ndarray], dict[str, str], int]:
        """The vectors and the problems by id, and `Features.appended`. The steps go on the shelf."""
        wanted = {normalize("NFC", row.id): row.id for row in manifest.utterances}  # macOS decomposes accents
        seen: dict[str, None] = {}
        vectors: dict[str, np.ndarray] = {}
        causes: dict[str, str] = {}
        appended, has_frames = 0, False
        for written, given in self._entries(manifest, causes):
            if (composed := normalize("NFC", written)) in seen:
                raise ScmmError(f'{self.ids or self.file} has the id "{composed}" twice. Remove one.')
            seen[composed] = None
            given, steps, appended = given if isinstance(given, WithSteps) else (given, None, 0)
            if not (name := wanted.get(composed)) or not (values := _numbers(given, f"{self.file}, {name}")).size:
                continue
            if flawed := np.count_nonzero(~np.isfinite(values)):
                remedy = "masked" if flawed == values.size else "set to 0" if len(values) == 1 else "left out"
                causes[name] = f"{flawed:,} of {values.size:,} values are not finite, and were {remedy}"
            if flawed < values.size:
                vectors[name] = _pooled(values, self.pooling)
                has_frames |= len(values) > 1
                if len(vectors) == 1:
                    first, width = name, values.shape[1]
                elif values.shape[1] != width:
                    raise ScmmError(
                        f"{self.file}: {first} gives a width of {width}, but {name} gives {values.shape[1]}, "
                        f"from the shape {np.shape(given)}. Each needs a vector, or frames × width."
                    )
                if self.steps:
                    origin = f"{self.file}, {name}"
                    shelf.put(name, _as_steps(values if steps is None else _numbers(steps, origin), self.steps), origin)
        if not seen:
            raise ScmmError(f"{self.file} holds no vectors.")
        if wanted.keys().isdisjoint(seen):
            raise ScmmError(
                f'No id in {self.ids or self.file} is in the corpus. It has ids such as "{next(iter(seen))}", and '
                f'the corpus such as "{manifest.utterances[0].id}".'
            )
        if not vectors:
            raise ScmmError(f"{self.file} has no usable {self.modality}. Set {self.modality}.extractor to none.")
        if not has_frames:  # single vectors stay as they are, without a deviation of 0 each
            vectors = {name: vector[:width] for name, vector in vectors.items()}
        return vectors, causes, appended

    def _entries(self, manifest: Manifest, causes: dict[str, str]) -> Iterator[tuple[str, Any]]:
        suffix = self.file.suffix.lower()
        if self.file.is_dir() and any(file.suffix.lower() == ".npy" for file in walk(self.file)):
            return from_folder(self.file)
        if self.file.is_dir() or suffix in TABLE_SUFFIXES:
            return from_tables(self.file, self.modality, manifest, causes)
        if self.ids:
            return from_npy(self.file, self.ids)
        if suffix == ".npz":
            return from_npz(self.file, self.key, self.modality, with_steps=bool(self.steps))
        if suffix == ".csd":
            return _frames_by_id(self.file, self.key, self.modality, manifest)
        return from_pickle(self.file, self.key or self.modality, self.modality, manifest)


class _Shelf:
    """Holds steps on disk, since a file has them in another order than the manifest."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.width = file, 0
        self.places: dict[str, tuple[int, int]] = {}
        self.counts: list[int] = []

    def put(self, name: str, steps: np.ndarray, origin: str) -> None:
        if self.width not in (0, steps.shape[1]):
            raise ScmmError(f"{origin}: its steps have a width of {steps.shape[1]}, and the others' {self.width}.")
        self.width = steps.shape[1]
        self.places[name] = self.file.tell(), self.file.write(HalfSteps.of(steps).to_bytes())
        self.counts.append(len(steps))

    def get(self, name: str) -> HalfSteps:
        start, size = self.places[name]
        self.file.seek(start)
        return HalfSteps.from_bytes(self.file.read(size))


def choose_precomputed(config: Config, modality: str) -> Precomputed:
    section, key = config.section(modality), f"{modality}.precomputed"
    options = section.precomputed
    if options.file:
        file = find_file(options.file, f"{key}.file")
    elif config.corpus.format == "pickle":
        file = find_pickle(in_workspace(config.corpus.root))
    else:
        raise ScmmError(f"params.yaml, {key}.file: name the file or folder that holds the vectors.")
    suffix, known = "" if file.is_dir() else file.suffix.lower(), (".npy", ".npz", ".csd", *TABLE_SUFFIXES, *SUFFIXES)
    if suffix not in known and not file.is_dir():
        raise ScmmError(f"params.yaml, {key}.file: {file} is not a folder, nor one of {', '.join(known)}.")
    if suffix == ".npy" and not options.ids:
        raise ScmmError(f"params.yaml, {key}.ids: name a text file with an id a line, for the rows of {file.name}.")
    ids = find_file(options.ids, f"{key}.ids") if suffix == ".npy" else None
    pooling, max_unusable = "mean" if section.pooling == "own" else section.pooling, getattr(section, "max_unusable", 1)
    return Precomputed(modality, file, options.key, ids, pooling, max_unusable, config.train.tasks, section.steps)


@np.errstate(over="ignore")
def _numbers(given: Any, origin: str) -> np.ndarray:
    """Frames × width. A vector is one frame."""
    try:
        values = squeezed(np.asarray(given, np.float32))
    except (TypeError, ValueError) as error:
        raise ScmmError(f"{origin}: this is not an array of numbers ({error}).") from error
    if values.ndim not in (1, 2):
        raise ScmmError(f"{origin}: the shape is {values.shape}. It must be a vector, or frames × width.")
    return np.atleast_2d(values)


def _pooled(values: np.ndarray, pooling: str) -> np.ndarray:
    """Over each column's finite values; 0 where it has none."""
    finite = np.isfinite(values)
    counts = finite.sum(0).clip(min=1)
    if pooling == "max":
        return np.where(finite.any(0), values.max(0, where=finite, initial=-np.inf), 0)
    mean = values.sum(0, np.float64, where=finite) / counts
    if pooling in ("mean", "attention"):
        return mean.astype(np.float32)
    spread = np.sqrt(np.square(values - mean).sum(0, where=finite) / counts)
    return np.concatenate([mean, spread]).astype(np.float32)


def _as_steps(frames: np.ndarray, most: int) -> np.ndarray:
    """A value that is not finite takes its column's mean in this utterance, which leaves that mean as it is."""
    if not (finite := np.isfinite(frames)).all():
        frames = np.where(finite, frames, _pooled(frames, "mean"))
    return averaged_down([frames], len(frames), most)


def _frames_by_id(path: Path, key: str | None, modality: str, manifest: Manifest) -> Iterator[tuple[str, np.ndarray]]:
    """The frames that overlap each utterance."""
    spans = defaultdict(list)
    for row in manifest.utterances:
        recording, start, end = _span(row, modality)
        spans[recording and normalize("NFC", recording)].append((row.id, start, end))
    for name, features, intervals in read_sequences(path, key):
        if (name := normalize("NFC", name)) not in spans:  # once aligned by the SDK, an entry is an utterance
            yield name, features
        for utterance, start, end in spans.get(name, ()):
            yield utterance, features[(intervals[:, 1] > start) & (intervals[:, 0] < end)]


def _span(row: Utterance, modality: str) -> tuple[str | None, float, float]:
    if row.extra.keys() >= {"recording", "start", "end"}:
        return row.extra["recording"], float(row.extra["start"]), float(row.extra["end"])
    if clip := row.clips.get(modality) or next(iter(row.clips.values()), None):
        if clip.then:
            raise ScmmError(f"corpus.corrections makes {row.id} of several pieces, and a .csd file is cut by one span.")
        return PurePosixPath(clip.file).stem, clip.span.start or 0, clip.span.end or np.inf
    return None, 0, 0
