"""The settings, versions and weights that shaped a run. A report is passed around, so they have no path."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.extraction.saving import raw_record
from scmm.pipeline.storage.files import read_json

_NEVER = ("format", "timeout", "copies")  # they shape no result


def provenance(corpus: CorpusSection, manifest: Manifest, model: SavedModel) -> dict[str, list[tuple[str, str]]]:
    """By section. Settings that are unset, or that had no effect on this run, are left out."""
    blueprint = model.blueprint
    names = {"root": corpus.root.name, "corrections": corpus.corrections and corpus.corrections.name}
    sections = {"corpus": {"reader": corpus.format, **corpus.model_dump(mode="json"), **names}}
    sections |= {name: model.extractor(name) for name in blueprint.widths}
    sections |= {f"raw {name}": raw_record(model.folder / "extractors" / name) or {} for name in blueprint.model.raw}
    sections |= {
        "model": blueprint.model.identity,
        "train": blueprint.settings.model_dump(mode="json", exclude={"plugin"}),
        "loss": read_json(model.folder / "model.json").get("loss") or {},
        "versions": {name: model.versions.get(name) for name in ("scmm", "torch", "numpy", "dvc")},
    }
    listed = {name: dict(_flattened(_without_paths(section))) for name, section in sections.items() if section}
    unused = {
        "corpus": _unused_of_split(corpus, manifest),
        "model": _unused_of_model(model),
        "train": _unused_of_train(model),
    }
    return {
        name: [(key, text) for key, text in pairs.items() if key not in unused.get(name, ()) and _applies(key, pairs)]
        for name, pairs in listed.items()
    }


def _keys_unless(conditions: dict[str, Any]) -> set[str]:
    return {key for keys, is_used in conditions.items() if not is_used for key in keys.split()}


def _unused_of_split(corpus: CorpusSection, manifest: Manifest) -> set[str]:
    return _keys_unless(
        {
            "split.by split.dev split.seed": manifest.drawn,
            "split.test": "test" in manifest.drawn and not corpus.split.cross_validates,
            "split.folds": corpus.split.folds,
        }
    )


def _unused_of_train(model: SavedModel) -> set[str]:
    settings = model.blueprint.settings
    if not any(run.history for run in model.runs):
        return {key for key, _ in _flattened(settings.model_dump(mode="json"))} - {"tasks", "select_by"}
    has_classes = any(task.classes for task in model.blueprint.tasks)
    return _keys_unless(
        {
            "modality_dropout": len(model.blueprint.modalities) > 1,
            "screen_modalities": len(model.blueprint.widths) > 1 and not model.blueprint.model.raw,
            "input_dropout": model.blueprint.widths,
            "history": settings.causal,
            "warmup": settings.schedule != "constant",
            "mixed_precision": model.runs[0].device != "cpu",
            "loss label_smoothing class_weighting": has_classes or settings.loss == "plugin",
            "focal.gamma": has_classes and settings.loss == "focal",
            "multitask": len(settings.tasks) > 1,
            "relevance": settings.multitask == "ram",
        }
    )


def _unused_of_model(model: SavedModel) -> set[str]:
    if model.blueprint.model.name != "scmm":
        return set()
    options = model.blueprint.model.options
    fuses = any(len(model.blueprint.widths) - len(run.left_out) > 1 for run in model.runs)
    return _keys_unless(
        {
            "beta": fuses,
            "contrastive temperature": fuses and options.beta,
            "global_layers biased_layers window_past window_future": options.global_biased,
            "selection_scale": options.selection == "adaptive",
        }
    )


def _applies(key: str, pairs: dict[str, str]) -> bool:
    """Of an extractor's settings for faces, which may follow its name."""
    before, is_of_faces, option = key.rpartition("faces.")
    if not is_of_faces:
        return True
    is_speaking = pairs.get(f"{before}faces.choose") == "speaking"
    return pairs.get(f"{before}faces.detector") != "none" and (option != "without_speaker" or is_speaking)


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_paths, value))
    return Path(value).name or value if isinstance(value, str) and Path(value).is_absolute() else value


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if key in _NEVER or (value in (None, []) and not prefix.startswith("relabel")):
            continue
        if isinstance(value, dict):
            yield from _flattened(value, prefix if key in ("options", "settings") else f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
