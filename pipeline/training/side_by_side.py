"""Runs trainings in forked processes. A small network gains little from more threads, but several gain in full."""

import atexit
import io
import multiprocessing
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import torch

from scmm.errors import DivergedError, ScmmError, explain
from scmm.pipeline.runtime.environment import worker_count
from scmm.pipeline.runtime.processes import serve_only

Result = TypeVar("Result")
_FORK = multiprocessing.get_context("fork")  # the features are loaded once, and shared
_NAME = "scmm training"


def side_by_side(jobs: Sequence[Callable[[], Result]]) -> Generator[Result, None, None]:
    """Their results, what they print and the first failure all come in order, as if they had run in turn."""
    cores = min(worker_count(), torch.get_num_threads())
    at_once = min(cores, len(jobs))
    # Where PyTorch sees a GPU, its autograd refuses to work after a fork.
    if at_once < 2 or multiprocessing.current_process().name == _NAME or torch.accelerator.is_available():
        yield from (job() for job in jobs)
        return
    children: dict[int, _Child] = {}
    started = 0
    try:
        for number in range(len(jobs)):
            while number not in children or not children[number].has_ended:
                while started < len(jobs) and sum(not child.has_ended for child in children.values()) < at_once:
                    children[started] = _Child(jobs[started], cores // at_once)
                    started += 1
                running = {child.pipe: child for child in children.values() if not child.has_ended}
                for pipe in wait(running):
                    running[pipe].listen()  # type: ignore[index]
                children[number].show()
            children[number].show()
            yield children.pop(number).result()
    finally:
        for child in children.values():
            child.stop()


class _Child:
    def __init__(self, job: Callable[[], Any], threads: int) -> None:
        self.pipe, theirs = _FORK.Pipe(duplex=False)
        self.process = _FORK.Process(target=_work, name=_NAME, args=(job, threads, theirs, os.getpid()))
        self.process.start()
        atexit.register(self.stop)  # a traceback can keep the generator open, and Python would then wait for the child
        theirs.close()
        self.printed, self.pickled, self.has_ended = "", b"", False

    def listen(self) -> None:
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            message = b""
        if isinstance(message, str):
            self.printed += message
        else:
            self.pickled = message
            self.stop()

    def show(self) -> None:
        print(self.printed, end="", flush=True)
        self.printed = ""

    def result(self) -> Any:
        if not self.pickled:
            raise ScmmError(
                f"A training's process died (exit code {self.process.exitcode}). If memory ran out, lower "
                "SCMM_WORKERS and run again: finished epochs are kept."
            )
        if isinstance(outcome := pickle.loads(self.pickled), Exception):
            raise outcome
        return outcome

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self.has_ended = True
        self.process.kill()
        self.process.join()
        self.pipe.close()


class _Relay(io.TextIOBase):
    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe

    def write(self, text: str) -> int:
        self.pipe.send(text)
        return len(text)


def _work(job: Callable[[], Any], threads: int, pipe: Connection, parent: int) -> None:
    def on_its_threads() -> Any:
        torch.set_num_threads(threads)
        return job()

    serve_only(parent)
    sys.stdout = _Relay(pipe)
    try:
        with ThreadPoolExecutor(1) as fresh:  # OpenMP's threads did not survive the fork, and a new thread gets its own
            outcome = fresh.submit(on_its_threads).result()
    except Exception as error:
        kind = DivergedError if isinstance(error, DivergedError) else ScmmError
        outcome = kind(message) if (message := explain(error)) else RuntimeError(traceback.format_exc())
    pipe.send(pickle.dumps(outcome))  # plainly, or tensors would travel as files that end with this process
