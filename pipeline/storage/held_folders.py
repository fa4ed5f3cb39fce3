"""Folders that last as long as an object does, and are cleared later if its process is killed."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO

_PREFIX, _LOCK = "run-", ".held"


class HeldFolder:
    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(parent)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        draft = self.path / f"{_LOCK}.partial"  # under its own name, it is never seen unlocked
        fcntl.flock(lock := draft.open("w"), fcntl.LOCK_EX)
        draft.rename(self.path / _LOCK)
        self.remove = weakref.finalize(self, _remove, self.path, lock, os.getpid())


def _remove_abandoned(parent: Path) -> None:
    for folder in list(parent.glob(f"{_PREFIX}*")):
        with suppress(OSError), (folder / _LOCK).open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


def _remove(folder: Path, lock: IO[str], owner: int) -> None:
    lock.close()
    if os.getpid() == owner:  # and not a fork of it, such as a DataLoader's worker
        shutil.rmtree(folder, ignore_errors=True)
