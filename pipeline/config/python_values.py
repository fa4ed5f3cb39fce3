"""Settings given in Python, as the values that YAML has."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from scmm.errors import ScmmError


def plain_settings(settings: Any) -> dict[str, Any]:
    if not isinstance(settings, Mapping):
        raise ScmmError(f'The settings are {settings!r}. Give a dict, such as {{"train.epochs": 5}}.')
    return _plain(settings, "")


def _plain(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        return {_plain(name, key): _plain(one, f"{key}.{name}".lstrip(".")) for name, one in value.items()}
    if isinstance(value, np.floating):
        return float(str(value))  # float32's 0.001 is not 0.0010000000475
    if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim):
        return [_plain(one, key) for one in value]
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str | os.PathLike):
        return str.__str__(os.fsdecode(value))
    if hasattr(value, "tolist") and not isinstance(value, type):  # of NumPy, pandas or PyTorch
        return _plain(value.tolist(), key)
    raise ScmmError(
        f"The setting {key} is {value!r}, which params.yaml could not hold. Give numbers, text, paths, lists and "
        "dicts. Code goes into a plugin's file, and a table into the folder corpus.root."
    )
