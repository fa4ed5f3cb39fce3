"""The model that params.yaml chooses, and all that shapes its weights."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from inspect import get_annotations
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.catalog import MODALITIES
from scmm.extractors.raw import RAW_KINDS
from scmm.models.catalog import CATALOG
from scmm.models.scmm.options import ScmmOptions
from scmm.pipeline.config.named_files import named_files, portable
from scmm.pipeline.config.plugins import checked_options, imported_versions, is_saved_copy, load_class, sibling_digests
from scmm.pipeline.config.schema import Config, ModelSection
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.hashing import code_digest, path_digest
from scmm.pipeline.storage.walking import walk

PLUGIN_FILE = "plugin.py"


@dataclass(frozen=True)
class ModelChoice:
    name: str
    options: Any
    plugin: Path | None = None
    plugin_class: Any = None

    @property
    def kind(self) -> Any:
        if self.plugin:
            return self.plugin_class
        return getattr(import_module(CATALOG[self.name].module), CATALOG[self.name].class_name)

    @cached_property
    def raw(self) -> dict[str, Any]:
        """By modality that the model reads raw: the options of its decoding, which are attributes of the class."""
        if not self.plugin:
            return {}
        kind, where = self.kind, f"{self.plugin}: {self.kind.__name__}"
        reads = (kind.reads,) if isinstance(kind.reads, str) else kind.reads
        if not isinstance(reads, tuple | list | set) or any(name not in MODALITIES for name in reads):
            raise ScmmError(f'{where}.reads is {kind.reads!r}. Give a tuple of some of "text", "audio" and "video".')
        found = {}
        for name in (name for name in MODALITIES if name in reads):
            given = {key: getattr(kind, key) for key in RAW_KINDS[name].Options.model_fields}
            for key in (key for key, value in given.items() if type(value) is not int or value < 1):
                raise ScmmError(f"{where}.{key} is {given[key]!r}. Give a whole number above 0.")
            found[name] = RAW_KINDS[name].Options(**given)
        return found

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of what a plugin's options name, as it was before training. DVC would keep no copy of an empty folder."""
        named = named_files(self.options).items()
        return {key: path_digest(path) for key, path in named if path.is_file() or any(walk(path))}

    @property
    def inputs(self) -> dict[str, Path]:
        """The files and folders of `digests`, less any that the plugin has written to, such as a log."""
        named = named_files(self.options)
        same = {key: named[key] for key, was in self.digests.items() if key in named and path_digest(named[key]) == was}
        for key in self.digests.keys() - same.keys():
            say(
                f"What model.plugin.options.{key} names changed during training, so the model folder lacks it, and the "
                "next run trains again. If the model writes there, give that option the type str."
            )
        return same

    @property
    def plugin_copy(self) -> str:
        """Where a model folder keeps the plugin. Siblings need a folder, where their names meet no others."""
        return f"plugin/{self.plugin.name}" if self.plugin and sibling_digests(self.kind) else PLUGIN_FILE

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "class": self.plugin_class.__name__ if self.plugin else CATALOG[self.name].class_name,
            "options": portable(self.options, self.digests),
            "files": self.digests,
            "code": path_digest(self.plugin) if self.plugin else code_digest(CATALOG[self.name].module),
            **{key: digests for key, digests in self._beyond_its_file().items() if digests},
        }

    def _beyond_its_file(self) -> dict[str, dict[str, Any]]:
        """What a plugin imports, and the code of the built-in model that it subclasses."""
        if not self.plugin:
            return {}
        modules = {base.__module__ for base in self.kind.__mro__}
        return {
            "siblings": sibling_digests(self.kind),
            "libraries": imported_versions(self.kind),
            "inherits": {name: code_digest(entry.module) for name, entry in CATALOG.items() if entry.module in modules},
        }


def choose_model(section: ModelSection) -> ModelChoice:
    if section.name != "plugin":
        return ModelChoice(section.name, section.block(section.name))
    from scmm.models.contract import Model
    from scmm.models.scmm.model import SCMM

    kind, file = load_class(settings := section.block("plugin"), Model, "model.plugin")
    inherited = _from_scmm_block(kind, file, section.block("scmm")) if issubclass(kind, SCMM) else {}
    options = checked_options(kind, inherited | settings.options, "model.plugin")
    choice = ModelChoice("plugin", options, file, kind)
    if not is_saved_copy(file):
        _ = choice.digests  # now, before a training in a forked process can write there
    return choice


def modalities_read(config: Config) -> tuple[str, ...]:
    """As features or raw. Unlike `config.modalities`, this loads a plugin."""
    raw = choose_model(config.model).raw
    if not (modalities := tuple(name for name in MODALITIES if name in config.modalities or name in raw)):
        raise ScmmError(
            "params.yaml: text, audio and video all have the extractor none. Choose at least one, or give the model "
            'raw input, as with `reads = ("text",)` in its class.'
        )
    if config.train.centre_by and not config.modalities:
        raise ScmmError("params.yaml, train.centre_by: it centres features, and this model has none. Set it to null.")
    return modalities


def _from_scmm_block(kind: Any, file: Path, block: ScmmOptions) -> dict[str, Any]:
    """A subclass of SCMM starts from the workspace's SCMM, but for the options that it declares anew."""
    if not issubclass(kind.Options, ScmmOptions):
        raise ScmmError(f"{file}: {kind.__name__}.Options must be a subclass of scmm.SCMM.Options.")
    declaring = (base for base in kind.Options.__mro__ if base not in ScmmOptions.__mro__)
    return block.model_dump(exclude={name for base in declaring for name in get_annotations(base)})
