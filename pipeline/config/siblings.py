"""Finds the Python files beside a plugin that it imports, by reading its import statements.

Nothing is run, so an import inside a method counts before the method is called.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from scmm.errors import ScmmError


@dataclass
class Sources:
    """A plugin's code, as it was when it was read."""

    file: Path
    files: dict[str, bytes] = field(default_factory=dict)  # its own and its siblings, by their path from its folder
    names: set[str] = field(default_factory=set)  # the top-level modules that mean siblings
    passed_over: dict[str, Path] = field(default_factory=dict)  # siblings with an installed library's name
    unfound: set[str] = field(default_factory=set)  # modules that are neither beside it nor installed

    @property
    def siblings(self) -> dict[str, bytes]:
        return {path: source for path, source in sorted(self.files.items()) if path != self.file.name}


def names_file(plugin: Path) -> Path:
    """Beside a saved copy: which imports meant siblings in training, whatever is installed where it runs now."""
    return plugin.with_suffix(".siblings.txt")


def module_file(folder: Path, module: str) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


def read_sources(plugin: Path) -> Sources:
    sources, folder, waiting = Sources(plugin), plugin.parent, [plugin]
    saved = names_file(plugin).read_text(encoding="utf-8").split() if names_file(plugin).is_file() else None
    while waiting:
        if (path := (file := waiting.pop()).relative_to(folder)).as_posix() in sources.files:
            continue
        source = sources.files[path.as_posix()] = file.read_bytes()
        for module, is_relative in _imports(source, file, path.parent.parts):
            top, found = module.partition(".")[0], module_file(folder, module)
            if top == "scmm" or (found == file and not is_relative):  # opensmile.py may well import opensmile
                continue
            if not is_relative and (_is_installed(top, folder) if saved is None else top not in saved):
                if found and found != plugin and saved is None:
                    sources.passed_over.setdefault(top, found)
            elif found:
                waiting.append(found)
                sources.names.update([] if is_relative else [top])
            else:
                sources.unfound.add(module)
    return sources


def _imports(source: bytes, file: Path, package: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Each module that a statement may load, parents first, and whether the statement is relative."""
    try:
        tree = ast.parse(source, file)
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise ScmmError(f"{file}{line}: SyntaxError: {error.msg}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, start = getattr(node, "level", 0), getattr(node, "module", None)
            if level > len(package) + 1:
                continue  # Python refuses it, should it ever run
            base = [*(package[: len(package) + 1 - level] if level else ()), *(start.split(".") if start else ())]
            names = [alias.name for alias in node.names]
            if names == ["*"]:  # `__all__` may name any of a package's modules
                inside = file.parents[len(package)].joinpath(*base).glob("[!.]*.py")
                names = ["__init__", *(one.stem for one in inside)]
            for parts in ([*base, *name.split(".")] for name in names):
                yield from ((".".join(parts[: end + 1]), bool(level)) for end in range(len(parts)))


def _is_installed(name: str, folder: Path) -> bool:
    """Apart from the sibling itself, which Python finds too if the plugin's folder is on its path."""
    with suppress(ValueError):  # a loaded module without a spec
        if (spec := find_spec(name)) is None:
            return False
        places = spec.submodule_search_locations or [spec.origin or ""]
        return {Path(place).resolve() for place in places}.isdisjoint(
            (folder / own).resolve() for own in (name, f"{name}.py")
        )
    return True
