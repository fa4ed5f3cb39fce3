"""Weights that are one file at a fixed address, checked against their publisher's checksum."""

import hashlib
import os
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from scmm.errors import ScmmError

_TIMEOUT = 30  # seconds without a byte


def fetch(url: str, checksum: str, key: str) -> Path:
    """The file, downloaded once. `checksum` starts its SHA-256; `key` of params.yaml can name a local copy."""
    file = _folder() / url.rpartition("/")[2]
    if file.exists():
        if not _matches(file, checksum):
            raise ScmmError(f"{file} is damaged: its SHA-256 should start with {checksum}. Delete it and run again.")
        return file
    draft = file.with_name(f".{file.name}.{os.getpid()}.partial")  # two runs may fetch it at once
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with urlopen(url, timeout=_TIMEOUT) as response, draft.open("wb") as target:
            shutil.copyfileobj(response, target)
        if not _matches(draft, checksum):
            raise OSError(f"what arrived has a SHA-256 that does not start with {checksum}")
        return draft.replace(file)
    except (OSError, HTTPException) as error:
        raise ScmmError(
            f"Cannot get {url}: {error}\nFetch it on another machine, and put it at {file}, "
            f"or anywhere else with {key} in params.yaml set to it."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def _folder() -> Path:
    """PyTorch's own, as `torch.hub.get_dir` finds it, so that what torchvision has fetched is not fetched again."""
    usual = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "torch"
    return Path(os.environ.get("TORCH_HOME", usual)).expanduser() / "hub" / "checkpoints"


def _matches(file: Path, checksum: str) -> bool:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest().startswith(checksum)
