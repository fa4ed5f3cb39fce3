"""Says whether a model folder is whole, and names the file that is not."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from scmm.errors import ScmmError
from scmm.pipeline.storage.files import damaged, read_json
from scmm.pipeline.storage.hashing import digest, path_digest
from scmm.pipeline.storage.walking import walk

_FITTED_FILES = {
    "bilstm": ("words.json", "weights.safetensors"),
    "finetuned": ("config.json", "model.safetensors", "tokenizer_config.json"),
}


def with_checksums(about: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of model.json, with the SHA-256 of every other file and a checksum of its own."""
    about = about | {"sha256": {file.relative_to(folder).as_posix(): _sha256(file) for file in walk(folder)}}
    return about | {"checksum": digest(about)}


def check_whole(folder: Path, about: dict[str, Any]) -> None:
    if about.keys().isdisjoint(("sha256", "checksum")):
        return _check_without_checksums(folder, about)
    if about.get("checksum") != digest({key: value for key, value in about.items() if key != "checksum"}):
        raise damaged(folder / "model.json", "it was changed after training")
    for name, checksum in about["sha256"].items():
        _compare(folder / name, checksum, _sha256)
    return None


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """For the code that takes a file's content apart."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, SafetensorError) as error:
        raise damaged(file, f"it lacks {error}" if isinstance(error, KeyError) else error) from error


def _check_without_checksums(folder: Path, about: dict[str, Any]) -> None:
    """The first release recorded only the hashes of the files that it copied. The others must at least parse."""
    for file in walk(folder):
        with blaming(file):
            if file.suffix == ".safetensors":
                safe_open(file, "numpy")
            elif file.suffix == ".json" and "files" not in file.relative_to(folder).parts:
                read_json(file)
    if about["model"]["name"] == "plugin":
        _compare(folder / "plugin.py", about["model"]["code"], path_digest)
    for modality in about["widths"]:
        with blaming(file := folder / "extractors" / modality / "extractor.json"):
            extractor = read_json(file)
            for key, copy in extractor.get("copies", {}).items():
                if not any(must_exist(file.parent / copy).rglob("*.py")):  # its hash may cover Python's bytecode
                    _compare(file.parent / copy, extractor["files"][key], path_digest)
            for fold, name in product(file.parent.glob("fold*"), _FITTED_FILES.get(extractor["extractor"], ())):
                must_exist(fold / name)


def must_exist(path: Path) -> Path:
    if not path.exists():
        raise ScmmError(f"{path} is missing from the model folder. Copy the folder again, or train it anew.")
    return path


def _compare(path: Path, checksum: str, checksum_of: Callable[[Path], str]) -> None:
    if checksum_of(must_exist(path)) != checksum:
        raise damaged(path, "it was changed after training")


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
