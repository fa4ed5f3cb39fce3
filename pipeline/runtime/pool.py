"""Spreads jobs over forked workers, so that an item that hangs or crashes its worker costs that item alone.

The standard pools cannot say which item a dead worker was on, time a stall rather than a whole job, or stream results
out of a long job.
"""

import atexit
import multiprocessing
import os
import pickle
import signal
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from scmm.errors import DivergedError, ScmmError, explain
from scmm.pipeline.runtime.console import some
from scmm.pipeline.runtime.processes import serve_only
from scmm.pipeline.runtime.resources import run_as_worker
from scmm.pipeline.runtime.shared_memory import Ring

Job = dict[str, Any]  # items by key, in the order in which they are worked on. Any part of a job is a job.
_FORK = multiprocessing.get_context("fork")  # libraries, weights and data are loaded once, and shared
_NAME = "scmm worker"
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_FAULTS_PER_JOB = 3  # items that are given up one by one, before the rest of their job is
_PAUSE = 2  # seconds between two looks at the workers that mean all were suspended, as by Ctrl-Z
_SMALL_JOB_BYTES = 4096  # a larger one is not sent ahead, since sending it would block


class Message(NamedTuple):
    key: str
    content: Any
    is_result: bool = True  # which finishes its item


class Fault(NamedTuple):
    """The result of an item that hung or crashed two workers."""

    cause: str


class Worker:
    """A forked process. The work is handed this object, and calls its public methods there."""

    def __init__(self, work: Callable[["Worker"], None], threads: int) -> None:
        self._ring, (self._pipe, self._own_pipe) = Ring(), _FORK.Pipe()
        self._watched = _FORK.RawArray("c", 256)  # a key
        self._watched_since, self._allowed_seconds = _FORK.RawValue("d", 0), _FORK.RawValue("d", 0)
        self._unfinished: dict[str, Job] = {}  # each key's job
        self._ahead = 0  # jobs sent before it asked for them
        self._process = _FORK.Process(target=self._serve, name=_NAME, args=(work, threads, os.getpid()))
        self._process.start()
        self._own_pipe.close()
        atexit.register(self._stop)  # a traceback can keep the pool open, and Python would then wait for this process

    def jobs(self) -> Iterator[Job]:
        while True:
            self._send(None)
            if (job := self._own_pipe.recv()) is None:
                return
            yield job

    def finish(self, key: str, result: Any) -> None:
        self._send(Message(key, result))

    def tell(self, key: str, content: Any) -> None:
        """Sends the parent something before the item's result."""
        self._send(Message(key, content, is_result=False))

    @contextmanager
    def watching(self, key: str, seconds: float) -> Iterator[None]:
        """A crash within the block is this item's fault, and so is taking longer than `seconds`."""
        self._watched.value, self._allowed_seconds.value = key.encode(), seconds
        self._watched_since.value = time.monotonic()
        try:
            yield
        finally:
            self._watched_since.value = 0

    def _send(self, message: Message | Exception | None) -> None:
        self._own_pipe.send(self._ring.pack(message))

    def _serve(self, work: Callable[["Worker"], None], threads: int, parent: int) -> None:
        serve_only(parent)
        try:
            run_as_worker(lambda: work(self), threads)
        except Exception as error:
            self._send(portable_error(error))

    def _assign(self, job: Job | None) -> None:
        self._unfinished.update(dict.fromkeys(job, job) if job else {})
        self._ahead += 1
        with suppress(ConnectionError):  # it has just died, which the next read shows
            self._pipe.send(job)

    def _stop(self) -> None:
        atexit.unregister(self._stop)
        self._process.kill()
        self._process.join()
        self._pipe.close()


class Pool:
    crashes: tuple[int, ...] = _CRASHES  # the signals that are blamed on the item that is being watched

    def __init__(
        self,
        work: Callable[[Worker], None],
        name_of: Callable[[Any], str],
        size: int,
        threads: int = 1,
        jobs_ahead: int = 0,
    ) -> None:
        """`work` runs once in each worker. It takes the worker's `jobs`, and calls `finish` for each of their items.

        `name_of` says what a message calls an item.
        A parent that is busy between two messages lets each worker have `jobs_ahead` in hand.
        """
        self.work, self.name_of = work, name_of
        self.size, self.threads, self.jobs_ahead = size, threads, jobs_ahead
        self.workers: list[Worker] = []
        self.waiting: deque[Job] = deque()
        self.whole_jobs: dict[str, Job] = {}  # by key, as they were given
        self.faults: Counter[str] = Counter()  # by key: the workers that it hung or crashed
        self.losses: Counter[str] = Counter()  # by key: the workers that were killed from outside while they had it

    def run(self, jobs: Iterable[Job]) -> Generator[Message | None, None, None]:
        """Messages as they come, and None at least twice a second. Closing it stops the workers."""
        self.waiting = deque(jobs)
        self.whole_jobs = {key: job for job in self.waiting for key in job}
        watched_since = now = time.monotonic()
        try:
            while self.waiting or self.workers:
                for _ in range(min(len(self.waiting), self.size - len(self.workers))):
                    self.workers.append(Worker(self.work, self.threads))
                ready = wait([worker._pipe for worker in self.workers], timeout=0.5)
                before, now = now, time.monotonic()
                watched_since = now if now - before > _PAUSE else watched_since
                for worker in list(self.workers):
                    since, seconds = worker._watched_since.value, worker._allowed_seconds.value
                    if worker._pipe in ready:
                        yield from self._listen(worker)
                    elif since and now - max(since, watched_since) > seconds and not worker._pipe.poll():
                        yield from self._retire(worker, f"hung for {round(seconds, 1):g} s")
                yield None
        finally:
            while self.workers:
                self.workers.pop()._stop()

    def _listen(self, worker: Worker) -> list[Message]:
        try:
            message = worker._ring.unpack(worker._pipe.recv())
        except (EOFError, OSError):
            worker._process.join()
            code = -(worker._process.exitcode or 0)
            has_crashed = code in self.crashes and worker._watched_since.value
            return self._retire(worker, f"crashed ({signal.Signals(code).name})" if has_crashed else None)
        if isinstance(message, Exception):
            raise message
        if message is None:
            self._supply(worker)
            return []
        if message.is_result:
            del worker._unfinished[message.key]
        return [message]

    def _supply(self, worker: Worker) -> None:
        """The last jobs go to whoever asks, so that all finish together."""
        if not worker._ahead:
            worker._assign(self.waiting.popleft() if self.waiting else None)
        worker._ahead -= 1
        while worker._ahead < min(self.jobs_ahead, len(self.waiting) // (2 * self.size)):
            if len(pickle.dumps(self.waiting[0])) > _SMALL_JOB_BYTES:
                break
            worker._assign(self.waiting.popleft())

    def _retire(self, worker: Worker, fault: str | None) -> list[Message]:
        """Hands the worker's items to the next, but for those that are given up."""
        worker._stop()
        self.workers.remove(worker)
        if fault:
            given_up = self._blame(worker._watched.value.decode(), worker._unfinished)
        else:
            given_up = []
            self._count_loss(worker)
        left = worker._unfinished.keys() - given_up
        for job in {id(job): job for job in worker._unfinished.values()}.values():
            if rest := {key: item for key, item in job.items() if key in left}:
                self.waiting.appendleft(rest)
        return [Message(key, Fault(str(fault))) for key in given_up]

    def _blame(self, key: str, unfinished: dict[str, Job]) -> list[str]:
        """An item is tried twice, since a busy disk, say, is no fault of its own."""
        self.faults[key] += 1
        if self.faults[key] < 2 or key not in unfinished:
            return []
        if sum(self.faults[other] >= 2 for other in self.whole_jobs[key]) < _FAULTS_PER_JOB:
            return [key]
        keys = list(unfinished[key])
        return [other for other in keys[keys.index(key) :] if other in unfinished]

    def _count_loss(self, worker: Worker) -> None:
        """A worker that was killed from outside says nothing about its items, so they are tried once more."""
        if (code := worker._process.exitcode) or worker._unfinished:
            self.losses.update(keys := list(worker._unfinished) or [""])
            if any(self.losses[key] > 1 for key in keys):
                names = sorted({self.name_of(job[key]) for key, job in worker._unfinished.items()})
                raise ScmmError(
                    f"A worker died twice (exit code {code}) on {some(names) or 'starting'}. If memory ran out, lower "
                    "SCMM_WORKERS and run again: finished work is kept."
                )


def is_worker() -> bool:
    return multiprocessing.current_process().name == _NAME


def portable_error(error: Exception) -> Exception:
    """While it is being handled: one that another process can raise, with its explanation or else its traceback."""
    kind = DivergedError if isinstance(error, DivergedError) else ScmmError
    return kind(message) if (message := explain(error)) else RuntimeError(traceback.format_exc())
