"""Computes vectors on a Ray cluster. Each actor runs what one machine would, and returns its vectors."""

import logging
import os
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError, explain
from scmm.extractors.fitted import Turn
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.choice import Choice, choose_extractor
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.extraction.messages import Job, Outcome
from scmm.pipeline.runtime.environment import requested_device

_RETRIES = 3
# A task is a few seconds' work, which is all that a lost node costs.
_CLIPS_A_CORE, _TEXTS_A_TASK, _DIALOGUES_A_TASK = 8, 256, 16


@dataclass(frozen=True)
class _Order:
    """What an actor needs to build the driver's extractor."""

    modality: str
    section: dict[str, Any]
    software: dict[str, Any]
    fitted: Path | None
    device: str
    cores: int


class ClusterRunner:
    def __init__(self, choice: Choice, address: str, fitted: Path | None = None) -> None:
        self.ray = _connect(address)
        resources = self.ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        requested = requested_device() if choice.kind.uses_device else "cpu"
        if requested not in (None, "cpu") and not gpus:
            raise ScmmError(f"SCMM_DEVICE is {requested}, but the Ray cluster has no GPU. Fix that, or set it to cpu.")
        if not cores:
            raise ScmmError(f"The Ray cluster at {address} has no cores yet. Start its workers, and run again.")
        device = "cuda" if gpus and requested != "cpu" else "cpu"
        self.actors = gpus if device == "cuda" else cores
        gpu_nodes = (node["Resources"] for node in self.ray.nodes() if node["Alive"] and "GPU" in node["Resources"])
        each = max(1, int(min(node.get("CPU", 0) // node["GPU"] for node in gpu_nodes))) if device == "cuda" else 1
        self.order = _Order(
            choice.modality, choice.resolved_section(), choice.software, fitted and fitted.absolute(), device, each
        )
        self.place = f"Ray, with {self.actors} actors on {device}"

    def texts(self, texts: Iterable[tuple[str, str]]) -> Iterator[list[Outcome]]:
        return self._map("texts", texts, _TEXTS_A_TASK)

    def dialogues(self, dialogues: Iterable[tuple[list[str], list[Turn]]]) -> Iterator[list[Outcome]]:
        return self._map("dialogues", dialogues, _DIALOGUES_A_TASK)

    def clips(self, jobs: Iterable[Job]) -> Iterator[list[Outcome]]:
        return self._map("clips", jobs, _CLIPS_A_CORE * self.order.cores)

    def _map(self, method: str, inputs: Iterable[Any], size: int) -> Iterator[list[Outcome]]:
        remaining, data = iter(inputs), self.ray.data
        tasks = [{"work": pickle.dumps((method, some))} for some in iter(lambda: list(islice(remaining, size)), [])]
        results = data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
            _Actor,
            fn_constructor_args=(self.order,),
            batch_size=1,
            compute=data.ActorPoolStrategy(min_size=1, max_size=min(self.actors, len(tasks))),
            num_cpus=self.order.cores,
            num_gpus=int(self.order.device == "cuda"),
            max_restarts=_RETRIES,
            max_task_retries=_RETRIES,
        )
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for result in map(pickle.loads, batch["result"]):
                    if isinstance(result, str):
                        raise ScmmError(f"On a Ray node: {result}")
                    yield result
        except (self.ray.exceptions.RayActorError, self.ray.exceptions.OutOfMemoryError) as error:
            reason = str(error).strip().splitlines()[-1]
            raise ScmmError(f"Ray's workers keep dying: {reason} Run again: finished clips are kept.") from error
        finally:
            self.ray.shutdown()


class _Actor:
    def __init__(self, order: _Order) -> None:
        self.order = order
        self.runner: LocalRunner | None = None  # loaded by the first task, whose failure reaches the driver

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        return {"result": [pickle.dumps(self._attempt(*pickle.loads(work))) for work in batch["work"]]}

    def _attempt(self, method: str, inputs: list[Any]) -> list[Outcome] | str:
        try:
            self.runner = self.runner or self._load()
            return [outcome for outcomes in getattr(self.runner, method)(inputs) for outcome in outcomes]
        except Exception as error:
            if (explanation := explain(error)) is None:
                raise
            return explanation

    def _load(self) -> LocalRunner:
        order = self.order
        os.environ["SCMM_DEVICE"] = order.device
        choice = choose_extractor(order.modality, make_config({order.modality: order.section}).section(order.modality))
        if choice.software != order.software:  # its vectors would be cached under the driver's key
            raise ScmmError("scmm or a library differs from the driver's. Install the same versions everywhere.")
        return LocalRunner(choice, order.cores, order.fitted)


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
        import ray.data
    except ImportError as error:
        raise ScmmError("RAY_ADDRESS is set, but Ray is not installed. Install scmm[ray], or unset it.") from error
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, ignore_reinit_error=True)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise ScmmError(f"Cannot join the Ray cluster at RAY_ADDRESS ({address}): {error}") from error
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray
