"""Reads pickles of plain data and NumPy arrays, and runs nothing that they name."""

import pickle
from collections import OrderedDict, defaultdict
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError


def load_pickles(path: Path) -> list[Any]:
    """Each pickle in the file, in order."""
    contents: list[Any] = []
    with path.open("rb") as file:
        try:
            while not contents or file.peek(1):
                contents.append(_Unpickler(file, encoding="latin1").load())
        except _Refused as error:
            raise ScmmError(
                f"{path} needs {error}, and loading that could run code. Only lists, dicts, sets, text, numbers and "
                "NumPy arrays are read. If you trust the file, load it yourself and save those."
            ) from error
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise ScmmError(f"{path} is cut off or is not a pickle ({error}). Fetch or write it again.") from error
    return contents


class _Refused(Exception):
    pass


class _Dtype:
    """NumPy would trust a pickled type's flags, and so take bytes for pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.real = np.dtype(code)
        if self.real.kind not in "biufSUO":
            raise _Refused(f"the NumPy type {code}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        real = np.dtype(dtype.real.str)
        if real.hasobject and len(content) != prod(shape):
            raise ValueError("an array lacks items")
        super().__setstate__((1, shape, real, is_fortran, content))


def _bytes(content: Any = b"", *_: Any) -> bytes:
    return content.encode("latin1") if isinstance(content, str) else bytes(memoryview(content))


def _from_buffer(content: Any, dtype: _Dtype, shape: Any, order: Any = "C") -> np.ndarray:
    return np.frombuffer(_bytes(content), dtype.real).reshape(shape, order=order)


_PLAIN = {kind.__name__: kind for kind in (dict, frozenset, list, set, tuple)} | {"bytes": _bytes, "bytearray": _bytes}
_NUMPY = {
    "dtype": _Dtype,
    "ndarray": lambda shape, code, content: _from_buffer(content, _Dtype(code), shape),
    "scalar": lambda dtype, content: _from_buffer(content, dtype, ()).item() if dtype.real.itemsize else "",
    "_frombuffer": _from_buffer,
    "_reconstruct": lambda *_: _Array(0),
}
_STAND_INS: dict[str, dict[str, Any]] = {
    "builtins": _PLAIN,
    "__builtin__": _PLAIN,
    "_codecs": {"encode": _bytes},
    "collections": {"OrderedDict": OrderedDict, "defaultdict": defaultdict},
    "numpy": _NUMPY,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return _STAND_INS[module.partition(".")[0]][name]
        except KeyError:
            raise _Refused(f"{module}.{name}") from None
