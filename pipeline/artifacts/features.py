"""Feature files: safetensors with `features`, `present` and the ids, in manifest order."""

import json
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.storage.files import check_format, damaged, replacing, require

FORMAT = 1


@dataclass(frozen=True)
class Features:
    vectors: np.ndarray  # rows × width; zeros where absent
    present: np.ndarray
    steps: Steps | None = None
    appended: int = 0  # how many of a vector's last values come from `text.columns`, which have no steps


def write_features(
    path: Path, ids: Sequence[str], present: np.ndarray, width: int, folds: Sequence[Iterable[np.ndarray]]
) -> None:
    """Streams blocks of rows to disk, which safetensors' own writer cannot.

    `folds` has one series of blocks, or one for each fold where the extractor is fitted on the train split.
    """
    size = len(ids) * width * 4
    header: dict[str, object] = {"__metadata__": {"format": str(FORMAT), "ids": json.dumps(list(ids))}}
    for fold in range(len(folds)):
        span = [fold * size, (fold + 1) * size]
        header[_tensor_name(fold)] = {"dtype": "F32", "shape": [len(ids), width], "data_offsets": span}
    end = len(folds) * size
    header["present"] = {"dtype": "BOOL", "shape": [len(ids)], "data_offsets": [end, end + len(ids)]}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        for blocks in folds:
            for block in blocks:
                file.write(block.astype("<f4", copy=False).tobytes())
        file.write(present.astype(bool).tobytes())


def read_features(path: Path, ids: Sequence[str], fold: int = 0) -> Features:
    try:
        with safe_open(require(path), "numpy") as file:
            about = file.metadata() or {}
            check_format(path, about.get("format"), FORMAT)
            if json.loads(about["ids"]) != list(ids):
                raise ScmmError(f"{path} was made from another manifest. Run `dvc repro`.")
            name = _tensor_name(fold) if _tensor_name(fold) in file.keys() else _tensor_name(0)  # noqa: SIM118
            return Features(file.get_tensor(name), file.get_tensor("present"))
    except SafetensorError as error:
        raise damaged(path, error) from error


def _tensor_name(fold: int) -> str:
    return f"features.{fold}" if fold else "features"
