"""The folder that says how to build a modality's extractors again, on any machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.raw import RAW, RAW_KINDS
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.integrity import blaming, must_exist
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.named_files import copy_of, with_copies
from scmm.pipeline.config.plugins import copy_plugin
from scmm.pipeline.extraction.precomputed import Precomputed
from scmm.pipeline.extraction.result import Extracted
from scmm.pipeline.extraction.spec import ExtractorSpec, choose_extractor, raw_spec
from scmm.pipeline.extraction.vectors import has_moved
from scmm.pipeline.extraction.wording import Wording
from scmm.pipeline.runtime.environment import in_workspace
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import copy, read_json, write_json, write_text
from scmm.pipeline.storage.hashing import library_versions, path_digest

_RECORD, _PROBE, _WORDING = "extractor.json", "probe.npy", "wording.json"


def own_folder(folder: Path, name: str, count: int) -> Path:
    """Of one of a modality's `count` extractors. A lone one has the modality's folder to itself."""
    return folder / name if count > 1 else folder


def weights_folder(own: Path, fold: int) -> Path:
    return own / f"fold{fold}"


def save_no_extractor(folder: Path) -> None:
    write_json(folder / _RECORD, {"format": upgrades.FORMAT, "extractor": "none"})


def save_raw(folder: Path, spec: ExtractorSpec) -> None:
    """How the raw input was decoded, beside the record of any extractors."""
    write_json(folder / RAW / _RECORD, {"format": upgrades.FORMAT, **_save_files(folder / RAW, [spec], None)})


def raw_record(folder: Path) -> dict[str, Any] | None:
    """None for a modality that is not read raw."""
    return read_json(file) if (file := folder / RAW / _RECORD).exists() else None


def restore_raw(modality: str, folder: Path) -> ExtractorSpec | None:
    return _restore(modality, folder / RAW, folder.parents[1]).spec if raw_record(folder) else None


def save_extractors(folder: Path, specs: Sequence[Sequence[Any]], extracted: Extracted) -> None:
    """Each extractor has one spec or one a fold, or is a file of vectors."""
    if not specs:
        save_no_extractor(folder)
    records = {}
    for by_fold, part in zip(specs, extracted.parts, strict=True):
        own = own_folder(folder, (spec := by_fold[0]).name, len(specs))
        about = spec.identity if isinstance(spec, Precomputed) else _save_files(own, by_fold, part.probe)
        records[spec.name] = {"format": upgrades.FORMAT, **about, "width": part.width}
        write_json(own / _RECORD, records[spec.name])
    if len(specs) > 1:
        is_fitted = any(record.get("fitted") for record in records.values())
        about = {"format": upgrades.FORMAT, "extractor": list(records), "width": extracted.width, "fitted": is_fitted}
        write_json(folder / _RECORD, about | records)


def _save_files(own: Path, by_fold: Sequence[ExtractorSpec], probe: np.ndarray | None) -> dict:
    own.mkdir(parents=True, exist_ok=True)
    spec, about = by_fold[0], {}
    copies = {key: copy_of(key, path) for key, path in spec.files.items()}
    if not spec.kind.copies_weights and "weights" in copies:
        about["base"] = spec.files["weights"].name  # the path is kept in this machine's cache alone
        with _noted_place(spec.identity["files"]["weights"], about["base"]) as note:
            write_text(note, str(spec.files["weights"]))
        del copies["weights"]
    for key, path in copies.items():
        copy(spec.files[key], own / path)
    if spec.wording:
        write_json(own / _WORDING, [one.wording.columns for one in by_fold if one.wording])
    if spec.plugin:
        copy_plugin(spec.kind, own / copies["plugin"])
        about["licence"] = spec.kind.licence
    if probe is not None:
        np.save(own / _PROBE, probe)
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
        names = [names] * (names != "none") if isinstance(names, str) else list(names)
    if "precomputed" in names:
        raise ScmmError(f"{folder.parents[1]} was trained on precomputed {modality}, so it cannot read raw media.")
    return [_restore(modality, own_folder(folder, name, len(names)), folder.parents[1]) for name in names]


@contextmanager
def _noted_place(content: str, name: str) -> Iterator[Path]:
    with use_entry("places", content, f"where the weights {name} are", exclusive=True) as entry:
        yield entry / "path.txt"


def _base(name: str, content: str, model: Path) -> Path:
    """The local weights that the model folder has no copy of: beside it, in this folder, or where they were."""
    beside, here = model.parent / name, in_workspace(Path(name))
    with _noted_place(content, name) as note:
        noted = [Path(note.read_text(encoding="utf-8"))] if note.exists() else []
    for path in (path for path in (*noted, beside, here) if path.exists() and path_digest(path) == content):
        return path
    raise ScmmError(
        f"{model} was trained on the weights {name}, and has no copy of them. "
        f"They are not here, or have changed. Put them, or a link to them, at {here} or {beside}."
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
            block["weights"] = _base(about["base"], about["files"]["weights"], model)
        if plugin:
            block = {"file": plugin, "name": about["class"], "options": block}
        chosen = {} if name == RAW else {"extractor": name, name: block}
        section = make_config({modality: settings | chosen}, str(file)).section(modality)
        raw = raw_spec(modality, section, RAW_KINDS[modality].Options(**block)) if name == RAW else None
    spec = raw or choose_extractor(modality, section)
    if any(about.get(part) != spec.software.get(part) for part in ("version", "int8", "faces", "speaker")):
        raise ScmmError(
            f"The model was trained with another version of {spec.label}, which gave other vectors. "
            "Use the scmm that trained it, or train it again with `dvc repro`."
        )
    return SavedExtractor(spec, folder, libraries)
