"""Pickles work for a process that was not forked from this one, and so has not loaded its plugins."""

import io
import pickle
import sys
from functools import reduce
from importlib import import_module
from types import FunctionType
from typing import Any

from scmm.errors import PLUGIN_MODULE_PREFIX


class PluginPickler(pickle.Pickler):
    """What a plugin defines goes with its module's loader, which holds the source as this process read it."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and str(value.__module__).startswith(PLUGIN_MODULE_PREFIX):
            return _member, (sys.modules[value.__module__].__loader__, value.__module__, value.__qualname__)
        return NotImplemented


def pickled(value: Any) -> bytes:
    PluginPickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def _member(loader: object, module: str, name: str) -> Any:
    """To unpickle the loader has installed it."""
    return reduce(getattr, name.split("."), import_module(module))
