"""The files that options name by values of type Path, at any depth: in lists, dicts and nested options too."""

import json
from collections.abc import Callable, Container
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from scmm.errors import ScmmError
from scmm.pipeline.runtime.environment import find_file


def with_found_files(options: Any, block: str) -> Any:
    """With absolute paths. An absent file is an error only as an option's whole value."""

    def found(key: str, path: Path) -> Path:
        with suppress(*() if "." not in key else (ScmmError,)):
            return find_file(path, f"{block}.{key}")
        return path

    return _with_paths(options, found)


def paths_in(options: Any) -> dict[str, Path]:
    """By the option's name, and for paths inside an option by `name.0`, `name.1` and so on."""
    paths: dict[str, Path] = {}
    _with_paths(options, paths.setdefault)
    return paths


def named_files(options: Any) -> dict[str, Path]:
    """Those of `paths_in` that exist."""
    paths = {key: path.expanduser() for key, path in paths_in(options).items()}
    return {key: path for key, path in paths.items() if path.exists()}


def copy_of(key: str, path: Path) -> str:
    """Where a saved folder keeps the file. A hidden one would be left out of copies and checksums."""
    return f"files/{key}/{path.name.lstrip('.')}"


def portable(options: Any, files: Container[str], **filters: Any) -> dict[str, Any]:
    """As JSON, with each of `files` as its copy and no other path of this machine, so that it is the same anywhere."""

    def renamed(key: str, path: Path) -> Path:
        if key in files:
            return Path(copy_of(key, path))
        return Path(path.name) if path.is_absolute() else path

    return _with_paths(options, renamed).model_dump(mode="json", **filters)


def with_copies(portable_options: dict[str, Any], copies: dict[str, str], folder: Path) -> dict[str, Any]:
    text = json.dumps(portable_options)
    for copy in copies.values():
        text = text.replace(json.dumps(copy), json.dumps(str(folder / copy)))
    return json.loads(text)


def _with_paths(options: Any, change: Callable[[str, Path], Path]) -> Any:
    def inside(value: Any, name: str, numbers: count) -> Any:
        if isinstance(value, Path):
            return change(f"{name}.{next(numbers)}", value)
        if isinstance(value, BaseModel):
            return value.model_copy(update=inside(dict(value), name, numbers))
        if isinstance(value, dict):
            return {key: inside(member, name, numbers) for key, member in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            members = value if isinstance(value, list | tuple) else sorted(value, key=str)
            return type(value)(inside(member, name, numbers) for member in members)
        return value

    return options.model_copy(
        update={
            name: change(name, one) if isinstance(one, Path) else inside(one, name, count()) for name, one in options
        }
    )
