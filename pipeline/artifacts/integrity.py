"""Says whether a model folder is whole, and names the file that is not."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from scmm.errors import ScmmError
from scmm.pipeline.storage.files import damaged
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.walking import walk

CARD = "README.md"


def with_checksums(about: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of model.json, with a checksum of its own, and the SHA-256 of every other file but the card.

    The card is its author's to edit.
    """
    files = (file for file in walk(folder) if file != folder / CARD)
    return sealed(about | {"sha256": {file.relative_to(folder).as_posix(): sha256_of(file) for file in files}})


def sealed(about: dict[str, Any]) -> dict[str, Any]:
    return about | {"checksum": digest({key: value for key, value in about.items() if key != "checksum"})}


def check_whole(folder: Path, about: dict[str, Any]) -> None:
    check_checksum(folder / "model.json", about)
    for name, checksum in about["sha256"].items():
        check_file(folder / name, checksum, sha256_of)


def check_checksum(path: Path, about: dict[str, Any]) -> None:
    if about != sealed(about):
        raise damaged(path, "it was changed after training")


def check_file(path: Path, checksum: str, checksum_of: Callable[[Path], str]) -> None:
    if checksum_of(must_exist(path)) != checksum:
        raise damaged(path, "it was changed after training")


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """For the code that takes a file's content apart."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, SafetensorError) as error:
        raise damaged(file, f"it lacks {error}" if isinstance(error, KeyError) else error) from error


def must_exist(path: Path) -> Path:
    if not path.exists():
        raise ScmmError(f"{path} is missing from the model folder. Copy the folder again, or train it anew.")
    return path


def sha256_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
