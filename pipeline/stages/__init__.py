"""A stage is a function of a checked configuration and its folders."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scmm.pipeline.artifacts.folders import Folders
    from scmm.pipeline.config.schema import Config

STAGES = ("configure", "prepare", "extract_text", "extract_audio", "extract_video", "train", "evaluate")


def run_stage(name: str, config: "Config", folders: "Folders") -> None:
    module, *modality = name.split("_")
    import_module(f"scmm.pipeline.stages.{module}").run(config, folders, *modality)
