"""How busy the GPU was: `python -m benchmarks.gpu` samples nvidia-smi into a file, which its parts read."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean

SAMPLES = "gpu-use.csv"
_SECONDS_APART = 0.2


def ask_nvidia_smi(gpu: str, fields: str) -> str:
    """Nothing, if it is absent or fails."""
    command = ["nvidia-smi", f"--id={gpu}", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""


@contextmanager
def sampling(gpu: str | None, file: Path) -> Iterator[None]:
    def sample() -> None:
        while gpu and not done.wait(_SECONDS_APART):
            answer = ask_nvidia_smi(gpu, "utilization.gpu,memory.used")
            with file.open("a") as samples:
                print(time.time(), answer, sep=",", file=samples)

    done, sampler = threading.Event(), threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()


def gpu_use(start: float, end: float, file: Path = Path(__file__).parents[1] / SAMPLES) -> str:
    """Between two readings of `time.time`. Busy is the share of the time in which any kernel ran, however small."""
    samples = []
    for line in file.read_text().splitlines() if file.exists() else ():
        with suppress(ValueError):  # a part of a GPU has no figures
            moment, busy, mebibytes = map(float, line.split(","))
            samples += [(busy, mebibytes)] * (start <= moment <= end)
    if not samples:
        return "not sampled"
    busy, mebibytes = zip(*samples, strict=True)
    return f"{fmean(busy):.0f}% busy, up to {max(mebibytes) / 1024:.1f} GiB"
