"""Joins the Ray cluster at RAY_ADDRESS, and runs tasks there that can put questions to the driver."""

import asyncio
import logging
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from typing import Any, NamedTuple
from uuid import uuid4

from scmm.errors import ScmmError
from scmm.pipeline.runtime.environment import ray_address
from scmm.pipeline.runtime.resources import requested_device
from scmm.pipeline.runtime.spinning import spin_only_when_quiet

RETRIES = 3  # of the work of a worker that is lost
Ask = Callable[[Any], Any]  # gives the driver's answer
Task = Callable[[Ask, Path], Any]  # it also gets a folder that the tasks on its node share
_SECONDS_TO_TIDY_UP = 20


class Shape(NamedTuple):
    device: str
    gpus: int
    cores: list[int]  # of each node that has any
    cores_a_gpu: int


def connect() -> Any:
    from unittest.mock import patch

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise ScmmError("RAY_ADDRESS is set, but Ray is not installed. Install scmm[ray], or unset it.") from error
    try:
        # For the address `local`. Even with the dashboard and statistics off, Ray's API server asks the clouds'
        # metadata addresses where it runs, and no setting stops that.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(ray_address(), logging_level=logging.ERROR, log_to_driver=False, ignore_reinit_error=True)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise ScmmError(f"Cannot join the Ray cluster at RAY_ADDRESS ({ray_address()}): {error}") from error
    return ray


def shape_of(ray: Any, uses_device: bool = True) -> Shape:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores, gpus = [int(node["CPU"]) for node in nodes if node.get("CPU")], sum(node.get("GPU", 0) for node in nodes)
    requested = requested_device() if uses_device else "cpu"
    if requested not in (None, "cpu") and not gpus:
        raise ScmmError(f"SCMM_DEVICE is {requested}, but the Ray cluster has no GPU. Fix that, or set it to cpu.")
    if not cores:
        raise ScmmError(f"The Ray cluster at {ray_address()} has no cores yet. Start its workers, and run again.")
    if not gpus or requested == "cpu":
        return Shape("cpu", 0, cores, 1)
    each = min(node.get("CPU", 0) // node["GPU"] for node in nodes if node.get("GPU"))
    return Shape("cuda", int(gpus), cores, max(1, int(each)))


class Session:
    """A connection, with a folder on each node until it is closed."""

    def __init__(self) -> None:
        self.ray, self.name = connect(), f"scmm-{uuid4().hex}"
        beside_the_driver = self._on(self.ray.get_runtime_context().get_node_id(), soft=True)
        self.desk = self.ray.remote(_Desk).options(**beside_the_driver, max_concurrency=1_000_000).remote()
        self.questions = self.desk.take.remote()

    def run(
        self, tasks: Mapping[str, Task], answer: Callable[[Any], Any], cores: int, gpus: float
    ) -> Generator[tuple[str, Any] | None, None, None]:
        """Each key with its task's result, as they come, and None in between. A lost task's result is Ray's error."""
        ray = self.ray
        remote = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=RETRIES)(_run)
        running = {remote.remote(task, self.desk, self.name): key for key, task in tasks.items()}
        try:
            while running:
                for ready in ray.wait([self.questions, *running], timeout=0.5)[0]:
                    if ready not in running:
                        self._answer(answer)
                        continue
                    try:
                        result = ray.get(ready)
                    except ray.exceptions.RayError as error:
                        result = error
                    yield running.pop(ready), result
                yield None
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)

    def close(self) -> None:
        ray = self.ray
        try:
            with suppress(ray.exceptions.RayError):
                nodes = (self._on(node["NodeID"], soft=False) for node in ray.nodes() if node["Alive"])
                tidying = [ray.remote(_tidy_up).options(**node).remote(self.name) for node in nodes]
                ray.wait(tidying, num_returns=len(tidying), timeout=_SECONDS_TO_TIDY_UP)
        finally:
            ray.shutdown()

    def _answer(self, answer: Callable[[Any], Any]) -> None:
        try:
            questions, self.questions = self.ray.get(self.questions), self.desk.take.remote()
        except self.ray.exceptions.RayError as error:
            raise ScmmError("The driver has lost touch with Ray's nodes. Run again: finished work is kept.") from error
        for number, question in questions:
            self.desk.answer.remote(number, answer(question))

    def _on(self, node: str, soft: bool) -> dict[str, Any]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft)}


class _Desk:
    """An actor between the tasks and the driver, which Ray lets no task call."""

    def __init__(self) -> None:
        self.asked: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        self.awaited: dict[str, asyncio.Future[Any]] = {}

    async def ask(self, question: Any) -> Any:
        self.awaited[number := uuid4().hex] = answer = asyncio.get_running_loop().create_future()
        self.asked.put_nowait((number, question))
        return await answer

    async def take(self) -> list[tuple[str, Any]]:
        return [await self.asked.get(), *(self.asked.get_nowait() for _ in range(self.asked.qsize()))]

    async def answer(self, number: str, content: Any) -> None:
        if not (awaited := self.awaited.pop(number)).done():  # its task may have been cancelled
            awaited.set_result(content)


def _run(task: Task, desk: Any, session: str) -> Any:
    spin_only_when_quiet()
    (folder := _folder_of(session)).mkdir(mode=0o700, parents=True, exist_ok=True)
    # Not `ray.get`, during which Ray would give this task's core to another.
    return task(lambda question: desk.ask.remote(question).future().result(), folder)


def _tidy_up(session: str) -> None:
    rmtree(_folder_of(session), ignore_errors=True)


def _folder_of(session: str) -> Path:
    import ray

    node = ray.get_runtime_context()
    return Path(node.get_temp_dir(), node.get_session_name(), session)
