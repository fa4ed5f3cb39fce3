"""The extractor that params.yaml chooses for a modality, and all that shapes its vectors."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scmm.extractors.catalog import built_in
from scmm.extractors.contract import Extractor
from scmm.extractors.faces import FaceOptions, locate_detector
from scmm.extractors.fitted import DialogueExtractor, FittedExtractor
from scmm.options import Options
from scmm.pipeline.config.plugins import load_plugin
from scmm.pipeline.runtime.environment import find_file
from scmm.pipeline.storage.files import copy, write_json
from scmm.pipeline.storage.hashing import code_digest, library_versions, path_digest

FORMAT = 1
# Settings of a section that decide when to give up, or what to extract, but never what a vector is.
_NOT_IN_A_VECTOR = ("max_unusable", "timeout", "columns")
_DECODERS = {
    "text": (),
    "audio": ("scmm.extractors.media.sound", "scmm.pipeline.extraction.decoding"),
    "video": ("scmm.extractors.media.picture", "scmm.pipeline.extraction.decoding"),
}


@dataclass(frozen=True)
class Choice:
    modality: str
    section: Any  # the modality's section of params.yaml
    kind: type[Extractor]
    options: Any  # pinned, with absolute paths
    plugin: Path | None = None

    @property
    def name(self) -> str:
        return self.section.extractor

    @property
    def label(self) -> str:
        detail = getattr(self.options, "model", getattr(self.options, "feature_set", None))
        return " ".join(filter(None, (self.modality, self.name, self.kind.__name__ if self.plugin else None, detail)))

    @property
    def is_fitted(self) -> bool:
        return issubclass(self.kind, FittedExtractor)

    @property
    def reads_dialogues(self) -> bool:
        return issubclass(self.kind, DialogueExtractor)

    @property
    def faces(self) -> FaceOptions | None:
        return _faces_of(self.section)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The section without its extractors' blocks, and without the detector's path."""
        blocks = dict.fromkeys(("extractor", "plugin", "precomputed", *built_in(self.modality)), True)
        return self.section.model_dump(mode="json", exclude={**blocks, "faces": {"weights"}})

    @cached_property
    def files(self) -> dict[str, Path]:
        """The local files that shape the vectors, by the key that names them."""
        found = {name: value for name, value in self.options if isinstance(value, Path)}
        if self.faces and self.faces.weights:
            found["faces"] = self.faces.weights
        return found | ({"plugin": self.plugin} if self.plugin else {})

    @cached_property
    def software(self) -> dict[str, Any]:
        modules = [base.__module__ for base in self.kind.__mro__ if base.__module__.startswith("scmm.")]
        if self.faces:  # it also holds the checksum of the detector that is downloaded
            modules.append("scmm.extractors.faces")
        return {
            "code": code_digest(*modules, *_DECODERS[self.modality], "scmm.pipeline.extraction.encoding"),
            "libraries": library_versions(self.kind.libraries),
        }

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything in a vector's key but the input. It has no path, worker count or device."""
        return {
            "extractor": self.name,
            "class": self.kind.__name__,
            "options": self.options.model_dump(mode="json", exclude=set(self.files)),
            "settings": {key: value for key, value in self.settings.items() if key not in _NOT_IN_A_VECTOR},
            "files": {key: path_digest(path) for key, path in self.files.items()},
            **self.software,
        }

    def resolved_section(self) -> dict[str, Any]:
        """The section with pinned revisions and absolute paths, from which another process makes this choice."""
        block = self.options.model_dump(mode="json")
        if self.plugin:
            block = {"file": str(self.plugin), "name": self.kind.__name__, "options": block}
        return {**self.section.model_dump(mode="json"), self.name: block}

    def download(self) -> None:
        """Fetches the extractor's and the face detector's weights, without loading them."""
        self.kind.download(self.options)
        if self.faces:
            locate_detector(self.faces)

    def save(self, folder: Path, width: int) -> None:
        """Writes what it takes to build this extractor again on another machine."""
        copies = {key: f"files/{key}/{path.name}" for key, path in self.files.items()}
        for key, path in self.files.items():
            copy(path, folder / copies[key])
        about = {"format": FORMAT, **self.identity, "settings": self.settings, "copies": copies, "width": width}
        write_json(folder / "extractor.json", {**about, "fitted": self.is_fitted})


def choose_extractor(modality: str, section: Any) -> Choice:
    name, plugin = section.extractor, None
    key = f"{modality}.{name}"
    if name == "plugin":
        kind, options, plugin = load_plugin(section.plugin, Extractor, key)
    else:
        kind, options = built_in(modality)[name], section.block(name)
    if faces := _faces_of(section):
        section = section.model_copy(update={"faces": with_found_files(faces, f"{modality}.faces")})
    return Choice(modality, section, kind, kind.pin(with_found_files(options, key)), plugin)


def with_found_files(options: Options, key: str) -> Any:
    paths = {name: find_file(value, f"{key}.{name}") for name, value in options if isinstance(value, Path)}
    return options.model_copy(update=paths)


def _faces_of(section: Any) -> FaceOptions | None:
    faces = getattr(section, "faces", None)
    return faces if faces and faces.detector != "none" else None
