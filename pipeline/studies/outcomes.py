"""What a study's runs left in their folders."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Manifest, read_manifest
from scmm.pipeline.config.schema import Config
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.storage.files import read_json
from scmm.pipeline.studies.plan import Trial
from scmm.pipeline.studies.runs import fitted_encoders
from scmm.pipeline.studies.scoring import read_predictions
from scmm.pipeline.targets.kinds import kind_of
from scmm.pipeline.targets.measures import is_share
from scmm.pipeline.targets.selection import selection_name
from scmm.pipeline.targets.task import Task


@dataclass(frozen=True)
class Part:
    """One fold of a finished run."""

    run: Trial
    folders: Folders
    own_fold: int  # as the run's files number it
    networks: list[dict[str, Any]]  # its entries in runs.json

    @property
    def fold(self) -> int:
        """As the corpus numbers it."""
        return self.own_fold if self.run.fold is None else self.run.fold

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.run.config.train.seeds

    @property
    def parameters(self) -> float | None:
        """Of one seed, which under STL has a network for each task."""
        first = (network for network in self.networks if network["seed"] == self.seeds[0])
        return _total([one["parameters"] for one in (*first, *self._fits)])

    @property
    def seconds(self) -> float | None:
        """What one seed takes alone, so a shared encoder counts in full."""
        training = sum(epoch["seconds"] for network in self.networks for epoch in network["history"])
        return _total([training / len(self.seeds), *(fit["seconds"] for fit in self._fits)])

    @cached_property
    def _fits(self) -> list[dict[str, Any]]:
        fits = []
        for modality, name in fitted_encoders(self.run.config):
            folder = self.folders.model / "extractors" / modality
            is_joined = len(self.run.config.section(modality).extractors) > 1
            file = (folder / name if is_joined else folder) / "fits.json"  # pulled features may come without it
            fits.append(read_json(file)[self.own_fold] if file.exists() else {"parameters": None, "seconds": None})
        return fits


def parts_of(run: Trial, folders: Folders) -> list[Part]:
    networks = read_json(folders.model / "runs.json")
    folds = sorted({network["fold"] for network in networks})
    return [Part(run, folders, fold, [one for one in networks if one["fold"] == fold]) for fold in folds]


@dataclass(frozen=True)
class Outcome:
    """A variant's answers at some settings, which may differ by fold. All its scores come from `folders.results`."""

    variant: str
    settings: str
    folders: Folders
    parts: list[Part]  # by fold, and then by seed

    @property
    def name(self) -> str:
        """As tables show it."""
        return self.variant + " (outside)" * self.is_outside

    @property
    def is_outside(self) -> bool:
        return not self.parts

    @property
    def config(self) -> Config:
        return self.parts[0].run.config

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.folders.manifest)

    @cached_property
    def predictions(self) -> list[Predictions]:
        return read_predictions(self.folders.results, self.manifest)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folders.results / "metrics_by_seed.json")

    @cached_property
    def measures(self) -> dict[Task, str]:
        """What selects, for each task."""
        about, train = read_json(self.parts[0].folders.model / "model.json"), self.config.train
        tasks = (kind_of(name, about.get("kinds", {}))(name, tuple(about["classes"][name])) for name in train.tasks)
        return {task: task.selection_measure(train.select_by) for task in tasks}

    @property
    def measure(self) -> str:
        return selection_name(self.measures, self.config.train.select_by)

    @property
    def is_in_percent(self) -> bool:
        """A mean over shares and correlations is, too."""
        return any(map(is_share, self.measures.values()))

    @property
    def folds(self) -> list[int]:
        return sorted({part.fold for part in self.parts})

    @property
    def seed_count(self) -> int:
        return len(self.by_seed("test" if "test" in self.metrics else "dev"))

    def in_fold(self, fold: int) -> list[Part]:
        return [part for part in self.parts if part.fold == fold]

    def by_task(self, split: str) -> dict[Task, dict[str, Any]]:
        """The selection measure's mean, spread, seeds and folds, for the tasks that have labels there."""
        scored = self.metrics[split]
        return {task: scored[task.name][measure] for task, measure in self.measures.items() if task.name in scored}

    def by_seed(self, split: str) -> np.ndarray:
        """The selection measure, as the mean over tasks."""
        return np.mean([list(scores["seeds"].values()) for scores in self.by_task(split).values()], axis=0)

    def score(self, split: str) -> float:
        return float(self.by_seed(split).mean())

    def spread(self, split: str) -> float | None:
        return float(self.by_seed(split).std(ddof=1)) if self.seed_count > 1 else None

    def dev_score_in(self, fold: int) -> float:
        """On that fold's dev alone, as the mean over tasks and seeds."""
        by_seed = (folds for scores in self.by_task("dev").values() for folds in scores["folds"].values())
        return float(np.mean([folds[self.folds.index(fold)] for folds in by_seed]))

    @property
    def parameters(self) -> int | None:
        """Of one seed and fold: the mean, where folds differ."""
        total = _total([part.parameters for part in self.parts])
        return None if total is None else round(total / len(self.parts))

    @property
    def seconds(self) -> float | None:
        """Of one seed's training, in all folds."""
        total = _total([part.seconds for part in self.parts])
        return None if total is None else round(total / len(self.parts) * len(self.folds), 2)

    @property
    def centre_by(self) -> str | None:
        return next(filter(None, (part.run.config.train.centre_by for part in self.parts)), None)

    @property
    def encoders(self) -> list[Any]:
        """What decides each fold's fitted encoders: their options, and the corpus that they learn from."""
        configs = (self.in_fold(fold)[0].run.config for fold in self.folds)
        return [(fitted, config.corpus) for config in configs if (fitted := fitted_encoders(config))]


@dataclass(frozen=True)
class Outside(Outcome):
    """Another system's answers. It has no parts, and may have no scores on dev."""

    scored_by: Config

    @property
    def config(self) -> Config:
        return self.scored_by

    @cached_property
    def measures(self) -> dict[Task, str]:
        tasks = map(self.manifest.task, self.config.train.tasks)
        return {task: task.selection_measure(self.config.train.select_by) for task in tasks}


def _total(values: list[float | None]) -> float | None:
    """None if any is unknown, or if there are none."""
    return None if None in values or not values else sum(filter(None, values))
