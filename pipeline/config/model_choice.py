"""The model that params.yaml chooses, and all that shapes its weights."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from scmm.models.catalog import MODELS
from scmm.pipeline.config.named_files import named_files, portable
from scmm.pipeline.config.plugins import load_plugin
from scmm.pipeline.config.schema import ModelSection
from scmm.pipeline.storage.hashing import code_digest, path_digest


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
        return getattr(import_module(MODELS[self.name].module), MODELS[self.name].class_name)

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of the single files that a plugin's options name, as they were before training."""
        return {key: path_digest(path) for key, path in named_files(self.options).items() if path.is_file()}

    @property
    def inputs(self) -> dict[str, Path]:
        """Those files, less any that the plugin has written to, such as a log."""
        named = named_files(self.options)
        return {key: named[key] for key, was in self.digests.items() if key in named and path_digest(named[key]) == was}

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "class": self.plugin_class.__name__ if self.plugin else MODELS[self.name].class_name,
            "options": portable(self.options, self.digests),
            "files": self.digests,
            "code": path_digest(self.plugin) if self.plugin else code_digest(MODELS[self.name].module),
        }


def choose_model(section: ModelSection) -> ModelChoice:
    if section.name != "plugin":
        return ModelChoice(section.name, section.block(section.name))
    from scmm.models.contract import Model

    kind, options, file = load_plugin(section.block("plugin"), Model, "model.plugin")
    return ModelChoice("plugin", options, file, kind)
