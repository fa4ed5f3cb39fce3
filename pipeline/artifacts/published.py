"""Finds the model folder that a user names, which may be on the Hugging Face Hub as hf://USER/NAME[@REVISION]."""

import os
import re
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.hub import explain_refusal, late_bar
from scmm.pipeline.artifacts.integrity import blaming, sealed, sha256_of
from scmm.pipeline.artifacts.vetting import check_paths, code_in, copies_in, inside
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import copy, read_json, replacing
from scmm.pipeline.storage.hashing import digest

_ADDRESS = re.compile(r"hf://?(\w[\w.-]*/\w[\w.-]*)(?:@(\S+?))?/?", re.ASCII)  # a Path keeps only one of the slashes
_TO_TRUST = "Read it, and if you trust its author, add --trust-code (in Python, trust_code=True)."


def is_on_hub(given: str | os.PathLike[str]) -> bool:
    return os.fspath(given).startswith("hf:/")


def locate_model(given: str | os.PathLike[str], trust_code: bool = False, advice: str = _TO_TRUST) -> Path:
    """The user's own folder as it is. Of a downloaded one, a checked copy with only what its checksums cover."""
    if is_on_hub(given):
        name = re.sub("^hf:/+", "hf://", os.fspath(given))
        source = _download(name)
    elif _was_downloaded(source := Path(given).expanduser()):
        name = str(source)
    else:
        return source
    folder = _checked_copy(source, name)
    check_paths(folder)
    if not trust_code and (code := code_in(folder)):
        raise ScmmError(f"{name} has code, which would run on this machine: {code}, in {folder}. {advice}")
    return folder


def _was_downloaded(folder: Path) -> bool:
    """By `hf download`, into the Hub's cache or with --local-dir."""
    is_in_cache = folder.resolve().match("models--*/snapshots/*") and (folder / "model.json").exists()
    return is_in_cache or (folder / ".cache/huggingface/download/model.json.metadata").exists()


def _download(address: str) -> Path:
    """Every file comes from the commit that model.json came from, though its branch may move meanwhile."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise ScmmError(f"{address} is not a model's address. Write hf://USER/NAME or hf://USER/NAME@REVISION.")
    repository, revision = parts.groups()
    fetch = partial(_fetch, address, repository)
    snapshot = fetch("model.json", revision).parent
    for file in _record(snapshot, address)["sha256"]:
        fetch(file, snapshot.name)
    return snapshot


def _fetch(address: str, repository: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, revision=revision, tqdm_class=late_bar()))
    except errors.RemoteEntryNotFoundError as error:
        if file == "model.json":
            raise ScmmError(f"{address} is not an scmm model: it has no model.json. Check the name.") from error
        raise ScmmError(f"{address} lacks {file}. Its author must upload the whole model folder.") from error
    except errors.RevisionNotFoundError as error:
        raise ScmmError(f'{repository} has no revision "{revision}". Name a branch, a tag or a commit.') from error
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        if isinstance(error, OSError) and error.errno:  # of this machine's disk
            raise
        if isinstance(error, errors.LocalEntryNotFoundError) and not isinstance(error.__cause__, errors.HfHubHTTPError):
            raise ScmmError(
                f"Cannot get {address}: Hugging Face cannot be reached, and its cache here lacks {file}. Check the "
                f"connection and HF_HUB_OFFLINE. `scmm download --model {address}` fetches it for use offline."
            ) from error
        raise ScmmError(f"Cannot get {address}: {explain_refusal(error, repository)}") from error


def _record(folder: Path, name: str) -> dict[str, Any]:
    """The content of model.json, whose list of files can then be relied on."""
    about = read_json(file := folder / "model.json")
    if not (isinstance(about, dict) and about.keys() >= {"format", "model", "train"}):
        raise ScmmError(f"{name} is not an scmm model: its model.json is another program's. Check the name.")
    if not (about.get("sha256") and about.get("checksum")):
        raise ScmmError(f"{name} has no checksums, so its files cannot be checked. Its author must train it again.")
    if about != sealed(about):
        raise _altered(name, "model.json", folder)
    with blaming(file):
        for path in dict(about["sha256"]):
            inside(folder, path, file)
    return about


def _checked_copy(source: Path, name: str) -> Path:
    """`hf upload` keeps the files of earlier uploads, and an author adds others. None of those may be read."""
    about = _record(source, name)
    for file, checksum in about["sha256"].items():
        if not (source / file).is_file() or sha256_of(source / file) != checksum:
            raise _altered(name, file, source)
    with use_entry("downloaded", digest(about), name, exclusive=True) as entry:
        files, folder = {"model.json", *about["sha256"]}, entry / "model"
        if not all((folder / file).is_file() and _is_same(folder / file, source / file) for file in files):
            with replacing(folder) as draft:
                for file in files:
                    _link(source / file, draft / file)
        for path in filterfalse(Path.exists, copies_in(folder)):  # the Hub keeps no empty folder
            path.mkdir(parents=True)
    return folder


def _is_same(file: Path, original: Path) -> bool:
    return file.samefile(original) or sha256_of(file) == sha256_of(original)


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:  # the two caches are on different disks
        copy(source, target)


def _altered(name: str, file: str, folder: Path) -> ScmmError:
    return ScmmError(
        f"{name}: {file} does not match its checksum, so it was changed after training or damaged on the way. "
        f"Delete {(folder / file).resolve()} and download it again. If that fails too, its author must upload it anew."
    )
