"""Spreads jobs over workers, so that an item that hangs or crashes its worker costs that item alone.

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
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from scmm.errors import DivergedError, ScmmError, explain
from scmm.pipeline.runtime.console import some
from scmm.pipeline.runtime.fork_server import ForkServer
from scmm.pipeline.runtime.pickling import pickled
from scmm.pipeline.runtime.processes import serve_only
from scmm.pipeline.runtime.resources import run_as_worker
from scmm.pipeline.runtime.shared_memory import Ring

Job = dict[str, Any]  # items by key, in the order in which they are worked on. Any part of a job is a job.
_FORK = multiprocessing.get_context("fork")  # libraries, weights and data are loaded once, and shared
_NAME, _GIVING_UP = "scmm worker", "giving up"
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
    """What the work is handed in its process."""

    def __init__(self, place: str, pipe: Connection, is_forked: bool) -> None:
        """Only a forked one shares memory with its parent, and so can be watched."""
        self.place, self._pipe, self._ring = place, pipe, Ring() if is_forked else None
        self._watched = _FORK.RawArray("c", 256)  # a key
        self._watched_since, self._allowed_seconds = _FORK.RawValue("d", 0), _FORK.RawValue("d", 0)

    def jobs(self) -> Iterator[Job]:
        while True:
            self._send(None)
            if (job := self._pipe.recv()) is None:
                return
            yield job

    def finish(self, key: str, result: Any) -> None:
        self._send(Message(key, result))

    def tell(self, key: str, content: Any) -> None:
        """Sends the parent something before the item's result."""
        self._send(Message(key, content, is_result=False))

    def give_up_place(self) -> None:
        """As its last deed. No other worker is started there."""
        self._send(_GIVING_UP)

    @contextmanager
    def watching(self, key: str, seconds: float) -> Iterator[None]:
        """A crash within the block is this item's fault, and so is taking longer than `seconds`."""
        self._watched.value, self._allowed_seconds.value = key.encode(), seconds
        self._watched_since.value = time.monotonic()
        try:
            yield
        finally:
            self._watched_since.value = 0

    def _send(self, message: Message | Exception | str | None) -> None:
        self._pipe.send(self._ring.pack(message) if self._ring else pickle.dumps(message))

    def _serve(self, work: Callable[["Worker"], None], threads: int) -> None:
        multiprocessing.current_process().name = _NAME
        try:
            run_as_worker(lambda: work(self), threads)
        except Exception as error:
            self._send(portable_error(error))


def _serve_forked(worker: Worker, work: Callable[[Worker], None], threads: int, parent: int) -> None:
    serve_only(parent)
    worker._serve(work, threads)


def _serve_afresh(pipe: Connection) -> None:
    place, work, threads = pipe.recv()
    Worker(place, pipe, is_forked=False)._serve(lambda worker: pickle.loads(work)(worker), threads)


class _Process:
    """A worker, as its parent sees it."""

    def __init__(self, work: Callable[[Worker], None], place: str, threads: int, server: ForkServer | None) -> None:
        self.pipe, own_pipe = _FORK.Pipe()
        self.worker = Worker(place, own_pipe, is_forked=not server)
        self.unfinished: dict[str, Job] = {}  # each key's job
        self.ahead = 0  # jobs sent before it asked for them
        self.is_idle = False  # it has asked, and is kept for later jobs
        self.process: Any
        with own_pipe:
            if server:
                self.process = server.fork(_serve_afresh, own_pipe)
            else:
                self.process = _FORK.Process(target=_serve_forked, args=(self.worker, work, threads, os.getpid()))
                self.process.start()
        atexit.register(self.stop)  # a traceback can keep the pool open, and Python would then wait for this process
        if server:
            self._send((place, pickled(work), threads))

    def receive(self) -> Any:
        ring = self.worker._ring
        return ring.unpack(self.pipe.recv()) if ring else pickle.loads(self.pipe.recv())

    def assign(self, job: Job | None) -> None:
        self.unfinished.update(dict.fromkeys(job, job) if job else {})
        self.ahead += 1
        self._send(job)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def _send(self, content: Any) -> None:
        with suppress(ConnectionError):  # it has just died, which the next read shows
            self.pipe.send(content)


class Pool:
    crashes: tuple[int, ...] = _CRASHES  # the signals that are blamed on the item that is being watched

    def __init__(
        self,
        work: Callable[[Worker], None],
        name_of: Callable[[Any], str],
        places: int | Sequence[str],
        threads: int = 1,
        jobs_ahead: int = 0,
        server: ForkServer | None = None,
        *,
        keeps_workers: bool = False,
        outlasts_losses: bool = False,
    ) -> None:
        """`work` runs once in each worker. It takes the worker's `jobs`, and calls `finish` for each of their items.

        `name_of` says what a message calls an item.
        `places` has each worker's device, in the order in which they are filled, or is a number of cores.
        A parent that is busy between two messages lets each worker have `jobs_ahead` in hand.
        With a `server`, that forks the workers, and `work` is pickled.
        A pool that `keeps_workers` has them for its next run, until it is stopped.
        In one that `outlasts_losses`, an item whose worker dies twice has the error as its result.
        """
        self.work, self.name_of, self.server = work, name_of, server
        self.places = ["cpu"] * places if isinstance(places, int) else list(places)
        self.threads, self.jobs_ahead = threads, jobs_ahead
        self.keeps_workers, self.outlasts_losses = keeps_workers, outlasts_losses
        self.workers: list[_Process] = []
        self.waiting: deque[Job] = deque()
        self.whole_jobs: dict[str, Job] = {}  # by key, as they were given
        self.faults: Counter[str] = Counter()  # by key: the workers that it hung or crashed
        self.losses: Counter[str] = Counter()  # by key: the workers that were killed from outside while they had it

    def run(self, jobs: Iterable[Job]) -> Generator[Message | None, None, None]:
        """Messages as they come, and None at least twice a second. Closing it before its end stops the workers.

        If all places are given up, it ends with jobs still `waiting`.
        """
        self.waiting, self.faults, self.losses = deque(jobs), Counter(), Counter()
        self.whole_jobs = {key: job for job in self.waiting for key in job}
        watched_since = now = time.monotonic()
        try:
            while (self.waiting and self.places) or not all(one.is_idle for one in self.workers):
                self._fill_places()
                ready = wait([one.pipe for one in self.workers], timeout=0.5)
                before, now = now, time.monotonic()
                watched_since = now if now - before > _PAUSE else watched_since
                for one in list(self.workers):
                    since, seconds = one.worker._watched_since.value, one.worker._allowed_seconds.value
                    if one.pipe in ready:
                        yield from self._listen(one)
                    elif since and now - max(since, watched_since) > seconds and not one.pipe.poll():
                        yield from self._retire(one, f"hung for {round(seconds, 1):g} s")
                yield None
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        for one in self.workers:
            one.process.kill()  # all first, since each takes a while to let go of a GPU
        while self.workers:
            self.workers.pop().stop()

    def _fill_places(self) -> None:
        """A waiting job goes to the first place that is not busy: to its idle worker, or else to a new one."""
        others = list(self.workers)
        if len(others) == len(self.places) and not any(one.is_idle for one in others):
            return
        starting = sum(not one.unfinished and not one.is_idle for one in others)
        for place in self.places:
            if len(self.waiting) <= starting:
                return
            there = (one for one in others if one.worker.place == place)
            if not (one := min(there, key=lambda one: one.is_idle, default=None)):
                self.workers.append(_Process(self.work, place, self.threads, self.server))
                starting += 1
                continue
            others.remove(one)
            if one.is_idle:
                self._supply(one)

    def _listen(self, one: _Process) -> list[Message]:
        try:
            message = one.receive()
        except (EOFError, OSError):
            one.process.join()
            code = -(one.process.exitcode or 0)
            has_crashed = code in self.crashes and one.worker._watched_since.value
            return self._retire(one, f"crashed ({signal.Signals(code).name})" if has_crashed else None)
        if isinstance(message, Exception):
            raise message
        if message is None:
            self._supply(one)
        elif message == _GIVING_UP:
            one.stop()
            self.workers.remove(one)
            del self.places[-1 - self.places[::-1].index(one.worker.place)]
        else:
            if message.is_result:
                del one.unfinished[message.key]
            return [message]
        return []

    def _supply(self, one: _Process) -> None:
        """The last jobs go to whoever asks, so that all finish together."""
        one.is_idle = self.keeps_workers and not self.waiting and not one.ahead
        if one.is_idle:
            return
        if not one.ahead:
            one.assign(self.waiting.popleft() if self.waiting else None)
        one.ahead -= 1
        while one.ahead < min(self.jobs_ahead, len(self.waiting) // (2 * len(self.places))):
            if len(pickle.dumps(self.waiting[0])) > _SMALL_JOB_BYTES:
                break
            one.assign(self.waiting.popleft())

    def _retire(self, one: _Process, fault: str | None) -> list[Message]:
        """Hands the worker's items to the next, but for those that are given up."""
        one.stop()
        self.workers.remove(one)
        if fault:
            given_up = dict.fromkeys(self._blame(one.worker._watched.value.decode(), one.unfinished), Fault(fault))
        else:
            given_up = self._count_loss(one)
        left = one.unfinished.keys() - given_up
        for job in {id(job): job for job in one.unfinished.values()}.values():
            if rest := {key: item for key, item in job.items() if key in left}:
                self.waiting.appendleft(rest)
        return list(starmap(Message, given_up.items()))

    def _blame(self, key: str, unfinished: dict[str, Job]) -> list[str]:
        """An item is tried twice, since a busy disk, say, is no fault of its own."""
        self.faults[key] += 1
        if self.faults[key] < 2 or key not in unfinished:
            return []
        if sum(self.faults[other] >= 2 for other in self.whole_jobs[key]) < _FAULTS_PER_JOB:
            return [key]
        keys = list(unfinished[key])
        return [other for other in keys[keys.index(key) :] if other in unfinished]

    def _count_loss(self, one: _Process) -> dict[str, Any]:
        """A worker that was killed from outside says nothing about its items, so they are tried once more."""
        if not ((code := one.process.exitcode) or one.unfinished) or one.is_idle:
            return {}
        self.losses.update(keys := list(one.unfinished) or [""])
        if all(self.losses[key] < 2 for key in keys):
            return {}
        names = sorted({self.name_of(job[key]) for key, job in one.unfinished.items()})
        error = ScmmError(
            f"A worker died twice (exit code {code}) on {some(names) or 'starting'}. If memory ran out, lower "
            "SCMM_WORKERS and run again: finished work is kept."
        )
        if self.outlasts_losses and one.unfinished:
            return dict.fromkeys(one.unfinished, error)
        raise error


def is_worker() -> bool:
    return multiprocessing.current_process().name == _NAME


def portable_error(error: Exception) -> Exception:
    """While it is being handled: one that another process can raise, with its explanation or else its traceback."""
    kind = DivergedError if isinstance(error, DivergedError) else ScmmError
    return kind(message) if (message := explain(error)) else RuntimeError(traceback.format_exc())
