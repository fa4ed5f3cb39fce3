"""Hashes of settings, of files, and of this package's own code."""

import json
import re
import stat
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xxhash

from scmm.pipeline.runtime.console import progress
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.store import Store
from scmm.pipeline.storage.walking import walk

_IMPORT = re.compile(r"^\s*from (scmm\.[\w.]+) import ", re.MULTILINE)
# These only say what the settings are, fetch, store or report: no result depends on their code.
_INERT = (
    "scmm.errors",
    "scmm.options",
    "scmm.extractors.catalog",
    "scmm.extractors.hub",
    "scmm.models.catalog",
    "scmm.pipeline.storage.",
    "scmm.pipeline.config.",
    "scmm.pipeline.runtime.console",
    "scmm.pipeline.runtime.environment",
    "scmm.pipeline.artifacts.folders",
    "scmm.pipeline.storage.hashing",
)


def digest(content: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())


def code_digest(*modules: str) -> str:
    """Covers the modules and whatever they import from this package."""
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in sources and not module.startswith(_INERT):
            sources[module] = _source_of(module)
            waiting += _IMPORT.findall(sources[module])
    return digest(sources)


@cache
def _source_of(module: str) -> str:
    spec = find_spec(module)
    assert spec and spec.origin, module
    return Path(spec.origin).read_text(encoding="utf-8")


def library_versions(names: Iterable[str]) -> dict[str, str | None]:
    versions: dict[str, str | None] = {}
    for name in names:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:  # a machine that only trains needs no media library
            versions[name] = None
    return versions


def file_digests(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's content hash. A file is read again only when its size, times or inode have changed."""
    stamps, sizes = {}, {}
    for path in set(paths):
        info = path.stat()
        if not stat.S_ISREG(info.st_mode):
            raise OSError(f"{path} is not a regular file")
        stamps[path] = digest([str(path), info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino])
        sizes[path] = info.st_size
    if not stamps:
        return {}
    with use_entry("hashes", "files", "content hashes of files") as folder, Store(folder) as store:
        known = store.get(stamps.values())
        fresh = [path for path, stamp in stamps.items() if stamp not in known]
        with progress("hashing", sum(sizes[path] for path in fresh), "B") as bar:
            for path in sorted(fresh):
                hasher = xxhash.xxh3_128()
                with path.open("rb") as file:
                    while block := file.read(1 << 20):
                        hasher.update(block)
                        bar.update(len(block))
                known[stamps[path]] = hasher.digest()
                store.put(stamps[path], hasher.digest())
    return {path: known[stamp].hex() for path, stamp in stamps.items()}


def path_digest(path: Path) -> str:
    """The content hash of a file, or of the visible files in a folder with their names."""
    if not path.is_dir():
        return file_digests([path])[path]
    contents = file_digests(filter(Path.is_file, walk(path)))
    return digest({file.relative_to(path).as_posix(): content for file, content in contents.items()})
