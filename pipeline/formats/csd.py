"""The computational sequences of the CMU Multimodal SDK: HDF5, with frames and their intervals for each video."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError, list_choices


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
