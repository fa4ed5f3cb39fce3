"""The saved model that `train.init_from` names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.folders import DRAFT, WORKSPACE
from scmm.pipeline.artifacts.published import is_on_hub, locate_model
from scmm.pipeline.artifacts.seen_rows import Seen
from scmm.pipeline.runtime.environment import in_workspace

WHERE = "params.yaml, train.init_from"


@dataclass(frozen=True)
class Start:
    name: str  # its address, or its folder's name without the path
    folder: Path
    about: dict[str, Any]  # model.json
    runs: list[dict[str, Any]]  # runs.json
    folds: list[int]  # for each of this corpus's folds, the one that it starts from
    seen: list[Seen]  # by those
    other_extractors: dict[str, str]  # by modality, why its vectors are not those that the weights have learned


def locate_start(given: str, output: Path) -> Path:
    """`output` is the model folder that this run writes."""
    if is_on_hub(given):
        return locate_model(given, trust_code=True)  # only its weights are read
    is_a_draft = output.resolve().is_relative_to(in_workspace(DRAFT).resolve())
    replaced = [output, in_workspace(WORKSPACE.model)] if is_a_draft else [output]
    if (folder := in_workspace(Path(given))).resolve() in map(Path.resolve, replaced):
        raise ScmmError(f"{WHERE}: this training replaces {given}. Copy that folder elsewhere, and name the copy.")
    if not (folder / "model.json").is_file():
        raise ScmmError(f"{WHERE}: {folder} has no model.json. Name a model folder, such as another run's data/model.")
    return locate_model(folder, trust_code=True)
