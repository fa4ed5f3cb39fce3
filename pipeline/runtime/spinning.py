"""Lets OpenMP's threads spin while the machine is quiet, and not while it is busy.

A thread that spins between two operations saves an eighth of an epoch. On a busy machine it takes the core from the
thread that it waits for, and an epoch takes five times as long. No fixed length of spin suits both, and OpenMP reads
its settings only once. But GNU's spins no more while it has more threads than cores, so idle threads are the switch.
"""

import ctypes
import os
import re
import sys
import threading
import time
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

_SPINS = "300001"  # GNU's default, but for a last digit by which a child process knows it as ours
_TICK = 0.2  # seconds
_BUSY_SHARE = 0.1  # of a tick, for which this process's threads wait for a core
_CALM_SECONDS = 10  # of work without such a tick, before they spin again


@cache
def spin_only_when_quiet() -> None:
    """Only for a process that is scmm's own, before it loads OpenMP. A user's own setting stands."""
    if not os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # so any other OpenMP never spins
        if Path("/proc/self/schedstat").exists():
            os.environ["GOMP_SPINCOUNT"] = _SPINS
    watch_the_load()


def watch_the_load() -> None:
    """Once more in a forked process that has several threads."""
    if os.environ.get("GOMP_SPINCOUNT") == _SPINS:
        threading.Thread(target=_watch, name="scmm load", daemon=True).start()


def _watch() -> None:
    crowded, waited, calm_since = set[str](), _seconds_waited(), 0.0
    while not crowded or time.process_time() - calm_since < _CALM_SECONDS:
        time.sleep(_TICK)
        before, waited = waited, _seconds_waited()
        if waited - before > _BUSY_SHARE * _TICK:
            calm_since = time.process_time()
            for library in _loaded_openmp(len(sys.modules)) - crowded:
                _start_idle_team(library)
                crowded.add(library)
    watch_the_load()  # the idle teams end with this thread


def _seconds_waited() -> float:
    nanoseconds = 0
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            nanoseconds += int((thread / "schedstat").read_bytes().split()[1])
    return nanoseconds / 1e9


@lru_cache(1)
def _loaded_openmp(modules: int) -> set[str]:
    """Looked for again once more modules are imported, since wheels bring their own copies.

    threadpoolctl would find them too, but from this thread it can deadlock with an import.
    """
    return set(map(os.fsdecode, re.findall(rb"(?m) (/.*/libgomp[^/\s]*)$", Path("/proc/self/maps").read_bytes())))


def _start_idle_team(library: str) -> None:
    nothing = ctypes.CDLL(None).getpid
    ctypes.CDLL(library).GOMP_parallel(nothing, None, len(os.sched_getaffinity(0)) + 1, 0)
