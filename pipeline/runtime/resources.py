"""The one owner of this process's threads, device and garbage collector."""

import atexit
import gc
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from scmm.errors import ScmmError
from scmm.pipeline.runtime.cpu_quota import cpu_quota
from scmm.pipeline.runtime.spinning import watch_the_load


def worker_count() -> int:
    given = os.environ.get("SCMM_WORKERS", "").strip()
    if not given:  # under a scheduler such as Slurm, or in a container, the job has fewer cores than the machine
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        return min(cores, math.ceil(cpu_quota() or cores))
    if not given.isdecimal() or int(given) < 1:
        raise ScmmError(f'SCMM_WORKERS is "{given}". Set it to a whole number from 1, or unset it.')
    return int(given)


def use_threads(count: int) -> None:
    """In PyTorch, if it has been imported."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


@contextmanager
def on_threads(count: int | None = None) -> Iterator[None]:
    """Afterwards PyTorch has as many as before, whatever the block has set."""
    import torch
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads()
    try:
        with threadpool_limits(count):
            use_threads(count or before)
            yield
    finally:
        use_threads(before)


def training_threads() -> int:
    import torch

    return min(worker_count(), torch.get_num_threads())


def run_as_worker(work: Callable[[], None], threads: int) -> None:
    """In a forked process."""
    from threadpoolctl import threadpool_limits

    def on_its_threads() -> None:
        threadpool_limits(threads)
        use_threads(threads)
        work()

    gc.freeze()  # or its collector would copy every page that it shares with the parent
    gc.set_threshold(700)  # Python's own. The command line sweeps rarely, and openSMILE's buffers would pile up
    if threads == 1:
        on_its_threads()
    else:
        watch_the_load()
        with ThreadPoolExecutor(1) as fresh:  # OpenMP's threads did not survive the fork, and a new thread gets its own
            fresh.submit(on_its_threads).result()


def sweep_rarely() -> None:
    """Only for a process that is scmm's own. Sweeping PyTorch's objects takes a quarter of a short stage."""
    gc.set_threshold(50_000)
    atexit.register(_skip_the_last_sweep)


def _skip_the_last_sweep() -> None:
    """It takes a second. From 3.9, Triton would report each of its objects that is left as a leak."""
    version = getattr(sys.modules.get("triton"), "__version__", "0.0")
    if tuple(map(int, version.split(".")[:2])) < (3, 9):
        gc.freeze()


def requested_device() -> str | None:
    """SCMM_DEVICE, checked for its form without importing torch."""
    given = os.environ.get("SCMM_DEVICE", "").strip().lower()
    if not re.fullmatch(r"|cpu|cuda|cuda:[0-9]+( *, *cuda:[0-9]+)*", given):
        raise ScmmError(f'SCMM_DEVICE is "{given}". The choices are: cpu, cuda, cuda:N, or a list as in cuda:0,cuda:2.')
    return given or None


def choose_devices() -> list[str]:
    """The CPU alone, or each GPU that may be used."""
    if (requested := requested_device()) == "cpu":
        return ["cpu"]
    found, named = gpu_count(), dict.fromkeys(map(int, re.findall("[0-9]+", requested or "")))
    if requested and max(named, default=0) >= found:
        raise ScmmError(f"SCMM_DEVICE is {requested}, but PyTorch sees {found} GPUs. Fix that, or set it to cpu.")
    return [f"cuda:{number}" for number in named or range(found)] or ["cpu"]


def choose_device() -> str:
    """For work that uses one."""
    first = choose_devices()[0]
    return "cuda" if first != "cpu" and requested_device() in (None, "cuda") else first


def use_place(device: str, cores: int) -> None:
    """For a worker: all that it does from now on keeps to them."""
    os.environ.update(SCMM_DEVICE=device, SCMM_WORKERS=str(cores))
    if device == "cpu":  # or an optimizer's step, which asks CUDA about its stream, would take memory on the first GPU
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_memory(device: str) -> int:
    """All of it, in bytes. To ask what is free would leave a context of this process on each GPU."""
    import torch

    return torch.cuda.get_device_properties(device).total_memory


def free_gpu_memory() -> None:
    """Gives back what PyTorch holds but no longer uses."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def make_cublas_repeat() -> None:
    """Before its first use in this process."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


def repeatable_device() -> str:
    """The device to train on, with torch set to use the workers' cores and to give the same weights each time."""
    import torch

    device = choose_device()
    use_threads(training_threads())
    if device != "cpu":  # the CPU's kernels already repeat
        make_cublas_repeat()
        torch.cuda.set_device(int(device.partition(":")[2] or 0))
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return device


@contextmanager
def as_on_a_gpus_worker() -> Iterator[None]:
    """On one thread, and leaving later extraction its own kernels, so that all is rounded as if a worker had run it."""
    import torch

    were_repeatable = torch.are_deterministic_algorithms_enabled()
    try:
        with on_threads(1):
            yield
    finally:
        if torch.are_deterministic_algorithms_enabled() != were_repeatable:
            torch.use_deterministic_algorithms(were_repeatable)


def can_train_after_fork() -> bool:
    """Where PyTorch sees a GPU, its autograd refuses to."""
    import torch

    return not torch.accelerator.is_available()
