"""The extractor `precomputed`: vectors from a file, joined to the manifest by id."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import write_features
from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.pickle import find_pickle
from scmm.pipeline.extraction.pickled import from_pickle
from scmm.pipeline.extraction.unusable import splits_past_limit
from scmm.pipeline.formats.arrays import from_folder, from_npy, from_npz
from scmm.pipeline.formats.csd import read_sequences
from scmm.pipeline.formats.fields import SUFFIXES
from scmm.pipeline.runtime.console import say, some
from scmm.pipeline.runtime.environment import find_file, in_workspace
from scmm.pipeline.storage.hashing import path_digest


@dataclass(frozen=True)
class Precomputed:
    modality: str
    file: Path
    key: str | None
    ids: Path | None
    pooling: str
    max_unusable: float
    tasks: tuple[str, ...]

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "extractor": "precomputed",
            "version": 2,  # raised when a file comes to be read or pooled differently
            "hash": path_digest(self.file),
            "ids": self.ids and path_digest(self.ids),
            "key": self.key,
            "pooling": self.pooling,
        }

    def write(self, manifest: Manifest, target: Path) -> tuple[int, list[Problem]]:
        """Writes the feature file, and returns its width and the rows that were masked or mended."""
        vectors, causes = self._join(manifest)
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
        present = np.array([row.id in vectors for row in rows])
        blocks = (vectors.get(row.id, absent) for row in rows)
        write_features(target, [row.id for row in rows], present, len(absent), [blocks])
        shares = ", ".join(f"{found[split]:,} of {count:,} in {split}" for split, count in total.items())
        say(f"{self.modality} from {self.file.name}: width {len(absent)}; {shares}.")
        return len(absent), [
            Problem(row.id, self.modality, f"{self.file.name}: {causes.get(row.id, 'there is no vector for it')}")
            for row in rows
            if row.id in causes or row.id not in vectors
        ]

    def _join(self, manifest: Manifest) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        wanted = {normalize("NFC", row.id): row.id for row in manifest.utterances}  # macOS decomposes accents
        seen: dict[str, None] = {}
        vectors: dict[str, np.ndarray] = {}
        causes = {}
        for written, given in self._entries(manifest):
            if (composed := normalize("NFC", written)) in seen:
                raise ScmmError(f'{self.ids or self.file} has the id "{composed}" twice. Remove one.')
            seen[composed] = None
            if not (name := wanted.get(composed)) or not (values := _numbers(given, f"{self.file}, {name}")).size:
                continue
            if flawed := np.count_nonzero(~np.isfinite(values)):
                remedy = "masked" if flawed == values.size else "set to 0" if values.ndim == 1 else "left out"
                causes[name] = f"{flawed:,} of {values.size:,} values are not finite, and were {remedy}"
            if flawed < values.size:
                vectors[name] = _pooled(values, self.pooling)
                first = next(iter(vectors))
                if len(vectors[name]) != len(vectors[first]):
                    raise ScmmError(
                        f"{self.file}: {first} gives a width of {len(vectors[first])}, but {name} gives "
                        f"{len(vectors[name])}. Each needs a vector, or frames × width."
                    )
        if not seen:
            raise ScmmError(f"{self.file} holds no vectors.")
        if wanted.keys().isdisjoint(seen):
            raise ScmmError(
                f'No id in {self.ids or self.file} is in the corpus. It has ids such as "{next(iter(seen))}", and '
                f'the corpus such as "{manifest.utterances[0].id}".'
            )
        if not vectors:
            raise ScmmError(f"{self.file} has no usable {self.modality}. Set {self.modality}.extractor to none.")
        return vectors, causes

    def _entries(self, manifest: Manifest) -> Iterator[tuple[str, Any]]:
        suffix = self.file.suffix.lower()
        if self.file.is_dir():
            return from_folder(self.file)
        if self.ids:
            return from_npy(self.file, self.ids)
        if suffix == ".npz":
            return from_npz(self.file, self.key, self.modality)
        if suffix == ".csd":
            return _frames_by_id(self.file, self.key, self.modality, manifest)
        return from_pickle(self.file, self.key or self.modality, self.modality, manifest)


def choose_precomputed(config: Config, modality: str) -> Precomputed:
    section, key = config.section(modality), f"{modality}.precomputed"
    options = section.precomputed
    if options.file:
        file = find_file(options.file, f"{key}.file")
    elif config.corpus.format == "pickle":
        file = find_pickle(in_workspace(config.corpus.root))
    else:
        raise ScmmError(f"params.yaml, {key}.file: name the file or folder that holds the vectors.")
    suffix, known = "" if file.is_dir() else file.suffix.lower(), (".npy", ".npz", ".csd", *SUFFIXES)
    if suffix not in known and not file.is_dir():
        raise ScmmError(f"params.yaml, {key}.file: {file} is not a folder, nor one of {', '.join(known)}.")
    if suffix == ".npy" and not options.ids:
        raise ScmmError(f"params.yaml, {key}.ids: name a text file with an id a line, for the rows of {file.name}.")
    ids = find_file(options.ids, f"{key}.ids") if suffix == ".npy" else None
    pooling, max_unusable = "mean" if modality == "text" else section.pooling, getattr(section, "max_unusable", 1)
    return Precomputed(modality, file, options.key, ids, pooling, max_unusable, config.train.tasks)


@np.errstate(over="ignore")
def _numbers(given: Any, origin: str) -> np.ndarray:
    try:
        values = np.asarray(given, np.float32)
    except (TypeError, ValueError) as error:
        raise ScmmError(f"{origin}: this is not an array of numbers ({error}).") from error
    if values.ndim == 3 and len(values) == 1:  # saved as a batch of one
        values = values[0]
    if values.ndim not in (1, 2):
        raise ScmmError(f"{origin}: the shape is {values.shape}. It must be a vector, or frames × width.")
    return values


def _pooled(values: np.ndarray, pooling: str) -> np.ndarray:
    """Over each column's finite values; 0 where it has none. A single vector stays as it is."""
    finite = np.isfinite(values)
    if values.ndim == 1:
        return np.where(finite, values, 0)
    counts = finite.sum(0).clip(min=1)
    if pooling == "max":
        return np.where(finite.any(0), values.max(0, where=finite, initial=-np.inf), 0)
    mean = values.sum(0, np.float64, where=finite) / counts
    if pooling == "mean":
        return mean.astype(np.float32)
    spread = np.sqrt(np.square(values - mean).sum(0, where=finite) / counts)
    return np.concatenate([mean, spread]).astype(np.float32)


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
        return PurePosixPath(clip.file).stem, clip.span.start or 0, clip.span.end or np.inf
    return None, 0, 0
