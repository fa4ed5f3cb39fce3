"""Weights that are one file at a fixed address, checked against their publisher's checksum."""

import os
from pathlib import Path

from scmm.errors import ScmmError

_TIMEOUT = 30  # seconds without a byte


def fetch(url: str, checksum: str, key: str | None) -> Path:
    """The file, downloaded once. `checksum` starts its SHA-256; `key` of params.yaml can name a local copy."""
    import pooch

    # PyTorch's own folder, as `torch.hub.get_dir` finds it, so that what torchvision has fetched is not fetched again.
    home = os.environ.get("TORCH_HOME", Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch"))
    file = Path(home, "hub/checkpoints", url.rpartition("/")[2]).expanduser()

    def download(url: str, draft: str, _: None) -> None:
        Path(draft).unlink()  # pooch made it private, and a lab may share the folder
        pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=_TIMEOUT)(url, draft, None)
        if not pooch.file_hash(draft).startswith(checksum):  # pooch itself compares only whole checksums
            raise OSError(f"what arrived has a SHA-256 that does not start with {checksum}")

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, None, file.name, file.parent, downloader=download)
    except OSError as error:
        elsewhere = f", or anywhere else with {key} in params.yaml set to it" if key else ""
        advice = f"Fetch it on another machine, and put it at {file}{elsewhere}."
        raise ScmmError(f"Cannot get {url}: {error}\n{advice}") from error
    if not pooch.file_hash(file).startswith(checksum):
        raise ScmmError(f"{file} is damaged: its SHA-256 should start with {checksum}. Delete it and run again.")
    return file
