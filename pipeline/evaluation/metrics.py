"""Scores of predictions: by seed, over seeds, and by class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tabulate import tabulate

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.evaluation.resampling import Answers, Resampled, folds_of, jackknife
from scmm.pipeline.storage.files import write_csv, write_json
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.task import Task

# withheld.csv always starts with these.
_CLASS_MEASURES = ("weighted_f1", "macro_f1", "accuracy", "macro_precision", "macro_recall")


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
        resampled = _resampled([some for folds in by_seed.values() for some in folds], manifest)
        repeats = totals.shape[1] if manifest.fold_count == 1 else 1
        support = sum(int(some.labelled.sum()) for some in next(iter(by_seed.values()))) // repeats
        scores.append(TaskScores(split, task, tuple(by_seed), totals, support, repeats, marks, resampled))
    return scores


def _resampled(networks: list[Predictions], manifest: Manifest) -> dict[str, Resampled]:
    dialogues = [[manifest.utterances[row].dialogue for row in some.rows[some.labelled]] for some in networks]
    numbers = {name: number for number, name in enumerate(sorted(set().union(*dialogues)))}
    answers = (
        Answers(some.seed, some.fold, np.array([numbers[name] for name in names]), *pooled([some]))
        for some, names in zip(networks, dialogues, strict=True)
    )
    return jackknife(networks[0].task, folds_of(networks[0].task, answers), len(numbers))


def baseline_scores(scores: TaskScores, manifest: Manifest) -> dict[str, float]:
    """Of always giving one answer, which comes from the train split, or without such a split from the corpus."""
    task, totals = scores.task, []
    labels = task.encode(row.labels.get(task.name) for row in manifest.utterances)
    known = task.labelled(labels)
    for splits in (np.array(manifest.splits(fold)) for fold in range(manifest.fold_count)):
        if len(scored := labels[known & (splits == scores.split)]):
            answer = task.baseline(labels[known & (splits == "train")] if "train" in splits else labels[known])
            totals.append(task.totals(scored, np.broadcast_to(answer, scored.shape)))
    return {measure: float(values.mean()) for measure, values in task.scores(np.array(totals)).items()}


def baseline_caveats(scores: list[TaskScores], manifest: Manifest, select_by: str | Sequence[str]) -> Iterator[str]:
    for one in scores:
        measure = one.task.selection_measure(select_by)
        ours, baseline = one.means[measure], baseline_scores(one, manifest)[measure]
        if merit(measure, ours - baseline) <= 1e-9:
            yield (
                f"On {one.split}, {one.task.name} is no better than always answering {one.task.baseline_name}: "
                f"its {measure} is {ours:.4f}, against {baseline:.4f}."
            )


def write_withheld(path: Path, withheld: dict[str, list[TaskScores]]) -> None:
    found = [(modality, one, one.means | one.marks) for modality, scores in withheld.items() for one in scores]
    measures = dict.fromkeys([*_CLASS_MEASURES, *(name for *_, means in found for name in means)])
    rows = (
        [modality, one.split, one.task.name, *(round(means[name], 6) if name in means else "" for name in measures)]
        for modality, one, means in found
    )
    write_csv(path, ("withheld", "split", "task", *measures), rows)


def _means(scores: list[TaskScores]) -> dict[str, dict]:
    means: dict[str, dict] = {}
    for one in scores:
        means.setdefault(one.split, {})[one.task.name] = {**one.means, "support": one.support, **one.marks}
    return means


def write_metrics(folder: Path, scores: list[TaskScores], ensemble: list[TaskScores], caveats: list[str]) -> None:
    details: dict[str, dict] = {}
    for one in scores:
        by_fold = one.task.scores(one.totals)
        details.setdefault(one.split, {})[one.task.name] = {
            measure: {
                "mean": one.means[measure],
                "std": one.spreads[measure],
                "seeds": dict(zip(one.seeds, values.tolist(), strict=True)),
                "folds": dict(zip(one.seeds, by_fold[measure].tolist(), strict=True)),
            }
            for measure, values in one.by_seed.items()
        }
    write_json(folder / "metrics.json", _means(scores))
    if ensemble:
        write_json(folder / "ensemble.json", _means(ensemble))
    else:  # `score --output` may write over an earlier model's results
        (folder / "ensemble.json").unlink(missing_ok=True)
    write_json(folder / "metrics_by_seed.json", {"caveats": caveats, **details})
    rows = (
        [
            one.split,
            one.task.name,
            name,
            *(round(float(value), 6) for value in values),
            round(support),
            *one.marks.values(),
        ]
        for one in scores
        for name, *values, support in zip(one.task.classes, *one.by_class.values(), strict=True)
    )
    header = ("split", "task", "class", "precision", "recall", "f1", "support", *(scores[0].marks if scores else ()))
    write_csv(folder / "per_class.csv", header, rows)
    _write_intervals(folder / "intervals.csv", scores)


def _write_intervals(path: Path, scores: list[TaskScores]) -> None:
    rows = (
        [one.split, one.task.name, measure, score, *(one.resampled[measure].interval or ("", "")), *one.marks.values()]
        for one in scores
        for measure, score in one.means.items()
    )
    write_csv(path, ("split", "task", "measure", "score", "low", "high", *(scores[0].marks if scores else ())), rows)


def summary_lines(scores: list[TaskScores], ensemble: list[TaskScores]) -> Iterator[str]:
    yield from _tables(scores)
    if ensemble:
        yield "The ensemble, which averages the seeds' answers:"
        yield from _tables(ensemble)


def _tables(scores: list[TaskScores]) -> Iterator[str]:
    """A table for each kind of task."""
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    for one in sorted(scores, key=lambda one: one.split):
        cells = [format_score(one.means[name], one.spreads[name]) for name in one.task.shown]
        tables.setdefault(one.task.shown, []).append([one.split, one.task.name, *cells, f"{one.support:,}"])
    style = {"disable_numparse": True, "stralign": "right", "colalign": ("left", "left")}
    for shown, rows in tables.items():
        yield from tabulate(rows, ("", "", *shown, "rows"), "plain", **style).splitlines()


def format_score(mean: float, spread: float | None, scale: int = 1, digits: int = 4) -> str:
    return " ± ".join(f"{scale * value:.{digits}f}" for value in (mean, spread) if value is not None)
