"""Spreads jobs over forked workers, so that a clip that hangs or crashes the decoder costs that clip alone.

The standard pools cannot say which clip a dead worker was on, time a stall rather than a whole job, or
stream results out of a long file.
"""

import multiprocessing
import os
import pickle
import signal
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.encoding import Encoder
from scmm.pipeline.extraction.handover import Handover, Parcel
from scmm.pipeline.extraction.messages import Job, Outcome, Outcomes
from scmm.pipeline.extraction.worker import READY, Decoded, Failure, serve

_FORK = multiprocessing.get_context("fork")  # the libraries and weights are loaded once, and shared
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_MAX_FAULTS_PER_FILE = 3
# Reaching a clip an hour into a file takes a while, but far less than a tenth of an hour.
_SLOWEST_DECODING = 10
_PAUSE = 2  # seconds between two looks at the workers that mean the whole job was suspended, as by Ctrl-Z
# While the parent runs a GPU it answers no worker, so each has jobs in hand. They are small, or sending would block.
_JOBS_AHEAD, _SMALL_JOB_BYTES = 4, 4096


class _Worker:
    def __init__(self, decoder: Decoder, encoder: Encoder | Handover) -> None:
        self.encoder = encoder
        self.pipe, theirs = _FORK.Pipe()
        self.stalled_since = _FORK.RawValue("d", 0)
        self.process = _FORK.Process(
            target=serve, args=(theirs, self.stalled_since, os.getpid(), decoder, encoder), daemon=True
        )
        self.process.start()
        theirs.close()
        self.unfinished: dict[str, Job] = {}  # by key
        self.decoding: dict[str, Job] = {}  # those of them that are not decoded yet, in order
        self.ahead = 0  # jobs sent before it asked for them

    def assign(self, job: Job | None) -> None:
        if job:
            self.decoding |= dict.fromkeys(job.spans, job)
            self.unfinished |= dict.fromkeys(job.spans, job)
        self.ahead += 1
        with suppress(ConnectionError):  # it has just died, which the next read shows
            self.pipe.send(job)

    def has_stalled(self, timeout: float, watched_since: float, now: float) -> bool:
        since = self.stalled_since.value
        if not since or not self.decoding or self.pipe.poll():
            return False
        key, job = next(iter(self.decoding.items()))
        span = job.spans[key]
        return now - max(since, watched_since) > timeout + (span.end or span.start or 0) / _SLOWEST_DECODING

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class Pool:
    def __init__(self, decoder: Decoder, encoder: Encoder, size: int, timeout: float) -> None:
        self.decoder, self.encoder, self.size, self.timeout = decoder, encoder, size, timeout
        # A GPU belongs to this process, and the workers only feed it.
        self.feeds_device = encoder.extractor.device != "cpu"
        self.workers: list[_Worker] = []
        self.jobs: deque[Job] = deque()
        self.faults: Counter[Path] = Counter()
        self.losses: Counter[str] = Counter()
        self.tried_again: set[str] = set()  # clips on which the decoder has hung or crashed once

    def run(self, jobs: Iterable[Job]) -> Outcomes:
        """Outcomes as they come, and an empty list at least twice a second."""
        self.jobs = deque(jobs)
        watched_since = now = time.monotonic()
        try:
            while self.jobs or self.workers:
                for _ in range(min(len(self.jobs), self.size - len(self.workers))):
                    self.workers.append(_Worker(self.decoder, Handover() if self.feeds_device else self.encoder))
                ready = wait([worker.pipe for worker in self.workers], timeout=0.5)
                before, now = now, time.monotonic()
                watched_since = now if now - before > _PAUSE else watched_since
                outcomes = []
                for worker in list(self.workers):
                    if worker.pipe in ready:
                        outcomes += self._listen(worker)
                    elif worker.has_stalled(self.timeout, watched_since, now):
                        outcomes += self._retire(worker, f"the decoder hung for {self.timeout:g} s")
                yield outcomes
            yield self.encoder.flush()
        finally:
            while self.workers:
                self.workers.pop().stop()

    def _listen(self, worker: _Worker) -> list[Outcome]:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join()
            code = -(worker.process.exitcode or 0)
            crashed = code in _CRASHES and worker.stalled_since.value and worker.decoding
            return self._retire(worker, f"the decoder crashed ({signal.Signals(code).name})" if crashed else None)
        if isinstance(message, Failure):
            raise RuntimeError(message.message) if message.is_bug else ScmmError(message.message)
        if isinstance(message, Decoded):
            del worker.decoding[message.key]
        elif isinstance(message, Parcel) and isinstance(worker.encoder, Handover):
            unpacked = worker.encoder.unpack(message)
            if isinstance(unpacked[-1], Outcome):
                del worker.unfinished[unpacked[-1].key]
            return [outcome for one in unpacked for outcome in self.encoder.feed(one)]
        elif isinstance(message, Outcome):
            del worker.unfinished[message.key]
            return [message]
        elif message == READY:
            self._supply(worker)
        return []

    def _supply(self, worker: _Worker) -> None:
        """The last jobs go to whoever asks, so that all finish together."""
        if not worker.ahead:
            worker.assign(self.jobs.popleft() if self.jobs else None)
        worker.ahead -= 1
        while self.feeds_device and worker.ahead < min(_JOBS_AHEAD, len(self.jobs) // (2 * self.size)):
            if len(pickle.dumps(self.jobs[0])) > _SMALL_JOB_BYTES:
                break
            worker.assign(self.jobs.popleft())

    def _retire(self, worker: _Worker, fault: str | None) -> list[Outcome]:
        """Blames a second `fault` on the clip being decoded, and hands the worker's other clips to the next."""
        worker.stop()
        self.workers.remove(worker)
        blamed: list[str] = []
        if fault and (suspect := next(iter(worker.decoding))) not in self.tried_again:
            self.tried_again.add(suspect)  # a busy disk, say, is no fault of the clip
        elif fault:
            current = next(iter(worker.decoding.values()))
            self.faults[current.path] += 1
            remaining = [key for key, job in worker.decoding.items() if job is current]
            blamed = remaining[: 1 if self.faults[current.path] < _MAX_FAULTS_PER_FILE else None]
        elif worker.unfinished or worker.process.exitcode:
            self._count_loss(worker)
        left, begun = worker.unfinished.keys() - blamed, {id(job): job for job in worker.unfinished.values()}
        self.jobs.extendleft(rest for job in begun.values() if (rest := job.only(left)).spans)
        return [Outcome(key, problem=fault, lasting=False) for key in blamed]

    def _count_loss(self, worker: _Worker) -> None:
        """A worker killed from outside says nothing about the clip, so it is tried once more."""
        files = sorted({job.path.name for job in worker.unfinished.values()})
        self.losses.update(files or [""])
        if any(self.losses[file] > 1 for file in files or [""]):
            raise ScmmError(
                f"A worker died twice (exit code {worker.process.exitcode}) on {', '.join(files) or 'starting'}. "
                "If memory ran out, lower SCMM_WORKERS and run again: finished clips are kept."
            )
