"""The cache is a set of folders, each locked while a run uses it and removed only as a whole."""

import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash
from filelock import ReadWriteLock, Timeout

from scmm.errors import ScmmError
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import cache_root

_FORMAT = "v1"
LABEL = "label.txt"
Mirror = Callable[[str, str, str], AbstractContextManager[None]]  # of an entry's kind, key and label
_mirrors: list[Mirror] = []


@dataclass(frozen=True)
class Entry:
    folder: Path
    label: str
    size: int
    last_used: float

    @property
    def kind(self) -> str:
        return self.folder.parent.name


def entry_folder(kind: str, key: str) -> Path:
    return cache_root() / _FORMAT / kind / key


@contextmanager
def use_entry(kind: str, key: str, label: str, *, exclusive: bool = False) -> Iterator[Path]:
    """The entry's folder, safe from pruning. With `exclusive`, other runs wait their turn."""
    folder = entry_folder(kind, key)
    _check_writable(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _lock_of(folder) as lock:
        if not _acquire(lock, exclusive):
            say(f"Waiting for another run, which is working on {label}.")
            while not _acquire(lock, exclusive):
                pass
        folder.mkdir(exist_ok=True)
        (folder / LABEL).write_text(label, encoding="utf-8")  # its time says when the entry was last used
        try:
            with _mirrors[-1](kind, key, label) if _mirrors else nullcontext():
                yield folder
        finally:
            if exclusive:
                _open_up(folder)


@contextmanager
def mirrored(mirror: Mirror) -> Iterator[None]:
    """Meanwhile each use of an entry lies within `mirror`, which may keep it in step with another cache's."""
    _mirrors.append(mirror)
    try:
        yield
    finally:
        _mirrors.pop()


def take_turn(about: object, label: str) -> AbstractContextManager[Path]:
    """Of the runs that share the cache, one at a time is in a block that is `about` the same JSON."""
    key = xxhash.xxh3_128_hexdigest(json.dumps(about, sort_keys=True).encode())
    return use_entry("locks", key, label, exclusive=True)


def create_by_umask(file: Path) -> None:
    """An empty file, unless there is one. SQLite and filelock would make theirs for its owner alone to write."""
    with suppress(FileExistsError):
        file.touch(exist_ok=False)  # to open and close an existing one would drop this process's locks on it


def rename_entry(kind: str, old_key: str, key: str) -> None:
    """Unless the new key already has an entry."""
    with suppress(OSError):  # there is none, or another run was first
        if not entry_folder(kind, key).exists():
            entry_folder(kind, old_key).rename(entry_folder(kind, key))


def list_entries() -> list[Entry]:
    """Least recently used first."""
    entries = []
    for folder in filter(Path.is_dir, (cache_root() / _FORMAT).glob("*/*")):
        label = folder / LABEL
        try:
            size = sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())
            text = label.read_text(encoding="utf-8", errors="replace") if label.exists() else "(incomplete)"
            entries.append(Entry(folder, text, size, (label if label.exists() else folder).stat().st_mtime))
        except FileNotFoundError:  # another run is changing it
            continue
    return sorted(entries, key=lambda entry: entry.last_used)


def remove_entry(entry: Entry) -> bool:
    """False if a run is using it."""
    _check_writable(entry.folder)
    with _lock_of(entry.folder) as lock:
        if not _acquire(lock, exclusive=True):
            return False
        # Renamed first, so that a prune that is killed leaves no entry that looks whole.
        doomed = entry.folder.with_suffix(".pruned")
        if doomed != entry.folder:
            shutil.rmtree(doomed, ignore_errors=True)
            entry.folder.rename(doomed)
        shutil.rmtree(doomed)
    return True


def _open_up(folder: Path) -> None:
    """Gives its files the folder's permissions. Libraries save weights through safetensors, which ignores the umask."""
    with suppress(FileNotFoundError):
        shared = folder.stat().st_mode & 0o066
        for file in folder.rglob("*"):
            if stat.S_ISREG(mode := file.lstat().st_mode) and shared & ~mode:
                with suppress(PermissionError):  # another member's
                    file.chmod(mode | shared)


def _check_writable(folder: Path) -> None:
    """Even a run that only reads takes a lock, and notes when the entry was used."""
    above = next(parent for parent in folder.parents if os.path.exists(parent))  # noqa: PTH110 - Path's may raise
    for path in (above, *filter(os.path.exists, (folder.with_suffix(".lock"), folder, folder / LABEL))):
        if not (os.access(path, os.W_OK) and above.is_dir()):
            raise ScmmError(
                f"The cache {cache_root()} cannot be written to, since {path} is read-only or not a folder. "
                "Set SCMM_CACHE to a folder that you may write to, such as a copy of this one. To share it in a "
                "group, its owners run `chmod -R g+rwX` on it, and every member works with `umask 002`."
            )


def _lock_of(folder: Path) -> closing[ReadWriteLock]:
    """The system drops it when its holder dies, however it dies."""
    create_by_umask(file := folder.with_suffix(".lock"))
    return closing(ReadWriteLock(file, is_singleton=False))


def _acquire(lock: ReadWriteLock, exclusive: bool) -> bool:
    """Waits only briefly, since Ctrl-C cannot end the wait."""
    with suppress(Timeout):
        (lock.acquire_write if exclusive else lock.acquire_read)(timeout=0.5)
        return True
    return False
