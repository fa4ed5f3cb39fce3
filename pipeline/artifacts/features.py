"""Feature files: safetensors with `features`, `present` and the ids, in manifest order.

With steps they also have `steps`, `lengths` and `exponents`. A later fold's tensors end in its number: `features.1`.
With layers to mix, the metadata has their `layout`.
"""

import json
import math
import shutil
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np
from safetensors import SafetensorError, safe_open

from scmm.errors import ScmmError
from scmm.models.layout import Layout
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.raw import RawInput
from scmm.pipeline.artifacts.steps import HalfSteps, Steps, StoredSteps
from scmm.pipeline.storage.files import damaged, replacing, require

_BYTES = {"F32": 4, "F16": 2, "I16": 2, "I8": 1, "BOOL": 1}


@dataclass(frozen=True)
class Features:
    vectors: np.ndarray  # rows × width; zeros where absent
    present: np.ndarray
    steps: Steps | None = None
    appended: int = 0  # how many of a vector's last values come from `text.columns`, which have no steps
    layout: Layout | None = None  # in a file whose vectors have layers to mix
    raw: RawInput | None = None  # for a model that reads it. Without an extractor, the vectors have the width 0


def with_raw(features: Mapping[str, Features], raw: Mapping[str, RawInput]) -> dict[str, Features]:
    return {name: replace(one, raw=raw.get(name)) for name, one in features.items()}


@dataclass(frozen=True)
class StepSeries:
    """Steps on their way to a file."""

    width: int
    folds: Sequence[Iterable[HalfSteps | None]]  # each row's
    appended: int = 0  # as in Features


def write_features(
    path: Path,
    ids: Sequence[str],
    present: np.ndarray,
    width: int,
    folds: Sequence[Iterable[np.ndarray]],
    steps: StepSeries | None = None,
    layout: Layout | None = None,
) -> None:
    """Streams blocks of rows to disk, which safetensors' own writer cannot.

    `folds` has one series of blocks, or one for each fold where the extractor is fitted on the train split.
    """
    rows, numbers = len(ids), range(len(folds))
    about = {
        "format": str(upgrades.FORMAT),
        "ids": json.dumps(list(ids)),
        "appended": str(steps.appended if steps else 0),
        "layout": json.dumps(layout and layout.to_json()),
    }

    def header(totals: Sequence[int]) -> bytes:
        tensors = [(_name("features", fold), "F32", [rows, width]) for fold in numbers]
        if steps:
            tensors += [(_name("steps", fold), "F16", [totals[fold], steps.width]) for fold in numbers]
            tensors += [(_name("lengths", fold), "I16", [rows]) for fold in numbers]
            tensors += [(_name("exponents", fold), "I8", [rows, steps.width]) for fold in numbers]
        return _header(about, [*tensors, ("present", "BOOL", [rows])])

    # The header is written last, when the steps have been counted, into room that any count would fit.
    room = -(-len(header([rows * 2**15] * len(folds))) // 8) * 8
    with replacing(path) as draft, draft.open("wb") as file:
        file.seek(8 + room)
        for blocks in folds:
            for block in blocks:
                file.write(block.astype("<f4", copy=False).tobytes())
        totals = _write_steps(file, steps, path.parent) if steps else []
        file.write(present.astype(bool).tobytes())
        file.seek(0)
        file.write(struct.pack("<Q", room) + header(totals).ljust(room))


def _header(about: dict[str, str], tensors: list[tuple[str, str, list[int]]]) -> bytes:
    header: dict[str, Any] = {"__metadata__": about}
    end = 0
    for name, kind, shape in tensors:
        start, end = end, end + math.prod(shape) * _BYTES[kind]
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    return json.dumps(header).encode()


def _write_steps(file: BinaryIO, steps: StepSeries, scratch: Path) -> list[int]:
    """Returns the number of each fold's steps."""
    absent = HalfSteps.of(np.empty((0, steps.width)))
    lengths: list[list[int]] = []
    with TemporaryFile(dir=scratch) as exponents:
        for fold in steps.folds:
            lengths.append([])
            for row in (row or absent for row in fold):
                file.write(row.values.tobytes())
                exponents.write(row.exponents.tobytes())
                lengths[-1].append(len(row.values))
        file.write(np.array(lengths, "<i2").tobytes())
        exponents.seek(0)
        shutil.copyfileobj(exponents, file)
    return list(map(sum, lengths))


def read_features(path: Path, ids: Sequence[str], fold: int = 0) -> Features:
    """The steps stay on disk until they are asked for."""
    try:
        with safe_open(require(path), "numpy") as file:
            about, names = upgrades.features_record(path, file.metadata() or {}), file.keys()
            if json.loads(about["ids"]) != list(ids):
                raise ScmmError(f"{path} was made from another manifest. Run `dvc repro`.")
            fold = fold if _name("features", fold) in names else 0
            steps = _stored_steps(path, file.get_tensor(_name("lengths", fold)), fold) if "steps" in names else None
            vectors, present = file.get_tensor(_name("features", fold)), file.get_tensor("present")
            layout = json.loads(about["layout"])
            return Features(vectors, present, steps, int(about["appended"]), layout and Layout.from_json(layout))
    except SafetensorError as error:
        raise damaged(path, error) from error


def _stored_steps(path: Path, lengths: np.ndarray, fold: int) -> Steps:
    with path.open("rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(size))
    tensors = [header[_name(tensor, fold)] for tensor in ("steps", "exponents")]
    total, width = tensors[0]["shape"]
    if lengths.min() < 0 or lengths.sum() != total:
        raise damaged(path, "its lengths do not add up to its steps")
    return StoredSteps(path, lengths.astype(np.int64), width, *(8 + size + one["data_offsets"][0] for one in tensors))


def _name(tensor: str, fold: int) -> str:
    return f"{tensor}.{fold}" if fold else tensor
