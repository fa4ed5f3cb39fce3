"""The report's tables of scores, and each task's details."""

from collections import defaultdict
from typing import Any

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.evaluation.metrics import TaskScores, baseline_scores
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.targets.measures import is_share, range_of, title_of

_MAX_CLASSES = 30


def score_tables(scores: list[TaskScores], manifest: Manifest) -> list[dict[str, Any]]:
    """Tasks with the same measures and baseline share a table."""
    tables = defaultdict(list)
    for one in scores:
        means, spreads, baseline = one.means, one.spreads, baseline_scores(one.task, one.split, manifest)
        cells = [
            written(name, means[name], spreads[name], baseline[name], *(one.resampled[name].interval or (None, None)))
            for name in one.task.shown
        ]
        tables[one.task.shown, one.task.baseline_name].append((one, cells))
    return [
        {"headings": list(map(heading, shown)), "baseline": baseline_name, "rows": rows}
        for (shown, baseline_name), rows in tables.items()
    ]


def task_details(scores: TaskScores, predictions: list[Predictions]) -> dict[str, Any]:
    task, by_class = scores.task, scores.by_class
    own = [some for some in predictions if (some.split, some.task) == (scores.split, task)]
    kept = sorted(np.argsort(-by_class["support"], kind="stable")[:_MAX_CLASSES]) if by_class else []
    thresholds = np.array([some.thresholds for some in own]).T  # classes × networks, or empty
    rows = [
        {
            "name": task.classes[number],
            **{measure: values[number] for measure, values in by_class.items()},
            "threshold": _span(thresholds[number]) if thresholds.size else "",
        }
        for number in kept
    ]
    numbers, labels, predicted = first_answers([some for some in own if some.seed == scores.seeds[0]])
    return {
        "name": task.name,
        "note": task.charts_note,
        "rows": rows,
        "left_out": len(task.classes) - len(rows),
        "charts": task.charts(labels, predicted, [row["name"] for row in rows]),
        "numbers": numbers,
    }


def first_answers(folds: list[Predictions]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The manifest's labelled rows, their labels and their answers. One that is in several folds' dev counts once."""
    numbers, firsts = np.unique(np.concatenate([some.rows[some.labelled] for some in folds]), return_index=True)
    labels, predicted = pooled(folds)
    return numbers, labels[firsts], predicted[firsts]


def problem_rows(problems: list[Problem]) -> list[tuple[str, str, str]]:
    """An id, its modalities and the cause. A clip that is missing for both sound and picture is one problem."""
    modalities: dict[tuple[str, str], list[str]] = defaultdict(list)
    for problem in sorted(problems, key=lambda problem: " " in problem.modality):  # the merely doubtful come last
        modalities[problem.id, problem.cause].append(problem.modality)
    return [(name, ", ".join(own), cause) for (name, cause), own in modalities.items()]


def heading(measure: str) -> str:
    return title_of(measure) + " (%)" * is_share(measure)


def written(measure: str, *values: float | None) -> list[str]:
    """An error in the label's unit gets three digits of the first value, and the others as many decimals."""
    scale, decimals = (100, 1) if is_share(measure) else (1, 3)
    if np.isinf(range_of(measure)[1]) and values[0]:
        decimals = int(np.clip(2 - np.floor(np.log10(values[0])), 0, 9))
    return ["" if value is None else f"{scale * value:z,.{decimals}f}" for value in values]


def _span(shares: np.ndarray) -> str:
    return "–".join(dict.fromkeys(f"{100 * share:.1f}" for share in (shares.min(), shares.max())))
