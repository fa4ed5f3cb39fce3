"""The report's tables of scores, and each task's details."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.evaluation.metrics import TaskScores, baseline_caveat, baseline_scores
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.evaluation.results import Results
from scmm.pipeline.report.pages import short
from scmm.pipeline.targets.measures import is_share, range_of, title_of
from scmm.pipeline.targets.task import Task
from scmm.pipeline.targets.wording import worded

_MAX_CLASSES = 30


def score_tables(scores: list[TaskScores], manifest: Manifest) -> list[dict[str, Any]]:
    """Tasks with the same measures share a table."""
    tables = defaultdict(list)
    for one in scores:
        means, spreads, baseline = one.means, one.spreads, baseline_scores(one.task, one.split, manifest)
        cells = [
            written(name, means[name], spreads[name], baseline[name], *(one.resampled[name].interval or (None, None)))
            for name in one.task.shown
        ]
        tables[one.task.shown].append((one, cells))
    return [
        {
            "headings": list(map(heading, shown)),
            "baselines": {one.task.name: baseline_of(one.task, manifest) for one, _ in rows},
            "rows": rows,
        }
        for shown, rows in tables.items()
    ]


def baseline_of(task: Task, manifest: Manifest) -> str:
    """Such as `the majority class (neutral)`. Folds may differ in it."""
    labels = task.encode(row.labels.get(task.name) for row in manifest.utterances)
    trained = (task.labelled(labels) & np.equal(manifest.splits(fold), "train") for fold in range(manifest.fold_count))
    answers = dict.fromkeys(worded(task.value(task.baseline(labels[rows]))) for rows in trained if rows.any())
    return task.baseline_name + f" ({short(' or '.join(answers))})" * bool(answers)


def banners(results: Results, select_by: str | Sequence[str]) -> Iterator[str]:
    """The caveats, with their scores written as the tables write them."""
    reworded = {}
    for one in results.scores:
        task, measure = one.task, one.task.selection_measure(select_by)
        if caveat := baseline_caveat(task, one.split, results.manifest, measure, one.means[measure]):
            baseline = baseline_scores(task, one.split, results.manifest)[measure]
            own, other = (text + "%" * is_share(measure) for text in written(measure, one.means[measure], baseline))
            reworded[caveat] = (
                f"On {one.split}, {task.name} is no better than always answering "
                f"{baseline_of(task, results.manifest)}: its {title_of(measure)} is {own}, against {other}."
            )
    return (reworded.get(caveat, caveat) for caveat in results.caveats)


def task_details(scores: TaskScores, predictions: list[Predictions]) -> dict[str, Any]:
    """Its charts count the answers of all seeds."""
    task, by_class = scores.task, scores.by_class
    own = [some for some in predictions if (some.split, some.task) == (scores.split, task)]
    kept = sorted(np.argsort(-by_class["support"], kind="stable")[:_MAX_CLASSES]) if by_class else []
    thresholds = np.array([some.thresholds for some in own if some.labels.ndim > 1]).T  # classes × networks, or empty
    rows = [
        {
            "name": task.classes[number],
            **{measure: values[number] for measure, values in by_class.items()},
            "threshold": _span(thresholds[number]) if thresholds.size else "",
        }
        for number in kept
    ]
    by_seed = (first_answers([some for some in own if some.seed == seed]) for seed in scores.seeds)
    numbers, labels, predicted = map(np.concatenate, zip(*by_seed, strict=True))
    charts = task.charts(labels, predicted, [row["name"] for row in rows])
    charts[0] = charts[0].about(task.charts_note)
    return {
        "name": task.name,
        "rows": rows,
        "left_out": len(task.classes) - len(rows),
        "charts": [chart.about(scope_of(scores, "the answers of {} together")) for chart in charts],
        "numbers": numbers,
    }


def scope_of(scores: TaskScores, of_several: str = "the mean of {}") -> str:
    """A sentence for a figure: its task, split and seeds."""
    seeds = of_several.format(f"{len(scores.seeds)} seeds") if len(scores.seeds) > 1 else f"seed {scores.seeds[0]}"
    return f"For {short(scores.task.name)} on {scores.split}, {seeds}."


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
