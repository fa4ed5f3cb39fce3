"""Where things are: the cache, the cluster, and the workspace's files."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from scmm.errors import ScmmError


def cache_root() -> Path:
    given = os.environ.get("SCMM_CACHE")
    return in_workspace(Path(given)) if given else user_cache_path("scmm")


def ray_address() -> str:
    return os.environ.get("RAY_ADDRESS", "").strip()


def in_workspace(path: Path) -> Path:
    """A path from params.yaml. `dvc exp run --temp` works in a copy that lacks the ignored files."""
    return Path(os.environ.get("DVC_ROOT") or Path.cwd()) / path.expanduser()


def find_file(path: Path, key: str) -> Path:
    """Like `in_workspace`, but a queued experiment's own copy of a tracked file comes first."""
    for candidate in (path.expanduser().absolute(), in_workspace(path)):
        if candidate.exists():
            return candidate
    raise ScmmError(f"params.yaml, {key}: {in_workspace(path)} does not exist.")
