"""What a stranger's model folder would have this machine run or read, found without importing any of it.

Weights need no vetting: scmm and its libraries read them as safetensors, or with an unpickler that builds only tensors.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.catalog import MODALITIES
from scmm.extractors.raw import RAW
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.integrity import blaming, must_exist
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.named_files import paths_in
from scmm.pipeline.runtime.console import some
from scmm.pipeline.storage.files import read_json

Record = dict[str, Any]

_CODE_SUFFIXES = (".py", ".pyc", ".pyd", ".so")


def inside(folder: Path, name: str, named_in: Path) -> Path:
    if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
        raise ScmmError(f"{named_in} names {name}, which is outside the model folder. Do not use this model.")
    return folder / name


def extractor_records(folder: Path) -> Iterator[tuple[str, Path, Record]]:
    """The modality, the file and the content of each record, of an extractor or of raw input."""
    for modality in MODALITIES:
        if not (file := folder / "extractors" / modality / "extractor.json").exists():
            continue
        with blaming(file):
            names = upgrades.extractor_record(file, read_json(file))["extractor"]
            is_alone = isinstance(names, str) or len(names) < 2
            files = [file] if is_alone else [inside(file.parent, name, file) / file.name for name in names]
        for own in [*files, *file.parent.glob(f"{RAW}/{file.name}")]:
            with blaming(own):
                record = upgrades.extractor_record(own, read_json(must_exist(own)))
            yield modality, own, record


def copies_in(folder: Path) -> list[Path]:
    """Of the files and folders that options named."""
    records = [(file, record) for _, file, record in extractor_records(folder)]
    copies = []
    for file, record in [(folder / "model.json", _model_record(folder)), *records]:
        with blaming(file):
            copies += [inside(file.parent, name, file) for name in record.get("copies", {}).values()]
    return copies


def code_in(folder: Path) -> str:
    """Its plugins, and any source that a library could import. Empty if there is none."""
    files = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.suffix in _CODE_SUFFIXES)
    plugins = [
        f"its {modality} plugin" for modality, _, one in extractor_records(folder) if one["extractor"] == "plugin"
    ]
    with blaming(folder / "model.json"):
        plugins += ["its model plugin"] * (_model_record(folder)["model"]["name"] == "plugin")
    return some([str(file) for file in files if "__pycache__" not in file.parts] or plugins or map(str, files))


def check_paths(folder: Path) -> None:
    """No record may lead to a file that the checksums do not cover."""
    with blaming(file := folder / "model.json"):
        about = _model_record(folder)
        inside(folder, about["plugin"] or "", file)
        for modality in set(about["widths"]) - set(MODALITIES):
            raise ValueError(f"there is no modality {modality}")
    for modality, file, record in extractor_records(folder):
        with blaming(file):
            inside(file.parent, record.get("base", ""), file)
            if record["extractor"] in ("none", "precomputed", "plugin"):  # code is trusted or refused as a whole
                continue
            _check_options(modality, file, record)
        for config in file.parent.rglob("*.json"):
            with blaming(config):
                for name in _named_by_weights(config):
                    inside(folder, name, config)


def _check_options(modality: str, file: Path, record: Record) -> None:
    """A built-in extractor reads only copies."""
    name = record["extractor"]
    chosen = {} if name == RAW else {"extractor": name, name: record["options"]}
    config = make_config({modality: record["settings"] | chosen}, str(file))
    for path in paths_in(getattr(config, modality)).values():
        if path.as_posix() not in record["copies"].values():
            raise ScmmError(f"{file} names {path}, which is outside the model folder. Do not use this model.")


def _named_by_weights(file: Path) -> list[str]:
    """The paths in a record of pretrained weights, which transformers and sentence-transformers follow."""
    if file.name == "modules.json":
        return [module["path"] for module in read_json(file)]
    if file.name.endswith(".index.json"):
        return list(read_json(file).get("weight_map", {}).values())
    if file.name in ("config.json", "router_config.json"):
        config = read_json(file)
        return [config.get("transformers_weights") or "", *config.get("types", ())]
    return []


def _model_record(folder: Path) -> Record:
    with blaming(file := folder / "model.json"):
        return upgrades.model_record(folder, read_json(file))
