"""Finds the code that a plugin imports: its siblings, other code that may be edited, and libraries.

Import statements are read and not run, so one inside a method counts before the method is called.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.config.installed import Location, is_never_watched, locate

OUTSIDE = "outside-code/"  # where a copy keeps the code from other folders. No import can name it
_IMPORT_LINE = re.compile(rb"^[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))", re.MULTILINE)


@dataclass
class Sources:
    """A plugin's code, as it was when it was read."""

    file: Path
    saved: list[str] | None = None  # the content of its `names_file`
    files: dict[str, bytes] = field(default_factory=dict)  # its own and its helpers, by their path in a copy
    origins: dict[str, Path] = field(default_factory=dict)  # where each of those was read
    names: set[str] = field(default_factory=set)  # the top-level modules that mean siblings
    passed_over: dict[str, Path] = field(default_factory=dict)  # siblings with an installed library's name
    unfound: set[str] = field(default_factory=set)  # modules that are neither beside it nor installed
    others: set[str] = field(
        default_factory=set
    )  # the top-level modules that it and its siblings import from elsewhere
    further: set[str] = field(default_factory=set)  # those that the code from elsewhere imports
    located: set[str] = field(default_factory=set)  # those of both that were found
    private: set[str] = field(default_factory=set)  # those that run from `files`, as siblings do
    libraries: set[str] = field(default_factory=set)  # the distributions of those that have a version

    def __post_init__(self) -> None:
        self._add_sibling(self.file)
        if self.saved is not None:
            for path, file in Location((self.file.parent / OUTSIDE,), ()).code.items():
                self._read(path, file)

    @property
    def siblings(self) -> dict[str, bytes]:
        return {path: source for path, source in sorted(self.files.items()) if path != self.file.name}

    @property
    def has_edited_outside_code(self) -> bool:
        """Since it was read. A file that is gone is no edit."""
        outside = ((path, file) for path, file in self.origins.items() if path.startswith(OUTSIDE))
        return any(file.exists() and file.read_bytes() != self.files[path] for path, file in outside)

    def add_import(self, module: str) -> None:
        """For a module whose name the plugin computes."""
        for one in _with_parents(module.split(".")):
            self._follow(one, False, self.file)

    def add_outside(self, name: str) -> None:
        """Looks for a top-level module on `sys.path` as it is now, and notes what it imports."""
        if name in self.located or is_never_watched(name):
            return
        location = locate(name)
        if paths := self._outside_files(name):  # a model folder has it
            if not self._use_original(name, location):
                self.private.add(name)
        elif location is None:
            return
        elif location.libraries:
            self.libraries.update(location.libraries)
        else:
            paths = [self._read(OUTSIDE + path, file) for path, file in location.code.items()]
            self.private.update([] if location.is_installed or not paths else [name])
        self.located.add(name)
        for path in filter(lambda path: path.endswith(".py"), paths):
            self.further.update(_top_level_imports(self.files[path]))

    def add_all_outside(self) -> None:
        self.further.update(_top_level_name(path) for path in self.files if path.startswith(OUTSIDE))
        tried: set[str] = set()
        while waiting := sorted(((self.others - self.names) | self.further) - tried):
            tried.update(waiting)
            for name in waiting:
                self.add_outside(name)

    def _outside_files(self, name: str) -> list[str]:
        return [path for path in self.files if path.startswith(OUTSIDE) and _top_level_name(path) == name]

    def _use_original(self, name: str, location: Location | None) -> bool:
        """Unchanged code runs where it lies, since it may read files beside it. True if Python is to import it."""
        if not location or not self._is_same(name, location):
            return False
        self.origins.update({OUTSIDE + path: file for path, file in location.code.items()})
        copied = {_top_level_name(path) for path in self.files if path.startswith(OUTSIDE)}
        return location.is_installed and all(self._is_same(one, locate(one)) for one in copied - {name})

    def _is_same(self, name: str, location: Location | None) -> bool:
        code = {OUTSIDE + path: file.read_bytes() for path, file in (location.code if location else {}).items()}
        return code == {path: self.files[path] for path in self._outside_files(name)}

    def _read(self, path: str, file: Path) -> str:
        self.files[path], self.origins[path] = file.read_bytes(), file
        return path

    def _add_sibling(self, file: Path) -> None:
        if (path := file.relative_to(self.file.parent)).as_posix() not in self.files:
            source = self.files[self._read(path.as_posix(), file)]
            for module, is_relative in _imports(source, file, path.parent.parts):
                self._follow(module, is_relative, file)

    def _follow(self, module: str, is_relative: bool, importer: Path) -> None:
        folder, top = self.file.parent, module.partition(".")[0]
        found = module_file(folder, module)
        if top == "scmm":
            return
        if found == importer and not is_relative:  # opensmile.py may well import opensmile
            self.others.add(top)
        elif not is_relative and (_is_installed(top, folder) if self.saved is None else top not in self.saved):
            self.others.add(top)
            if found and found != self.file and self.saved is None:
                self.passed_over.setdefault(top, found)
        elif found:
            self.names.update([] if is_relative else [top])
            self._add_sibling(found)
        else:
            self.unfound.add(module)
            self.others.update([] if is_relative else [top])


def names_file(plugin: Path) -> Path:
    """Beside a saved copy: which imports meant siblings in training, whatever is installed where it runs now."""
    return plugin.with_suffix(".siblings.txt")


def module_file(folder: Path, module: str) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


def read_sources(plugin: Path) -> Sources:
    """The plugin and its siblings. Other code is added as the plugin loads, since it may change `sys.path` first."""
    saved = names_file(plugin).read_text(encoding="utf-8").split() if names_file(plugin).is_file() else None
    return Sources(plugin, saved)


def _imports(source: bytes, file: Path, package: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Each module that a statement may load, parents first, and whether the statement is relative."""
    try:
        tree = ast.parse(source, file)
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise ScmmError(f"{file}{line}: SyntaxError: {error.msg}") from error
    for node in ast.walk(tree):
        if name := _imported_by_call(node):
            yield from ((module, False) for module in _with_parents(name.split(".")))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            level, start = getattr(node, "level", 0), getattr(node, "module", None)
            if level > len(package) + 1:
                continue  # Python refuses it, should it ever run
            base = [*(package[: len(package) + 1 - level] if level else ()), *(start.split(".") if start else ())]
            names = [alias.name for alias in node.names]
            if names == ["*"]:  # `__all__` may name any of a package's modules
                inside = file.parents[len(package)].joinpath(*base).glob("[!.]*.py")
                names = ["__init__", *(one.stem for one in inside)]
            for parts in ([*base, *name.split(".")] for name in names):
                yield from ((module, bool(level)) for module in _with_parents(parts))


def _imported_by_call(node: ast.AST) -> str | None:
    """The name in `importlib.import_module("name")` or `__import__("name")`."""
    match node:
        case ast.Call(ast.Name(function) | ast.Attribute(attr=function), [ast.Constant(str(name)), *_]):
            if function in ("import_module", "__import__") and all(map(str.isidentifier, name.split("."))):
                return name
    return None


def _with_parents(parts: list[str]) -> list[str]:
    return [".".join(parts[: end + 1]) for end in range(len(parts))]


def _top_level_imports(source: bytes) -> Iterator[str]:
    """By pattern, since an editable library may have thousands of files, too many to parse on every run."""
    for package, modules in _IMPORT_LINE.findall(source):
        yield from re.findall(r"(?:^|,) *(\w+)", (package or modules).decode())


def _top_level_name(path: str) -> str:
    return re.split(r"[/.]", path.removeprefix(OUTSIDE))[0]


def _is_installed(name: str, folder: Path) -> bool:
    """Apart from the sibling itself, which Python finds too if the plugin's folder is on its path."""
    if is_never_watched(name):
        return True
    if (location := locate(name)) is None:
        return False
    own = {(folder / file).resolve() for file in (name, f"{name}.py")}
    return own.isdisjoint(place.resolve() for place in location.places) and location.is_installed
