"""Times a command as a whole process, and watches the memory of its process tree."""

import compileall
import io
import os
import subprocess
import tarfile
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).parents[1]
RELEASE = "d1e402e"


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


def check_out_release(folder: Path) -> Path:
    """The first release, from git, as a folder for PYTHONPATH."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for package in ("extractors", "models", "pipeline"):
        (folder / package).rename(folder / "scmm" / package)
    compileall.compile_dir(folder, quiet=1)  # as an installation does
    return folder


def _size(process: psutil.Process) -> int:
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.uss)
