"""Loads a class from a file in the user's workspace, and hashes and copies the code that it imports."""

import inspect
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from scmm.errors import ScmmError, list_choices
from scmm.options import Options
from scmm.pipeline.config.common import PluginOptions
from scmm.pipeline.config.loading import validated
from scmm.pipeline.config.named_files import paths_in
from scmm.pipeline.config.plugin_imports import allow, import_plugin, sources_of
from scmm.pipeline.config.siblings import Sources, module_file, names_file, read_sources
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import find_file, in_workspace
from scmm.pipeline.storage.hashing import library_versions

_say_once = cache(say)


def load_plugin(settings: PluginOptions, base: type, key: str) -> tuple[Any, Options, Path]:
    """The subclass of `base` that the block `key` of params.yaml names, its checked options, and its file."""
    kind, file = load_class(settings, base, key)
    return kind, checked_options(kind, settings.options, key), file


def checked_options(kind: Any, given: dict[str, Any], key: str) -> Any:
    options = validated(kind.Options, given, f"{key}.options")
    allow(kind, (place for path in paths_in(options).values() for place in (path.expanduser(), in_workspace(path))))
    return options


def load_class(settings: PluginOptions, base: type, key: str) -> tuple[Any, Path]:
    if settings.file is None:
        raise ScmmError(f"params.yaml, {key}.file: name the Python file with your scmm.{base.__name__}.")
    file = find_file(settings.file, f"{key}.file")
    sources = read_sources(file)
    if Path.cwd().is_relative_to(in_workspace(Path(".dvc/tmp")).resolve()):
        _check_in_git(sources, settings.file)
    module = import_plugin(sources, is_guarded=not is_saved_copy(file))  # a model folder's plugin cannot be mended
    found = {
        name: member
        for name, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, base) and sources_of(member)
    }
    if not found:
        raise ScmmError(f"{file} defines no subclass of scmm.{base.__name__}.")
    own = [name for name, member in found.items() if member.__module__ == module.__name__] or list(found)
    name = settings.name or (own[0] if len(own) == 1 else "")
    if name not in found:
        raise ScmmError(f"params.yaml, {key}.name: say which class of {file}. {list_choices(name, found)}")
    chosen: Any = found[name]
    if inspect.isabstract(chosen):
        raise ScmmError(f"{file}: {name} lacks the method {', '.join(sorted(chosen.__abstractmethods__))}.")
    if not issubclass(chosen.Options, Options):
        raise ScmmError(f"{file}: {name}.Options must be a subclass of scmm.Options.")
    return chosen, file


def sibling_digests(kind: type) -> dict[str, str]:
    """The content hashes of the helpers that this class was loaded with, by their path in a copy of its plugin."""
    siblings = sources.siblings if (sources := sources_of(kind)) else {}
    return {path: xxhash.xxh3_128_hexdigest(source) for path, source in siblings.items()}


def imported_libraries(kind: type) -> tuple[str, ...]:
    """The distributions that a plugin and its helpers import, but for scmm and PyTorch."""
    return tuple(sorted(sources.libraries)) if (sources := sources_of(kind)) else ()


def imported_versions(kind: type) -> dict[str, str | None]:
    """What follows a + names the build for a device."""
    versions = library_versions(imported_libraries(kind))
    return {name: version and version.partition("+")[0] for name, version in versions.items()}


def copy_plugin(kind: type, target: Path) -> None:
    """Writes the plugin to the file `target` and its helpers beside that, as they were when the class was loaded."""
    sources = sources_of(kind)
    assert sources, kind
    copies = {target.parent / path: source for path, source in sources.siblings.items()}
    if copies:
        copies[names_file(target)] = "".join(f"{name}\n" for name in sorted(sources.names)).encode()
    for file, content in (copies | {target: sources.files[sources.file.name]}).items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


def is_saved_copy(file: Path) -> bool:
    """Whether the plugin lies in a model folder, as its model or as an extractor."""
    is_model = any((folder / "model.json").exists() and (folder / "runs.json").exists() for folder in file.parents[:2])
    return is_model or (file.match("files/plugin/*") and (file.parents[2] / "extractor.json").exists())


def _check_in_git(sources: Sources, given: Path) -> None:
    """`dvc exp run --queue` and `--temp` work in a copy that has only the files that git knows."""
    original = in_workspace(given)
    if sources.file != original:
        for file in filter(None, (module_file(original.parent, module) for module in sorted(sources.unfound))):
            raise ScmmError(f"{given} imports {file}, which this experiment lacks. `git add` it, and run it again.")
    elif not given.expanduser().is_absolute():
        _say_once(
            f"{given} is not in git, so this experiment reads the workspace's file as it is now, and does not "
            "record it. `git add` it, with the files that it imports."
        )
