"""The extractor that params.yaml chooses for a modality, and all that shapes its vectors."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.catalog import built_in
from scmm.extractors.contract import Extractor
from scmm.extractors.faces.detection import locate_detector
from scmm.extractors.faces.following import CROP_VERSION
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.faces.speaker import SPEAKER_VERSION
from scmm.extractors.faces.tracking import TRACK_VERSION, locate_speaking_weights
from scmm.extractors.fitted import DialogueExtractor, FittedExtractor
from scmm.extractors.inference import INT8_VERSION
from scmm.extractors.media.span import DECODER_VERSIONS
from scmm.extractors.video.network import ImageNetwork
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.integrity import blaming
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.named_files import copy_of, named_files, portable, with_copies, with_found_files
from scmm.pipeline.config.plugins import copy_plugin, imported_libraries, load_plugin, sibling_digests
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import copy, read_json, write_json
from scmm.pipeline.storage.hashing import digest, library_versions, path_digest

PROBE_FILE = "probe.npy"
# Settings of a section that decide when to give up, or what to extract, but never what a vector is.
_NOT_IN_THE_KEY = {"max_unusable": True, "timeout": True, "columns": True, "steps": True}
_FACE_PATHS = {"faces": {"weights", "speaking_weights"}}
_DECODER_LIBRARIES = {"text": (), "audio": ("av", "soxr"), "video": ("av",)}


@dataclass(frozen=True)
class Choice:
    modality: str
    section: Any  # the modality's section of params.yaml
    kind: type[Extractor]
    options: Any  # pinned, with absolute paths
    plugin: Path | None = None
    trained_with: dict[str, str] = field(default_factory=dict)  # in a model folder: its libraries' versions

    @property
    def name(self) -> str:
        return self.section.extractor

    @property
    def label(self) -> str:
        detail = getattr(self.options, "model", getattr(self.options, "feature_set", None))
        if isinstance(local := getattr(self.options, "weights", None), Path) and local.is_dir() and not self.plugin:
            detail = local.name
        return " ".join(filter(None, (self.modality, self.name, self.kind.__name__ if self.plugin else None, detail)))

    @property
    def steps(self) -> int:
        return self.section.steps

    @property
    def pooling(self) -> str:
        """Of the stored vector. Attention is learned later, from the steps."""
        return "mean" if self.section.pooling in ("attention", "own") else self.section.pooling

    @property
    def is_fitted(self) -> bool:
        return issubclass(self.kind, FittedExtractor)

    @property
    def is_in_int8(self) -> bool:
        return not self.plugin and getattr(self.options, "precision", None) == "int8"

    @property
    def reads_dialogues(self) -> bool:
        return issubclass(self.kind, DialogueExtractor)

    @property
    def faces(self) -> FaceOptions | None:
        return faces_of(self.section)

    @cached_property
    def files(self) -> dict[str, Path]:
        """The local files that shape the vectors, by the key that names them."""
        found = named_files(self.options) | (self.faces.files if self.faces else {})
        return found | ({"plugin": self.plugin} if self.plugin else {})

    @cached_property
    def imported(self) -> list[str]:
        """The libraries that a plugin imports, and that neither it nor the decoder names."""
        named = decoding_software(self.modality, self.faces, self.kind.libraries)["libraries"]
        return [name for name in imported_libraries(self.kind) if name not in named]

    @cached_property
    def software(self) -> dict[str, Any]:
        # A plugin has no golden test, so its file's content stands in for its version.
        own: dict[str, Any] = {"class": self.kind.__name__} if self.plugin else {"version": self.kind.version}
        own |= {"int8": INT8_VERSION} if self.is_in_int8 else {}
        quantiser = ["onnxruntime"] * (self.is_in_int8 and self.modality == "video")
        return own | decoding_software(self.modality, self.faces, [*self.kind.libraries, *self.imported, *quantiser])

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything in a vector's key but the input. It has no path, worker count, device or source text."""
        unfitted = {} if issubclass(self.kind, ImageNetwork) else {"fit": True}  # any other gets whole frames
        return {
            "extractor": self.name,
            "options": portable(self.options, self.files, exclude=set(self.files)),
            "settings": self.section.settings(exclude=_NOT_IN_THE_KEY | _FACE_PATHS | unfitted)
            | {"pooling": self.pooling},
            "files": {key: path_digest(path) for key, path in self.files.items()}
            | {f"plugin/{path}": content for path, content in sibling_digests(self.kind).items()},
            **self.software,
        }

    @property
    def description(self) -> dict[str, Any]:
        """The identity with every setting, but for those of steps where there are none."""
        unused = {} if self.steps else {"steps": True} | ({"pooling": True} if self.modality == "text" else {})
        return self.identity | {
            "class": self.kind.__name__,
            "settings": self.section.settings(exclude=_FACE_PATHS | unused),
        }

    def cache_entry(
        self, kind: str, key_of: Callable[[dict], Any], exclusive: bool = False
    ) -> AbstractContextManager[Path]:
        """`key_of` adds to an identity whatever else the entry depends on."""
        upgrades.adopt_entry(kind, self, key_of)
        return use_entry(kind, digest(key_of(self.identity)), self.label, exclusive=exclusive)

    def check_files_unchanged(self) -> None:
        """After the extractor has loaded them, and before its vectors are cached under their earlier content."""
        for key, path in self.files.items():
            if self.plugin and path.is_dir():  # it may keep a cache there
                continue
            if path_digest(path) != self.identity["files"][key]:
                raise ScmmError(f"{path} changed while it was being read. Run again once it is complete.")

    def resolved_section(self) -> dict[str, Any]:
        """The section with pinned revisions and absolute paths, from which another process makes this choice."""
        block = self.options.model_dump(mode="json")
        if self.plugin:
            block = {"file": str(self.plugin), "name": self.kind.__name__, "options": block}
        return {**self.section.model_dump(mode="json"), self.name: block}

    def download(self) -> None:
        """Fetches the extractor's and the face networks' weights, without loading them."""
        self.kind.download(self.options)
        if self.faces:
            locate_detector(self.faces)
        if self.faces and self.faces.finds_speaker:
            locate_speaking_weights(self.faces)

    def save(self, folder: Path, width: int, probe: np.ndarray | None) -> None:
        """Writes what it takes to build this extractor again on another machine."""
        copies = {key: copy_of(key, path) for key, path in self.files.items()}
        for key, path in self.files.items():
            copy(path, folder / copies[key])
        if self.plugin:
            copy_plugin(self.kind, folder / copies["plugin"])
        about = {"copies": copies, "width": width, "fitted": self.is_fitted}
        write_json(folder / "extractor.json", {"format": upgrades.FORMAT, **self.description, **about})
        if probe is not None:
            np.save(folder / PROBE_FILE, probe)


def decoding_software(modality: str, faces: FaceOptions | None, libraries: Iterable[str] = ()) -> dict[str, Any]:
    """The versions of all that shapes an extractor's input, and of any further libraries."""
    hears = bool(faces and faces.finds_speaker)
    names = [*libraries, *_DECODER_LIBRARIES[modality], *["opencv-python-headless"] * bool(faces), *["soxr"] * hears]
    return {
        **({"faces": CROP_VERSION} if faces else {}),
        **({"speaker": [TRACK_VERSION, SPEAKER_VERSION, DECODER_VERSIONS["audio"]]} if hears else {}),
        "decoder": DECODER_VERSIONS.get(modality),
        # What follows a + names the build for a device.
        "libraries": {name: version and version.partition("+")[0] for name, version in library_versions(names).items()},
    }


def choose_extractor(modality: str, section: Any) -> Choice:
    name, plugin = section.extractor, None
    key = f"{modality}.{name}"
    if name == "plugin":
        kind, options, plugin = load_plugin(section.plugin, Extractor, key)
    else:
        kind, options = built_in(modality)[name], section.block(name)
    return Choice(modality, with_face_files(section), kind, kind.pin(with_found_files(options, key)), plugin)


def with_face_files(section: Any) -> Any:
    """With absolute paths to the face networks' local weights."""
    faces = faces_of(section)
    return section.model_copy(update={"faces": with_found_files(faces, "video.faces")}) if faces else section


def restore_extractor(modality: str, folder: Path) -> Choice:
    """From what `Choice.save` wrote."""
    with blaming(file := folder / "extractor.json"):
        about = upgrades.extractor_record(file, read_json(file))
        name = about["extractor"]
        copies = {key: str(folder / path) for key, path in about["copies"].items() if "." not in key}
        settings, plugin, libraries = dict(about["settings"]), copies.pop("plugin", None), dict(about["libraries"])
        for copied, option in (("faces", "weights"), ("speaking", "speaking_weights")):
            if "faces" in settings and copied in copies:
                settings["faces"] = {**settings["faces"], option: copies.pop(copied)}
        block = with_copies(about["options"], about["copies"], folder) | copies
        if plugin:
            block = {"file": plugin, "name": about["class"], "options": block}
        config = make_config({modality: {**settings, "extractor": name, name: block}}, str(file))
    choice = choose_extractor(modality, config.section(modality))
    if any(about.get(part) != choice.software.get(part) for part in ("version", "int8", "faces", "speaker")):
        raise ScmmError(
            f"The model was trained with another version of {choice.label}, which gave other vectors. "
            "Use the scmm that trained it, or train it again with `dvc repro`."
        )
    return replace(choice, trained_with=libraries)


def faces_of(section: Any) -> FaceOptions | None:
    faces = getattr(section, "faces", None)
    return faces if faces and faces.detector != "none" else None
