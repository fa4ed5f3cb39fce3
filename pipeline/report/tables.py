"""The report's tables of scores, and each task's details."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.metrics import TaskScores, baseline_scores
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.targets.measures import is_share, range_of, title_of

_MAX_CLASSES = 30


def score_tables(scores: list[TaskScores], manifest: Manifest) -> list[dict[str, Any]]:
    """Tasks with the same measures and baseline share a table."""
    tables = defaultdict(list)
    for one in scores:
        means, spreads, baseline = one.means, one.spreads, baseline_scores(one, manifest)
        cells = [_written(name, means[name], spreads[name], baseline[name]) for name in one.task.shown]
        tables[one.task.shown, one.task.baseline_name].append((one, cells))
    return [
        {"headings": list(map(_heading, shown)), "baseline": baseline_name, "rows": rows}
        for (shown, baseline_name), rows in tables.items()
    ]


def withheld_table(
    scores: list[TaskScores], withheld: dict[str, list[TaskScores]], select_by: str | Sequence[str], first: str
) -> dict[str, Any]:
    """`first` is the split to start with."""
    rows = []
    for row in sorted(zip(scores, *withheld.values(), strict=True), key=lambda row: row[0].split != first):
        measure = row[0].task.selection_measure(select_by)
        rows.append((row[0], _heading(measure), _written(measure, *(one.means[measure] for one in row))))
    return {"modalities": list(withheld), "rows": rows}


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
    by_seed = [pooled([some for some in own if some.seed == seed]) for seed in scores.seeds]
    return {
        "name": task.name,
        "note": task.charts_note,
        "rows": rows,
        "left_out": len(task.classes) - len(rows),
        "charts": task.charts(by_seed, [row["name"] for row in rows]),
    }


def _heading(measure: str) -> str:
    return title_of(measure) + " (%)" * is_share(measure)


def _written(measure: str, *values: float | None) -> list[str]:
    """An error in the label's unit gets three digits of the first value, and the others as many decimals."""
    scale, decimals = (100, 1) if is_share(measure) else (1, 3)
    if np.isinf(range_of(measure)[1]) and values[0]:
        decimals = int(np.clip(2 - np.floor(np.log10(values[0])), 0, 9))
    return ["" if value is None else f"{scale * value:z,.{decimals}f}" for value in values]


def _span(shares: np.ndarray) -> str:
    return "–".join(dict.fromkeys(f"{100 * share:.1f}" for share in (shares.min(), shares.max())))
