"""Runs scmm's commands for the parts of `python -m benchmarks.gpu`. What they print goes to the part's log."""

import os
import subprocess
import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass

from scmm.pipeline.cli import main


@dataclass(frozen=True)
class Timeline:
    """Of a process, by `time.time`."""

    start: float
    end: float
    lines: list[tuple[float, str]]

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def times_of(self, words: str) -> list[float]:
        return [moment for moment, line in self.lines if words in line]


def run_module(*arguments: str, **environment: str) -> Timeline:
    """As a process of its own."""
    start, command = time.time(), [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        lines = []
        for line in process.stdout:
            lines.append((time.time(), line))
            sys.stderr.write(line)
    if process.returncode:
        sys.exit(f"`python -m {' '.join(arguments)}` ended with {process.returncode}.")
    return Timeline(start, time.time(), lines)


def run_stages(*names: str) -> dict[str, float]:
    """In this process, which saves importing PyTorch for each. Returns their seconds."""
    seconds = {}
    for name in names:
        started = time.perf_counter()
        with redirect_stdout(sys.stderr):
            if main(["stage", name]):
                sys.exit(f"The stage {name} failed.")
        seconds[name] = time.perf_counter() - started
    return seconds
