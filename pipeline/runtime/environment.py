"""Settings that change a result by rounding at most, and so come from the environment."""

import math
import os
import sys
from pathlib import Path

from platformdirs import user_cache_path

from scmm.errors import ScmmError
from scmm.pipeline.runtime.cpu_quota import cpu_quota


def cache_root() -> Path:
    given = os.environ.get("SCMM_CACHE")
    return in_workspace(Path(given)) if given else user_cache_path("scmm")


def worker_count() -> int:
    given = os.environ.get("SCMM_WORKERS", "").strip()
    if not given:
        return _usable_cores()
    if not given.isdecimal() or int(given) < 1:
        raise ScmmError(f'SCMM_WORKERS is "{given}". Set it to a whole number from 1, or unset it.')
    return int(given)


def _usable_cores() -> int:
    """Under a scheduler such as Slurm, or in a container, the job has fewer than the machine."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, math.ceil(cpu_quota() or cores))


def ray_address() -> str:
    return os.environ.get("RAY_ADDRESS", "").strip()


def requested_device() -> str | None:
    """SCMM_DEVICE, checked for its form without importing torch."""
    given = os.environ.get("SCMM_DEVICE", "").strip().lower()
    kind, colon, number = given.partition(":")
    if given and given != "cpu" and (kind != "cuda" or (colon and not number.isdecimal())):
        raise ScmmError(f'SCMM_DEVICE is "{given}". The choices are: cpu, cuda, cuda:N.')
    return given or None


def choose_device() -> str:
    device = requested_device()
    if device == "cpu":
        return device
    import torch

    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device is None:
        return "cuda" if found else "cpu"
    if int(device.partition(":")[2] or 0) >= found:
        raise ScmmError(f"SCMM_DEVICE is {device}, but PyTorch sees {found} GPUs. Fix that, or set it to cpu.")
    return device


def repeatable_device() -> str:
    """The device to train on, with torch set to use the workers' cores and to give the same weights each time."""
    import torch

    device = choose_device()
    torch.set_num_threads(min(worker_count(), torch.get_num_threads()))
    if device != "cpu":  # the CPU's kernels already repeat
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(int(device.partition(":")[2] or 0))
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return device


def in_workspace(path: Path) -> Path:
    """A path from params.yaml. `dvc exp run --temp` works in a copy that lacks the ignored files."""
    return Path(os.environ.get("DVC_ROOT") or Path.cwd()) / path.expanduser()


def find_file(path: Path, key: str) -> Path:
    """Like `in_workspace`, but a queued experiment's own copy of a tracked file comes first."""
    for candidate in (path.expanduser().absolute(), in_workspace(path)):
        if candidate.exists():
            return candidate
    raise ScmmError(f"params.yaml, {key}: {in_workspace(path)} does not exist.")
