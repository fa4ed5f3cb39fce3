"""The model folder: all that it takes to rebuild the networks and their extractors elsewhere."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from scmm.errors import ScmmError
from scmm.models.contract import Model
from scmm.models.heads import Relevance
from scmm.models.layout import Layout
from scmm.models.network import Network
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.integrity import blaming, check_whole, with_checksums
from scmm.pipeline.artifacts.training_corpus import TRAINED_ON_UNKNOWN, TrainingCorpus
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.config.named_files import copy_of, portable, with_copies
from scmm.pipeline.config.plugins import copy_plugin
from scmm.pipeline.storage.files import copy, damaged, read_json, require, write_json
from scmm.pipeline.storage.frozen_weights import find_frozen
from scmm.pipeline.storage.hashing import library_versions
from scmm.pipeline.storage.tensors import save_tensors
from scmm.pipeline.targets.calibration import MAX_TEMPERATURE

TERM_PREFIX = "train_loss."  # in an epoch's record, before the name of each term of the loss
_FROZEN_FILE = "frozen.safetensors"  # beside the runs' files, by digest
_LIBRARIES = ("scmm", "torch", "numpy", "av", "transformers", "sentence-transformers", "timm", "dvc")


@dataclass
class Run:
    fold: int
    seed: int
    tasks: tuple[str, ...]
    swaps: dict[str, float] = field(default_factory=dict)  # by modality: the share of rows given another's vector
    left_out: tuple[str, ...] = ()  # modalities, by `train.screen_modalities`
    device: str = ""
    parameters: int = 0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # an epoch's losses, dev score and seconds
    class_weights: dict[str, list[float]] = field(default_factory=dict)  # by task: what its probabilities are freed of
    untrained_dev_score: float = 0  # of a run that has no epochs
    frozen: dict[str, str] = field(default_factory=dict)  # by weight that it never changed: its digest
    started_from: dict[str, Any] | None = None  # by `train.init_from`: the model, its network, and what was not loaded

    @property
    def dev_score(self) -> float:
        return self.history[self.best_epoch - 1]["dev_score"] if self.history else self.untrained_dev_score

    @property
    def loss_terms(self) -> dict[str, list[float]]:
        """By name, a value an epoch."""
        keys = dict.fromkeys(key for epoch in self.history for key in epoch if key.startswith(TERM_PREFIX))
        return {key.removeprefix(TERM_PREFIX): [epoch.get(key, 0) for epoch in self.history] for key in keys}

    @property
    def seconds(self) -> float:
        return sum(epoch["seconds"] for epoch in self.history)


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    blueprint: Blueprint
    runs: list[Run]
    versions: dict[str, str | None]
    corpus: TrainingCorpus | None
    networks: dict[str, Network] | None = None  # by run, where they are to stay loaded

    @property
    def trained_on(self) -> str:
        return self.corpus.sentence if self.corpus else TRAINED_ON_UNKNOWN

    def run_name(self, run: Run) -> str:
        return run_name(run, self.blueprint.settings.tasks)

    def weights_file(self, run: Run) -> Path:
        return self.folder / "weights" / f"{self.run_name(run)}.safetensors"

    def add(self, run: Run, weights: dict[str, Tensor]) -> None:
        save_tensors(self.weights_file(run), weights, {"format": str(upgrades.FORMAT)})
        self.runs.append(run)

    def load_network(self, run: Run, device: str) -> Network:
        if self.networks and (kept := self.networks.get(self.run_name(run))):
            return kept.to(device)
        network, file = self.blueprint.build(run.tasks, tuple(run.left_out)), self.weights_file(run)
        try:
            network.load_state_dict(weights := read_weights(file, run))
        except (SafetensorError, RuntimeError) as error:
            raise damaged(file, f"it does not fit model.json: {' '.join(str(error).split())[:200]}") from error
        if any(tensor.isnan().any() for tensor in weights.values()):
            raise damaged(file, "it has values that are not numbers")
        set_epoch(network, run.best_epoch)
        if self.networks is not None:
            self.networks[self.run_name(run)] = network
        return network.to(device)

    def calibration_caveats(self) -> list[str]:
        capped = {
            task: None
            for run in self.runs
            for task, temperature in zip(run.tasks, self._temperatures(run), strict=True)
            if not 1 / MAX_TEMPERATURE < temperature < MAX_TEMPERATURE
        }
        cause = f"their confidence on dev is off by a factor of {MAX_TEMPERATURE} or more, which is past correcting"
        return [f"The probabilities of {', '.join(capped)} are not calibrated: {cause}."] * bool(capped)

    def _temperatures(self, run: Run) -> list[float]:
        with blaming(file := self.weights_file(run)), safe_open(require(file), "pt") as weights:
            return [round(one, 4) for one in weights.get_tensor("temperatures").tolist()]

    def extractor(self, modality: str) -> dict[str, Any]:
        file = self.folder / "extractors" / modality / "extractor.json"
        return upgrades.extractor_record(file, read_json(file))

    def write(self, extractors: dict[str, Path]) -> None:
        blueprint, start = self.blueprint, self.blueprint.start
        for modality, source in extractors.items():
            copy(require(source), self.folder / "extractors" / modality)
        if blueprint.model.plugin:
            copy_plugin(blueprint.model.kind, self.folder / blueprint.model.plugin_copy)
        inputs = blueprint.model.inputs
        for key, path in inputs.items():
            copy(path, self.folder / copy_of(key, path))
        self._write_frozen()
        write_json(self.folder / "runs.json", [asdict(run) for run in self.runs])
        about = {
            "format": upgrades.FORMAT,
            "corpus": self.corpus and asdict(self.corpus),
            "model": blueprint.model.identity | {"options": portable(blueprint.model.options, inputs)},
            "copies": {key: copy_of(key, path) for key, path in inputs.items()},
            "train": blueprint.settings.model_dump(mode="json", exclude={"plugin"})
            | {"init_from": start and start.name},
            "loss": blueprint.loss and blueprint.loss.identity,
            "plugin": blueprint.model.plugin_copy if blueprint.model.plugin else None,
            "widths": blueprint.widths,
            "step_widths": blueprint.step_widths,
            "attended": blueprint.attended,
            "columns_in_steps": blueprint.columns_in_steps,
            "layouts": {name: layout.to_json() for name, layout in blueprint.layouts.items()},
            "classes": blueprint.classes,
            "kinds": blueprint.kinds,
            "relevance": [asdict(link) for link in blueprint.links],
            "longest_dialogue": blueprint.longest_dialogue,
            "versions": self.versions,
        }
        write_json(self.folder / "model.json", with_checksums(about, self.folder))

    def _write_frozen(self) -> None:
        if not (digests := [digest for run in self.runs for digest in run.frozen.values()]):
            return
        if not (frozen := find_frozen(self.blueprint.model.kind.__name__, digests)):
            raise ScmmError("The model's frozen weights were removed from the cache while it trained. Run it again.")
        save_tensors(self.folder / "weights" / _FROZEN_FILE, frozen, {"format": str(upgrades.FORMAT)})


def run_name(run: Run, tasks: Sequence[str]) -> str:
    """`tasks` are those of all runs. They go by number, since their names need not suit a file."""
    task = f"-task{tasks.index(run.tasks[0])}" * (len(run.tasks) < len(tasks))
    return f"fold{run.fold}-seed{run.seed}{task}"


def read_weights(file: Path, run: Run) -> dict[str, Tensor]:
    """Those in the run's own file, and those that it shares with the folder's other runs."""
    own = load_file(require(file))
    if not run.frozen:
        return own
    with blaming(shared := file.with_name(_FROZEN_FILE)), safe_open(require(shared), "pt") as frozen:
        return own | {name: frozen.get_tensor(digest) for name, digest in run.frozen.items()}


def set_epoch(network: Network, epoch: int) -> None:
    """Of its model, and of any model inside that one."""
    for part in network.modules():
        if isinstance(part, Model):
            part.epoch = epoch


def new_model(folder: Path, blueprint: Blueprint, corpus: TrainingCorpus) -> SavedModel:
    return SavedModel(folder, blueprint, [], library_versions(_LIBRARIES), corpus)


def read_model(folder: Path) -> SavedModel:
    """It is checked before any of it is used, a plugin above all."""
    with blaming(path := folder / "model.json"):
        about = upgrades.model_record(folder, read_json(path))
        check_whole(folder, about)
        name = about["model"]["name"]
        block = with_copies(about["model"]["options"], about["copies"], folder.absolute())
        if name == "plugin":
            block = {"file": folder.absolute() / about["plugin"], "name": about["model"]["class"], "options": block}
        config = make_config({"model": {"name": name, name: block}, "train": about["train"]}, str(path))
        shape: dict[str, Any] = {
            part: about[part] for part in ("widths", "step_widths", "attended", "columns_in_steps", "kinds")
        }
        shape |= {
            "classes": {task: tuple(about["classes"][task]) for task in config.train.tasks},
            "links": tuple(Relevance(**link) for link in about["relevance"]),
            "longest_dialogue": int(about["longest_dialogue"]),
            "layouts": {name: Layout.from_json(layout) for name, layout in about["layouts"].items()},
        }
        versions, corpus = about["versions"], about["corpus"] and TrainingCorpus(**about["corpus"])
    blueprint = Blueprint(choose_model(config.model), config.train, **shape)
    with blaming(path := folder / "runs.json"):
        runs = [Run(**upgrades.run_record(about, run)) for run in read_json(path)]
        runs = [replace(run, tasks=tuple(run.tasks)) for run in runs]
        expected = product(range(runs[-1].fold + 1), config.train.seeds, blueprint.task_groups)
        model = SavedModel(folder, blueprint, runs, versions, corpus)
        unlisted = set(folder.glob("weights/fold*.safetensors")) - set(map(model.weights_file, runs))
        if unlisted or [(run.fold, run.seed, run.tasks) for run in runs] != list(expected):
            raise damaged(path, "its runs are not those of model.json and the weights")
    return model
