"""The extractor that params.yaml chooses for a modality, and all that shapes its vectors."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.catalog import built_in
from scmm.extractors.contract import Extractor
from scmm.extractors.faces.detection import locate_detector
from scmm.extractors.faces.following import CROP_VERSION
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.faces.speaker import SPEAKER_VERSION
from scmm.extractors.faces.tracking import TRACK_VERSION, locate_speaking_weights
from scmm.extractors.fitted import DialogueExtractor, FittedExtractor, FittedOptions, Turn
from scmm.extractors.inference import INT8_VERSION
from scmm.extractors.media.span import DECODER_VERSIONS
from scmm.extractors.raw import RAW, RAW_KINDS, RawFrames
from scmm.extractors.video.network import ImageNetwork
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.config.named_files import named_files, portable, with_found_files
from scmm.pipeline.config.plugins import imported_libraries, load_plugin, sibling_digests
from scmm.pipeline.config.schema import Config
from scmm.pipeline.extraction.precomputed import Precomputed, choose_precomputed
from scmm.pipeline.extraction.wording import Wording
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, library_versions, path_digest

# Settings of a section that decide when to give up, or what to extract, but never what a vector is.
_NOT_IN_THE_KEY = {"max_unusable": True, "timeout": True, "columns": True, "steps": True}
_FACE_PATHS = {"faces": {"weights", "speaking_weights"}}
_DECODER_LIBRARIES = {"text": (), "audio": ("av", "soxr"), "video": ("av",)}


@dataclass(frozen=True, eq=False)
class ExtractorSpec:
    modality: str
    section: Any  # the modality's section of params.yaml
    kind: type[Extractor]
    options: Any  # pinned, with absolute paths
    plugin: Path | None = None
    weights: Path | None = None  # of a fitted extractor, once it is fitted
    wording: Wording | None = None  # of what a text extractor is told after each turn, fitted on one fold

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
        return issubclass(self.kind, FittedExtractor) and self.options.learns

    @property
    def is_in_int8(self) -> bool:
        return not self.plugin and getattr(self.options, "precision", None) == "int8"

    @property
    def reads_dialogues(self) -> bool:
        return issubclass(self.kind, DialogueExtractor)

    def turn(self, row: Utterance) -> Turn:
        """The row's text, as a text extractor reads it."""
        return Turn(row.speaker if self.reads_dialogues else "", self.wording.text(row) if self.wording else row.text)

    def for_corpus(self, manifest: Manifest) -> "ExtractorSpec":
        if not isinstance(self.options, FittedOptions):
            return self
        return replace(self, options=self.options.for_tasks(list(map(manifest.task, self.options.tasks or ()))))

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
        is_resized = issubclass(self.kind, ImageNetwork | RawFrames)  # any other gets whole frames
        unfitted = {} if is_resized else {"fit": True}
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
        fitted = {"fitted": path_digest(self.weights)} if self.weights else {}
        upgrades.adopt_entry(kind, self, lambda identity: key_of(identity | fitted))
        return use_entry(kind, digest(key_of(self.identity | fitted)), self.label, exclusive=exclusive)

    def check_files_unchanged(self) -> None:
        """After the extractor has loaded them, and before its vectors are cached under their earlier content."""
        for key, path in self.files.items():
            if self.plugin and path.is_dir():  # it may keep a cache there
                continue
            if path_digest(path) != self.identity["files"][key]:
                raise ScmmError(f"{path} changed while it was being read. Run again once it is complete.")

    def resolved_section(self) -> dict[str, Any]:
        """The section with pinned revisions and absolute paths, from which another process builds it again."""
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


def choose_extractor(modality: str, section: Any) -> ExtractorSpec:
    name, plugin = section.extractor, None
    key = f"{modality}.{name}"
    if name == "plugin":
        kind, options, plugin = load_plugin(section.plugin, Extractor, key)
    else:
        kind, options = built_in(modality)[name], section.block(name)
    return ExtractorSpec(modality, with_face_files(section), kind, kind.pin(with_found_files(options, key)), plugin)


def with_face_files(section: Any) -> Any:
    """With absolute paths to the face networks' local weights."""
    faces = faces_of(section)
    return section.model_copy(update={"faces": with_found_files(faces, "video.faces")}) if faces else section


def choose_extractors(config: Config, modality: str) -> list[ExtractorSpec | Precomputed]:
    """In the order in which they are joined."""
    return [
        choose_precomputed(config, modality) if one.extractor == "precomputed" else choose_extractor(modality, one)
        for one in config.section(modality).one_by_one()
    ]


def choose_raw(config: Config, modality: str) -> ExtractorSpec | None:
    """None unless the model reads the modality raw."""
    options = choose_model(config.model).raw.get(modality)
    return None if options is None else raw_spec(modality, config.section(modality), options)


def raw_spec(modality: str, section: Any, options: Any) -> ExtractorSpec:
    """Of the section, only what shapes the decoding counts, so another extractor beside it decodes nothing again."""
    fields = type(section).model_fields
    plain = {key: fields[key].default for key in ("steps", "pooling", "columns") if key in fields}
    section = with_face_files(section).model_copy(update={"extractor": RAW} | plain)
    return ExtractorSpec(modality, section, RAW_KINDS[modality], options)


def faces_of(section: Any) -> FaceOptions | None:
    faces = getattr(section, "faces", None)
    return faces if faces and faces.detector != "none" else None
