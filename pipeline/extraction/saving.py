"""The folder that says how to build a modality's extractors again, on any machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.integrity import blaming, must_exist
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.named_files import copy_of, with_copies
from scmm.pipeline.config.plugins import copy_plugin
from scmm.pipeline.extraction.precomputed import Precomputed
from scmm.pipeline.extraction.result import Extracted, Part
from scmm.pipeline.extraction.spec import ExtractorSpec, choose_extractor
from scmm.pipeline.extraction.vectors import has_moved
from scmm.pipeline.extraction.wording import Wording
from scmm.pipeline.storage.files import copy, read_json, write_json
from scmm.pipeline.storage.hashing import library_versions, path_digest

_RECORD, _PROBE, _WORDING = "extractor.json", "probe.npy", "wording.json"


def own_folder(folder: Path, name: str, count: int) -> Path:
    """Of one of a modality's `count` extractors. A lone one has the modality's folder to itself."""
    return folder / name if count > 1 else folder


def weights_folder(own: Path, fold: int) -> Path:
    return own / f"fold{fold}"


def save_no_extractor(folder: Path) -> None:
    write_json(folder / _RECORD, {"format": upgrades.FORMAT, "extractor": "none"})


def save_extractors(folder: Path, specs: Sequence[Sequence[Any]], extracted: Extracted) -> None:
    """Each extractor has one spec or one a fold, or is a file of vectors."""
    records = {}
    for by_fold, part in zip(specs, extracted.parts, strict=True):
        own = own_folder(folder, (spec := by_fold[0]).name, len(specs))
        about = spec.identity if isinstance(spec, Precomputed) else _save_files(own, by_fold, part)
        records[spec.name] = {"format": upgrades.FORMAT, **about, "width": part.width}
        write_json(own / _RECORD, records[spec.name])
    if len(specs) > 1:
        is_fitted = any(record.get("fitted") for record in records.values())
        about = {"format": upgrades.FORMAT, "extractor": list(records), "width": extracted.width, "fitted": is_fitted}
        write_json(folder / _RECORD, about | records)


def _save_files(own: Path, by_fold: Sequence[ExtractorSpec], part: Part) -> dict:
    own.mkdir(parents=True, exist_ok=True)
    spec, about = by_fold[0], {}
    copies = {key: copy_of(key, path) for key, path in spec.files.items()}
    if not spec.kind.copies_weights and "weights" in copies:
        about["base"] = str(spec.files["weights"])
        del copies["weights"]
    for key, path in copies.items():
        copy(spec.files[key], own / path)
    if spec.wording:
        write_json(own / _WORDING, [one.wording.columns for one in by_fold if one.wording])
    if spec.plugin:
        copy_plugin(spec.kind, own / copies["plugin"])
    if part.probe is not None:
        np.save(own / _PROBE, part.probe)
    return spec.description | about | {"copies": copies, "fitted": spec.is_fitted}


@dataclass(frozen=True)
class SavedExtractor:
    spec: ExtractorSpec
    folder: Path
    libraries: dict[str, str]  # their versions in training

    def by_fold(self, folds: Sequence[int]) -> list[ExtractorSpec]:
        """With each fold's weights and wording if it has either, and otherwise once."""
        wordings = read_json(file) if (file := self.folder / _WORDING).exists() else []
        if not (self.spec.is_fitted or wordings):
            return [self.spec]
        return [
            replace(
                self.spec,
                weights=must_exist(weights_folder(self.folder, fold)) if self.spec.is_fitted else None,
                wording=Wording(wordings[fold]) if wordings else None,
            )
            for fold in folds
        ]

    def check_unchanged(self, probe: np.ndarray | None) -> None:
        """Refuses an extractor whose output has changed. Without a probe, its libraries must be those of training."""
        label, installed = self.spec.label, library_versions(self.libraries)
        others = ", ".join(
            f"{name}=={trained}"
            for name, trained in self.libraries.items()
            if trained and trained.partition("+")[0] != (installed[name] or "").partition("+")[0]
        )
        advice = f"Install {others or 'what it was trained with'}, or train it again with `dvc repro --force`."
        if (self.folder / _PROBE).exists() and probe is not None:
            if has_moved(self.spec, np.load(self.folder / _PROBE), probe):
                raise ScmmError(f"The output of {label} has changed since training. {advice}")
        elif others:
            raise ScmmError(f"The libraries of {label} have changed, and its output cannot be checked. {advice}")


def restore_extractors(modality: str, folder: Path) -> list[SavedExtractor]:
    with blaming(file := folder / _RECORD):
        names = upgrades.extractor_record(file, read_json(file))["extractor"]
        names = [names] if isinstance(names, str) else list(names)
    if "precomputed" in names:
        raise ScmmError(f"{folder.parents[1]} was trained on precomputed {modality}, so it cannot read raw media.")
    return [_restore(modality, own_folder(folder, name, len(names)), folder.parents[1]) for name in names]


def _base(trained_with: Path, content: str, model: Path) -> Path:
    """The local weights that the model folder has no copy of: where they were, or else beside it."""
    beside = model.parent / trained_with.name
    for path in (path for path in (trained_with, beside) if path.exists() and path_digest(path) == content):
        return path
    raise ScmmError(
        f"{model} was trained on the weights in {trained_with}, and has no copy of them. "
        f"They are gone or have changed. Put them there again, or at {beside}."
    )


def _restore(modality: str, folder: Path, model: Path) -> SavedExtractor:
    with blaming(file := folder / _RECORD):
        about = upgrades.extractor_record(file, read_json(file))
        name = about["extractor"]
        copies = {key: str(folder / path) for key, path in about["copies"].items() if "." not in key}
        settings, plugin, libraries = dict(about["settings"]), copies.pop("plugin", None), dict(about["libraries"])
        for copied, option in (("faces", "weights"), ("speaking", "speaking_weights")):
            if "faces" in settings and copied in copies:
                settings["faces"] = {**settings["faces"], option: copies.pop(copied)}
        block = with_copies(about["options"], about["copies"], folder) | copies
        if "base" in about:
            block["weights"] = _base(Path(about["base"]), about["files"]["weights"], model)
        if plugin:
            block = {"file": plugin, "name": about["class"], "options": block}
        config = make_config({modality: {**settings, "extractor": name, name: block}}, str(file))
    spec = choose_extractor(modality, config.section(modality))
    if any(about.get(part) != spec.software.get(part) for part in ("version", "int8", "faces", "speaker")):
        raise ScmmError(
            f"The model was trained with another version of {spec.label}, which gave other vectors. "
            "Use the scmm that trained it, or train it again with `dvc repro`."
        )
    return SavedExtractor(spec, folder, libraries)
