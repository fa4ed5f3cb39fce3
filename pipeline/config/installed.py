"""Where Python would find a top-level module: in a library that has a version, or in files that may be edited."""

import re
import site
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path

from scmm.pipeline.storage.walking import walk

_SITE_FOLDERS = ("site-packages", "dist-packages")
_COMPILED = (*EXTENSION_SUFFIXES, ".pyc", ".zip", ".egg", ".whl")


@dataclass(frozen=True)
class Location:
    places: tuple[Path, ...]  # the module's file or archive, or the package's folders
    libraries: tuple[str, ...]  # the distributions that installed those files; none for an editable install

    @property
    def code(self) -> dict[str, Path]:
        """Its files, by their path from the folder that it is imported from."""
        files = {
            file.relative_to(place.parent).as_posix(): file
            for place in reversed(self.places)
            for file in (walk(place) if place.is_dir() else [place])
        }
        return {path: file for path, file in files.items() if path.endswith((".py", *_COMPILED)) and file.is_file()}

    @property
    def is_installed(self) -> bool:
        """False for plain Python files that only PYTHONPATH or a change to `sys.path` leads to."""
        added = {Path(entry).resolve() for entry in sys.path} - _editable_folders()
        return (
            bool(self.libraries)
            or any(place.parent.resolve() not in added or place.parent.name in _SITE_FOLDERS for place in self.places)
            or any(path.endswith(_COMPILED) for path in self.code)
        )


def is_never_watched(name: str) -> bool:
    """A training's key has PyTorch's version already, and no vector's key has it."""
    return name in sys.stdlib_module_names or name in ("scmm", "torch", "__main__")


def locate(name: str) -> Location | None:
    """Nothing is imported."""
    with suppress(ValueError):  # a loaded module without a spec
        if spec := find_spec(name):
            archive = getattr(spec.loader, "archive", None)
            paths = [archive] if archive else spec.submodule_search_locations or [spec.origin or ""]
            places = tuple(Path(path).absolute() for path in paths if path and Path(path).exists())
            return Location(places, tuple(owner for place in places for owner in _owners(place.parent, name)))
    return None


def _owners(folder: Path, name: str) -> list[str]:
    """`importlib.metadata.packages_distributions` takes ten times as long."""
    entry = re.compile(rf"\n{re.escape(name)}[/.]")
    return [library.name for library, files in _file_lists(folder, folder.stat().st_mtime_ns) if entry.search(files)]


@cache
def _file_lists(folder: Path, _changed: int) -> list[tuple[Distribution, str]]:
    lists = []
    for library in distributions(path=[str(folder)]):
        files = library.read_text("RECORD")
        if files is None and folder.name in _SITE_FOLDERS:  # from conda or the system; elsewhere, a source tree's
            files = "".join(f"{top}/\n" for top in (library.read_text("top_level.txt") or "").split())
        lists.append((library, f"\n{files or ''}"))
    return lists


def _editable_folders() -> set[Path]:
    folders = map(Path, (*site.getsitepackages(), site.getusersitepackages()))
    return {
        (file.parent / line).resolve()
        for file in (file for folder in folders for file in folder.glob("*.pth"))
        for line in file.read_text(encoding="utf-8", errors="replace").splitlines()
        if line and not line.startswith(("#", "import"))
    }
