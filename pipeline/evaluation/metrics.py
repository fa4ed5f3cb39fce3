"""Scores of predictions: by seed, over seeds, and by class."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tabulate import tabulate

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.storage.files import write_csv, write_json
from scmm.pipeline.training.scores import MEASURES, class_scores, confusion_matrix, overall_scores


@dataclass(frozen=True)
class TaskScores:
    """One task on one split. A seed's score is the mean over its folds."""

    split: str
    task: str
    classes: tuple[str, ...]
    seeds: tuple[int, ...]
    confusions: np.ndarray  # seeds × folds × classes × classes
    repeats: int  # how many folds scored the very same rows, as on another corpus

    @property
    def support(self) -> int:
        return int(self.confusions[0].sum()) // self.repeats

    @property
    def by_seed(self) -> dict[str, np.ndarray]:
        return {measure: values.mean(1) for measure, values in overall_scores(self.confusions).items()}

    @property
    def means(self) -> dict[str, float]:
        return {measure: float(values.mean()) for measure, values in self.by_seed.items()}

    @property
    def spreads(self) -> dict[str, float | None]:
        """The sample standard deviation over seeds, of which one seed has none."""
        return {name: float(values.std(ddof=1)) if len(values) > 1 else None for name, values in self.by_seed.items()}

    @property
    def by_class(self) -> dict[str, np.ndarray]:
        """Means over seeds, with the folds pooled."""
        means = {name: values.mean(0) for name, values in class_scores(self.confusions.sum(1)).items()}
        return means | {"support": means["support"] / self.repeats}


def score_all(predictions: list[Predictions], manifest: Manifest) -> list[TaskScores]:
    """A split or a fold without labels has predictions, but no scores."""
    grouped: dict[tuple[str, str], dict[int, list[Predictions]]] = {}
    for some in predictions:
        if (some.labels >= 0).any():
            grouped.setdefault((some.split, some.task), {}).setdefault(some.seed, []).append(some)
    scores = []
    for (split, task), by_seed in grouped.items():
        confusions = np.array([[some.confusion for some in folds] for folds in by_seed.values()])
        repeats = confusions.shape[1] if manifest.fold_count == 1 else 1
        scores.append(TaskScores(split, task, manifest.classes[task], tuple(by_seed), confusions, repeats))
    return scores


def majority_scores(scores: TaskScores, manifest: Manifest) -> dict[str, float]:
    """Of always answering the train split's commonest class, or without such a split the corpus's."""
    labels, count = np.array(manifest.class_numbers(scores.task)), len(scores.classes)
    confusions = []
    for splits in (np.array(manifest.splits(fold)) for fold in range(manifest.fold_count)):
        known = labels[splits == "train"] if "train" in splits else labels
        commonest = np.bincount(known[known >= 0]).argmax()
        confusions.append(confusion_matrix(labels[splits == scores.split], commonest, count))
    by_fold = overall_scores(np.array([confusion for confusion in confusions if confusion.any()]))
    return {measure: float(values.mean()) for measure, values in by_fold.items()}


def majority_caveats(scores: list[TaskScores], manifest: Manifest, measure: str) -> Iterator[str]:
    for one in scores:
        if (ours := one.means[measure]) <= (majority := majority_scores(one, manifest)[measure]) + 1e-9:
            yield (
                f"On {one.split}, {one.task} is no better than always answering the majority class: "
                f"its {measure} is {ours:.4f}, against {majority:.4f}."
            )


def write_withheld(path: Path, withheld: dict[str, list[TaskScores]]) -> None:
    rows = (
        [modality, one.split, one.task, *(round(one.means[measure], 6) for measure in MEASURES)]
        for modality, scores in withheld.items()
        for one in scores
    )
    write_csv(path, ("withheld", "split", "task", *MEASURES), rows)


def write_metrics(folder: Path, scores: list[TaskScores], caveats: list[str]) -> None:
    means: dict[str, dict] = {}
    details: dict[str, dict] = {}
    for one in scores:
        means.setdefault(one.split, {})[one.task] = {**one.means, "support": one.support}
        by_fold = overall_scores(one.confusions)
        details.setdefault(one.split, {})[one.task] = {
            measure: {
                "mean": one.means[measure],
                "std": one.spreads[measure],
                "seeds": dict(zip(one.seeds, values.tolist(), strict=True)),
                "folds": dict(zip(one.seeds, by_fold[measure].tolist(), strict=True)),
            }
            for measure, values in one.by_seed.items()
        }
    write_json(folder / "metrics.json", means)
    write_json(folder / "metrics_by_seed.json", {"caveats": caveats, **details})
    rows = (
        [one.split, one.task, name, *(round(float(value), 6) for value in values), round(support)]
        for one in scores
        for name, *values, support in zip(one.classes, *one.by_class.values(), strict=True)
    )
    write_csv(folder / "per_class.csv", ("split", "task", "class", "precision", "recall", "f1", "support"), rows)


def summary_lines(scores: list[TaskScores]) -> Iterator[str]:
    shown = ("weighted_f1", "macro_f1", "accuracy")
    rows = [
        [one.split, one.task, *(format_score(one.means[name], one.spreads[name]) for name in shown), f"{one.support:,}"]
        for one in sorted(scores, key=lambda one: one.split)
    ]
    style = {"disable_numparse": True, "stralign": "right", "colalign": ("left", "left")}
    yield from tabulate(rows, ("", "", *shown, "rows"), "plain", **style).splitlines()


def format_score(mean: float, spread: float | None, scale: int = 1, digits: int = 4) -> str:
    return " ± ".join(f"{scale * value:.{digits}f}" for value in (mean, spread) if value is not None)
