"""What a model folder holds that its author should know of before publishing it, and its readers before using it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scmm.extractors.catalog import built_in
from scmm.extractors.hub import HubExtractor
from scmm.extractors.raw import RAW
from scmm.pipeline.artifacts.vetting import extractor_records
from scmm.pipeline.runtime.environment import cache_root, in_workspace
from scmm.pipeline.storage.files import read_json
from scmm.pipeline.storage.walking import walk

_NOT_OF_THE_CORPUS = ("weights", "faces", "speaking", "plugin")  # copies, by their option
_TEXT_SUFFIXES = (".json", ".py", ".txt", ".md", ".yaml", ".yml", ".toml", ".csv", ".tsv")
_MOST_BYTES_TO_SEARCH = 1_000_000  # a larger file is a vocabulary or a table
_ABSOLUTE_PATH = re.compile(r"(/[^/\s]+){2}")


@dataclass(frozen=True)
class UsedExtractor:
    modality: str
    folder: Path
    record: dict[str, Any]

    @property
    def name(self) -> str:
        return self.record["extractor"]

    @property
    def options(self) -> dict[str, Any]:
        return self.record.get("options", {})

    @property
    def is_fitted(self) -> bool:
        return bool(self.record.get("fitted"))

    @property
    def kind(self) -> Any:
        """None for a plugin, a file of vectors or raw input."""
        return built_in(self.modality).get(self.name)

    @property
    def has_local_weights(self) -> bool:
        return bool(self.kind) and "weights" in self.record["files"]

    @property
    def is_from_hub(self) -> bool:
        return bool(self.kind) and issubclass(self.kind, HubExtractor) and not self.has_local_weights

    @property
    def repository(self) -> str:
        """Of its pretrained weights. Empty if they are not from the Hub."""
        with suppress(ImportError):  # timm knows its rarer names, and a machine that only trains may lack it
            if self.is_from_hub:
                return self.kind.repository(self.kind.Options.model_construct(model=self.options["model"]))
        return ""

    @property
    def licence(self) -> str:
        """An extractor states that of its default weights, which says nothing of any others."""
        if self.name == RAW:
            return "that of any pretrained weights in the model's plugin"
        if self.name == "precomputed":
            return "that of the tool that made the vectors"
        if self.has_local_weights:
            return "that of its author's own weights, which scmm does not know"
        if self.is_from_hub and self.options["model"] != self.kind.Options().model:
            return "see the weights' own card"
        stated = self.kind.licence if self.kind else self.record.get("licence")
        return stated.partition(" for the default")[0] if stated else "not stated"


def used_extractors(folder: Path) -> list[UsedExtractor]:
    found = (UsedExtractor(modality, file.parent, record) for modality, file, record in extractor_records(folder))
    return [one for one in found if one.name != "none"]


def certain_words(folder: Path, extractors: list[UsedExtractor]) -> Iterator[str]:
    """The files that hold words of the corpus, beyond the names of its tasks, classes and columns."""
    for one in extractors:
        for file in sorted(one.folder.glob("fold*/words.json")) if one.name == "bilstm" else ():
            yield f"{file.relative_to(folder)} lists the words of the train split."
        if (file := one.folder / "wording.json").exists():
            speakers = {name for fold in read_json(file) for usual in fold.values() for name in usual if name}
            if speakers:
                yield f"{file.relative_to(folder)} names {len(speakers):,} speakers, with their usual measurements."


def possible_words(folder: Path, about: dict[str, Any], extractors: list[UsedExtractor]) -> Iterator[str]:
    """What scmm cannot see into. `about` is the content of model.json."""
    copies = list(about["copies"].values())
    for one in extractors:
        own = one.folder.relative_to(folder)
        named = one.record.get("copies", {}).items()
        copies += [
            own / name
            for key, name in named
            if key not in (("plugin",) if one.name == "plugin" else _NOT_OF_THE_CORPUS)
        ]
        if one.options.get("prompt") and one.kind and one.options["prompt"] != _default_prompt(one.kind):
            yield f"{own}/extractor.json has a prompt of its author's own."
        if (one.name, one.modality) == (RAW, "text"):
            yield "The model read the train split's text itself, so it may have a vocabulary or memorised text."
        elif one.is_fitted and one.name == "plugin":
            yield f"{own} has what a plugin saved as it learned from the train split."
        elif one.is_fitted and one.modality == "text" and one.name != "bilstm":
            yield f"{own} has weights that were tuned on the train split's text, and may have memorised some of it."
    yield from (f"{name} is a copy of what an option named." for name in copies)
    if about["plugin"] or any(one.name == "plugin" for one in extractors):
        yield "Plugins are kept with their options, and with all that they learned."


def _default_prompt(kind: Any) -> str | None:
    return getattr(kind.Options(), "template", None)


def files_with_own_paths(folder: Path) -> Iterator[Path]:
    """scmm writes no path of this machine. A plugin's source, its string options and copied files may have one."""
    roots = [f"{root}/".encode() for root in (Path.home(), in_workspace(Path()), cache_root()) if root.name]
    about = read_json(folder / "model.json")
    options = {file: record for _, file, record in extractor_records(folder)}
    options[folder / "model.json"] = {part: about[part] for part in ("model", "loss")}
    for file in walk(folder):
        if file.suffix in _TEXT_SUFFIXES and file.stat().st_size < _MOST_BYTES_TO_SEARCH:
            content = file.read_bytes()
            if any(root in content for root in roots) or _has_path(options.get(file)):
                yield file.relative_to(folder)


def _has_path(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_ABSOLUTE_PATH.match(value))
