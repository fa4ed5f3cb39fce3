"""Computes vectors on a Ray cluster. Each actor runs what one machine would, and returns its vectors."""

import logging
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError, explain
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.jobs import Outcome, Outcomes
from scmm.pipeline.extraction.runners import LocalRunner, Runner
from scmm.pipeline.extraction.spec import ExtractorSpec, choose_extractor
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import ray_address
from scmm.pipeline.runtime.ray_cluster import RETRIES, connect, shape_of
from scmm.pipeline.runtime.resources import use_place

# A task is a few seconds' work, which is all that a lost node costs.
_CLIPS_PER_CORE, _TEXTS_PER_TASK, _DIALOGUES_PER_TASK = 8, 256, 16


@dataclass(frozen=True)
class _ActorSettings:
    """What an actor needs to build the driver's extractor."""

    modality: str
    section: dict[str, Any]
    software: dict[str, Any]
    weights: Path | None
    device: str
    cores: int


def runner_for(spec: ExtractorSpec, load: Callable[[ExtractorSpec], Runner] = LocalRunner) -> Runner:
    """On the cluster at RAY_ADDRESS if that is set, and otherwise what `load` gives."""
    return ClusterRunner(spec) if ray_address() else load(spec)


class ClusterRunner:
    def __init__(self, spec: ExtractorSpec) -> None:
        self.ray = _connect()
        device, gpus, cores, each = shape_of(self.ray, spec.kind.uses_device)
        self.actors = gpus or sum(cores)
        section, weights = spec.resolved_section(), spec.weights and spec.weights.absolute()
        self.settings = _ActorSettings(spec.modality, section, spec.software, weights, device, each)
        texts = _DIALOGUES_PER_TASK if spec.reads_dialogues else _TEXTS_PER_TASK
        self.task_size = texts if spec.modality == "text" else _CLIPS_PER_CORE * each
        self.place = f"Ray, with {self.actors} actors on {device}"

    def probe(self) -> np.ndarray | None:
        return None

    def run(self, jobs: list[Any]) -> Outcomes:
        remaining, data = iter(jobs), _connect().data
        tasks = [{"jobs": pickle.dumps(some)} for some in iter(lambda: list(islice(remaining, self.task_size)), [])]
        results = data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
            _Actor,
            fn_constructor_args=(self.settings,),
            batch_size=1,
            compute=data.ActorPoolStrategy(min_size=1, max_size=min(self.actors, len(tasks))),
            num_cpus=self.settings.cores,
            num_gpus=int(self.settings.device == "cuda"),
            max_restarts=RETRIES,
            max_task_retries=RETRIES,
        )
        told: set[str] = set()
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for result, notices in map(pickle.loads, batch["result"]):
                    for notice in set(notices) - told:
                        say(notice)
                    told.update(notices)
                    if isinstance(result, str):
                        raise ScmmError(f"On a Ray node: {result}")
                    yield from result
        except (self.ray.exceptions.RayActorError, self.ray.exceptions.OutOfMemoryError) as error:
            reason = str(error).strip().splitlines()[-1]
            raise ScmmError(f"Ray's workers keep dying: {reason} Run again: finished clips are kept.") from error
        finally:
            self.ray.shutdown()


class _Actor:
    def __init__(self, settings: _ActorSettings) -> None:
        self.settings = settings
        self.runner: LocalRunner | None = None  # loaded by the first task, whose failure reaches the driver
        self.notices: list[str] = []

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        return {"result": [pickle.dumps((self._attempt(pickle.loads(jobs)), self.notices)) for jobs in batch["jobs"]]}

    def _attempt(self, jobs: list[Any]) -> list[Outcome] | str:
        try:
            self.runner = self.runner or self._load()
            return list(filter(None, self.runner.run(jobs)))
        except Exception as error:
            if (explanation := explain(error)) is None:
                raise
            return explanation

    def _load(self) -> LocalRunner:
        settings = self.settings
        use_place(settings.device, settings.cores)
        spec = choose_extractor(
            settings.modality, make_config({settings.modality: settings.section}).section(settings.modality)
        )
        if spec.software != settings.software:  # its vectors would be cached under the driver's key
            raise ScmmError("scmm or a library differs from the driver's. Install the same versions everywhere.")
        runner = LocalRunner(replace(spec, weights=settings.weights))
        runner.start(uses_cache=False, tell=self.notices.append)  # only the driver has the cache and the console
        return runner


def _connect() -> Any:
    connect()
    import ray.data

    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray
