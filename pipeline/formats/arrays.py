"""Vectors with their ids in NumPy's own files."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.formats.text import read_lines
from scmm.pipeline.storage.walking import walk


def from_folder(folder: Path) -> Iterator[tuple[str, Any]]:
    """A file's id is its path in the folder, as in dev/dia3_utt2.npy."""
    for file in walk(folder):
        if file.suffix.lower() == ".npy":
            yield file.relative_to(folder).with_suffix("").as_posix(), _array(file)


def from_npy(path: Path, ids: Path) -> Iterator[tuple[str, Any]]:
    return _rows(_array(path), [line for _, line in read_lines(ids)], f"{path} with {ids.name}")


def from_npz(path: Path, key: str | None, modality: str) -> Iterator[tuple[str, Any]]:
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if "ids" not in arrays:  # an array for each id
            yield from arrays.items()
            return
        others = [name for name in arrays if name != "ids"]
        key = key or (others[0] if len(others) == 1 else "features" if "features" in others else modality)
        if key not in others:
            raise ScmmError(f'{path} has no array "{key}". Set {modality}.precomputed.key. {list_choices(key, others)}')
        ids = _names(arrays["ids"].ravel())
        present = arrays.get(f"{key}_present", np.ones(len(ids), bool))
        if present.shape != (len(ids),):
            raise ScmmError(f"{path}: {key}_present has the shape {present.shape}. It needs one true or false an id.")
        for (name, vector), is_present in zip(_rows(arrays[key], ids, f"{path}, {key}"), present, strict=True):
            yield name, vector if is_present else ()


def _names(ids: np.ndarray) -> list[str]:
    """h5py and Python 2 give ids as bytes, which NumPy's own conversion takes for ASCII."""
    return (np.char.decode(ids, "utf-8") if ids.dtype.kind == "S" else ids.astype(str)).tolist()


def _rows(array: np.ndarray, ids: list[str], origin: str) -> Iterator[tuple[str, Any]]:
    if array.ndim != 2 or len(array) != len(ids):
        raise ScmmError(f"{origin}: the array's shape is {array.shape}, for {len(ids):,} ids. It needs a row an id.")
    return zip(ids, array, strict=True)


def _array(path: Path) -> np.ndarray:
    with _reading(path), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise ScmmError(
                f"{path} holds Python objects, and loading them could run code. "
                "Save vectors as numbers, and ids with np.array(ids, dtype=str)."
            ) from error
        raise ScmmError(f"{path} is cut off or is not a {path.suffix} file ({error}). Write it again.") from error
