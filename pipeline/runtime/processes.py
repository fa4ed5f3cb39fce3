"""Runs a program so that none of its processes outlives this one."""

import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress

import psutil


def run_to_end(command: list[str], environment: Mapping[str, str]) -> int:
    """Its exit code. A terminal sends Ctrl-C to every process, but `kill` and schedulers signal only this one."""

    def stop(number: int, _: object) -> None:
        _kill_tree(psutil.Process(process.pid))
        raise SystemExit(128 + number)

    with subprocess.Popen(command, env=environment) as process:
        heeded = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
        try:
            for number in heeded:
                signal.signal(number, stop)
            return process.wait()
        finally:
            for number in heeded:
                signal.signal(number, signal.SIG_DFL)


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no other meanwhile
        for child in process.children():
            _kill_tree(child)
        process.kill()
