"""Vectors with their ids in NumPy's own files, and frames that were padded to fit one array."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.formats.text import read_lines
from scmm.pipeline.storage.walking import walk

_COMPANIONS = ("present", "lengths", "steps", "appended")  # arrays named KEY_present and so on
_MOST_OF_ONE_LENGTH = 0.8  # a larger share of N × 1 arrays may be vectors, of which some are damaged


class WithSteps(NamedTuple):
    """An export's pooled vector, which need not be the mean of its steps."""

    vector: np.ndarray
    steps: np.ndarray
    appended: int


def from_folder(folder: Path) -> Iterator[tuple[str, Any]]:
    """A file's id is its path in the folder, as in dev/dia3_utt2.npy."""
    files = [file for file in walk(folder) if file.suffix.lower() == ".npy"]
    return _one_by_one(
        lambda: ((file.relative_to(folder).with_suffix("").as_posix(), _array(file)) for file in files), folder
    )


def from_npy(path: Path, ids: Path) -> Iterator[tuple[str, Any]]:
    return _rows(_array(path), [line for _, line in read_lines(ids)], f"{path} with {ids.name}")


def from_npz(path: Path, key: str | None, modality: str, with_steps: bool = False) -> Iterator[tuple[str, Any]]:
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if "ids" not in arrays:  # an array for each id
            yield from _one_by_one(arrays.items, path)
            return
        others = [name for name in arrays if name != "ids"]
        companions = {f"{name}_{companion}" for name in others for companion in _COMPANIONS}
        main = [name for name in others if name not in companions]
        key = key or (main[0] if len(main) == 1 else "features" if "features" in others else modality)
        if key not in others:
            raise ScmmError(f'{path} has no array "{key}". Set {modality}.precomputed.key. {list_choices(key, others)}')
        ids = _names(arrays["ids"].ravel())
        present = arrays.get(f"{key}_present", np.ones(len(ids), bool))
        if present.shape != (len(ids),):
            raise ScmmError(f"{path}: {key}_present has the shape {present.shape}. It needs one true or false an id.")
        array, origin = arrays[key], f"{path}, {key}"
        is_ragged = with_steps and array.ndim == 2 and f"{key}_steps" in arrays
        has_lengths = is_ragged or (array.ndim == 3 and f"{key}_lengths" in arrays)
        lengths = _lengths(arrays.get(f"{key}_lengths"), len(ids), origin) if has_lengths else []
        rows = _rows(array, ids, origin, lengths)
        if is_ragged:
            steps, appended = _ragged(arrays, f"{key}_steps", lengths, path), int(arrays.get(f"{key}_appended", 0))
            if not 0 <= appended < array.shape[1]:
                raise ScmmError(f"{origin}_appended is {appended}, for vectors of width {array.shape[1]}. Remove it.")
            rows = (
                (name, WithSteps(vector, own, appended) if len(own) else ())
                for (name, vector), own in zip(rows, steps, strict=True)
            )
        for (name, vector), is_present in zip(rows, present, strict=True):
            yield name, vector if is_present else ()


def named_values(path: Path) -> tuple[list[str], list[tuple[str, np.ndarray]]]:
    """From an .npz with `ids`, `names` and `features`: those names, and each id with its values."""
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if lacking := [name for name in ("ids", "names", "features") if name not in arrays]:
            raise ScmmError(f"{path} lacks {' and '.join(lacking)}. It needs the arrays ids, names and features.")
        ids, names, values = _names(arrays["ids"].ravel()), _names(arrays["names"].ravel()), arrays["features"]
    if values.shape != (len(ids), len(names)) or values.dtype.kind not in "iuf":
        raise ScmmError(
            f"{path}: features is {values.dtype} of the shape {values.shape}. "
            f"It needs a number for each of the {len(ids):,} ids and {len(names)} names."
        )
    return names, list(zip(ids, values, strict=True))


def unpadded(frames: np.ndarray, length: int | None = None) -> np.ndarray:
    """Without a `length`, the padding is the frames of zeros at either end."""
    filled = np.flatnonzero(frames.any(1))
    if length is None:
        return frames[filled[0] : filled[-1] + 1] if len(filled) else frames[:0]
    is_padded_in_front = len(filled) and filled[0] >= len(frames) - length and filled[-1] >= length
    return frames[len(frames) - length :] if is_padded_in_front else frames[:length]


def squeezed(array: np.ndarray, kept: int = 0) -> np.ndarray:
    """Without the axes of one, such as a batch of one, that make it more than frames × width after `kept` axes."""
    while array.ndim > kept + 2 and 1 in array.shape[kept:]:
        array = array.squeeze(array.shape.index(1, kept))
    return array


def _one_by_one(entries: Callable[[], Iterable[tuple[str, Any]]], origin: Path) -> Iterator[tuple[str, Any]]:
    """Arrays that each have their own shape. At the first of N × 1, all are read to see what it means."""
    are_vectors = None
    for name, array in entries():
        if _is_column(shape := squeezed(np.asarray(array)).shape):
            if are_vectors is None:
                shapes = {other: squeezed(np.asarray(one)).shape for other, one in entries() if np.size(one)}
                are_vectors = _columns_are_vectors(shapes, origin)
            array = array.reshape(shape[0]) if are_vectors else array
        yield name, array


def _is_column(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] > 1 and shape[1] == 1


def _columns_are_vectors(shapes: dict[str, tuple[int, ...]], origin: Path) -> bool:
    """Vectors all have one length. Frames of one value, such as pitch, are as many as each clip is long."""
    widths = {name: shape[0] if _is_column(shape) else shape[-1] for name, shape in shapes.items() if shape}
    ((usual, count),) = Counter(widths.values()).most_common(1)
    if count == len(widths):
        return True
    is_one_value = all(shape[-1:] == (1,) for shape in shapes.values())
    if is_one_value and (usual == 1 or count <= _MOST_OF_ONE_LENGTH * len(widths)):
        return False
    like, unlike = (next(name for name in widths if (widths[name] == usual) == same) for same in (True, False))
    raise ScmmError(
        f"{origin}: {like} has the shape {shapes[like]}, but {unlike} has {shapes[unlike]}. Save vectors with one "
        "length, or frames as one padded array with their lengths."
    )


def _lengths(lengths: np.ndarray | None, count: int, origin: str) -> list[int]:
    if lengths is None or lengths.shape != (count,) or lengths.dtype.kind not in "iu" or (lengths < 0).any():
        raise ScmmError(f"{origin}_lengths must have a whole number of steps for each of the {count:,} ids.")
    return lengths.tolist()


def _ragged(arrays: Any, name: str, lengths: list[int], path: Path) -> Iterator[np.ndarray]:
    """Each row's steps, read from the archive as they are needed."""
    with arrays.zip.open(f"{name}.npy") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, is_fortran, kind = read_header(file)
        if len(shape) != 2 or shape[0] != sum(lengths) or not shape[1] or kind.kind not in "biuf":
            raise ScmmError(
                f"{path}: {name} is {kind} of the shape {shape}, and its lengths add up to {sum(lengths):,}. "
                "It needs that many rows of numbers."
            )
        if is_fortran:  # stored by column
            yield from np.split(arrays[name], np.cumsum(lengths)[:-1])
            return
        for length in lengths:
            yield np.frombuffer(file.read(length * shape[1] * kind.itemsize), kind).reshape(length, shape[1])


def _names(ids: np.ndarray) -> list[str]:
    """h5py and Python 2 give ids as bytes, which NumPy's own conversion takes for ASCII."""
    return (np.char.decode(ids, "utf-8") if ids.dtype.kind == "S" else ids.astype(str)).tolist()


def _rows(array: np.ndarray, ids: list[str], origin: str, lengths: Sequence[int] = ()) -> Iterator[tuple[str, Any]]:
    """A row is a vector, or padded frames × width."""
    array = squeezed(array, kept=1)
    if array.ndim not in (2, 3) or len(array) != len(ids):
        raise ScmmError(f"{origin}: the array's shape is {array.shape}, for {len(ids):,} ids. It needs a row an id.")
    if array.ndim == 2 or array.dtype.kind not in "biuf":
        return zip(ids, array, strict=True)
    if not lengths and _is_column(array.shape[1:]):
        counts = {len(unpadded(row)) for row in array} - {0}
        if counts and max(counts) - min(counts) > 1:
            raise ScmmError(
                f"{origin}: the shape is {array.shape}, and some rows start or end with zeros. If a row is a vector, "
                f"save it as {array.shape[:2]}. If it is padded frames, save it in an .npz with their lengths."
            )
        return zip(ids, array[:, :, 0], strict=True)
    if max(lengths, default=0) > array.shape[1]:
        raise ScmmError(f"{origin}: a length is {max(lengths):,}, but the array has {array.shape[1]:,} frames a row.")
    return zip(ids, map(unpadded, array, lengths or repeat(None)), strict=True)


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
