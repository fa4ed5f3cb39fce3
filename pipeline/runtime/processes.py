"""Sees that no process which this one starts outlives it."""

import ctypes
import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SECONDS_TO_TIDY_UP = 5
_SECONDS_BETWEEN_READS = 0.1


def run_and_listen(
    command: list[str], environment: Mapping[str, str], folder: Path, hear: Callable[[bytes], None]
) -> int:
    """Its exit code, in any thread of any process. `hear` gets what it writes, a few times a second at most."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
    with _guarded(command, env=environment, cwd=folder, **streams) as guard:
        output = guard.stdout
        assert output
        os.set_blocking(output.fileno(), False)

        def listen(until: float) -> None:
            is_running = True
            while is_running and time.monotonic() < until:
                time.sleep(_SECONDS_BETWEEN_READS)
                is_running = guard.poll() is None
                if written := output.read():
                    hear(written)

        try:
            listen(math.inf)
        except KeyboardInterrupt:  # it may have come to this process alone
            with suppress(psutil.NoSuchProcess):
                for process in psutil.Process(guard.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(signal.SIGINT)
            listen(time.monotonic() + _SECONDS_TO_TIDY_UP)
            raise
        return guard.wait()


@contextmanager
def _guarded(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """However the block or this process ends, even by `kill -9`, the command and all that it started end too.

    A guard runs the command, and watches a pipe that this process writes to, or closes by dying.
    """
    watched, held = os.pipe()
    try:
        guarded = [sys.executable, "-P", "-m", __name__, str(watched), *command]
        with subprocess.Popen(guarded, pass_fds=[watched], **options) as guard:
            try:
                yield guard
            finally:
                os.write(held, b".")  # to close it is not enough, if this process has forked meanwhile
                guard.wait()
    finally:
        os.close(watched)
        os.close(held)


def go_on_guarded() -> None:
    """Only for a process that is scmm's own. On Linux it returns in a fork, under a guard as that of `_guarded`.

    This process only waits, and exits as the fork does.
    """
    if sys.platform != "linux":
        return
    watched, held = os.pipe()
    if not (guard := os.fork()):
        os.close(held)
        _adopt_orphans()
        if not (fork := os.fork()):
            os.close(watched)
            return
        os._exit(_guard(watched, partial(_exit_code, fork, os.WNOHANG)))
    signal.signal(signal.SIGINT, lambda *_: signal.alarm(_SECONDS_TO_TIDY_UP))  # a terminal sends Ctrl-C to them all
    signal.signal(signal.SIGALRM, lambda *_: os._exit(128 + signal.SIGINT))
    os._exit(_exit_code(guard) or 0)


def _exit_code(child: int, options: int = 0) -> int | None:
    """As a shell gives it. None while it runs."""
    ended, status = os.waitpid(child, options)
    code = os.waitstatus_to_exitcode(status)
    return None if not ended else code if code >= 0 else 128 - code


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


def _adopt_orphans() -> None:
    """A process whose parent has died becomes the guard's child, and so is found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _guard(watched: int, poll: Callable[[], int | None]) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while (code := poll()) is None:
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
    _adopt_orphans()
    sys.exit(_guard(int(sys.argv[1]), subprocess.Popen(sys.argv[2:]).poll))
