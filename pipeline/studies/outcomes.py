"""What a finished trial left in its folders."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.storage.files import read_json
from scmm.pipeline.studies.plan import Trial
from scmm.pipeline.targets.kinds import kind_of
from scmm.pipeline.targets.selection import selection_name
from scmm.pipeline.targets.task import Task


@dataclass(frozen=True)
class TrialOutcome:
    trial: Trial
    folders: Folders

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folders.results / "metrics_by_seed.json")

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        return read_json(self.folders.model / "runs.json")

    @cached_property
    def measures(self) -> dict[Task, str]:
        """What selects, for each task."""
        about, train = read_json(self.folders.model / "model.json"), self.trial.config.train
        tasks = (kind_of(name, about.get("kinds", {}))(name, tuple(about["classes"][name])) for name in train.tasks)
        return {task: task.selection_measure(train.select_by) for task in tasks}

    @property
    def measure(self) -> str:
        return selection_name(self.measures, self.trial.config.train.select_by)

    def by_task(self, split: str) -> dict[Task, dict[str, Any]]:
        """The selection measure's mean, spread and seeds, for the tasks that have labels there."""
        scored = self.metrics[split]
        return {task: scored[task.name][measure] for task, measure in self.measures.items() if task.name in scored}

    def by_seed(self, split: str) -> np.ndarray:
        """The selection measure, as the mean over tasks."""
        return np.mean([list(scores["seeds"].values()) for scores in self.by_task(split).values()], axis=0)

    def score(self, split: str) -> float:
        return float(self.by_seed(split).mean())

    def spread(self, split: str) -> float | None:
        return float(self.by_seed(split).std(ddof=1)) if len(self.by_seed(split)) > 1 else None

    @property
    def parameters(self) -> int:
        """Of one seed and fold, which under STL has a network for each task."""
        return sum(run["parameters"] for run in self.runs if (run["seed"], run["fold"]) == (self.runs[0]["seed"], 0))

    @property
    def seconds(self) -> float:
        """Of one seed's training."""
        total = sum(epoch["seconds"] for run in self.runs for epoch in run["history"])
        return total / len(self.trial.config.train.seeds)
