"""The cache is a set of folders, each locked while a run uses it and removed only as a whole."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import cache_root

_FORMAT = "v1"
_LABEL = "label.txt"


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
    folder.parent.mkdir(parents=True, exist_ok=True)
    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    # The system drops the lock when its holder dies, however it dies.
    with _lock_file(folder).open("a+") as lock:
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another run, which is working on {label}.")
            fcntl.flock(lock, mode)
        folder.mkdir(exist_ok=True)
        (folder / _LABEL).write_text(label, encoding="utf-8")  # its time says when the entry was last used
        yield folder


def list_entries() -> list[Entry]:
    """Least recently used first."""
    entries = []
    for folder in filter(Path.is_dir, (cache_root() / _FORMAT).glob("*/*")):
        label = folder / _LABEL
        try:
            size = sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())
            text = label.read_text(encoding="utf-8", errors="replace") if label.exists() else "(incomplete)"
            entries.append(Entry(folder, text, size, (label if label.exists() else folder).stat().st_mtime))
        except FileNotFoundError:  # another run is changing it
            continue
    return sorted(entries, key=lambda entry: entry.last_used)


def remove_entry(entry: Entry) -> bool:
    """False if a run is using it."""
    with _lock_file(entry.folder).open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        # Renamed first, so that a prune that is killed leaves no entry that looks whole.
        doomed = entry.folder.with_suffix(".pruned")
        if doomed != entry.folder:
            shutil.rmtree(doomed, ignore_errors=True)
            entry.folder.rename(doomed)
        shutil.rmtree(doomed)
    return True


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")
