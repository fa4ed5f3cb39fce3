"""`train.init_from`: which of a saved model's networks a run may start from, and which of its weights fit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from scmm.errors import ScmmError
from scmm.extractors.raw import RAW
from scmm.models.catalog import PASSTHROUGH
from scmm.models.network import Network
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.features import read_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.integrity import blaming, check_whole
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.artifacts.model_folder import Run, SavedModel, read_weights, run_name
from scmm.pipeline.artifacts.published import is_on_hub
from scmm.pipeline.artifacts.seen_rows import SEEN_FILE, MarkedCorpus, Seen, read_seen, write_seen
from scmm.pipeline.artifacts.start import WHERE, Start, locate_start
from scmm.pipeline.artifacts.vetting import extractor_records
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import say, some
from scmm.pipeline.storage.files import read_json
from scmm.pipeline.targets.kinds import kind_of

_FITTED_HERE = ("standardisers.", "step_standardisers.", "temperatures", "losses.")
_NEW_CLASSES = "only the rows of the new classes"


def choose_start(config: Config, folders: Folders) -> Start | None:
    """It reads records and weights alone, so no plugin of the saved model runs."""
    if not (given := config.train.init_from) or config.model.name == PASSTHROUGH:
        return None
    folder = locate_start(given, folders.model)
    with blaming(file := folder / "model.json"):
        check_whole(folder, about := upgrades.model_record(folder, read_json(file)))
    if SEEN_FILE not in about["sha256"]:
        raise ScmmError(
            f"{WHERE}: {given} is from an earlier release, which did not record the rows that a model trained on, so "
            "it may have seen this run's test rows. Train that model again, and name the new folder."
        )
    seen, corpus = read_seen(folder), _marked_corpus(config, folders)
    folds = [_unspoilt_fold(given, seen, corpus, fold) for fold in range(corpus.manifest.fold_count)]
    name, runs = given if is_on_hub(given) else Path(given).name, read_json(folder / "runs.json")
    others = dict(_other_extractors(folder, folders.data, config.modalities))
    return Start(name, folder, about, runs, folds, [seen[fold] for fold in folds], others)


def _other_extractors(saved: Path, data: Path, modalities: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Vectors of one width fit the same weights, whatever they mean."""

    def records(folder: Path, modality: str) -> list[dict[str, Any]]:
        found = (record for name, _, record in extractor_records(folder) if name == modality)
        return [record for record in found if record["extractor"] not in ("none", RAW)]

    def made_by(own: list[dict[str, Any]]) -> list[Any]:
        return [[record.get(part) for part in ("extractor", "class", "options", "files")] for record in own]

    for modality in modalities:
        if any(record.get("fitted") for record in records(saved, modality)):
            yield modality, "a fitted extractor is not carried over, so the weights may meet other vectors"
        elif (theirs := made_by(records(saved, modality))) and theirs != made_by(records(data, modality)):
            yield modality, "this run has another extractor or other options, so the weights may meet other vectors"


def record_seen(config: Config, folders: Folders, model: SavedModel) -> None:
    corpus, start = _marked_corpus(config, folders), model.blueprint.start
    before = start.seen if start else [Seen()] * corpus.manifest.fold_count
    write_seen(model.folder, [corpus.seen(fold, earlier) for fold, earlier in enumerate(before)])


def _marked_corpus(config: Config, folders: Folders) -> MarkedCorpus:
    manifest = read_manifest(folders.manifest)
    ids = [row.id for row in manifest.utterances]
    given = (name for name in config.modalities if "precomputed" in config.section(name).extractors)
    return MarkedCorpus(manifest, {name: read_features(folders.features(name), ids).vectors for name in given})


def _unspoilt_fold(given: str, seen: list[Seen], corpus: MarkedCorpus, fold: int) -> int:
    """The saved model's fold of the same number if that will do, and otherwise its first that will."""
    leaks = []
    for number in sorted(range(len(seen)), key=lambda number: number != fold):
        if not (leak := _leak(seen[number], corpus, fold)):
            return number
        leaks.append(leak)
    where = f" in fold {fold}" * (corpus.manifest.fold_count > 1)
    others = " None of its other folds will do either." * (len(seen) > 1)
    raise ScmmError(
        f"{WHERE}: {given} {leaks[0]}{where}, so the scores would be too high.{others} "
        "Start from a model that has not seen them, or split this corpus as that model's was."
    )


def _leak(seen: Seen, corpus: MarkedCorpus, fold: int) -> str | None:
    for deed, marks, split, anyway in (
        ("was trained", seen.train, "test", ["train"]),
        ("was trained", seen.train, "dev", ["train"]),
        ("had its epoch chosen", seen.dev, "test", ["train", "dev"]),
    ):
        if ids := corpus.shared(fold, split, marks, anyway):
            return f"{deed} on at least {len(ids):,} of this run's {split} rows ({some(ids, 3)})"
    return None


class Transfer:
    """From one network of the saved model: that of the run's seed and first task, or else its first."""

    def __init__(self, blueprint: Blueprint, start: Start, run: Run) -> None:
        self.blueprint, self.start = blueprint, start
        with blaming(start.folder / "runs.json"):
            in_fold = [Run(**one) for one in start.runs if one["fold"] == start.folds[run.fold]]
            self.source = min(in_fold, key=lambda one: (run.tasks[0] not in one.tasks, one.seed != run.seed))
            self.name = run_name(self.source, start.about["train"]["tasks"])
        self.not_loaded: dict[str, str] = {}  # by weight, why

    @property
    def record(self) -> dict[str, Any]:
        extractors = {f"the {modality} extractor": why for modality, why in self.start.other_extractors.items()}
        return {"model": self.start.name, "network": self.name, "not_loaded": self.not_loaded | extractors}

    @torch.no_grad()
    def load_into(self, network: Network) -> None:
        with blaming(file := self.start.folder / "weights" / f"{self.name}.safetensors"):
            saved = read_weights(file, self.source)
        own = {name: one for name, one in network.state_dict().items() if not name.startswith(_FITTED_HERE)}
        plain = [name for name in own if not name.startswith("heads.classifiers.")]
        misfits = {name: self._misfit(name, own[name], saved.get(name), network.heads.tasks) for name in plain}
        for name in (name for name in plain if not misfits[name]):
            own[name].copy_(saved[name])
        heads = {f"the head of {task}": self._load_head(network, task, saved) for task in network.heads.tasks}
        spare = (name for name in saved if name not in own and not name.startswith((*_FITTED_HERE, "heads.")))
        outcomes = misfits | heads | dict.fromkeys(spare, "this model has no such weight")
        self.not_loaded = {name: why for name, why in outcomes.items() if why}
        needed = [name for name, _ in network.model.named_parameters("model")] or list(heads)
        if all(outcomes[name] and not str(outcomes[name]).startswith(_NEW_CLASSES) for name in needed):
            raise ScmmError(
                f"{WHERE}: no weight of {self.start.name} fits this model ({needed[0]}: {outcomes[needed[0]]}). "
                "Give both the same model, options and extractors."
            )

    def tell(self) -> None:
        say(f"  Starting from {self.name} of {self.start.name}. Standardisation is fitted on this corpus.")
        by_reason = defaultdict(list)
        for name, why in self.record["not_loaded"].items():
            by_reason[why].append(name)
        for why, names in by_reason.items():
            say(f"  Not loaded ({why}): {some(names, 8)}.")

    def _misfit(self, name: str, own: Tensor, saved: Tensor | None, tasks: list[str]) -> str | None:
        if saved is None:
            return "the saved model has no such weight"
        if saved.shape != own.shape:
            return "another shape"
        if name.startswith("heads.") and not self._has_same_links(tasks):
            return "other tasks or links"
        theirs = [self.start.about["classes"][task] for task in self.source.tasks]
        changed = {len(mine) for task in tasks if (mine := list(self.blueprint.classes[task])) not in theirs}
        if self.blueprint.model.plugin and own.ndim and len(own) in changed:
            return "it may have a row for each class, and those differ"
        return None

    def _has_same_links(self, tasks: list[str]) -> bool:
        links = [asdict(link) for link in self.blueprint.links]
        return links == self.start.about["relevance"] and (not links or tasks == list(self.source.tasks))

    def _load_head(self, network: Network, task: str, saved: dict[str, Tensor]) -> str | None:
        """Class by class, by name. Gives the reason if any of it was not loaded."""
        if task not in self.source.tasks:
            return "the saved model has no such task"
        prefix, head = f"heads.classifiers.{self.source.tasks.index(task)}", network.heads.of(task)
        theirs, mine = self.start.about["classes"][task], self.blueprint.classes[task]
        their_head = kind_of(task, self.start.about["kinds"])(task, tuple(theirs)).head(1)
        if type(their_head) is not type(head):
            return "another kind of task"
        if saved[f"{prefix}.weight"].shape[1] != head.in_features or not self._has_same_links(network.heads.tasks):
            return "it reads other vectors"
        places = {mine.index(name): theirs.index(name) for name in mine if name in theirs} if mine else {0: 0}
        if not places:
            return "other classes"
        for part in ("weight", "bias"):
            getattr(head, part)[list(places)] = saved[f"{prefix}.{part}"][list(places.values())]
        new = [name for name in mine if name not in theirs]
        return f"{_NEW_CLASSES} {', '.join(new)}" if new else None
