"""The model folder: all that it takes to rebuild the networks and their extractors elsewhere."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from scmm.models.heads import Relevance
from scmm.models.network import Network
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.storage.files import check_format, copy, damaged, read_json, require, write_json
from scmm.pipeline.storage.hashing import library_versions
from scmm.pipeline.storage.tensors import save_tensors

FORMAT = 1
_PLUGIN = "plugin.py"
_LIBRARIES = ("scmm", "torch", "numpy", "av", "transformers", "sentence-transformers", "timm", "dvc")


@dataclass
class Run:
    fold: int
    seed: int
    tasks: tuple[str, ...]
    text_swap: float = 0
    device: str = ""
    parameters: int = 0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # an epoch's losses, dev score and seconds

    @property
    def seconds(self) -> float:
        return sum(epoch["seconds"] for epoch in self.history)


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    blueprint: Blueprint
    runs: list[Run]
    versions: dict[str, str | None]
    networks: dict[str, Network] | None = None  # by run, where they are to stay loaded

    def run_name(self, run: Run) -> str:
        """Tasks go by number, since their names need not suit a file."""
        task = f"-task{self.blueprint.settings.tasks.index(run.tasks[0])}" * (len(self.blueprint.task_groups) > 1)
        return f"fold{run.fold}-seed{run.seed}{task}"

    def weights_file(self, run: Run) -> Path:
        return self.folder / "weights" / f"{self.run_name(run)}.safetensors"

    def add(self, run: Run, weights: dict[str, Tensor]) -> None:
        save_tensors(self.weights_file(run), weights, {"format": str(FORMAT)})
        self.runs.append(run)

    def load_network(self, run: Run, device: str) -> Network:
        if self.networks and (kept := self.networks.get(self.run_name(run))):
            return kept.to(device)
        network, file = self.blueprint.build(run.tasks), self.weights_file(run)
        try:
            network.load_state_dict(load_file(require(file)))
        except SafetensorError as error:
            raise damaged(file, error) from error
        if self.networks is not None:
            self.networks[self.run_name(run)] = network
        return network.to(device)

    def extractor(self, modality: str) -> dict[str, Any]:
        return read_json(self.folder / "extractors" / modality / "extractor.json")

    def write(self, extractors: dict[str, Path]) -> None:
        blueprint = self.blueprint
        for modality, source in extractors.items():
            copy(require(source), self.folder / "extractors" / modality)
        if blueprint.model.plugin:
            copy(blueprint.model.plugin, self.folder / _PLUGIN)
        about = {
            "format": FORMAT,
            "model": blueprint.model.identity,
            "train": blueprint.settings.model_dump(mode="json"),
            "widths": blueprint.widths,
            "classes": blueprint.classes,
            "relevance": [asdict(link) for link in blueprint.links],
            "longest_dialogue": blueprint.longest_dialogue,
            "versions": self.versions,
        }
        write_json(self.folder / "model.json", about)
        write_json(self.folder / "runs.json", [asdict(run) for run in self.runs])


def new_model(folder: Path, blueprint: Blueprint) -> SavedModel:
    return SavedModel(folder, blueprint, [], library_versions(_LIBRARIES))


def read_model(folder: Path) -> SavedModel:
    path = folder / "model.json"
    about = read_json(path)
    check_format(path, about.get("format"), FORMAT)
    name, block = about["model"]["name"], about["model"]["options"]
    if name == "plugin":
        block = {"file": (folder / _PLUGIN).absolute(), "name": about["model"]["class"], "options": block}
    config = make_config({"model": {"name": name, name: block}, "train": about["train"]}, str(path))
    blueprint = Blueprint(
        choose_model(config.model),
        config.train,
        about["widths"],
        {task: tuple(classes) for task, classes in about["classes"].items()},
        tuple(Relevance(**link) for link in about["relevance"]),
        about["longest_dialogue"],
    )
    runs = [Run(**{**run, "tasks": tuple(run["tasks"])}) for run in read_json(folder / "runs.json")]
    return SavedModel(folder, blueprint, runs, about["versions"])
