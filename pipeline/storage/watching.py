"""Notes every path that some work looks at, present or not, so that a later change to any of them shows.

Python reports what is opened and listed. A compiled library opens files unseen, so look at a file, as hashing it
does, before handing it to one.
"""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import stat as unwatched_stat
from pathlib import Path
from typing import Any

Look = tuple[str, str]  # how, which is "read", "list" or "stat", and at which path
_LOOKS = {"open": "read", "os.listdir": "list", "os.scandir": "list"}
_BEYOND_FILES = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "socket.getaddrinfo", "socket.connect")
_FINDS_LIBRARIES = "/sbin/ldconfig"  # importing PyTorch runs it
_NOT_FILES = ("/proc/", "/sys/", "/dev/")


class Watch:
    def __init__(self) -> None:
        self.stamps: dict[Look, str] = {}  # as they were at the first look
        self.written: set[str] = set()
        self.is_on = self.saw_everything = True
        self.started = time.time()

    def note(self, how: str, given: Any) -> None:
        if self.is_on and isinstance(given, str | bytes | os.PathLike):  # and not a file descriptor
            look = (how, os.fsdecode(given) or ".")
            if look not in self.stamps and "__pycache__" not in look[1] and not look[1].startswith(_NOT_FILES):
                self.stamps[look] = ""  # to take a folder's stamp is to look at it again
                self.stamps[look] = stamp(*look)

    def inputs(self, outputs: list[Path]) -> dict[Look, str] | None:
        """All that it saw but `outputs` and the files that it wrote. None unless that decides what the work does."""
        own = tuple(f"{output}/" for output in outputs)
        seen = {
            (how, path): was
            for (how, path), was in self.stamps.items()
            if path not in self.written and not f"{path}/".startswith(own)
        }
        is_settled = all(stamp(*look) == was and not self._is_fresh(look[1]) for look, was in seen.items())
        return seen if self.saw_everything and is_settled else None

    def _is_fresh(self, path: str) -> bool:
        """Whether the file could be written to again without a change to its stamp."""
        changed = Path(path).stat().st_ctime if os.path.isfile(path) else 0  # noqa: PTH113 - Path's may raise
        return changed + clock_tick(changed) > self.started

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.is_on:
            return
        if event in _BEYOND_FILES and _FINDS_LIBRARIES not in arguments:
            self.saw_everything = False
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self.written.add(str(arguments[0]))
        elif event in _LOOKS:
            self.note(_LOOKS[event], "" if arguments[0] is None else arguments[0])

    def _noting(self, function: Callable[..., os.stat_result]) -> Any:
        def noted(path: Any, **options: Any) -> os.stat_result:
            self.note("stat", path)
            return function(path, **options)

        return noted


@contextmanager
def watching() -> Iterator[Watch]:
    """Only in a process that is scmm's own, since Python keeps the hook."""
    watch, originals = Watch(), (os.stat, os.lstat)
    sys.addaudithook(watch._hear)
    os.stat, os.lstat = map(watch._noting, originals)  # Python does not report these, which `exists` calls
    try:
        for folder in sys.path:  # a library may be added there, or removed
            watch.note("list", folder)
        yield watch
        for module in list(sys.modules.values()):  # Python opens only their bytecode
            watch.note("read", getattr(module, "__dict__", {}).get("__file__"))
    finally:
        watch.is_on = False
        os.stat, os.lstat = originals


def stamp(how: str, path: str) -> str:
    """Changes whenever such a look at the path could see something else."""
    try:
        if how == "list":
            with os.scandir(path) as entries:
                return repr(sorted((one.name, one.is_dir()) for one in entries if one.name != "__pycache__"))
        info = unwatched_stat(path)  # noqa: PTH116
    except (OSError, ValueError) as error:
        return type(error).__name__
    if how == "stat" and path.endswith("dvc.lock"):  # DVC writes it anew after every stage
        return "present"
    content = () if stat.S_ISDIR(info.st_mode) else (info.st_size, info.st_mtime_ns, info.st_ctime_ns)
    return repr((info.st_ino, info.st_mode, *content))


def clock_tick(changed: float) -> float:
    """Seconds within which a second write would leave a file's times as they are. Some disks count only whole ones."""
    return 2 if changed % 1 == 0 else 0.02
