"""The workers that trainings and fits are given to: this machine's, or with RAY_ADDRESS a cluster's."""

import math
import os
import pickle
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import cache_root, ray_address
from scmm.pipeline.runtime.pool import Message
from scmm.pipeline.runtime.ray_cluster import Ask, Session, Shape, shape_of
from scmm.pipeline.runtime.resources import on_threads, training_threads, use_place
from scmm.pipeline.runtime.side_by_side import Calls, Messages, Setback, Workers, attempt
from scmm.pipeline.storage.entries import mirrored
from scmm.pipeline.storage.hashing import library_versions
from scmm.pipeline.storage.held_folders import HeldFolder
from scmm.pipeline.storage.shipping import Home, Visitor

_RETURNED = ("trainings", "frozen", "fitted")  # kinds of entry in the cache
_FETCHED = (*_RETURNED, "states")
_MOST_ON_A_GPU = 8  # Ray does not know a GPU's memory


def open_workers(*modules: str) -> Workers:
    """`modules` are those that the jobs need."""
    return Workers(modules, _Cluster() if ray_address() else None)


class _Cluster:
    """Ray, as a `Site`. It is joined at the first job."""

    has_many_devices = True

    def __init__(self) -> None:
        self.session: Session | None = None
        self.threads = 1

    def run(self, calls: Calls, shared: bool) -> Messages:
        """Ray fills one GPU before the next, so a few calls take large shares."""
        shape = self._shape()
        if shape.gpus:
            crowd = min(math.ceil(len(calls) / shape.gpus), shape.cores_a_gpu, _MOST_ON_A_GPU) if shared else 1
            self.threads = 1
            return self._run(calls, shape, 1, math.floor(10_000 / crowd) / 10_000)
        each = sum(shape.cores) // len(calls) if shared else min(shape.cores)
        self.threads = max(1, min(each, *shape.cores, training_threads()))
        return self._run(calls, shape, self.threads if shared else each, 0)

    def run_alone(self, calls: Calls) -> Messages:
        shape = self._shape()
        return self._run(calls, shape, 1, 1) if shape.gpus else self._run(calls, shape, max(shape.cores), 0)

    def release(self) -> None:
        session, self.session = self.session, None
        if session:
            session.close()

    def _shape(self) -> Shape:
        is_new, self.session = not self.session, self.session or Session()
        shape = shape_of(self.session.ray)
        if is_new:
            say(f"Jobs run on Ray, with {f'{shape.gpus} GPUs' if shape.gpus else f'{sum(shape.cores)} cores'}.")
        return shape

    def _run(self, calls: Calls, shape: Shape, cores: int, gpus: float) -> Messages:
        assert self.session
        scratch, printed = HeldFolder(cache_root() / "arriving"), list[Message]()
        home, settings = Home(scratch.path), (_software(), shape.device, self.threads)

        def answer(question: tuple[Any, ...]) -> Any:
            name, *arguments = question
            if name == "print":
                return printed.append(Message(*arguments, is_result=False))  # type: ignore[misc]
            return getattr(home, name)(*arguments)

        tasks = {key: partial(_on_a_node, key, home.pack(call), *settings) for key, call in calls.items()}
        try:
            with closing(self.session.run(tasks, answer, cores, gpus)) as results:
                for result in results:
                    yield from printed
                    printed.clear()
                    yield result and Message(result[0], self._outcome(result[1]))
        finally:
            scratch.remove()

    def _outcome(self, result: bytes | Exception) -> Any:
        if isinstance(result, bytes):
            return pickle.loads(result)
        assert self.session
        reason = str(result).strip().splitlines()[-1]
        error = ScmmError(f"A job on Ray was lost again and again: {reason} Run again: finished work is kept.")
        return Setback(error) if isinstance(result, self.session.ray.exceptions.OutOfMemoryError) else error


def _on_a_node(key: str, packed: bytes, software: Any, device: str, threads: int, ask: Ask, folder: Path) -> bytes:
    visitor = Visitor(folder, lambda *question: ask(question), _FETCHED, _RETURNED)
    os.environ.update(SCMM_CACHE=str(folder / "cache"), SCMM_TENSORBOARD="")
    use_place(device, threads)

    def call() -> Any:
        if _software() != software:  # a fit would be cached under the driver's key
            raise ScmmError(
                "On a Ray node, scmm or a library differs from the driver's. Install the same versions everywhere."
            )
        with on_threads(threads), mirrored(visitor.mirror):
            return visitor.unpack(packed)()

    return pickle.dumps(attempt(call, lambda text: ask(("print", key, text))))


def _software() -> list[str | None]:
    """What follows a + names the build for a device."""
    from scmm.pipeline.training.own_code import DIGEST  # a study that trains nothing does without PyTorch

    versions = library_versions(["scmm", "torch", "numpy", "transformers"]).values()
    return [DIGEST, *(one and one.partition("+")[0] for one in versions)]
