"""Starts workers where this process cannot fork them, as once it has touched CUDA.

The server imports the heavy libraries once, never touches a GPU, and forks. Python's own fork server would run the
user's script again in each worker, and would outlive a parent that is killed.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import NoReturn

from scmm.errors import ScmmError
from scmm.pipeline.runtime.processes import serve_only
from scmm.pipeline.runtime.resources import sweep_rarely


class ForkServer:
    def __init__(self, modules: Sequence[str] = ()) -> None:
        """It imports `modules` while this process goes on."""
        self._line, theirs = Pipe()
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(os.getpid())]
        # With this, a library that looks for a GPU as it is imported does not start CUDA.
        environment = os.environ | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
        with theirs:
            self._server = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])
        self._line.send((sys.path, list(modules)))

    def fork(self, target: Callable[[Connection], None], pipe: Connection) -> "Forked":
        """A process that calls `target`, an importable function, with its copy of `pipe`."""
        with self._asking():
            self._line.send(pickle.dumps(target))
            send_handle(self._line, pipe.fileno(), self._server.pid)
            return Forked(self, self._line.recv())

    def wait(self, pid: int) -> int:
        """Its exit code."""
        with self._asking():
            self._line.send(pid)
            return self._line.recv()

    def close(self) -> None:
        """Its workers die with it."""
        self._server.kill()
        self._server.wait()
        self._line.close()

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError) as error:
            raise ScmmError("The process that starts the workers died. Run again: finished work is kept.") from error
        except KeyboardInterrupt:  # the next question would get this one's answer
            self.close()
            raise


class Forked:
    """As much of a `multiprocessing.Process` as the pool uses."""

    def __init__(self, server: ForkServer, pid: int) -> None:
        self.server, self.pid = server, pid
        self.exitcode: int | None = None

    def kill(self) -> None:
        if self.exitcode is None:  # until it is joined, no other process can get its id
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def join(self) -> None:
        if self.exitcode is None:
            self.exitcode = -signal.SIGKILL
            with suppress(ScmmError):  # it died with the server
                self.exitcode = self.server.wait(self.pid)


def _serve(line: Connection) -> None:
    sys.path[:], modules = line.recv()
    for module in modules:
        import_module(module)
    while True:
        if isinstance(request := line.recv(), int):
            line.send(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]))
            continue
        target, server = pickle.loads(request), os.getpid()
        with Connection(recv_handle(line)) as pipe:
            if not (pid := os.fork()):
                line.close()
                _run(target, pipe, server)
        line.send(pid)


def _run(target: Callable[[Connection], None], pipe: Connection, server: int) -> NoReturn:
    try:
        serve_only(server)
        target(pipe)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    serve_only(int(sys.argv[2]))
    sweep_rarely()
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
