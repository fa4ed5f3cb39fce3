"""A task's score broken down: by slice, by the share of modalities that is missing, and by how sure the model was."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from scmm.pipeline.evaluation.calibration import Calibration
from scmm.pipeline.evaluation.metrics import TaskScores
from scmm.pipeline.evaluation.robustness import Robustness
from scmm.pipeline.evaluation.slices import Slice
from scmm.pipeline.report.tables import heading, scope_of, written
from scmm.pipeline.targets.charts import Line, Lines, Reliability
from scmm.pipeline.targets.measures import is_share


def by_slice(whole: TaskScores, measure: str, slices: Sequence[Slice]) -> dict[str, Any]:
    """For each of `evaluate.by`, its values' rows."""
    tables = defaultdict(list)
    for one in (one for one in slices if _are_alike(one.scores, whole)):
        tables[one.by].append((one.value, one.scores.support, _cells(one.scores, measure)))
    return {"whole": whole, "heading": heading(measure), "cells": _cells(whole, measure), "tables": tables}


def by_rate(whole: TaskScores, measure: str, robustness: Sequence[Robustness]) -> dict[str, Any]:
    """It starts from nothing withheld."""
    found = {0.0: (0.0, whole)} | {
        one.missing: (one.withheld[whole.split], scores)
        for one in robustness
        for scores in one.scores
        if _are_alike(scores, whole)
    }
    points = [(one.means[measure], *(one.resampled[measure].interval or (np.nan, np.nan))) for _, one in found.values()]
    y, lows, highs = (np.transpose(points) * (100 if is_share(measure) else 1)).tolist()
    chart = Lines(
        "Missing modalities", "Missing rate", heading(measure), [Line(whole.task.name, 4, [*found], y, lows, highs)]
    )
    return {
        "whole": whole,
        "chart": chart.about(scope_of(whole), "The band is the 95% interval."),
        "rows": [(rate, share, _cells(one, measure)) for rate, (share, one) in found.items()],
    }


def by_confidence(whole: TaskScores, calibration: Sequence[Calibration]) -> dict[str, Any] | None:
    """None for a task without probabilities."""
    one = next((one for one in calibration if _are_alike(one, whole)), None)
    if one is None:
        return None
    error, *ends = written("ece", one.error.score, *(one.error.interval or ()))
    said = f"ECE {error}%" + f", with a 95% interval of {' to '.join(ends)}" * bool(ends)
    chart = Reliability(f"Reliability: {whole.task.name}", "Probability given (%)", "Came true (%)", np.array(one.bins))
    how = "On the dashed line, a probability is exact. Bars are the share of the probabilities in each bin."
    return {"whole": whole, "error": said, "chart": chart.about(scope_of(whole, "{} together"), f"{said}.", how)}


def _are_alike(one: TaskScores | Calibration, other: TaskScores) -> bool:
    return (one.split, one.task) == (other.split, other.task)


def _cells(scores: TaskScores, measure: str) -> list[str]:
    interval = scores.resampled[measure].interval or (None, None)
    return written(measure, scores.means[measure], scores.spreads[measure], *interval)
