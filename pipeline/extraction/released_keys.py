"""The keys under which the release d1e402e cached text vectors and fitted encoders, so that they stay valid.

That release hashed its source text and recorded no library's version. An entry moves to its present key when it is
first used, and counts from then on as made by the libraries that are installed at that time.
"""

from collections.abc import Iterable
from typing import Any

from scmm.extractors.hub import pinned_commit
from scmm.extractors.text.sbert import Sbert, SbertOptions
from scmm.pipeline.storage.entries import entry_folder, rename_entry
from scmm.pipeline.storage.hashing import library_versions

_HUB = "model revision weights precision"
# Each extractor's hash of source text, and the options that it had.
_RELEASED = {
    "sbert": ("1bf3e90424a854cbb9f4d551484c2ea4", _HUB),
    "transformer": ("77dbea9c20efa782b2540ab9bfe994e8", f"{_HUB} layer pooling"),
    "bilstm": ("21541195beb19924274e0471ceec88c8", "tasks seed embedding hidden dropout learning_rate epochs"),
    "finetuned": (
        "3bf4380281d9d5e468363815fd83fce5",
        f"{_HUB} tasks seed context speakers window epochs select_by batch_size learning_rate layer_decay "
        "frozen_layers class_weighting",
    ),
    "plugin": ("d82700c58fe992fd1329b765589c31f9", ""),
}


def released_identity(
    modality: str, identity: dict[str, Any], description: dict[str, Any], libraries: Iterable[str]
) -> dict[str, Any] | None:
    """None where that release did not compute the same vectors."""
    name = identity["extractor"]
    if modality != "text" or name not in _RELEASED or identity.get("version", 1) != 1 or identity["settings"]:
        return None
    code, known = _RELEASED[name]
    options = {key: value for key, value in description["options"].items() if name == "plugin" or key in known.split()}
    if not identity["options"].keys() <= options.keys():  # a later option is in use
        return None
    same = {key: description[key] for key in ("extractor", "class", "files")}
    versions = library_versions(libraries if name == "plugin" else ())
    return same | {"options": options, "settings": {}, "code": code, "libraries": versions}


def adopt_entry(kind: str, released_key: str, key: str, options: Any) -> None:
    """Moves the released entry to its present key, if there is one and it was computed rightly."""
    is_due = entry_folder(kind, released_key).exists() and not entry_folder(kind, key).exists()
    if is_due and (not isinstance(options, SbertOptions) or _ran_in_float32(options)):
        rename_entry(kind, released_key, key)


def _ran_in_float32(options: SbertOptions) -> bool:
    """That release kept a checkpoint's own precision. One that lacks weights, which it left random, is refused here."""
    if options.revision and options.revision == pinned_commit(Sbert.repository(options)):
        return True  # these are whole and in float32, so the usual models need no torch
    return all(weight.element_size() >= 4 for weight in Sbert.load(options, "cpu", "auto").parameters())
