"""Runs a plugin and its siblings as a package of their own, so that no two plugins share a module."""

import builtins
import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from scmm.errors import PLUGIN_MODULE_PREFIX
from scmm.pipeline.config.siblings import Sources
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.hashing import digest

_PACKAGES: dict[str, "_Package"] = {}


def import_plugin(sources: Sources) -> ModuleType:
    content = {path: source.hex() for path, source in sources.files.items()}
    name = PLUGIN_MODULE_PREFIX + digest([str(sources.file), content])[:12]
    if name not in _PACKAGES:
        _PACKAGES[name] = _Package(name, sources)
        sys.meta_path.insert(0, _PACKAGES[name])
        for library, file in sources.passed_over.items():
            say(f"{sources.file.name} imports the installed {library}, not {file}. To import yours, rename it.")
    return import_module(_PACKAGES[name].main)


def sources_of(kind: type) -> Sources | None:
    """None for a class that comes from no plugin."""
    package = _PACKAGES.get(kind.__module__.partition(".")[0])
    return package.sources if package else None


class _Package(MetaPathFinder, Loader):
    """Compiles the sources that were hashed. Python's own loader would read later edits, or stale bytecode."""

    def __init__(self, name: str, sources: Sources) -> None:
        self.name, self.sources, self.main = name, sources, f"{name}.{sources.file.stem.replace('.', '_')}"
        self.paths = {
            f"{name}.{path.removesuffix('.py').removesuffix('/__init__').replace('/', '.')}": path
            for path in sources.siblings
        }
        if self.main in self.paths:  # a package of the plugin's own name lies beside it
            self.main += "-main"
        self.paths[self.main] = sources.file.name

    def find_spec(self, module: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if path := self.paths.get(module):
            origin = str(self.sources.file.parent / path)
            spec = ModuleSpec(module, self, origin=origin, is_package=path.endswith("/__init__.py"))
            spec.has_location = True
            return spec
        is_folder = any(one.startswith(f"{module}.") for one in self.paths)
        return ModuleSpec(module, self, is_package=True) if is_folder else None

    def exec_module(self, module: ModuleType) -> None:
        if path := self.paths.get(module.__name__):
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(self.sources.files[path], self.sources.file.parent / path, "exec"), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self.sources.names:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{top}"]
