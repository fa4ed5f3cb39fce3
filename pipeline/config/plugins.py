"""Loads an extractor or a model from a file in the user's workspace."""

import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from scmm.errors import PLUGIN_MODULE_PREFIX, ScmmError, list_choices
from scmm.options import Options
from scmm.pipeline.config.common import PluginOptions
from scmm.pipeline.config.loading import validated
from scmm.pipeline.runtime.environment import find_file
from scmm.pipeline.storage.hashing import digest


def load_plugin(settings: PluginOptions, base: type, key: str) -> tuple[Any, Options, Path]:
    """The subclass of `base` that the block `key` of params.yaml names, its checked options, and its file."""
    if settings.file is None:
        raise ScmmError(f"params.yaml, {key}.file: name the Python file with your scmm.{base.__name__}.")
    file = find_file(settings.file, f"{key}.file")
    module = _import(file, file.read_bytes())
    found = {
        name: member
        for name, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, base) and member.__module__ == module.__name__
    }
    if not found:
        raise ScmmError(f"{file} defines no subclass of scmm.{base.__name__}.")
    name = settings.name or (next(iter(found)) if len(found) == 1 else "")
    if name not in found:
        raise ScmmError(f"params.yaml, {key}.name: say which class of {file}. {list_choices(name, found)}")
    chosen: Any = found[name]
    if inspect.isabstract(chosen):
        raise ScmmError(f"{file}: {name} lacks the method {', '.join(sorted(chosen.__abstractmethods__))}.")
    if not issubclass(chosen.Options, Options):
        raise ScmmError(f"{file}: {name}.Options must be a subclass of scmm.Options.")
    return chosen, validated(chosen.Options, settings.options, f"{key}.options"), file


@cache
def _import(file: Path, source: bytes) -> ModuleType:
    # Compiled from the source each time: Python's bytecode cache misses an edit within the same second.
    module = ModuleType(PLUGIN_MODULE_PREFIX + digest([str(file), source.hex()])[:12])
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    try:
        code = compile(source, file, "exec")
    except SyntaxError as error:
        raise ScmmError(f"{file}, line {error.lineno}: SyntaxError: {error.msg}") from error
    exec(code, module.__dict__)
    return module
