"""Runs a plugin and its helpers as a package of their own, and refuses the code that its key does not cover."""

import builtins
import importlib
import pickle
import sys
from collections.abc import Iterable
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from scmm.errors import PLUGIN_MODULE_PREFIX, ScmmError
from scmm.pipeline.config.installed import is_never_watched, locate
from scmm.pipeline.config.siblings import OUTSIDE, Sources
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.hashing import digest

_PACKAGES: dict[str, "_Package"] = {}


def import_plugin(sources: Sources, is_guarded: bool) -> ModuleType:
    content = {path: source.hex() for path, source in sources.files.items()}
    name = PLUGIN_MODULE_PREFIX + digest([str(sources.file), content])[:12]
    for package in _PACKAGES.values():
        package.forget_edited_code()
    while name in _PACKAGES and _PACKAGES[name].is_outdated:
        name += "_"
    if name not in _PACKAGES:
        _install(_Package(name, sources, is_guarded))
        for library, file in sources.passed_over.items():
            say(f"{sources.file.name} imports the installed {library}, not {file}. To import yours, rename it.")
    return _PACKAGES[name].load()


def sources_of(kind: type) -> Sources | None:
    """None for a class that comes from no plugin."""
    package = _package_of(kind.__module__)
    return package.sources if package else None


def allow(kind: type, paths: Iterable[Path]) -> None:
    """Lets a plugin load code from what its key covers by other means: these paths, and the libraries it declares."""
    package = _package_of(kind.__module__)
    assert package, kind
    package.named_paths.update(path.resolve() for path in paths)
    package.named_libraries.update(map(_normal, getattr(kind, "libraries", ())))


class _Package(MetaPathFinder, Loader):
    """Compiles the sources that were hashed. Python's own loader would read later edits, or stale bytecode."""

    def __init__(self, name: str, sources: Sources, is_guarded: bool) -> None:
        self.name, self.sources, self.is_guarded = name, sources, is_guarded
        self.is_loaded = self.is_outdated = False
        self.named_paths: set[Path] = set()
        self.named_libraries: set[str] = set()
        self.main = f"{name}.{sources.file.stem.replace('.', '_')}"
        if self.main in self._helpers():  # a package of the plugin's own name lies beside it
            self.main += "-main"
        self.outside = f"{name}.{OUTSIDE}".replace("/", ".")

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process runs these very sources, and needs none of their files."""
        named = sorted(self.named_paths), self.named_libraries
        return _arrived, (self.name, pickle.dumps(self.sources), self.is_guarded, *named)

    def load(self) -> ModuleType:
        """From here on its sources are in a key, so they cannot grow."""
        module = importlib.import_module(self.main)
        if not self.is_loaded:
            self.sources.add_all_outside()
            self.is_loaded = True
        return module

    def forget_edited_code(self) -> None:
        """In a notebook, an editable library that Python has imported would stay as it was."""
        if self.is_outdated or not self.sources.has_edited_outside_code:
            return
        self.is_outdated = True
        files = {str(file) for path, file in self.sources.origins.items() if path.startswith(OUTSIDE)}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in self.sources.located and (file := vars(module).get("__file__")) in files:
                del sys.modules[name]
                Path(cache_from_source(file)).unlink(missing_ok=True)  # it counts time in whole seconds

    def find_spec(self, module: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if module.partition(".")[0] != self.name:
            return None
        paths = self._paths()
        if path := paths.get(module):
            origin = str(self.sources.origins[path])
            spec = ModuleSpec(module, self, origin=origin, is_package=path.endswith("/__init__.py"))
            spec.has_location = True
            return spec
        return ModuleSpec(module, self, is_package=True) if any(one.startswith(f"{module}.") for one in paths) else None

    def exec_module(self, module: ModuleType) -> None:
        if path := self._paths().get(module.__name__):
            own_import = partial(self._import, path.startswith(OUTSIDE))
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": own_import}
            exec(compile(self.sources.files[path], self.sources.origins[path], "exec"), vars(module))

    def check_file(self, file: Path) -> None:
        watched = {origin.resolve() for origin in self.sources.origins.values()} | self.named_paths
        if self.is_guarded and watched.isdisjoint((file.resolve(), *file.resolve().parents)):
            raise ScmmError(
                f"{self.sources.file} loads {file} in a way that scmm cannot follow, so an edit to it would go "
                "unnoticed. Import it with an `import` statement, and make any change to `sys.path` at the top of the "
                "plugin. Or name it, or its folder, by an option of type pathlib.Path."
            )

    def _helpers(self) -> dict[str, str]:
        paths = (path for path in self.sources.siblings if path.endswith(".py"))
        stems = {path.removesuffix(".py").removesuffix("/__init__"): path for path in paths}
        return {f"{self.name}.{stem.replace('/', '.')}": path for stem, path in stems.items()}

    def _paths(self) -> dict[str, str]:
        return self._helpers() | {self.main: self.sources.file.name}

    def _import(
        self,
        is_outside: bool,
        /,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        by_compiled_code = fromlist == []  # such as pickle, which then looks for the plain name in sys.modules
        prefix = "" if level or by_compiled_code else self._prefix(name, is_outside)
        module = builtins.__import__(prefix + name, globals, locals, fromlist, level)
        if module is importlib:
            return self._importlib(is_outside)
        return sys.modules[prefix + name.partition(".")[0]] if prefix and not fromlist else module

    def _importlib(self, is_outside: bool) -> ModuleType:
        """With an `import_module` that finds what the import statement finds."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            name = resolve_name(name, package).removeprefix(self.outside).removeprefix(f"{self.name}.")
            return importlib.import_module(self._prefix(name, is_outside) + name)

        own = ModuleType("importlib")
        vars(own).update(vars(importlib), import_module=import_module, __getattr__=partial(getattr, importlib))
        return own

    def _prefix(self, module: str, is_outside: bool) -> str:
        """Of the module's name in this package, if it runs here. Code from outside does not see the siblings.

        While the plugin loads, the import is recorded. After that, it is checked.
        """
        top, sources = module.partition(".")[0], self.sources
        if not self.is_loaded and not is_outside:
            sources.add_import(module)
        if top in sources.names and not is_outside:
            return f"{self.name}."
        if not self.is_loaded:
            sources.add_outside(top)
        if self.is_guarded and top not in sources.located and not is_never_watched(top):
            self._check_late_import(top)
        return self.outside if top in sources.private else ""

    def _check_late_import(self, name: str) -> None:
        location = locate(name)
        if location is None:
            return  # Python says so
        if self.named_libraries.isdisjoint(map(_normal, location.libraries)):
            for place in location.places:
                self.check_file(place)


def _install(package: _Package) -> None:
    if not _PACKAGES:
        sys.addaudithook(_check_executed_file)
    _PACKAGES[package.name] = package
    sys.meta_path.insert(0, package)


def _arrived(name: str, sources: bytes, is_guarded: bool, paths: list[Path], libraries: set[str]) -> _Package:
    if name not in _PACKAGES:
        _install(_Package(name, pickle.loads(sources), is_guarded))
    package = _PACKAGES[name]
    package.named_paths.update(paths)
    package.named_libraries.update(libraries)
    package.is_loaded = True
    importlib.import_module(package.main)
    return package


def _package_of(module: str) -> _Package | None:
    return _PACKAGES.get(module.partition(".")[0])


def _normal(library: str) -> str:
    return library.lower().replace("_", "-").replace(".", "-")


def _check_executed_file(event: str, arguments: tuple[Any, ...]) -> None:
    """Sees a file that a plugin runs by its path, as `spec_from_file_location` and `runpy` do."""
    if event != "exec":
        return
    frame: FrameType | None = sys._getframe().f_back
    while frame and _module_of(frame).partition(".")[0] in ("importlib", "runpy", "_frozen_importlib"):
        if frame.f_code.co_name == "_find_and_load":  # an import by name, which `_prefix` sees
            return
        frame = frame.f_back
    package = _package_of(_module_of(frame)) if frame else None
    if package and (file := Path(getattr(arguments[0], "co_filename", ""))).is_file():
        package.check_file(file)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
