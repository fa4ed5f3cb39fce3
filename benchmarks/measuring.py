"""Times a command as a whole process, and watches the memory of its process tree."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    output: str


def measure(command: list[str], folder: Path, **environment: str) -> Cost:
    """Memory is the sum of proportional set sizes, which counts a page that forked workers share once."""
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT), **environment}
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = (process, *process.children(recursive=True))
                peak = max(peak, sum(_size(one) for one in tree))
            deadline = time.perf_counter() + 1
            while process.poll() is None and time.perf_counter() < deadline:
                time.sleep(0.01)
        log.seek(0)
        cost = Cost(time.perf_counter() - started, peak, log.read().decode())
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{cost.output}")
    return cost


def _size(process: psutil.Process) -> int:
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.uss)
