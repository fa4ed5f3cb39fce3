"""Hashes of settings, of files, and of this package's own code."""

import ast
import json
import re
import time
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path
from typing import Any

import xxhash

from scmm.pipeline.runtime.console import progress
from scmm.pipeline.storage.cache import BYTES, Results, open_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.walking import walk
from scmm.pipeline.storage.watching import clock_tick

# What researchers edit to change a result, and what no golden test can hold. An edit there trains or evaluates again.
_WATCHED = re.compile(
    r"scmm\.(models|dropout|extractors\.trainable"
    r"|pipeline\.(targets|training|evaluation|report|artifacts\.blueprint))\b"
)


def digest(content: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())


def code_digest(module: str) -> str:
    """Covers the syntax of the module and of the watched ones that it imports, without comments or docstrings."""
    trees: dict[str, str] = {}
    waiting = [module]
    while waiting:
        if (module := waiting.pop()) not in trees:
            trees[module], imported = _syntax_of(module)
            waiting += filter(_WATCHED.match, imported)
    return digest(trees)


@cache
def _syntax_of(module: str) -> tuple[str, list[str]]:
    spec = find_spec(module)
    assert spec and spec.origin, module
    tree, imported = ast.parse(Path(spec.origin).read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            imported.append(node.module or "")
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                one for one in node.body if not isinstance(one, ast.Expr) or type(one.value) is not ast.Constant
            ]
    return ast.unparse(tree), imported


def library_versions(names: Iterable[str]) -> dict[str, str | None]:
    """None for one that is not installed, since a machine that only trains needs no media library."""
    return {name: next((found.version for found in distributions(name=name)), None) for name in names}


def file_stamp(path: Path) -> str:
    """Changes whenever the file is written to or replaced."""
    info = path.stat()
    return digest([str(path), info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino])


def file_digests(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's content hash. A file is read again only when its size, times or inode have changed."""
    stamps = {path: file_stamp(path) for path in set(paths)}
    for path in filterfalse(Path.is_file, stamps):
        raise OSError(f"{path} is not a regular file")
    if not stamps:
        return {}
    paths_of = {stamp: path for path, stamp in stamps.items()}

    def hash_files(missing: list[str]) -> Results[bytes]:
        _wait_for_a_new_tick(fresh := sorted(map(paths_of.__getitem__, missing)))
        with progress("hashing", sum(path.stat().st_size for path in fresh), "B") as bar:
            for path in fresh:
                hasher = xxhash.xxh3_128()
                with path.open("rb") as file:
                    while block := file.read(1 << 20):
                        hasher.update(block)
                        bar.update(len(block))
                yield stamps[path], hasher.digest()

    with open_cache(use_entry("hashes", "files", "content hashes of files"), BYTES) as hashes:
        return {paths_of[stamp]: content.hex() for stamp, content in hashes.fetch(paths_of, hash_files).items()}


def _wait_for_a_new_tick(paths: list[Path]) -> None:
    """A second write within one tick of the file system's clock would leave a file's stamp as it is."""
    newest = max((path.stat().st_ctime for path in paths), default=0)
    tick = clock_tick(newest)
    time.sleep(min(tick, max(0, newest + tick - time.time())))


def path_digest(path: Path) -> str:
    """The content hash of a file, or of the visible files in a folder with their names."""
    if not path.is_dir():
        return file_digests([path])[path]
    contents = file_digests(filter(Path.is_file, walk(path)))
    return digest({file.relative_to(path).as_posix(): content for file, content in contents.items()})
