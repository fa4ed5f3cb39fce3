"""Runs an extractor on all of this machine's GPUs. Each has a worker, which does what one process would."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from scmm.pipeline.extraction.cluster import runner_for
from scmm.pipeline.extraction.jobs import Outcomes
from scmm.pipeline.extraction.runners import LocalRunner, Runner
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.fork_server import ForkServer
from scmm.pipeline.runtime.places import places_on
from scmm.pipeline.runtime.pool import Pool, Worker
from scmm.pipeline.runtime.resources import choose_devices, free_gpu_memory, use_place, worker_count

Load = Callable[[ExtractorSpec], LocalRunner]
_INPUTS_A_GPU = 256  # with fewer, to load the extractor once more is not worth it
_SHARES_A_GPU = 4  # at most. A faster GPU takes more of them, and a lost worker repeats only one


def on_every_device(spec: ExtractorSpec, load: Load = LocalRunner) -> Runner:
    """As `runner_for`. `load` is pickled."""
    return runner_for(spec, partial(GpuRunner, load=load))


class GpuRunner:
    def __init__(self, spec: ExtractorSpec, load: Load) -> None:
        self.spec, self.load = spec, load
        self.own: LocalRunner | None = load(spec)  # for the probe, and for work that is not shared out
        self.place = self.own.place

    def probe(self) -> np.ndarray | None:
        return self._loaded().probe()

    def run(self, jobs: list[Any]) -> Outcomes:
        most = min(len(jobs), sum(map(len, jobs)) // _INPUTS_A_GPU)
        places = places_on(choose_devices(), shared=False)[:most] if self.place != "cpu" else []
        return self._shared_out(jobs, places, most) if len(places) > 1 else self._loaded().run(jobs)

    def _loaded(self) -> LocalRunner:
        self.own = self.own or self.load(self.spec)
        return self.own

    def _shared_out(self, jobs: list[Any], places: list[str], most: int) -> Outcomes:
        """The jobs come sorted by size, so shares that are dealt like cards are alike, and keep that order."""
        self._loaded().start(uses_cache=True)  # which tells its caveat
        self.own = None
        free_gpu_memory()
        say(f"  Shared out among {', '.join(places)}.")
        count, cores = len(places) * min(_SHARES_A_GPU, most // len(places)), worker_count() // len(places)
        with closing(ForkServer(["torch", __name__])) as server:
            pool = Pool(partial(_work, self.spec, self.load, cores), _label, places, cores, server=server)
            with closing(pool.run({str(first): jobs[first::count]} for first in range(count))) as messages:
                yield from (message and message.content for message in messages)


def _label(_: object) -> str:
    return "a GPU's share of the inputs"


def _work(spec: ExtractorSpec, load: Load, cores: int, worker: Worker) -> None:
    import torch

    use_place(worker.place, cores)
    if torch.cuda.is_available():
        torch.cuda.set_device(worker.place)  # or whatever names no GPU would take memory on the first
    runner = load(spec)
    runner.start(uses_cache=True, tell=lambda _: None)
    spec.check_files_unchanged()
    for job in worker.jobs():
        ((key, share),) = job.items()
        for outcome in filter(None, runner.run(share)):
            worker.tell(key, outcome)
        worker.finish(key, None)
