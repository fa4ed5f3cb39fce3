"""Second names for files. They take no room, and keep the content when the first name is replaced or removed."""

import os
import shutil
from pathlib import Path

from scmm.pipeline.storage.files import replacing
from scmm.pipeline.storage.walking import walk


def link(source: Path, target: Path) -> None:
    """A file or a folder, whole or not at all. A disk without hard links gets a copy with the same stamps."""
    with replacing(target) as draft:
        if source.is_dir():
            shutil.copytree(source, draft, copy_function=_link_file)
        else:
            _link_file(source, draft)


def stamps(path: Path) -> list[tuple[str, int, int]] | None:
    """Of a file or a folder: the same for all its links, until it is written to. None if it is absent."""
    try:
        found = {file.relative_to(path).as_posix(): file.stat() for file in (walk(path) if path.is_dir() else [path])}
    except FileNotFoundError:
        return None
    return [(name, info.st_size, info.st_mtime_ns) for name, info in found.items()]


def _link_file(source: str | Path, target: str | Path) -> None:
    try:
        os.link(Path(source).resolve(), target)  # DVC may have left a symbolic link
    except OSError:
        shutil.copy2(source, target)
