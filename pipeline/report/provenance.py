"""The settings, versions and weights behind a run. A report is passed around, so they have no path."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.storage.files import read_json


def provenance(corpus: CorpusSection, model: SavedModel) -> dict[str, list[tuple[str, str]]]:
    blueprint = model.blueprint
    sections = {"corpus": {"reader": corpus.format, **corpus.model_dump(mode="json"), "root": Path(corpus.root).name}}
    sections["corpus"]["corrections"] = corpus.corrections and corpus.corrections.name
    sections |= {name: model.extractor(name) for name in blueprint.widths}
    sections |= {
        "model": blueprint.model.identity,
        "train": blueprint.settings.model_dump(mode="json", exclude={"plugin"}),
        "loss": read_json(model.folder / "model.json").get("loss") or {},
        "versions": model.versions,
    }
    return {name: list(_flattened(_without_paths(section))) for name, section in sections.items() if section}


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_paths, value))
    return Path(value).name or value if isinstance(value, str) and Path(value).is_absolute() else value


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, prefix if key in ("options", "settings") else f"{prefix}{key}.")
        elif key != "format":
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
