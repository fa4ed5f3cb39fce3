"""The computational sequences of the CMU Multimodal SDK: HDF5, with frames and their intervals for each video."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.manifest import Manifest, Utterance


def read_sequences(path: Path, key: str | None = None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each video's name, features (frames × width) and intervals (frames × 2)."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:  # shared and read-only disks refuse locks
            if (key and key not in file) or (not key and len(file) > 1):
                raise ScmmError(f"{path}: set key to one of its sequences. {list_choices(key, file)}")
            for name, entry in file[key or next(iter(file), "")]["data"].items():
                features, intervals = entry["features"][()], entry["intervals"][()]
                if features.dtype.kind not in "biuf":
                    raise ScmmError(f"{path} holds words or other text, not vectors.")
                if len(features) and (features.ndim != 2 or intervals.shape != (len(features), 2)):
                    raise ValueError(f"{name} has features of {features.shape} and intervals of {intervals.shape}")
                yield name, features, intervals.reshape(-1, 2).astype(np.float64)
    except (OSError, KeyError, ValueError, AttributeError, RuntimeError) as error:
        raise ScmmError(f"{path} is cut off or is not a .csd file ({error}). Fetch it again.") from error


def frames_by_id(path: Path, key: str | None, modality: str, manifest: Manifest) -> Iterator[tuple[str, np.ndarray]]:
    """The frames that overlap each utterance."""
    spans = defaultdict(list)
    for row in manifest.utterances:
        recording, start, end = _span(row, modality)
        spans[recording].append((row.id, start, end))
    for name, features, intervals in read_sequences(path, key):
        if name not in spans:  # a file that the SDK has aligned has an entry for each utterance
            yield name, features
        for utterance, start, end in spans.get(name, ()):
            yield utterance, features[(intervals[:, 1] > start) & (intervals[:, 0] < end)]


def _span(row: Utterance, modality: str) -> tuple[str | None, float, float]:
    if row.extra.keys() >= {"recording", "start", "end"}:
        return row.extra["recording"], float(row.extra["start"]), float(row.extra["end"])
    if clip := row.clips.get(modality) or next(iter(row.clips.values()), None):
        return PurePosixPath(clip.file).stem, clip.span.start or 0, clip.span.end or np.inf
    return None, 0, 0
