"""Scores of predictions: by seed, over seeds, and by class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.evaluation.resampling import Answers, Measures, Resampled, folds_of, jackknife
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.task import Task


@dataclass(frozen=True)
class TaskScores:
    """One task on one split. A seed's score is the mean over its folds."""

    split: str
    task: Task
    seeds: tuple[int, ...]
    totals: np.ndarray  # seeds × folds × the task's statistics
    support: int  # labelled rows
    repeats: int  # how many folds scored the very same rows, as on another corpus
    marks: dict[str, int] = field(default_factory=dict)  # what every table of these scores must say
    resampled: dict[str, Resampled] = field(default_factory=dict)  # by measure

    @property
    def by_seed(self) -> dict[str, np.ndarray]:
        return {measure: values.mean(1) for measure, values in self.task.scores(self.totals).items()}

    @property
    def means(self) -> dict[str, float]:
        return {measure: float(values.mean()) for measure, values in self.by_seed.items()}

    @property
    def spreads(self) -> dict[str, float | None]:
        """The sample standard deviation over seeds, of which one seed has none."""
        return {name: float(values.std(ddof=1)) if len(values) > 1 else None for name, values in self.by_seed.items()}

    @property
    def by_class(self) -> dict[str, np.ndarray]:
        """Means over seeds, with the folds pooled. Empty for a task without classes."""
        means = {name: values.mean(0) for name, values in self.task.class_scores(self.totals.sum(1)).items()}
        return means and means | {"support": means["support"] / self.repeats}


def score_all(predictions: list[Predictions], manifest: Manifest, centre_by: str | None) -> list[TaskScores]:
    """A split or a fold without labels has predictions, but no scores."""
    grouped: dict[tuple[str, Task], dict[int, list[Predictions]]] = {}
    for some in predictions:
        if some.labelled.any():
            grouped.setdefault((some.split, some.task), {}).setdefault(some.seed, []).append(some)
    scores, marks = [], {f"centred_by_{centre_by}": 1} if centre_by else {}
    for (split, task), by_seed in grouped.items():
        totals = np.array([[task.totals(some.labels, some.predicted) for some in folds] for folds in by_seed.values()])
        resampled = resampled_scores(task, [some for folds in by_seed.values() for some in folds], manifest)
        repeats = totals.shape[1] if manifest.fold_count == 1 else 1
        support = sum(int(some.labelled.sum()) for some in next(iter(by_seed.values()))) // repeats
        scores.append(TaskScores(split, task, tuple(by_seed), totals, support, repeats, marks, resampled))
    return scores


def resampled_scores(measures: Measures, networks: list[Predictions], manifest: Manifest) -> dict[str, Resampled]:
    """Of one task on one split."""
    dialogues = [[manifest.utterances[row].dialogue for row in some.rows[some.labelled]] for some in networks]
    numbers = {name: number for number, name in enumerate(sorted(set().union(*dialogues)))}
    answers = (
        Answers(some.seed, some.fold, np.array([numbers[name] for name in names]), *pooled([some]))
        for some, names in zip(networks, dialogues, strict=True)
    )
    return jackknife(measures, folds_of(measures, answers), len(numbers))


def write_intervals(path: Path, columns: Sequence[str], scores: Sequence[tuple[Sequence[object], TaskScores]]) -> None:
    """A line for each measure. The scores come with their cells for `columns`, which say what was scored."""
    marks = scores[0][1].marks if scores else {}
    lines = (
        [one.split, one.task.name, *cells, name, score, *(one.resampled[name].interval or ("", "")), *marks.values()]
        for cells, one in scores
        for name, score in one.means.items()
    )
    write_csv(path, ("split", "task", *columns, "measure", "score", "low", "high", *marks), lines)


def baseline_scores(task: Task, split: str, manifest: Manifest) -> dict[str, float]:
    """Of always giving one answer, which comes from the train split, or without such a split from the corpus."""
    labels = task.encode(row.labels.get(task.name) for row in manifest.utterances)
    known, totals = task.labelled(labels), []
    for splits in (np.array(manifest.splits(fold)) for fold in range(manifest.fold_count)):
        if len(scored := labels[known & (splits == split)]):
            answer = task.baseline(labels[known & (splits == "train")] if "train" in splits else labels[known])
            totals.append(task.totals(scored, np.broadcast_to(answer, scored.shape)))
    return {measure: float(values.mean()) for measure, values in task.scores(np.array(totals)).items()}


def baseline_caveats(scores: list[TaskScores], manifest: Manifest, select_by: str | Sequence[str]) -> Iterator[str]:
    for one in scores:
        measure = one.task.selection_measure(select_by)
        if caveat := baseline_caveat(one.task, one.split, manifest, measure, one.means[measure]):
            yield caveat


def baseline_caveat(task: Task, split: str, manifest: Manifest, measure: str, score: float) -> str | None:
    baseline = baseline_scores(task, split, manifest)[measure]
    if merit(measure, score - baseline) > 1e-9:
        return None
    return (
        f"On {split}, {task.name} is no better than always answering {task.baseline_name}: "
        f"its {measure} is {score:.4f}, against {baseline:.4f}."
    )
