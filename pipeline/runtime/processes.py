"""Sees that no process which this one starts outlives it."""

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SECONDS_TO_TIDY_UP = 5


def run_to_end(command: list[str], environment: Mapping[str, str]) -> int:
    """Its exit code. However this process ends, even by `kill -9`, the command and all that it started end too.

    A guard runs the command, and watches a pipe that closes when this process lets go of it or dies.
    """

    def stop(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    watched, held = os.pipe()
    guarded = [sys.executable, "-m", __name__, str(watched), *command]
    heeded = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    with subprocess.Popen(guarded, env=environment, pass_fds=[watched]) as guard:
        try:
            os.close(watched)
            for number in heeded:
                signal.signal(number, stop)
            return guard.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):  # a terminal sends Ctrl-C to them all, and they tidy up
                guard.wait(_SECONDS_TO_TIDY_UP)
            raise
        finally:
            os.close(held)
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


def _guard(watched: int, command: list[str]) -> int:
    if sys.platform == "linux":  # a process whose parent has died becomes the guard's child, and so is found
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    process = subprocess.Popen(command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while (code := process.poll()) is None:
        if select.select([watched], [], [], 0.1)[0]:
            break
    while children := psutil.Process().children():
        for child in children:
            _kill_tree(child)
        psutil.wait_procs(children)
    return 1 if code is None else code


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no other meanwhile
        for child in process.children():
            _kill_tree(child)
        process.kill()


if __name__ == "__main__":
    sys.exit(_guard(int(sys.argv[1]), sys.argv[2:]))
