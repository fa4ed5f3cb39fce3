"""Sees that no process which this one starts outlives it."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1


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


def serve_only(parent: int) -> None:
    """For a forked worker: it dies with its parent, which also answers Ctrl-C for it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # the kernel does it, even to a worker that hangs in C
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:

        def watch() -> None:
            while os.getppid() == parent:
                time.sleep(0.5)
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no other meanwhile
        for child in process.children():
            _kill_tree(child)
        process.kill()
